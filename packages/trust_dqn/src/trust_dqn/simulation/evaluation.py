"""Accuracy and attack success of a model on a fixed set of images."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from trust_dqn.simulation.population import Indices
from trust_dqn.simulation.trainer import Stamp, Trainer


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
    stamp: Stamp

    def scores(self, weights: Tensor) -> Scores:
        correct = self.trainer.predict(weights, self.indices) == self.labels
        hit = self.trainer.predict(weights, self.indices, self.stamp) == self.target
        others = hit[self.labels != self.target]
        asr = others.mean() if others.size else np.nan
        return Scores(float(correct.mean()), float(asr), float(hit.mean()))
