"""The table that ends a command: mean and spread by method, and a paired comparison."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from fedcore.cli import printable
from fedcore.metrics import MIN_PAIRS, Paired, paired_comparison

_MARKS = {
    "±": "±    standard deviation over seeds",
    "[": "[ ]  95% bootstrap interval over paired seeds; P(higher) is the share of pairs above",
    "~": "~    the interval holds zero: the two can't be told apart",
    "?": f"?    fewer than {MIN_PAIRS} paired seeds: the two can't be told apart",
}


def compare(runs: pd.DataFrame, measure: str, baseline: str) -> dict[str, Paired]:
    """Each `method` less `baseline`, over the seeds that both have. `runs` share a condition."""
    by_seed = runs.pivot_table(measure, "seed", "method")
    if baseline not in by_seed:
        return {}
    differences = by_seed.drop(columns=baseline).sub(by_seed[baseline], axis=0)
    return {
        str(method): paired_comparison(values.dropna())
        for method, values in differences.items()
        if values.count()
    }


def describe_difference(paired: Paired, spec: str) -> str:
    """Such as "+3.0 [-1.0, +7.0] ~", where ~ marks an interval that holds zero."""
    mean, low, high = (f"{value:+{spec}}" for value in paired[:3])
    if pd.isna(paired.low):
        return f"{mean} ?"
    return f"{mean} [{low}, {high}]" + (" ~" if paired.low <= 0 <= paired.high else "")


def summarize(
    summary: pd.DataFrame, formats: Mapping[str, str], measure: str, baseline: str
) -> pd.DataFrame:
    """A row of text for each `condition` and `method`; `formats` has each column's number format.

    Methods are compared in `measure` with `baseline` or, where that is absent, with the first.
    """
    if summary["method"].nunique() == 1 and summary["condition"].nunique() > 1:
        summary = summary.assign(method=summary["condition"], condition=summary["method"])
    if baseline not in set(summary["method"]):
        baseline = summary["method"].iloc[0]
    rows = []
    for condition, alike in summary.groupby("condition", sort=False):
        compared = compare(alike, measure, baseline)
        for method, runs in alike.groupby("method", sort=False):
            row = {"condition": condition, "method": method, "seeds": str(len(runs))}
            row |= {name: mean_and_spread(runs[name], spec) for name, spec in formats.items()}
            if paired := compared.get(str(method)):
                row[f"{measure} less {baseline}"] = describe_difference(paired, formats[measure])
                row["P(higher)"] = f"{paired.improvement:.2f}"
            rows.append(row)
    table = pd.DataFrame(rows).fillna("")
    return table[[name for name in table if name == "condition" or table[name].ne("").any()]]


def print_report(table: pd.DataFrame, paths: Sequence[Path], warnings: Sequence[str] = ()) -> None:
    """Print a table from `summarize`, then the paths that the command wrote."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for condition, rows in table.groupby("condition", sort=False):
        shown = rows.drop(columns="condition")
        view = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
        for name in shown.columns:
            view.add_column(printable(name.replace("_", " ")), overflow="fold")
        for row in shown.itertuples(index=False):
            view.add_row(*map(printable, row))
        console.print(printable(str(condition)), view, "")
    cells = " ".join(table.to_numpy().flat)
    for mark, meaning in _MARKS.items():
        if mark in cells:
            console.print(meaning)
    for warning in warnings:
        console.print(printable(f"Warning: {warning}"))
    print_paths(paths)


def print_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.suffix != ".pdf":
            print(printable(f"Wrote {path}") + (" and .pdf" if path.suffix == ".png" else ""))


def mean_and_spread(values: pd.Series, spec: str) -> str:
    if not (count := values.count()):
        return ""
    return f"{values.mean():{spec}}" + (f" ± {values.std():{spec}}" if count > 1 else "")
