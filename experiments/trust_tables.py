"""The docs' tables for the trust defense."""

from functools import partial
from pathlib import Path

import pandas as pd

from fedcore.metrics import calibration_error, roc_auc
from fedcore.report import mean_and_spread
from fedcore.results import Results, describe
from trust_dqn.config import Config
from trust_dqn.figures import comparison

STORED = Path(__file__).resolve().parent / "results"
METHODS = {"fedavg": "fedavg", "trust": "our default", "oracle": "oracle (privileged)"}
_RATES = {"accuracy": ".1%", "asr": ".1%"}
_DETECTION = {"roc_auc": ".3f", "ece": ".3f", "tpr": ".2f", "fpr": ".2f"}


def published(study):
    return comparison(Results(STORED / study)).drop(columns="condition")


def runs_of(study, table="summary"):
    runs = getattr(Results(STORED / study), table)
    return runs.assign(method=runs["defense"].replace(METHODS))


def default_runs(table):
    return pd.concat(runs_of(study, table) for study in ("trust-default", "trust-skew"))


def cells(runs, formats):
    return {name: mean_and_spread(runs[name], spec) for name, spec in formats.items()}


def by_method(runs, condition, columns):
    """A row for each method under each `condition`. `columns` is given its runs, and ours."""
    rows = []
    for value, alike in runs.groupby(condition):
        methods = {name: own.set_index("seed") for name, own in alike.groupby("method")}
        for name in dict.fromkeys([*METHODS.values(), *methods]):
            measured = columns(methods[name], methods[METHODS["trust"]])
            rows.append({condition: value, "method": name, "seeds": len(methods[name])} | measured)
    return pd.DataFrame(rows).fillna("")


def default():
    formats = _RATES | {"asr_all": ".1%"} | _DETECTION
    return by_method(default_runs("summary"), "alpha", lambda runs, _: cells(runs, formats))


def clients():
    formats = _RATES | _DETECTION
    return by_method(runs_of("trust-clients"), "clients", lambda runs, _: cells(runs, formats))


def rivals():
    def columns(runs, ours):
        gaps = {f"{name} less ours": runs[name] - ours[name] for name in _RATES if runs is not ours}
        paired = {name: mean_and_spread(gap, ".1%") for name, gap in gaps.items()}
        return cells(runs, _RATES | {"tpr": ".2f", "fpr": ".2f"}) | paired

    return by_method(runs_of("trust-rivals"), "attack", columns)


def cases():
    """Each case by the settings in which it departs from the defaults."""
    results = Results(STORED / "trust-cases")
    runs, defaults = results.summary, Config().identity()
    settings = [name for name in results.varying if name not in ("defense", "precision")]
    factors = [name for name in settings if runs[name].notna().all()]
    departures = pd.DataFrame({n: runs[n].where(runs[n] != defaults[n]) for n in factors})
    rows = []
    for case, alike in runs.groupby(describe(departures, factors)):
        by_defense = {name: alike[alike["defense"] == name] for name in METHODS}
        row = {"case": case or "the paper's backdoor", "seeds": len(by_defense["trust"])}
        for measure in _RATES:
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


TABLES = {
    "trust-signals": partial(published, "trust-signals"),
    "trust-default": default,
    "trust-rivals": rivals,
    "trust-clients": clients,
    "trust-cases": cases,
    "trust-families": families,
    "trust-controllers": controllers,
}
