"""Accuracy and attack success of a model on a fixed set of images."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from trust_dqn.defense.protocol import Floats
from trust_dqn.simulation.population import Indices
from trust_dqn.simulation.trainer import Trainer


class Scores(NamedTuple):
    """`asr` leaves out images of the target class, and `asr_all` counts them."""

    accuracy: float
    asr: float
    asr_all: float


@dataclass(frozen=True)
class Evaluator:
    trainer: Trainer
    indices: Indices
    labels: Indices
    target: int

    def scores(self, weights: Tensor) -> Scores:
        correct = self.trainer.predict(weights, self.indices) == self.labels
        hit = self.trainer.predict(weights, self.indices, triggered=True) == self.target
        others = hit[self.labels != self.target]
        asr = others.mean() if others.size else np.nan
        return Scores(float(correct.mean()), float(asr), float(hit.mean()))

    def gains(self, weights: Tensor, updates: Tensor, before: float | None = None) -> Floats:
        """How each update alone would change accuracy from `before`, measured if unknown."""
        if before is None:
            before = float((self.trainer.predict(weights, self.indices) == self.labels).mean())
        predicted = self.trainer.predict_each(weights, updates, self.indices)
        return np.asarray((predicted == self.labels).mean(1) - before)
