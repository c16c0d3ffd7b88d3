"""The belief that a client is malicious now, from this round's signals and its past."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trust_dqn.defense.evidence import Evidence
from trust_dqn.defense.protocol import Floats
from trust_dqn.defense.signals import Observation

PRIOR = 0.2
# The chance that a client's state was drawn anew since we last saw it: attackers rotate.
SWITCH = 0.3
# Log-likelihood ratio for each unit by which an anomaly exceeds the round's median.
EVIDENCE_SLOPE = 5.0
# The share of a record that outlasts each further round of its client.
RECORD_KEPT = 0.7


class Assessment(NamedTuple):
    """`anomaly` is the paper's A, and `signal` the one that weighs most against each client."""

    belief: Floats
    anomaly: Floats
    signal: list[str]


def update_belief(previous: Floats, anomaly: Floats) -> Floats:
    """A two-state Bayes filter's step. A typical anomaly is no evidence either way.

    >>> update_belief(np.full(3, PRIOR), np.array([0.1, 0.2, 0.9])).round(2)
    array([0.13, 0.2 , 0.89])
    """
    predicted = (1 - SWITCH) * previous + SWITCH * PRIOR
    malicious = predicted * np.exp(EVIDENCE_SLOPE * (anomaly - np.median(anomaly)))
    return np.asarray(malicious / (malicious + 1 - predicted))


class HandSetBelief:
    """As published: the mean anomaly drives a filter whose constants aren't fitted."""

    def __init__(self) -> None:
        self.records: dict[Hashable, float] = {}

    def assess(self, clients: Sequence[Hashable], observation: Observation) -> Assessment:
        names, anomalies = list(observation.anomalies), list(observation.anomalies.values())
        anomaly = np.mean(anomalies, axis=0)
        belief = update_belief(np.array([self.records.get(c, PRIOR) for c in clients]), anomaly)
        self.records.update(zip(clients, belief.tolist(), strict=True))
        excess = anomalies - np.median(anomalies, axis=1, keepdims=True)
        return Assessment(belief, anomaly, [names[index] for index in excess.argmax(0)])


class FittedBelief:
    """`evidence` has a model for each set of signals. A record is a moving mean of beliefs.

    A spotless record is where everybody starts, so good behavior banks nothing. A newcomer
    inherits the worst record on file, so a new id wipes nothing.
    """

    def __init__(self, evidence: Mapping[tuple[str, ...], Evidence]) -> None:
        self._evidence = evidence
        self.records: dict[Hashable, float] = {}

    def recall(self, clients: Sequence[Hashable]) -> Floats:
        worst = max(self.records.values(), default=0.0)
        return np.array([self.records.get(client, worst) for client in clients])

    def judge(self, observation: Observation, records: Floats) -> tuple[Floats, list[str]]:
        """By the most signals that were fitted together: a file may not know them all."""
        fitted = (names for names in self._evidence if observation.anomalies.keys() >= set(names))
        signals = max(fitted, key=len)
        return self._evidence[signals].judge(observation.within(signals), records)

    def assess(self, clients: Sequence[Hashable], observation: Observation) -> Assessment:
        records = self.recall(clients)
        belief, signal = self.judge(observation, records)
        records = RECORD_KEPT * records + (1 - RECORD_KEPT) * belief
        self.records.update(zip(clients, records.tolist(), strict=True))
        return Assessment(belief, belief, signal)
