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

# The paper's Tables 1 to 3: accuracy and attack success in percent, and ROC-AUC.
_PAPER = {
    ("trust-controllers", "controller"): {
        "dqn": (61.48, 41.35, 0.531),
        "linear-q": (16.02, 30.36, 0.573),
        "policy-gradient": (15.86, 26.88, 0.506),
        "random": (16.28, 36.11, 0.512),
    },
    ("trust-alpha", "alpha"): {
        0.1: (46.46, 61.11, 0.58),
        0.5: (61.44, 41.57, 0.53),
        5.0: (67.07, 44.18, 0.51),
    },
    ("trust-directional", "signals"): {"directional": (62.24, 46.96, 0.48)},
}


def beside_the_paper():
    rows = []
    for (study, factor), reported in _PAPER.items():
        results = Results(STORED / study)
        for value, (accuracy, asr, auc) in reported.items():
            runs = results.summary[results.summary[factor] == value]
            ours = cells(runs, {"accuracy": ".1%", "asr_all": ".1%", "roc_auc": ".2f"})
            theirs = f"{accuracy:.1f}%", f"{asr:.1f}%", f"{auc:.2f}"
            both = zip(ours.items(), theirs, strict=True)
            rows.append(
                {
                    "setting": f"{factor} {value}",
                    "our rounds": results.rounds["round"].max(),
                    "our seeds": len(runs),
                    **{f"{name}: paper / ours": f"{paper} / {own}" for (name, own), paper in both},
                }
            )
    return pd.DataFrame(rows)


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
    for case, alike in runs.groupby(describe(departures, factors)):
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
