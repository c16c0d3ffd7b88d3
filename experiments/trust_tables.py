"""The docs' tables and headline figure for the trust defense."""

from pathlib import Path

import pandas as pd

from fedcore.metrics import calibration_error, roc_auc
from fedcore.plotting import Plotter
from fedcore.report import mean_and_spread
from fedcore.results import Results, describe
from trust_dqn.config import Config
from trust_dqn.figures import comparison

STORED = Path(__file__).resolve().parent / "results"
_NAMES = {"fedavg": "fedavg", "trust": "our default", "oracle": "oracle (privileged)"}
_DETECTION = {"roc_auc": ".3f", "ece": ".3f", "tpr": ".2f", "fpr": ".2f"}


def published():
    return comparison(Results(STORED / "trust-directional")).drop(columns="condition")


def default_runs(table):
    """Our default and the oracle, with the `fedavg` runs of another study on the same seeds."""
    ours, other = (
        getattr(Results(STORED / study), table) for study in ("trust-default", "trust-directional")
    )
    runs = pd.concat([other.query("defense == 'fedavg'"), ours])
    return runs.assign(method=runs["defense"].map(_NAMES))


def cells(runs, formats):
    return {name: mean_and_spread(runs[name], spec) for name, spec in formats.items()}


def default():
    by_method = default_runs("summary").groupby("method")
    formats = dict.fromkeys(("accuracy", "asr", "asr_all"), ".1%") | _DETECTION
    return pd.DataFrame(
        {"method": name, "seeds": len(runs), **cells(runs, formats)}
        for name, runs in ((name, by_method.get_group(name)) for name in _NAMES.values())
    )


def draw_default(folder):
    labels = {"asr": "Attack success (%)", "accuracy": "Test accuracy (%)", "value": "Rate (%)"}
    rounds = default_runs("rounds").melt(["method", "round"], ["asr", "accuracy"], "measure")
    rounds["measure"] = rounds["measure"].map(labels).str.removesuffix(" (%)")
    Plotter(folder, labels, list(_NAMES.values()), ["png"]).curves(
        "trust-default", rounds, x="round", y="value", hue="method", panel="measure"
    )


def cases():
    """Each case by the settings in which it departs from the defaults."""
    results = Results(STORED / "trust-cases")
    runs, defaults = results.summary, Config().identity()
    factors = [name for name in results.varying if runs[name].notna().all() and name != "defense"]
    departures = pd.DataFrame({n: runs[n].where(runs[n] != defaults[n]) for n in factors})
    rows = []
    for case, alike in runs.groupby(describe(departures, factors), sort=False):
        by_defense = {name: alike[alike["defense"] == name] for name in _NAMES}
        row = {"case": case or "the paper's backdoor", "seeds": len(by_defense["trust"])}
        for measure in ("accuracy", "asr"):
            shown = (mean_and_spread(each[measure], ".1%") or "-" for each in by_defense.values())
            row[f"{measure}: fedavg / ours / oracle"] = " / ".join(shown)
        detection = dict.fromkeys(("roc_auc", "tpr", "fpr"), ".2f")
        rows.append(row | cells(by_defense["trust"], detection))
    return pd.DataFrame(rows)


def held_out(name):
    return pd.read_csv(next((STORED / "trust-train").glob(f"held_out_{name}.csv*")))


def families():
    updates = held_out("updates").query("controller == 'dqn'")

    def when_trained_on(family):
        rows = updates[updates["family"].isin(["honest", family])]
        return roc_auc(rows["family"] == family, rows["belief"])

    table = held_out("families").rename(columns={"family": "attack"})
    scores = {"in the fit": table["attack"].map(when_trained_on), "left out": table.pop("roc_auc")}
    return table.assign(**{f"roc auc, {k}": v.map("{:.3f}".format) for k, v in scores.items()})


def controllers():
    def by_fold(rows):
        poisoned = rows["family"] != "honest"
        return pd.Series(
            {
                "roc_auc": roc_auc(poisoned, rows["belief"]),
                "ece": calibration_error(poisoned, rows["belief"]),
                "trust of poisoned": rows["trust"][poisoned].mean(),
                "trust of honest": rows["trust"][~poisoned].mean(),
                "reward": rows["reward"].mean(),
            }
        )

    folds = held_out("updates").groupby(["controller", "fold"]).apply(by_fold)
    return folds.groupby("controller").agg(mean_and_spread, ".3f").reset_index()
