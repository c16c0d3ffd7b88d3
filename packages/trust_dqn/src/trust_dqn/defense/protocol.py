"""What a defense is given each round, and what it gives back."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedcore.aggregation import fedavg, shares

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Submissions:
    """One round as the server sees it. There is at least one update, and all are finite.

    `updates` is `[clients, parameters]`, each row a client's model less the global one.
    `validation_gain` returns, for each row it is given, the change in validation accuracy.
    """

    clients: Sequence[Hashable]
    updates: Tensor
    samples: Tensor
    validation_gain: Callable[[Tensor], Floats]


@dataclass(frozen=True)
class Verdict:
    """The step for the global model, each client's share in it, and columns for `clients.csv`."""

    update: Tensor
    weights: Tensor
    details: Mapping[str, Sequence[float | str]] = field(default_factory=dict)

    @classmethod
    def weighted(
        cls, updates: Tensor, weights: Tensor, **details: Sequence[float | str]
    ) -> "Verdict":
        """The mean of `updates` under `weights`, which need not sum to one."""
        return cls(fedavg(updates, weights), shares(weights), details)


class Defense(Protocol):
    def __call__(self, submissions: Submissions, /) -> Verdict: ...


def undefended(submissions: Submissions) -> Verdict:
    """Plain FedAvg."""
    return Verdict.weighted(submissions.updates, submissions.samples)
