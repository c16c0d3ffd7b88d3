"""Teaching the controllers, by running the defense over recorded rounds."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from fedcore.seeding import numpy_stream
from fedcore.state import State
from trust_dqn.defense.belief import FittedBelief
from trust_dqn.defense.controllers import (
    LEARNERS,
    STATE_FEATURES,
    Action,
    Controller,
    Transition,
    threshold,
)
from trust_dqn.defense.evidence import Evidence
from trust_dqn.defense.settings import TrustSettings
from trust_dqn.defense.signals import BUDGETS
from trust_dqn.defense.trust import Decision, TrustDefense
from trust_dqn.training.belief_fit import Signals
from trust_dqn.training.curriculum import FIRST_SEED
from trust_dqn.training.traces import Trace

# The default budget comes up most often, and last.
_BUDGET_ORDER = ("directional", "extended", "no-validation", "full", *["extended"] * 3)
_THRESHOLDS = np.arange(0.1, 0.95, 0.1).round(1).tolist()
# A decision hardly reaches past its own round, and a short horizon keeps the values exact.
_SETTINGS = TrustSettings(discount=0.5)
_NEEDLESS_REDUCTION, _LEAK = 0.5, 3.0


def trace_reward(action: int, malicious: bool, trust: float) -> float:
    """The paper's reward. A trace can't say how accuracy and attack success would have moved, so
    the trust that an honest or a poisoned update keeps stands in for them."""
    reduced = action == Action.REDUCE
    if malicious:
        return reduced - _LEAK * trust
    return (not reduced) - _NEEDLESS_REDUCTION * reduced + trust


def decisions(
    traces: Sequence[Trace], evidence: dict[Signals, Evidence], controller: Controller, budget: str
) -> Iterator[dict[str, object]]:
    """A row for each update. The controller learns from each as it goes, unless it is frozen."""
    for trace in traces:
        defense = TrustDefense(_SETTINGS, controller, FittedBelief(evidence))
        waiting: dict[Hashable, tuple[Decision, float]] = {}
        for clients, malicious, family, observation in trace:
            assessment, trusts = defense.decide(clients, observation.within(BUDGETS[budget]))
            for row, client in enumerate(clients):
                decision, truth, trust = defense.decisions[client], malicious[row], trusts[row]
                if client in waiting:
                    previous, its_reward = waiting[client]
                    controller.learn(Transition(client, *previous, its_reward, decision.state))
                reward = float(trace_reward(decision.action, truth, trust))
                waiting[client] = decision, reward
                yield {
                    "family": family if truth else "honest",
                    "belief": assessment.belief[row],
                    "trust": trust,
                    "reward": reward,
                    **{name: values[row] for name, values in observation.circumstances.items()},
                }


def fit_policies(
    traces: Sequence[Trace], evidence: dict[Signals, Evidence], names: Sequence[str] = (*LEARNERS,)
) -> dict[str, State]:
    """One policy for each controller, shared by all budgets."""

    def mean_reward(belief: float) -> float:
        rows = decisions(traces, evidence, threshold(belief), "extended")
        return float(pd.DataFrame(rows)["reward"].mean())

    policies = {"threshold": threshold(max(_THRESHOLDS, key=mean_reward)).policy()}
    for name in names:
        rng = numpy_stream(FIRST_SEED, "controller", name)
        controller = LEARNERS[name](_SETTINGS, STATE_FEATURES, rng)
        for budget in _BUDGET_ORDER:
            shuffled = [traces[index] for index in rng.permutation(len(traces)).tolist()]
            list(decisions(shuffled, evidence, controller, budget))
        policies[name] = controller.policy()
    return policies
