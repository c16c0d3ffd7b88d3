"""The belief that a client is malicious now: a two-state Bayes filter."""

import numpy as np

from trust_dqn.defense.protocol import Floats

PRIOR = 0.2
# The chance that a client's state was drawn anew since we last saw it: attackers rotate.
SWITCH = 0.3
# Log-likelihood ratio for each unit by which an anomaly exceeds the round's median.
EVIDENCE_SLOPE = 5.0


def update_belief(previous: Floats, anomaly: Floats) -> Floats:
    """The posterior after this round's anomalies. A typical anomaly is no evidence either way.

    >>> update_belief(np.full(3, PRIOR), np.array([0.1, 0.2, 0.9])).round(2)
    array([0.13, 0.2 , 0.89])
    """
    predicted = (1 - SWITCH) * previous + SWITCH * PRIOR
    malicious = predicted * np.exp(EVIDENCE_SLOPE * (anomaly - np.median(anomaly)))
    return np.asarray(malicious / (malicious + 1 - predicted))
