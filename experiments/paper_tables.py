"""The trust paper's tables, with our runs of the same settings beside them."""

from functools import partial
from pathlib import Path

import pandas as pd

from fedcore.report import mean_and_spread
from fedcore.results import Results

EXPERIMENTS = Path(__file__).resolve().parent
_FORMATS = {"accuracy": ".1%", "asr_all": ".1%", "roc_auc": ".2f"}


def beside_ours(table, study, factor):
    """`trust-paper.csv` holds the means and standard deviations that the paper reports."""
    reported = pd.read_csv(EXPERIMENTS / "trust-paper.csv")
    results = Results(EXPERIMENTS / "results" / study)
    ours = (results.rounds if factor == "round" else results.summary).query("defense == 'trust'")
    rows = []
    for _, theirs in reported[reported["table"] == table].iterrows():
        runs = ours[ours[factor].astype(str) == theirs["setting"]]
        row = {factor: theirs["setting"]}
        for name, spec in _FORMATS.items():
            row[f"{name}, paper"] = f"{theirs[name]:{spec}} ± {theirs[f'{name}_sd']:{spec}}"
            row[f"{name}, ours"] = mean_and_spread(runs[name], spec)
        rows.append(row)
    return pd.DataFrame(rows)


TABLES = {
    "paper-controllers": partial(beside_ours, 1, "trust-controllers", "controller"),
    "paper-alpha": partial(beside_ours, 2, "trust-alpha", "alpha"),
    "paper-signals": partial(beside_ours, 3, "trust-signals", "signals"),
    "paper-baseline": partial(beside_ours, 7, "trust-baseline", "round"),
}
