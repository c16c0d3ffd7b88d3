"""The paper's reward. It needs the true attackers and trigger, so only a simulator can give it."""

from collections.abc import Container, Hashable

import numpy as np
from torch import Tensor

from fedcore.state import State
from trust_dqn.config import RewardSettings
from trust_dqn.defense.controllers import Action, Transition
from trust_dqn.defense.trust import Decision, TrustDefense
from trust_dqn.simulation.evaluation import Evaluator, Scores


def reward(
    weights: RewardSettings, action: int, malicious: bool, before: Scores, after: Scores
) -> float:
    """Accuracy gained, plus a correct action, less a needless reduction and the rise in ASR."""
    reduced = action == Action.REDUCE
    return (
        weights.reward_performance * (after.accuracy - before.accuracy)
        + weights.reward_trust * (reduced == malicious)
        - weights.reward_cost * (reduced and not malicious)
        - weights.reward_attack * float(np.nan_to_num(after.asr - before.asr))
    )


class Teacher:
    """Turns a defense's decisions into transitions for its controller."""

    def __init__(
        self, settings: RewardSettings, defense: TrustDefense, validation: Evaluator, start: Tensor
    ) -> None:
        self._settings, self._defense, self._validation = settings, defense, validation
        self._waiting: dict[Hashable, tuple[Decision, float]] = {}
        self.scores = validation.scores(start)

    def teach(self, weights: Tensor, attackers: Container[Hashable]) -> float:
        """Reward the round that led to `weights`, and return the mean over its clients."""
        before, self.scores = self.scores, self._validation.scores(weights)
        earned = []
        for client, decision in self._defense.decisions.items():
            if client in self._waiting:
                previous, its_reward = self._waiting[client]
                transition = Transition(client, *previous, its_reward, decision.state)
                self._defense.controller.learn(transition)
            action, truth = decision.action, client in attackers
            earned.append(reward(self._settings, action, truth, before, self.scores))
            self._waiting[client] = decision, earned[-1]
        return float(np.mean(earned))

    def state_dict(self) -> State:
        return {"scores": self.scores, "waiting": list(self._waiting.items())}

    def load_state_dict(self, state: State) -> None:
        self.scores = Scores(*state["scores"])
        self._waiting = {
            client: (Decision(*decision), earned) for client, (decision, earned) in state["waiting"]
        }
