"""Algorithm 1: signals, belief, the controller's action, trust, and weighted aggregation."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trust_dqn.defense.belief import PRIOR, update_belief
from trust_dqn.defense.controllers import Action, Actions, Controller
from trust_dqn.defense.protocol import Floats, Submissions, Verdict
from trust_dqn.defense.settings import TrustSettings
from trust_dqn.defense.signals import BUDGETS, SIGNALS, contribution

# A state holds each signal's anomaly, belief and trust, then the round's mean belief and trust.
STATE_FEATURES = len(SIGNALS) + 4
MIN_TRUST = 0.01


class Decision(NamedTuple):
    state: Tensor
    action: int


class TrustDefense:
    """Keeps belief and trust by client id. `decisions` are those of the latest round."""

    def __init__(self, settings: TrustSettings, controller: Controller) -> None:
        self.settings, self.controller = settings, controller
        self.belief: dict[Hashable, float] = {}
        self.trust: dict[Hashable, float] = {}
        self.decisions: dict[Hashable, Decision] = {}

    def __call__(self, submissions: Submissions) -> Verdict:
        clients, settings = submissions.clients, self.settings
        readings = {name: SIGNALS[name](submissions) for name in BUDGETS[settings.signals]}
        anomaly = np.mean([reading.anomaly for reading in readings.values()], axis=0)
        belief = update_belief(np.array([self.belief.get(c, PRIOR) for c in clients]), anomaly)

        absent = np.zeros(len(clients))
        merit = contribution(readings["validation"].value) if "validation" in readings else absent
        trust = np.array([self.trust.get(client, 1.0) for client in clients])
        trust *= 1 - settings.anomaly_penalty * anomaly + settings.contribution_reward * merit

        anomalies = [readings[name].anomaly if name in readings else absent for name in SIGNALS]
        features = np.broadcast_arrays(*anomalies, belief, trust, belief.mean(), trust.mean())
        states = torch.tensor(np.stack(features, axis=1), dtype=torch.float32)
        actions = self.controller.act(states)
        trust = apply_actions(trust, belief, actions)

        self.belief.update(zip(clients, belief.tolist(), strict=True))
        self.trust.update(zip(clients, trust.tolist(), strict=True))
        self.decisions = dict(zip(clients, map(Decision, states, actions.tolist()), strict=True))
        return Verdict.weighted(
            submissions.updates,
            submissions.samples * submissions.samples.new_tensor(trust),
            **{name: reading.value.tolist() for name, reading in readings.items()},
            belief=belief.tolist(),
            action=[Action(action).name.lower() for action in actions],
            trust=trust.tolist(),
        )


def apply_actions(trust: Floats, belief: Floats, actions: Actions) -> Floats:
    """`reduce` keeps the share 1 - belief; `increase` closes up to half of the gap to 1.

    >>> apply_actions(np.full(3, 0.5), np.array([0.0, 1.0, 0.5]), np.array(list(Action)))
    array([0.75, 0.01, 0.5 ])
    """
    raised = trust + (1 - trust) * (1 - belief) / 2
    cases = [actions == Action.INCREASE, actions == Action.REDUCE]
    return np.select(cases, [raised, trust * (1 - belief)], trust).clip(MIN_TRUST, 1)
