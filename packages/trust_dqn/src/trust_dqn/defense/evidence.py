"""The fitted odds that an update is poisoned.

Each attack shows in other signals, so the odds are a sum of terms, one for each signal. A term is
exp(a . anomalies + b . circumstances + c), with a >= 0: no rise in an anomaly lowers the odds, and
a client's size and skew set how much of an anomaly is ordinary. A bad record multiplies the odds.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trust_dqn.defense.protocol import Floats
from trust_dqn.defense.signals import Observation


def features(observation: Observation) -> tuple[Tensor, Tensor]:
    """`[clients, signals, 2]`: each anomaly, and its excess over the round's median. Then
    `[clients, circumstances]`."""
    anomalies = np.stack(list(observation.anomalies.values()), 1)
    both = np.stack([anomalies, anomalies - np.median(anomalies, 0)], 2)
    return torch.tensor(both), torch.tensor(np.stack(list(observation.circumstances.values()), 1))


@dataclass(frozen=True)
class Evidence:
    """For one set of signals. `ordinary` is the mean of honest clients' features."""

    ordinary: Tensor  # [signals, 2]
    slopes: Tensor  # [signals, 2, terms]
    allowances: Tensor  # [circumstances, terms]
    biases: Tensor  # [terms]
    memory: Tensor

    def terms(self, anomalies: Tensor, circumstances: Tensor) -> tuple[Tensor, Tensor]:
        """Each signal's part in each term, `[clients, signals, terms]`, and their exponents."""
        parts = ((anomalies - self.ordinary)[..., None] * self.slopes).sum(2)
        return parts, parts.sum(1) + circumstances @ self.allowances + self.biases

    def log_odds(self, anomalies: Tensor, circumstances: Tensor, records: Tensor) -> Tensor:
        return self.terms(anomalies, circumstances)[1].logsumexp(1) + self.memory * records

    def judge(self, observation: Observation, records: Floats) -> tuple[Floats, list[str]]:
        """Each client's belief, and the signal without which its odds would fall most."""
        given = features(observation)
        parts, exponents = self.terms(*given)
        deciding = (exponents[:, None] - parts).logsumexp(2).argmin(1)
        belief = self.log_odds(*given, torch.tensor(records)).sigmoid().numpy()
        names = list(observation.anomalies)
        return belief, [names[index] for index in deciding]
