"""The docs' figures for the trust defense. Each sets several measures side by side."""

import pandas as pd
from trust_tables import METHODS, default_runs, runs_of

from fedcore.plotting import Plotter
from fedcore.results import describe

_MEASURES = {
    "accuracy": "Test accuracy",
    "asr": "Attack success",
    "asr_all": "Attack success, all images",
    "roc_auc": "ROC-AUC of the belief",
}
_AS_PUBLISHED = ["accuracy", "asr_all", "roc_auc"]
_LABELS = {"value": "Rate (%)", "alpha": "Dirichlet alpha"}


def by_measure(rows, measures, condition=None):
    """One row for each measure, whose `panel` names it."""
    panels = [rows.assign(value=rows[name], panel=_MEASURES[name]) for name in measures]
    rows = pd.concat(panels, ignore_index=True)
    if condition:
        rows["panel"] += ", " + describe(rows, [condition]).str.removeprefix("attack ")
    return rows


def draw(folder):
    plot = Plotter(folder, _LABELS, list(METHODS.values()), ["png"])
    curves = {"y": "value", "panel": "panel"}
    rounds = by_measure(default_runs("rounds").query("alpha == 0.5"), ["asr", "accuracy"])
    plot.curves("trust-default", rounds, x="round", hue="method", **curves)
    rounds = by_measure(runs_of("trust-skew", "rounds"), ["asr", "accuracy"], "alpha")
    plot.curves("trust-skew", rounds, x="round", hue="method", **curves)
    dots = {"x": "value", "y": "method", "panel": "panel"}
    runs = by_measure(runs_of("trust-rivals"), ["asr", "accuracy"], "attack")
    plot.dots("trust-rivals", runs.query("panel != 'Attack success, sign-flip'"), **dots)
    runs = by_measure(runs_of("trust-clients"), ["asr", "accuracy"], "clients")
    plot.dots("trust-clients", runs, **dots)

    labels = _LABELS | {"value": "Score (%)"}
    plot = Plotter(folder, labels, ["fedavg", "as published"], ["png"])
    rounds = by_measure(runs_of("trust-baseline", "rounds"), _AS_PUBLISHED)
    rounds["method"] = rounds["defense"].replace("trust", "as published")
    plot.curves("trust-baseline", rounds, x="round", hue="method", **curves)
    rounds = by_measure(runs_of("trust-controllers", "rounds"), _AS_PUBLISHED)
    plot.curves("trust-controllers", rounds, x="round", hue="controller", **curves)
    runs = by_measure(runs_of("trust-alpha").assign(method="as published"), _AS_PUBLISHED)
    plot.curves("trust-alpha", runs, x="alpha", hue="method", log="x", **curves)
    runs = by_measure(runs_of("trust-signals").fillna({"signals": "fedavg"}), _AS_PUBLISHED)
    plot.dots("trust-signals", runs, x="value", y="signals", panel="panel")
