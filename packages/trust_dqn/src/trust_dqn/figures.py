"""Which columns go into which figure, and into the closing table. Reads CSVs alone."""

from pathlib import Path

import pandas as pd

from fedcore.plotting import Plotter
from fedcore.report import summarize
from fedcore.results import Results, describe
from trust_dqn.config import TRUST_ONLY

_LABELS = {
    "accuracy": "Test accuracy (%)",
    "asr": "Attack success, other classes (%)",
    "asr_all": "Attack success, all images (%)",
    "roc_auc": "ROC-AUC of the belief",
    "ece": "Expected calibration error",
    "reward": "Mean reward per decision",
    "belief": "Belief that the client is malicious",
    "trust": "Trust",
    "relative_trust": "Final trust / mean over clients",
    "alpha": "Dirichlet alpha",
}
_METHODS = (
    *(f"dqn, {budget} (online)" for budget in ("full", "no-validation", "directional")),
    *(f"{other}, full (online)" for other in ("linear-q", "policy-gradient", "random")),
    "fedavg",
    "oracle (privileged)",
    "dqn, extended (frozen)",
    "threshold, extended (frozen)",
    *(
        f"{controller}, {budget} (online)"
        for controller in ("linear-q", "policy-gradient", "random")
        for budget in ("no-validation", "directional")
    ),
)
_IN_METHOD_NAME = ("defense", "controller", "signals", "learning")
_HEADLINE = ("accuracy", "asr", "asr_all", "roc_auc")
_MOST_CLIENT_LINES = 16
_FORMATS = {"accuracy": ".1%", "asr": ".1%", "asr_all": ".1%", "roc_auc": ".2f", "ece": ".2f"}


def label_runs(results: Results, apart_from: str = "") -> pd.DataFrame:
    """The summary, with each run's `method` and the `condition` that it shares with others."""
    results.require("trust-dqn", *_IN_METHOD_NAME, *_FORMATS)
    runs = results.summary
    varying = [name for name in results.varying if name not in (*_IN_METHOD_NAME, apart_from)]
    tuning = describe(runs, [name for name in varying if name in TRUST_ONLY])
    names = [
        f"{controller}, {signals} ({learning})" if defense == "trust" else str(defense)
        for defense, controller, signals, learning in runs[list(_IN_METHOD_NAME)].to_numpy()
    ]
    method = pd.Series(names, runs.index).replace("oracle", "oracle (privileged)")
    condition = describe(runs, [name for name in varying if name not in TRUST_ONLY])
    return runs.assign(method=(method + " " + tuning).str.strip(), condition=condition)


def comparison(results: Results) -> pd.DataFrame:
    return summarize(label_runs(results), _FORMATS, "asr", baseline="fedavg")


def draw(folder: Path | str) -> list[Path]:
    """Draw every figure for the runs in `folder`, into its `figures/`."""
    results = Results(folder)
    plot = Plotter(results.folder / "figures", _LABELS, _METHODS)
    runs = label_runs(results)
    rounds = results.rounds.merge(runs[["run_id", "method", "condition"]])
    paths = []
    for y in (*_HEADLINE, "ece", "reward"):
        paths += plot.curves(y, rounds, x="round", y=y, hue="method", panel="condition")
    if len(runs) > 1:
        for x in _HEADLINE:
            paths += plot.dots(f"summary_{x}", runs, x=x, y="method", panel="condition")
    if "alpha" in results.varying:
        pooled = label_runs(results, apart_from="alpha")
        for y in _HEADLINE:
            paths += plot.curves(
                f"alpha_{y}", pooled, x="alpha", y=y, hue="method", panel="condition", log="x"
            )
    return paths + (_draw_clients(plot, results.clients, runs) if results.has_clients else [])


def _draw_clients(plot: Plotter, clients: pd.DataFrame, runs: pd.DataFrame) -> list[Path]:
    # Client 3 of one seed has nothing in common with client 3 of another: one run for each panel.
    first = runs.sort_values("seed").groupby(["condition", "method"]).head(1).sort_index()
    heading = (first["method"] + ", " + first["condition"]).str.strip(", ")
    first = first.assign(run=heading + ", seed " + first["seed"].astype(str))
    shown = clients.merge(first[["run_id", "run"]])
    few = shown[shown["client"] < _MOST_CLIENT_LINES]
    last = few[few["round"] == few.groupby("run")["round"].transform("max")]
    last = last.assign(
        relative_trust=last["trust"] / last.groupby("run")["trust"].transform("mean")
    )

    ranked = clients.merge(runs[["run_id", "method", "condition"]])
    final_trust = ranked.groupby(["run_id", "client"])["trust"].last()
    rank = final_trust.groupby("run_id").rank(method="first", ascending=False).dropna().astype(int)
    ranked = ranked.merge(rank.rename("rank_by_final_trust").reset_index())
    ranked["group"] = (ranked["method"] + ", " + ranked["condition"]).str.strip(", ")
    by_client = Plotter(plot.folder, _LABELS, [str(c) for c in range(_MOST_CLIENT_LINES)])
    title = "Blank until a client first takes part"
    return [
        *by_client.curves(
            "belief", few, x="round", y="belief", hue="client", panel="run", title=title
        ),
        *by_client.dots(
            "final_trust",
            last,
            x="relative_trust",
            y="client",
            panel="run",
            title="Trust after the last round",
        ),
        *plot.heatmap(
            "trust", shown, x="round", y="client", value="trust", panel="run", title=title
        ),
        *plot.heatmap(
            "trust_by_rank",
            ranked,
            x="round",
            y="rank_by_final_trust",
            value="trust",
            panel="group",
            title="Mean over seeds",
        ),
    ]
