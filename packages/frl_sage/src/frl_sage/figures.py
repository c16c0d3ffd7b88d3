"""Which columns go into which figure, and into the closing table. Reads CSVs alone."""

from pathlib import Path

import pandas as pd

from fedcore.plotting import Plotter
from fedcore.report import summarize
from fedcore.results import Results, describe
from frl_sage.config import TUNED

_LABELS = {
    "env_steps": "Environment steps per client",
    "eval_return": "Evaluation return",
    "train_return": "Return of training episodes",
    "mean_return": "Mean evaluation return",
    "damage": "Damage per round (sum of weights)",
    "defender_utility": "Defender's utility per round",
    "method": "Defense",
    "defense_budget": "Defense budget",
    "attack_budget": "Attack budget",
    "defense_share": "Defense budget, of total cost (%)",
    "attack_share": "Attack budget, of total cost (%)",
    "weight_noise": "SD of the error in log damage weights",
    "protection_failure": "Chance that protection fails (%)",
}
STRATEGY_ORDER = (
    "stackelberg",
    "greedy",
    "slsqp",
    "highest-weight",
    "cheapest",
    "random",
    "none",
    "clean",
    "paper",
    "enumeration",
)
# Settings that are worth an x axis when they vary.
_TRENDS = (
    "defense_budget",
    "attack_budget",
    "clients",
    "weight_noise",
    "protection_failure",
    "physics_spread",
)
_MOST_PANELS = 12
_FORMATS = {"final_return": ".0f", "mean_return": ".0f", "damage": ".1f", "defender_utility": ".1f"}


def label_runs(results: Results, apart_from: str = "") -> pd.DataFrame:
    """The summary, with each run's `method` and the `condition` that it shares with others."""
    results.require("frl-sage", "scenario", "strategy", *_FORMATS)
    order = {name: place for place, name in enumerate(STRATEGY_ORDER)}
    runs = results.summary.astype({"strategy": str})
    method = runs["strategy"]
    if "aggregator" in results.varying:
        method = method.where(runs["aggregator"] == "fedavg", method + " + " + runs["aggregator"])
    apart: tuple[str, ...] = ("scenario", "strategy", "aggregator", apart_from)
    if tasks := [name for name in ("env", "learner") if name in results.varying]:
        # A default that merely follows from the task would only lengthen the label.
        by_task = runs.groupby(tasks)
        apart += tuple(n for n in TUNED & {*results.varying} if by_task[n].nunique().max() == 1)
    condition = describe(runs, [name for name in results.varying if name not in apart])
    if "scenario" in results.varying or condition.eq("").all():
        condition = (runs["scenario"] + ", " + condition).str.strip(", ")
    runs = runs.assign(method=method, condition=condition)
    return runs.sort_values("strategy", key=lambda names: names.map(order), kind="stable")


def comparison(results: Results) -> pd.DataFrame:
    return summarize(label_runs(results), _FORMATS, "mean_return", baseline="none")


def draw(folder: Path | str) -> list[Path]:
    """Draw every figure for the runs in `folder`, into its `figures/`."""
    results = Results(folder)
    plot = Plotter(results.folder / "figures", _LABELS, STRATEGY_ORDER)
    runs, paths = label_runs(results), []
    for setting in (name for name in _TRENDS if name in results.varying):
        paths += _draw_trend(plot, label_runs(results, apart_from=setting), setting)
    # With many conditions, a panel for each would bury the overview that was just drawn.
    if len(runs) > 1 and (not paths or runs["condition"].nunique() <= _MOST_PANELS):
        for x in ("mean_return", "damage", "defender_utility"):
            paths += plot.dots(x, runs, x=x, y="method", hue="strategy", panel="condition")
    rules = describe(runs, [name for name in results.varying if name == "aggregator"])
    runs["panel"] = (runs["condition"] + ", " + rules).str.strip(", ")
    if not paths or runs["panel"].nunique() <= _MOST_PANELS:
        rounds = runs[["run_id", "panel"]].merge(results.rounds).astype({"strategy": str})
        for y in ("eval_return", "train_return"):
            paths += plot.curves(y, rounds, x="env_steps", y=y, hue="strategy", panel="panel")
    return paths


def _draw_trend(plot: Plotter, runs: pd.DataFrame, setting: str) -> list[Path]:
    x, stated = setting, runs[setting].astype(str)
    if (shares := stated.str.endswith("%")).all():
        x = setting.replace("budget", "share")
        runs[x] = stated.str.removesuffix("%").astype(float) / 100
    elif shares.any():  # Amounts and shares have no common axis.
        return []
    log = "x" if setting == "clients" else ""
    return [
        path
        for y in ("mean_return", "damage")
        for path in plot.curves(
            f"{y}_by_{setting}", runs, x=x, y=y, hue="method", panel="condition", log=log
        )
    ]
