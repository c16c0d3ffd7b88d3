"""What all tensor environments share: resets, the time limit and each client's physics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import torch
from torch import Tensor

from frl_sage.rl.envs.base import Step
from frl_sage.rl.spaces import Spaces
from frl_sage.rl.streams import Streams

STARTS_PER_DRAW = 32


class TensorEnvironments(ABC):
    """A subclass gives the equations. A state starts uniformly within `start_bounds` of zero.

    All state changes in place, so that a CUDA graph can replay `STARTS_PER_DRAW` steps.
    """

    spaces: ClassVar[Spaces]
    time_limit: ClassVar[int]
    start_bounds: tuple[float, ...]
    standard_physics: tuple[float, ...]

    def __init__(self, streams: Streams, clients: int, envs: int, spread: float) -> None:
        self._streams, self._samples = streams, clients * envs
        self._starts = self._draw_starts()
        self.state = next(self._starts).clone()
        self._age = torch.zeros_like(self.state[:, :1])
        self._one, self._limit = self.column(1), self.column(self.time_limit)

        physics = Streams(streams.seeds, "physics", streams.device)
        reach = math.log1p(spread)
        factors = physics.uniform(len(self.standard_physics), clients, low=-reach, high=reach).exp()
        self.physics = self.column(*self.standard_physics) * factors.repeat_interleave(envs, 2)
        self.set_physics(*self.physics.split(1, 1))

    @abstractmethod
    def set_physics(self, *constants: Tensor) -> None:
        """Work out whatever depends on the physics alone."""

    @abstractmethod
    def advance(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state, the reward, and whether the episode has terminated."""

    def observe(self, state: Tensor) -> Tensor:
        return state

    @property
    def observation(self) -> Tensor:
        return self.observe(self.state)

    def step(self, actions: Tensor) -> Step:
        state, reward, terminated = self.advance(self.state, actions)
        ended = (self._age.add_(self._one) >= self._limit).logical_or_(terminated)
        self._age.masked_fill_(ended, 0)
        torch.where(ended, next(self._starts), state, out=self.state)
        return Step(self.observe(state), reward, terminated, ended)

    def close(self) -> None:
        self._starts = iter(())

    def column(self, *values: float) -> Tensor:
        """Constants as `[len(values), 1]`: a tensor operand is quicker than a Python number."""
        return torch.tensor(values, dtype=torch.float32, device=self._streams.device)[:, None]

    def _draw_starts(self) -> Iterator[Tensor]:
        # A start for every environment at every step keeps all shapes fixed.
        bounds = self.column(*self.start_bounds)
        shape = STARTS_PER_DRAW, len(bounds), self._samples
        starts = bounds.new_empty(len(self._streams.seeds), *shape)
        while True:
            torch.mul(self._streams.uniform(*shape, low=-1), bounds, out=starts)
            yield from starts.unbind(1)
