"""How the defense does on recorded rounds that its fit never saw."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedcore.metrics import roc_auc
from trust_dqn.defense.controllers import Frozen, threshold
from trust_dqn.defense.signals import BUDGETS
from trust_dqn.training.belief_fit import Signals, fit_evidence
from trust_dqn.training.controller_fit import decisions, fit_policies
from trust_dqn.training.traces import Trace

_FOLDS = 3


def _fold(traces: Sequence[Trace], fold: int) -> tuple[list[Trace], list[Trace]]:
    """The federations to fit on, and those to test on."""
    fitted = [trace for place, trace in enumerate(traces) if place % _FOLDS != fold]
    return fitted, list(traces[fold::_FOLDS])


def _observed_sets(traces: Sequence[Trace]) -> set[Signals]:
    return {tuple(round_.observation.anomalies) for trace in traces for round_ in trace}


def compare_controllers(traces: Sequence[Trace]) -> pd.DataFrame:
    """A row for each update and controller, from a fit on the other federations."""
    parts = []
    for fold in range(_FOLDS):
        fitted, tested = _fold(traces, fold)
        needed = _observed_sets(traces) | set(BUDGETS.values())
        evidence = {signals: fit_evidence(fitted, signals) for signals in sorted(needed)}
        for name, policy in fit_policies(fitted, evidence, ["dqn"]).items():
            rows = pd.DataFrame(decisions(tested, evidence, Frozen(policy), "extended"))
            parts.append(rows.assign(controller=name, fold=fold))
    return pd.concat(parts)


def leave_families_out(traces: Sequence[Trace]) -> pd.DataFrame:
    """Each attack's ROC-AUC against honest updates, from a fit on the other federations, less
    their rounds with that attack."""
    families = sorted({r.family for trace in traces for r in trace if r.malicious.any()})
    rows = []
    for family in families:
        judged: list[dict[str, object]] = []
        for fold in range(_FOLDS):
            fitted, tested = _fold(traces, fold)
            fitted = [[r for r in trace if r.family != family] for trace in fitted]
            needed = sorted(_observed_sets(tested))
            evidence = {signals: fit_evidence(fitted, signals) for signals in needed}
            judged += decisions(tested, evidence, threshold(0.5), "extended")
        kept = pd.DataFrame(judged).query("family in ['honest', @family]")
        poisoned = np.asarray(kept["family"] == family)
        score = roc_auc(poisoned, kept["belief"])
        rows.append({"family": family, "updates": poisoned.sum(), "roc_auc": score})
    return pd.DataFrame(rows)
