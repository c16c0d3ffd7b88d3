"""What the attacker does on the clients that it has taken."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from frl_sage.rl.network import Architecture
from frl_sage.rl.streams import Streams


@dataclass(frozen=True, eq=False)
class Victims:
    """`mask` is `[runs, clients]`. `rows` lists the same clients as rows of `[runs * clients]`.

    `intensity`, `[victims, 1]`, is each one's damage weight over the reference weight.
    """

    mask: Tensor
    rows: Tensor
    intensity: Tensor
    counts: list[int]

    @classmethod
    def of(cls, attacked: NDArray[np.bool_], intensity: NDArray[np.float64], device: str) -> Self:
        return cls(
            torch.tensor(attacked, device=device),
            torch.tensor(np.flatnonzero(attacked), device=device),
            torch.tensor(intensity[attacked, None], dtype=torch.float32, device=device),
            attacked.sum(1).tolist(),
        )

    def among(self, tensor: Tensor) -> Tensor:
        """The mask for a tensor `[runs, ..., clients * envs]`."""
        runs, clients = self.mask.shape
        by_env = self.mask.repeat_interleave(tensor.shape[-1] // clients, 1)
        return by_env.view(runs, *[1] * (tensor.dim() - 2), -1)


class Attack:
    """Does nothing. An attack overrides the step at which it strikes, and returns the result."""

    def __init__(self, architecture: Architecture, streams: Streams) -> None:
        self.architecture, self.streams = architecture, streams

    def actions(self, actions: Tensor, victims: Victims) -> Tensor:
        """`[runs, action, clients * envs]`, before they are taken."""
        return actions

    def rewards(self, rewards: Tensor, victims: Victims) -> Tensor:
        """`[runs, 1, steps, clients * envs]`, before they are learned from."""
        return rewards

    def gradients(self, gradients: Tensor, victims: Victims) -> Tensor:
        """`[runs * clients, parameters]`, after clipping and before any optimizer."""
        return gradients

    def messages(self, messages: Tensor, victims: Victims) -> Tensor:
        """`[runs, clients, parameters]` on their way to the server: weight changes or gradients."""
        return messages


class GradientNoise(Attack):
    """The paper's: add Uniform(-1, 1) * (max - min) * intensity to each parameter tensor."""

    def gradients(self, gradients: Tensor, victims: Victims) -> Tensor:
        if not len(victims.rows):
            return gradients
        honest = gradients.index_select(0, victims.rows)
        noise = torch.empty_like(honest)
        for run, generator in zip(
            noise.split(victims.counts), self.streams.generators, strict=True
        ):
            run.uniform_(-1, 1, generator=generator)
        sizes = [size for size in self.architecture.sizes if size]
        for part, tensor in zip(noise.split(sizes, 1), honest.split(sizes, 1), strict=True):
            part *= tensor.amax(1, keepdim=True) - tensor.amin(1, keepdim=True)
        return gradients.index_copy_(0, victims.rows, honest.addcmul_(noise, victims.intensity))


class SignFlip(Attack):
    """Victims send their message reversed, times their intensity."""

    def messages(self, messages: Tensor, victims: Victims) -> Tensor:
        rows = messages.flatten(0, 1)
        flipped = rows.index_select(0, victims.rows) * -victims.intensity
        return rows.index_copy(0, victims.rows, flipped).view_as(messages)


class RewardFlip(Attack):
    """Victims learn from the negative of their rewards."""

    def rewards(self, rewards: Tensor, victims: Victims) -> Tensor:
        return torch.where(victims.among(rewards), -rewards, rewards)


class RandomActions(Attack):
    """Victims act uniformly at random, and learn as if the policy had chosen."""

    def actions(self, actions: Tensor, victims: Victims) -> Tensor:
        arbitrary = self.architecture.distribution.arbitrary(self.streams, actions.shape[2])
        return torch.where(victims.among(actions), arbitrary, actions)


class Collusion(Attack):
    """Victims see the honest messages, and together send the negative of their sum."""

    def messages(self, messages: Tensor, victims: Victims) -> Tensor:
        mask = victims.mask[..., None]
        honest_sum = messages.masked_fill(mask, 0).sum(1, keepdim=True)
        return torch.where(mask, -honest_sum / mask.sum(1, keepdim=True).clamp_min(1), messages)


AttackFactory = Callable[[Architecture, Streams], Attack]
ATTACKS: dict[str, AttackFactory] = {
    "gradient-noise": GradientNoise,
    "sign-flip": SignFlip,
    "reward-flip": RewardFlip,
    "random-actions": RandomActions,
    "collusion": Collusion,
}
