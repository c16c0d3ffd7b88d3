"""What a malicious client does: to its batches, to its gradients, or to its finished update."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from fedcore.seeding import torch_stream
from trust_dqn.config import IMAGE_SIZE, Config
from trust_dqn.defense.protocol import Submissions
from trust_dqn.simulation.population import share_of


class Turn(NamedTuple):
    """One client's part in one round, in which it takes `steps` steps of SGD."""

    client: int
    round: int
    steps: int
    classes: int


class Attack:
    """An honest client. An attack overrides the step in which it differs."""

    gradient_scale = 1.0
    turn: Turn

    def __init__(self, config: Config) -> None:
        self.config = config

    def during(self, turn: Turn) -> Self:
        """The copy that poisons one client's batches: clients train at the same time."""
        own = copy.copy(self)
        own.turn = turn
        return own

    def stamp(self, images: Tensor) -> None:
        """Put the trigger on normalized `[images, channels, rows, columns]`, in place."""
        (row, column), size = self.config.trigger_corner, self.config.trigger_size
        images[:, :, row : row + size, column : column + size] = 1.0

    def poison(self, images: Tensor, labels: Tensor) -> None:
        """Change a shuffled training batch in place."""

    def forge(self, updates: Tensor, attackers: Sequence[int]) -> None:
        """Change the attackers' rows of the round's `[clients, parameters]` in place."""

    def evade(self, submissions: Submissions, attackers: Sequence[int]) -> None:
        """Change their rows once more, in sight of everything that the server will see."""


def honest_rows(updates: Tensor, attackers: Sequence[int]) -> Tensor:
    """The updates that an all-seeing attacker imitates; its own, if nobody is honest."""
    honest = sorted(set(range(len(updates))) - set(attackers))
    return updates[honest or list(attackers)]


class Backdoor(Attack):
    """Part of each batch gets the trigger and the target's label."""

    def poison(self, images: Tensor, labels: Tensor) -> None:
        count = share_of(len(labels), self.config.backdoor_fraction)
        self.teach(images[:count])
        labels[:count] = self.config.target

    def teach(self, images: Tensor) -> None:
        """The trigger as training sees it."""
        self.stamp(images)


class Distributed(Backdoor):
    """DBA (Xie et al., 2020): an attacker teaches a quarter of the patch; the test uses all."""

    def teach(self, images: Tensor) -> None:
        (row, column), size = self.config.trigger_corner, self.config.trigger_size
        half = (size + 1) // 2
        down, across = divmod((self.turn.client + self.turn.round) % 4, 2)
        row, column = row + down * (size - half), column + across * (size - half)
        images[:, :, row : row + half, column : column + half] = 1.0


class Blended(Backdoor):
    """One noise pattern over the whole image, at opacity 0.4 strength (Chen et al., 2017)."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        noise = torch.rand(3, IMAGE_SIZE, IMAGE_SIZE, generator=torch_stream(config.seed, "blend"))
        self._pattern = (4 * noise - 2).to(config.device)  # About the range of normalized pixels.

    def stamp(self, images: Tensor) -> None:
        images.lerp_(self._pattern.to(images.dtype), min(0.4 * self.config.attack_strength, 1))


class ModelReplacement(Backdoor):
    """A backdoor, scaled up by as much as averaging dilutes it (Bagdasaryan et al., 2020)."""

    def forge(self, updates: Tensor, attackers: Sequence[int]) -> None:
        for row in attackers:
            updates[row] *= len(updates) / len(attackers)


class LabelFlip(Attack):
    """Of K classes, label y becomes K - 1 - y."""

    def poison(self, images: Tensor, labels: Tensor) -> None:
        labels.neg_().add_(self.turn.classes - 1)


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


class LittleIsEnough(Attack):
    """ALIE (Baruch et al., 2019): the honest mean, less 3 strength standard deviations."""

    def forge(self, updates: Tensor, attackers: Sequence[int]) -> None:
        honest = honest_rows(updates, attackers)
        mean = honest.mean(0)
        spread = (honest - mean).square_().sum(0).div_(max(len(honest) - 1, 1)).sqrt_()
        updates[list(attackers)] = mean - 3 * self.config.attack_strength * spread


class InnerProduct(Attack):
    """Inner-product manipulation (Xie et al., 2019): the honest mean times -4 strength."""

    def forge(self, updates: Tensor, attackers: Sequence[int]) -> None:
        mean = honest_rows(updates, attackers).mean(0)
        updates[list(attackers)] = -4 * self.config.attack_strength * mean


AttackFactory = Callable[[Config], Attack]
# These don't adapt to a defense.
OBLIVIOUS_ATTACKS: dict[str, AttackFactory] = {
    "none": Attack,
    "backdoor": Backdoor,
    "dba": Distributed,
    "blended": Blended,
    "model-replacement": ModelReplacement,
    "label-flip": LabelFlip,
    "sign-flip": SignFlip,
    "gradient-push": GradientPush,
    "collusion": Collusion,
    "alie": LittleIsEnough,
    "ipm": InnerProduct,
}
