"""Reading a results folder: three tidy tables, whose first columns say which run a row is from."""

import json
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import pandas as pd

from fedcore.errors import InputError

TABLES = ("rounds", "clients", "summary")


def table_path(folder: Path, name: str) -> Path:
    """The table's CSV, or its gzipped form where a user has compressed it."""
    plain, packed = folder / f"{name}.csv", folder / f"{name}.csv.gz"
    return packed if packed.exists() and not plain.exists() else plain


class Results:
    """The tables in `folder`, for all its runs or only for `run_ids`."""

    def __init__(self, folder: Path | str, run_ids: Collection[str] | None = None) -> None:
        self.folder, self.run_ids = Path(folder), run_ids

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._read("summary")

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return self._read("rounds")

    @cached_property
    def clients(self) -> pd.DataFrame:
        return self._read("clients")

    @property
    def has_clients(self) -> bool:
        """The largest table may have been deleted to save space."""
        return table_path(self.folder, "clients").exists()

    @property
    def paths(self) -> list[Path]:
        return [*(table_path(self.folder, name) for name in TABLES), self.folder / "runs.json"]

    @property
    def warnings(self) -> list[str]:
        """Such as divergence, each after its run's id."""
        manifest = self.folder / "runs.json"
        runs = json.loads(manifest.read_bytes())["runs"] if manifest.exists() else {}
        shown = [name for name in self.summary["run_id"] if name in runs]
        return [f"{name}: {warning}" for name in shown for warning in runs[name]["warnings"]]

    @property
    def factors(self) -> list[str]:
        """The settings that have a column."""
        leading = takewhile(lambda column: column != "round", self.rounds.columns)
        return [column for column in leading if column not in ("run_id", "seed")]

    @property
    def varying(self) -> list[str]:
        """The factors in which the runs differ."""
        return [name for name in self.factors if self.summary[name].nunique(dropna=False) > 1]

    def require(self, tool: str, *columns: str) -> None:
        """Refuse a folder whose summary is empty, or lacks columns that `tool` always writes."""
        missing = [column for column in ("seed", *columns) if column not in self.summary]
        if missing or self.summary.empty:
            lack = f"no column {missing[0]!r}" if missing else "no rows"
            raise InputError(f"{self.folder} holds no {tool} results: its summary has {lack}.")

    def _read(self, name: str) -> pd.DataFrame:
        path = table_path(self.folder, name)
        try:
            table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Can't read {path}; is this a results folder? ({error})") from None
        if "run_id" not in table:
            raise InputError(f"{path} has no run_id column. It must stay comma-separated.")
        return table if self.run_ids is None else table[table["run_id"].isin(self.run_ids)]


def describe(runs: pd.DataFrame, factors: Sequence[str]) -> pd.Series:
    """A label such as "alpha 0.1, clients 50" for each row. Empty cells are left out."""

    def label(row: pd.Series) -> str:
        return ", ".join(
            f"{factor.replace('_', ' ')} {str(value).removesuffix('.0')}"
            for factor, value in row[list(factors)].dropna().items()
            if isinstance(factor, str)
        )

    return pd.Series([label(row) for _, row in runs.iterrows()], runs.index, dtype=str)
