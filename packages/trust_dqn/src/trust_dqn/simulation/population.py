"""Who holds which images, who takes part in a round, and who attacks in it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedcore.seeding import numpy_stream
from trust_dqn.config import Config

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
BURST_ROUNDS = 5


def dirichlet_partition(
    labels: Indices, clients: int, alpha: float, rng: np.random.Generator
) -> list[Indices]:
    """Deal each class out in Dirichlet(alpha) shares. A client may be left with no image."""
    owners = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        counts = rng.multinomial(len(members), rng.dirichlet(np.full(clients, alpha)))
        owners[members] = np.repeat(np.arange(clients), counts)
    sizes = np.bincount(owners, minlength=clients)
    return np.split(owners.argsort(kind="stable"), sizes.cumsum()[:-1])


def share_of(count: int, share: float) -> int:
    """Rounded down, but at least one unless the share is zero.

    >>> share_of(100, 0.29), share_of(4, 0.2), share_of(4, 0)
    (29, 1, 0)
    """
    return max(math.floor(count * share + 1e-9), int(share > 0))


def _most_vulnerable(vulnerability: Indices, ratio: float) -> Flags:
    ranks = (-vulnerability).argsort().argsort()
    return ranks < share_of(len(vulnerability), ratio)


def rotating(vulnerability: Indices, ratio: float, participants: Indices, round_: int) -> Flags:
    """The most vulnerable of this round's participants attack."""
    return _most_vulnerable(vulnerability[participants], ratio)


def fixed(vulnerability: Indices, ratio: float, participants: Indices, round_: int) -> Flags:
    """The most vulnerable of all clients attack whenever they take part."""
    return _most_vulnerable(vulnerability, ratio)[participants]


def on_off(vulnerability: Indices, ratio: float, participants: Indices, round_: int) -> Flags:
    """The `fixed` attackers behave for five rounds, attack for five, and so on."""
    in_burst = (round_ - 1) // BURST_ROUNDS % 2 == 1
    return fixed(vulnerability, ratio, participants, round_) & in_burst


SCHEDULES: dict[str, Callable[[Indices, float, Indices, int], Flags]] = {
    "rotating": rotating,
    "fixed": fixed,
    "on-off": on_off,
}


@dataclass(frozen=True)
class Population:
    """`validation` and each of `holdings` index the training images."""

    config: Config
    validation: Indices
    holdings: list[Indices]
    samples: Indices
    vulnerability: Indices

    @classmethod
    def draw(cls, config: Config, labels: Indices) -> Population:
        shuffled = numpy_stream(config.seed, "validation").permutation(len(labels))
        validation, held = np.split(shuffled, [config.validation_size])
        rng = numpy_stream(config.seed, "partition")
        parts = dirichlet_partition(labels[held], config.clients, config.alpha, rng)
        samples = np.array([len(part) for part in parts])
        vulnerability = numpy_stream(config.seed, "vulnerability").permutation(config.clients)
        return cls(config, validation, [held[part] for part in parts], samples, vulnerability)

    def sample(self, round_: int) -> tuple[Indices, Flags]:
        """A round's participants, drawn uniformly from clients with images, and which attack."""
        config, able = self.config, np.flatnonzero(self.samples)
        count = min(share_of(config.clients, config.participation), len(able))
        rng = numpy_stream(config.seed, "sampling", round_)
        participants = np.sort(rng.choice(able, count, replace=False))
        ratio = 0.0 if config.attack == "none" else config.malicious_ratio
        schedule = SCHEDULES[config.attackers]
        return participants, schedule(self.vulnerability, ratio, participants, round_)
