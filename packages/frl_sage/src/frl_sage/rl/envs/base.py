"""What the learner asks of environments. Tensors are `[runs, features, clients * envs]`."""

from typing import NamedTuple, Protocol

from torch import Tensor

from frl_sage.rl.spaces import Spaces
from frl_sage.rl.streams import Streams


class Step(NamedTuple):
    """`reached` is what the action led to, before any reset. `ended` includes time limits."""

    reached: Tensor
    reward: Tensor
    terminated: Tensor
    ended: Tensor


class Environments(Protocol):
    """An episode that ends is replaced within the same step, so no step is a filler."""

    @property
    def observation(self) -> Tensor: ...

    def step(self, actions: Tensor) -> Step: ...

    def close(self) -> None: ...


class Task(Protocol):
    @property
    def spaces(self) -> Spaces: ...

    @property
    def time_limit(self) -> int: ...

    def __call__(self, streams: Streams, clients: int, envs: int, spread: float) -> Environments:
        """Start `envs` environments for each client, with physics varied by `spread`."""
