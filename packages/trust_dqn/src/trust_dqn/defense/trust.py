"""Algorithm 1: signals, belief, the controller's action, trust, and weighted aggregation."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedcore.aggregation import fedavg, shares
from fedcore.state import State
from trust_dqn.defense.belief import Assessment, FittedBelief, HandSetBelief
from trust_dqn.defense.bounds import bounded_mean, cap_claims
from trust_dqn.defense.controllers import Action, Actions, Controller
from trust_dqn.defense.protocol import Floats, Submissions, Verdict
from trust_dqn.defense.settings import TrustSettings
from trust_dqn.defense.signals import BUDGETS, Observation, observe

MIN_TRUST = 0.01


class Decision(NamedTuple):
    state: Tensor
    action: int


class TrustDefense:
    """Keeps trust by client id. `decisions` are those of the latest round.

    Without a fitted `belief` this is the defense as published, which bounds nothing.
    """

    def __init__(
        self, settings: TrustSettings, controller: Controller, belief: FittedBelief | None = None
    ) -> None:
        self.settings, self.controller = settings, controller
        self.belief, self._guarded = belief or HandSetBelief(), belief is not None
        self.trust: dict[Hashable, float] = {}
        self.decisions: dict[Hashable, Decision] = {}

    def __call__(self, submissions: Submissions) -> Verdict:
        if self._guarded:
            submissions = cap_claims(submissions)
        observation, readings = observe(submissions, self.settings.signals)
        assessment, trust = self.decide(submissions.clients, observation)
        updates, weights = submissions.updates, submissions.samples
        weights = weights * weights.new_tensor(trust)
        step = bounded_mean(submissions, weights) if self._guarded else fedavg(updates, weights)
        actions = [Action(self.decisions[client].action) for client in submissions.clients]
        details: dict[str, Sequence[float | str]] = {
            **{name: reading.value.tolist() for name, reading in readings.items()},
            "belief": assessment.belief.tolist(),
            "signal": assessment.signal,
            "action": [action.name.lower() for action in actions],
            "trust": trust.tolist(),
        }
        return Verdict(step, shares(weights), details)

    def decide(
        self, clients: Sequence[Hashable], observation: Observation
    ) -> tuple[Assessment, Floats]:
        """Update each client's belief and trust."""
        settings, assessment = self.settings, self.belief.assess(clients, observation)
        # A newcomer may be an old offender under a new id.
        start = min(self.trust.values(), default=1.0) if self._guarded else 1.0
        trust = np.array([self.trust.get(client, start) for client in clients])
        penalty = settings.anomaly_penalty * assessment.anomaly
        trust *= 1 - penalty + settings.contribution_reward * observation.merit

        belief = assessment.belief
        anomalies = [observation.anomalies.get(name, np.zeros(1)) for name in BUDGETS["full"]]
        features = np.broadcast_arrays(*anomalies, belief, trust, belief.mean(), trust.mean())
        states = torch.tensor(np.stack(features, axis=1), dtype=torch.float32)
        actions = self.controller.act(states)
        trust = apply_actions(trust, belief, actions)

        self.trust.update(zip(clients, trust.tolist(), strict=True))
        decisions = map(Decision, states, actions.tolist(), strict=True)
        self.decisions = dict(zip(clients, decisions, strict=True))
        return assessment, trust

    def state_dict(self) -> State:
        """What it knows of the clients. Pairs keep an id's type, which JSON keys would lose."""
        return {"records": list(self.belief.records.items()), "trust": list(self.trust.items())}

    def load_state_dict(self, state: State) -> None:
        self.belief.records, self.trust = dict(state["records"]), dict(state["trust"])


def apply_actions(trust: Floats, belief: Floats, actions: Actions) -> Floats:
    """`reduce` keeps the share 1 - belief; `increase` closes up to half of the gap to 1.

    >>> apply_actions(np.full(3, 0.5), np.array([0.0, 1.0, 0.5]), np.array(list(Action)))
    array([0.75, 0.01, 0.5 ])
    """
    raised = trust + (1 - trust) * (1 - belief) / 2
    cases = [actions == Action.INCREASE, actions == Action.REDUCE]
    return np.select(cases, [raised, trust * (1 - belief)], trust).clip(MIN_TRUST, 1)
