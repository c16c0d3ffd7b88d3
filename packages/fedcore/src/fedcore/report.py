"""The table that ends a command: mean and spread by method, and a paired comparison."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from fedcore.cli import printable
from fedcore.metrics import paired_interval


def compare(summary: pd.DataFrame, measure: str, baseline: str) -> pd.DataFrame:
    """Each method less `baseline` in the same condition, over the seeds that both have.

    `summary` has the columns `condition`, `method`, `seed` and `measure`.
    """
    rows = []
    for condition, runs in summary.groupby("condition", sort=False):
        by_seed = runs.pivot_table(measure, "seed", "method")
        for method in by_seed.columns.drop(baseline) if baseline in by_seed else ():
            if len(differences := (by_seed[method] - by_seed[baseline]).dropna()):
                rows.append((condition, method, len(differences), *paired_interval(differences)))
    return pd.DataFrame(rows, columns=["condition", "method", "seeds", "mean", "low", "high"])


def summarize(
    summary: pd.DataFrame, formats: Mapping[str, str], measure: str, baseline: str
) -> pd.DataFrame:
    """A row of text for each condition and method; `formats` gives each column's number format."""
    compared = compare(summary, measure, baseline).set_index(["condition", "method"])
    rows = []
    for key, runs in summary.groupby(["condition", "method"], sort=False):
        row = {"condition": key[0], "method": key[1], "seeds": str(len(runs))}
        row |= {column: _mean_and_spread(runs[column], spec) for column, spec in formats.items()}
        if key in compared.index and (pair := compared.loc[[key]].iloc[0])["seeds"] > 1:
            mean, low, high = (
                f"{pair[end]:+{formats[measure]}}" for end in ("mean", "low", "high")
            )
            mark = " ~" if pair["low"] <= 0 <= pair["high"] else ""
            row[f"{measure} less {baseline}"] = f"{mean} [{low}, {high}]{mark}"
        rows.append(row)
    return pd.DataFrame(rows).fillna("")


def print_report(table: pd.DataFrame, paths: Sequence[Path]) -> None:
    """Print a table from `summarize`, then the paths that the command wrote."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for condition, rows in table.groupby("condition", sort=False):
        shown = rows.drop(columns="condition")
        view = Table(*shown.columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column in view.columns:
            column.overflow = "fold"
        for row in shown.itertuples(index=False):
            view.add_row(*map(printable, row))
        console.print(printable(str(condition)), view, "")
    if (table["seeds"] != "1").any():
        console.print("Mean ± standard deviation over seeds.")
    if table.iloc[:, -1].str.contains("]", regex=False).any():
        console.print("[ ]: 95% interval over paired seeds. ~: the two can't be told apart.")
    print_paths(paths)


def print_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.suffix != ".pdf":
            print(printable(f"Wrote {path}") + (" and .pdf" if path.suffix == ".png" else ""))


def _mean_and_spread(values: pd.Series, spec: str) -> str:
    if not (count := values.count()):
        return ""
    return f"{values.mean():{spec}}" + (f" ± {values.std():{spec}}" if count > 1 else "")
