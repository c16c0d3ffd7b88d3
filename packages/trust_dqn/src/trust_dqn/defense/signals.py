"""The paper's three anomaly signals, and the budgets that say which a server may use."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from trust_dqn.defense.protocol import Floats, Submissions

_MEDIAN_BLOCK = 2**20  # Numbers sorted at a time, so that memory doesn't double.


class Reading(NamedTuple):
    """A signal's value for each client, and how anomalous that is, in [0, 1]."""

    value: Floats
    anomaly: Floats


def direction(submissions: Submissions) -> Reading:
    """The cosine between each update and the round's coordinate-wise median update."""
    updates = submissions.updates
    blocks = updates.split(max(1, _MEDIAN_BLOCK // len(updates)), dim=1)
    median = torch.cat([_median(block) for block in blocks]).double()
    cosines = torch.stack([torch.cosine_similarity(row.double(), median, 0) for row in updates])
    cosine = cosines.cpu().numpy().clip(-1, 1)
    return Reading(cosine, (1 - cosine) / 2)


def _median(block: torch.Tensor) -> torch.Tensor:
    lower = block.median(0).values
    # Of an even count torch takes the lower middle value, which would bias every coordinate.
    return lower if len(block) % 2 else lower / 2 - (-block).median(0).values / 2


def magnitude(submissions: Submissions) -> Reading:
    """Each norm's distance from the median norm; anomalous as a share of the larger one."""
    norms = torch.stack([row.double().norm() for row in submissions.updates]).cpu().numpy()
    median = np.median(norms)
    distance = np.abs(norms - median)
    return Reading(distance, distance / np.maximum(norms, median).clip(np.finfo(float).tiny))


def validation(submissions: Submissions) -> Reading:
    """The change in validation accuracy under each update; a loss of half is fully anomalous."""
    gain = submissions.validation_gain(submissions.updates)
    return Reading(gain, (-2 * gain).clip(0, 1))


SIGNALS: dict[str, Callable[[Submissions], Reading]] = {
    "direction": direction,
    "magnitude": magnitude,
    "validation": validation,
}
BUDGETS = {
    "full": ("direction", "magnitude", "validation"),
    "no-validation": ("direction", "magnitude"),
    "directional": ("direction",),
}


def contribution(gain: Floats) -> Floats:
    """Each validation gain between the round's worst (0) and best (1); 0.5 if all are alike.

    >>> contribution(np.array([-0.25, 0.0, 0.25]))
    array([0. , 0.5, 1. ])
    """
    spread = np.ptp(gain)
    return np.asarray((gain - gain.min()) / spread) if spread else np.full_like(gain, 0.5)
