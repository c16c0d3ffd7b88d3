"""What a defense is given each round, and what it gives back."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from torch import Tensor

from fedcore.aggregation import fedavg, shares
from trust_dqn.defense.global_model import Floats as Floats
from trust_dqn.defense.global_model import GlobalModel, Outputs


@dataclass(frozen=True)
class Submissions:
    """One round as the server sees it. There is at least one update, and all are finite.

    `updates` is `[clients, numbers]`, each row a client's model less the global one.
    """

    clients: Sequence[Hashable]
    updates: Tensor
    samples: Tensor
    model: GlobalModel

    @property
    def parameters(self) -> Tensor:
        """The updates without statistics such as BatchNorm's."""
        return self.updates[:, : self.model.layout.trained]

    @cached_property
    def outputs(self) -> Outputs:
        return self.model.outputs_after(self.updates)

    @property
    def logits(self) -> Tensor:
        """Each client's model on the validation set, `[clients, examples, classes]`."""
        return self.outputs.logits

    def validation_gain(self, updates: Tensor) -> Floats:
        """For each row, the change in validation accuracy if it alone were applied."""
        after = self.logits if updates is self.updates else self.model.logits_after(updates)
        return self.model.probe.accuracy(after) - self.model.probe.accuracy(self.model.logits)


@dataclass(frozen=True)
class Verdict:
    """The step for the global model, each client's share in it, and columns for `clients.csv`."""

    update: Tensor
    weights: Tensor
    details: Mapping[str, Sequence[float | str]] = field(default_factory=dict)

    @classmethod
    def weighted(
        cls, updates: Tensor, weights: Tensor, **details: Sequence[float | str]
    ) -> Verdict:
        """The mean of `updates` under `weights`, which need not sum to one."""
        return cls(fedavg(updates, weights), shares(weights), details)


class Defense(Protocol):
    def __call__(self, submissions: Submissions, /) -> Verdict: ...


def undefended(submissions: Submissions) -> Verdict:
    """Plain FedAvg."""
    return Verdict.weighted(submissions.updates, submissions.samples)
