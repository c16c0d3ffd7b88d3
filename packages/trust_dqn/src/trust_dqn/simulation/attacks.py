"""What a malicious client does: to its batches, to its gradients, or to its finished update."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from fedcore.seeding import torch_stream
from trust_dqn.config import Config
from trust_dqn.simulation.population import share_of


def stamp_trigger(images: Tensor, config: Config) -> None:
    """Paint the patch, in place, on normalized `[images, channels, rows, columns]`."""
    (row, column), size = config.trigger_corner, config.trigger_size
    images[:, :, row : row + size, column : column + size] = 1.0


class Attack:
    """An honest client. An attack overrides the step in which it differs."""

    gradient_scale = 1.0

    def __init__(self, config: Config) -> None:
        self.config = config

    def poison(self, images: Tensor, labels: Tensor) -> None:
        """Change a shuffled training batch in place."""

    def forge(self, updates: Tensor, attackers: Sequence[int]) -> None:
        """Change the attackers' rows of the round's `[clients, parameters]` in place."""


class Backdoor(Attack):
    """Part of each batch gets the trigger and the target's label."""

    def poison(self, images: Tensor, labels: Tensor) -> None:
        count = share_of(len(labels), self.config.backdoor_fraction)
        stamp_trigger(images[:count], self.config)
        labels[:count] = self.config.target


class SignFlip(Attack):
    """Each gradient times -strength."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.gradient_scale = -config.attack_strength


class GradientPush(Attack):
    """The update times 1 + 10 strength."""

    def forge(self, updates: Tensor, attackers: Sequence[int]) -> None:
        for row in attackers:
            updates[row] *= 1 + 10 * self.config.attack_strength


class Collusion(Attack):
    """Each update is blended, by the strength, with one shared direction of the same norm."""

    def forge(self, updates: Tensor, attackers: Sequence[int]) -> None:
        stream = torch_stream(self.config.seed, "collusion")
        shared = torch.randn(updates.shape[1], generator=stream).to(updates)
        shared /= shared.norm()
        for row in attackers:
            updates[row].lerp_(shared * updates[row].norm(), self.config.attack_strength)


AttackFactory = Callable[[Config], Attack]
ATTACKS: dict[str, AttackFactory] = {
    "none": Attack,
    "backdoor": Backdoor,
    "sign-flip": SignFlip,
    "gradient-push": GradientPush,
    "collusion": Collusion,
}
