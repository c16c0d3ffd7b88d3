"""Signals of a poisoned update, and the budgets that say which a server may use.

None knows a trigger, its place or its target. One that doesn't apply to a model is left out.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from trust_dqn.defense.protocol import Floats, Submissions
from trust_dqn.defense.signals import feature_map, first_layer, last_layer, outputs, updates
from trust_dqn.defense.signals.reading import Readings

_SOURCES: dict[tuple[str, ...], Callable[[Submissions], Readings]] = {
    ("direction",): updates.direction,
    ("magnitude",): updates.magnitude,
    ("validation",): outputs.validation,
    ("scale",): updates.scale,
    ("loss",): outputs.loss,
    ("relabeling",): outputs.relabeling,
    ("pull",): last_layer.pull,
    ("novelty",): first_layer.novelty,
    ("spatial", "residual"): feature_map.spatial_and_residual,
}
SIGNALS = tuple(name for names in _SOURCES for name in names)
# The groups that a model's architecture may mask.
MASKABLE = (("pull",), ("novelty",), ("spatial", "residual"))
BUDGETS = {
    "extended": SIGNALS,
    "full": ("direction", "magnitude", "validation"),
    "no-validation": ("direction", "magnitude"),
    "directional": ("direction",),
}
# What makes an honest client differ. All but the first need the validation set.
CIRCUMSTANCES = ("size", "skew", "progress")


class Observation(NamedTuple):
    """One round, with a value for each client in every array. `merit` is the paper's C."""

    anomalies: dict[str, Floats]
    circumstances: dict[str, Floats]
    merit: Floats

    def within(self, signals: Collection[str]) -> Observation:
        """As a server with these signals alone would see it."""
        anomalies = {name: values for name, values in self.anomalies.items() if name in signals}
        if "validation" in anomalies:
            return self._replace(anomalies=anomalies)
        return Observation(anomalies, {"size": self.circumstances["size"]}, 0 * self.merit)


def observe(submissions: Submissions, budget: str) -> tuple[Observation, Readings]:
    readings: Readings = {}
    for names, source in _SOURCES.items():
        if names[0] in BUDGETS[budget]:
            readings |= source(submissions)
    circumstances = {"size": updates.relative_size(submissions)}
    merit = np.zeros(len(submissions.clients))
    if "validation" in readings:
        circumstances |= outputs.circumstances(submissions)
        merit = outputs.contribution(readings["validation"].value)
    anomalies = {name: reading.anomaly for name, reading in readings.items()}
    return Observation(anomalies, circumstances, merit), readings
