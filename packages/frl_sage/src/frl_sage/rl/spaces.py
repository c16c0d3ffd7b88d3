"""What a policy must know about an environment, and the distributions of its actions."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from frl_sage.rl.streams import Streams


@dataclass(frozen=True)
class Spaces:
    """`observation_scale` brings each observed number to about unit size.

    An action is one of `choices`, or else `continuous` numbers.
    """

    observation_scale: tuple[float, ...]
    choices: int = 0
    continuous: int = 0

    @property
    def distribution(self) -> Distribution:
        return Categorical(self.choices) if self.choices else Gaussian(self.continuous)


class Distribution(Protocol):
    """Of `[batch, action, samples]`, given the actor's `outputs` `[batch, size, samples]`.

    `log_std` is `[batch, spreads, 1]`: learned, but independent of the observation.
    """

    size: int
    spreads: int

    def noise(self, streams: Streams, steps: int, samples: int) -> Tensor:
        """`[runs, steps, size, samples]`, for `sample`."""

    def sample(self, outputs: Tensor, log_std: Tensor, noise: Tensor) -> Tensor: ...

    def mode(self, outputs: Tensor) -> Tensor: ...

    def arbitrary(self, streams: Streams, samples: int) -> Tensor:
        """Actions drawn uniformly, with no regard for the policy."""

    def score(self, outputs: Tensor, log_std: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability `[batch, 1, samples]`, and its derivative for each sample.

        The derivative is by `outputs`, then by `log_std`: `[batch, size + spreads, samples]`.
        """


class Categorical:
    spreads = 0

    def __init__(self, size: int) -> None:
        self.size = size

    def noise(self, streams: Streams, steps: int, samples: int) -> Tensor:
        """Gumbel noise: the largest noisy logit is a draw from the softmax."""
        return streams.uniform(steps, self.size, samples).log_().neg_().log_().neg_()

    def sample(self, outputs: Tensor, log_std: Tensor, noise: Tensor) -> Tensor:
        return self.mode(outputs + noise)

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.max(1, keepdim=True).indices

    def arbitrary(self, streams: Streams, samples: int) -> Tensor:
        return self.mode(streams.uniform(self.size, samples))

    def score(self, outputs: Tensor, log_std: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probabilities = outputs.log_softmax(1)
        chosen = torch.zeros_like(outputs).scatter_(1, actions, 1.0)
        return log_probabilities.gather(1, actions), chosen.sub_(log_probabilities.exp())


class Gaussian:
    """Actions from -1 to 1 span the environment's range, which clips any beyond."""

    def __init__(self, size: int) -> None:
        self.size = self.spreads = size

    def noise(self, streams: Streams, steps: int, samples: int) -> Tensor:
        inside = 1 - 1e-7  # The inverse error function is infinite at -1.
        draws = streams.uniform(steps, self.size, samples, low=-inside, high=inside)
        return draws.erfinv_().mul_(math.sqrt(2))

    def sample(self, outputs: Tensor, log_std: Tensor, noise: Tensor) -> Tensor:
        return torch.addcmul(outputs, log_std.exp(), noise)

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs

    def arbitrary(self, streams: Streams, samples: int) -> Tensor:
        return streams.uniform(self.size, samples, low=-1)

    def score(self, outputs: Tensor, log_std: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        precision = log_std.neg().exp()
        deviation = (actions - outputs) * precision
        squared = deviation.square()
        log_density = -squared / 2 - log_std - math.log(2 * math.pi) / 2
        return log_density.sum(1, True), torch.cat([deviation * precision, squared - 1], 1)
