"""An attacker that knows the defense: its signals, its fitted weights and the validation set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from trust_dqn.config import Config
from trust_dqn.defense.belief import FittedBelief
from trust_dqn.defense.bounds import cap_claims
from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.signals import observe
from trust_dqn.defense.trained import Trained
from trust_dqn.simulation.attacks import Backdoor

_POISONED_STEPS = 0.75
_TOLERATED_BELIEF = 0.1
_SEARCH_STEPS = 4


class Adaptive(Backdoor):
    """It ends its training on clean batches, which washes out the traces of relabeling. Then it
    dilutes its update with an honest one, just enough for the shipped belief to stay low."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._belief, self._steps = FittedBelief(Trained.load().evidence), 0

    def poison(self, images: Tensor, labels: Tensor) -> None:
        self._steps += 1
        if self._steps <= _POISONED_STEPS * self.turn.steps:
            super().poison(images, labels)

    def evade(self, submissions: Submissions, attackers: Sequence[int]) -> None:
        updates, sizes, rows = submissions.updates, submissions.samples, list(attackers)
        honest = [row for row in range(len(updates)) if row not in rows]
        if not honest:
            return
        alike = [honest[(sizes[honest] - sizes[row]).abs().argmin()] for row in rows]
        poisoned, cover = updates[rows], updates[alike]
        # Bisection for the largest share of the poisoned update that passes.
        passing, failing = np.zeros(len(rows)), np.ones(len(rows))
        for step in range(_SEARCH_STEPS + 1):
            tried = (passing + failing) / 2 if step else failing
            updates[rows] = cover.lerp(poisoned, cover.new_tensor(tried)[:, None])
            observation, _ = observe(cap_claims(replace(submissions)), "extended")
            belief, _ = self._belief.judge(observation, np.zeros(len(updates)))
            passes = belief[rows] < _TOLERATED_BELIEF
            passing, failing = np.where(passes, tried, passing), np.where(passes, failing, tried)
            if passing.min() == 1:
                break
        updates[rows] = cover.lerp(poisoned, cover.new_tensor(passing)[:, None])
