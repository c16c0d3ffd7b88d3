"""Writing a results folder so that no crash, and no second command, can lose a finished run.

A finished run is first parked whole in `.pending/`. Publishing rewrites the tables, then
`runs.json`, then clears what was parked. A row counts only if `runs.json` lists its run.
"""

import hashlib
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from fedcore.errors import InputError
from fedcore.files import csv_text, write_bytes, write_text
from fedcore.results import TABLES, table_path

FORMAT_VERSION = 1
Record = dict[str, Any]


@dataclass
class RunResult:
    """What one run measured. `files` are extra outputs, by path inside the results folder."""

    rounds: pd.DataFrame
    clients: pd.DataFrame
    summary: pd.DataFrame
    warnings: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)


def run_id(identity: Mapping[str, Any]) -> str:
    """A hash of what decides a result. The letter keeps spreadsheets from seeing a number."""
    return "r" + hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Store:
    """`factors` always get a column; any other setting gets one once it varies in the folder.

    `compare_runs` returns the summary columns that depend on other runs, as text or numbers.
    `outputs` match the other files that the tool writes into the folder.
    """

    folder: Path
    tool: str
    factors: Sequence[str]
    compare_runs: Callable[[pd.DataFrame, list[str]], pd.DataFrame] | None = None
    outputs: Sequence[str] = ("figures/*.png", "figures/*.pdf")

    @property
    def _pending(self) -> Path:
        return self.folder / ".pending"

    def open(self) -> dict[str, Record]:
        """Claim the folder, recover what an interrupted command finished, and list all runs."""
        taken = [path for name in TABLES if (path := table_path(self.folder, name)).exists()]
        taken += [path for pattern in self.outputs for path in self.folder.glob(pattern)]
        if taken and not self._manifest.exists():
            raise InputError(f"{taken[0]} isn't ours: it has no runs.json. Choose another --out.")
        try:
            self._pending.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--out {self.folder}: {error.strerror}. Choose another.") from None
        with self._lock():
            if not self._manifest.exists():
                self._write_manifest({})
        return self.publish()

    def checkpoint(self, name: str) -> Path:
        """The file for an unfinished run's progress. It goes once the run is stored."""
        return self._pending.absolute() / f"{name}.checkpoint"

    def park(self, record: Record, result: RunResult) -> None:
        """Keep a finished run safe until the next `publish`."""
        name = run_id(record["config"])
        for path, content in result.files.items():
            write_bytes(self.folder / path.format(run_id=name), content)
        self._park_texts(record, (csv_text(getattr(result, table)) for table in TABLES))

    def _park_texts(self, record: Record, tables: Iterable[str]) -> None:
        parked = {"record": record, **dict(zip(TABLES, tables, strict=True))}
        write_text(self._pending / f"{run_id(record['config'])}.json", json.dumps(parked))

    def adopt(self, other: Store, names: Collection[str]) -> None:
        """Copy those of the named runs that `other` holds whole, without their extra files."""
        ours, theirs = self.open(), other._read_manifest()
        records = {name: theirs[name] for name in names if name in theirs and name not in ours}
        if not (records and table_path(other.folder, "clients").exists()):
            return
        labels = other._labels(theirs).columns
        tables = [other._stored_rows(table, records)[0] for table in TABLES]
        for name, record in records.items():
            own_rows = (rows[rows["run_id"] == name].drop(columns=labels) for rows in tables)
            self._park_texts(record, (rows.to_csv(index=False) for rows in own_rows))
        self.publish()

    def publish(self) -> dict[str, Record]:
        """Merge the parked runs into the tables, and return the record of every run."""
        with self._lock():
            stored = self._read_manifest()
            paths = sorted(self._pending.glob("*.json"))
            parked = {p.stem: json.loads(p.read_bytes()) for p in paths if p.stem not in stored}
            records = stored | {name: run["record"] for name, run in parked.items()}
            if parked:
                labels = self._labels(records)
                for table in TABLES:
                    new = [_parse(run[table]).assign(run_id=name) for name, run in parked.items()]
                    self._write_table(table, [*self._stored_rows(table, stored), *new], labels)
                self._write_manifest({name: records[name] for name in labels["run_id"]})
            for path in paths:
                path.unlink()
            for path in self._pending.glob("*.checkpoint"):
                if path.stem in records:
                    path.unlink()
            return records

    @property
    def _manifest(self) -> Path:
        return self.folder / "runs.json"

    def _lock(self) -> FileLock:
        return FileLock(self._pending / "lock")

    def _read_manifest(self) -> dict[str, Record]:
        try:
            manifest = json.loads(self._manifest.read_bytes())
            version, tool, runs = manifest["format_version"], manifest["tool"], manifest["runs"]
        except ValueError, KeyError, TypeError:
            raise InputError(f"{self._manifest} isn't ours. Choose another --out.") from None
        if version > FORMAT_VERSION:
            raise InputError(f"{self._manifest} has the newer format {version}. Upgrade {tool}.")
        if tool != self.tool:
            raise InputError(f"{self.folder} holds {tool} results. Choose another --out.")
        for path in (table_path(self.folder, table) for table in ("rounds", "summary")):
            if runs and not path.exists():
                raise InputError(
                    f"{path} is gone, but runs.json lists runs. Restore it or use another --out."
                )
        return dict(runs)

    def _write_manifest(self, runs: dict[str, Record]) -> None:
        # One line for each run keeps the file small and its diffs readable.
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(run)}" for name, run in runs.items())
        head = f'"format_version": {FORMAT_VERSION}, "tool": {json.dumps(self.tool)}'
        write_text(self._manifest, f'{{{head}, "runs": {{\n{lines}\n}}}}\n')

    def _labels(self, records: dict[str, Record]) -> pd.DataFrame:
        """`run_id`, `seed` and the factors of each run, in an order that history doesn't affect."""
        configs = {name: record["config"] for name, record in records.items()}
        settings = sorted({key for config in configs.values() for key in config})
        varying = [key for key in settings if self._varies(key, configs.values())]
        factors = [key for key in dict.fromkeys([*self.factors, *varying]) if key != "seed"]
        rows = [
            {key: "" if config.get(key) is None else str(config[key]) for key in [*factors, "seed"]}
            | {"run_id": name}
            for name, config in configs.items()
        ]
        rows.sort(key=lambda row: [_natural_order(text) for text in row.values()])
        return _parse(csv_text(pd.DataFrame(rows)[["run_id", "seed", *factors]]))

    def _varies(self, key: str, configs: Iterable[Record]) -> bool:
        """A setting that is merely empty for some methods, as it doesn't apply, isn't a factor."""
        by_method = defaultdict(set)
        for config in configs:
            by_method[tuple(map(config.get, self.factors))].add(json.dumps(config.get(key)))
        given = set().union(*by_method.values()) - {"null"}
        return len(given) > 1 or any(len(values) > 1 for values in by_method.values())

    def _stored_rows(self, table: str, stored: dict[str, Record]) -> list[pd.DataFrame]:
        path = table_path(self.folder, table)
        if not stored or not path.exists():
            return []
        rows = pd.read_csv(path, dtype=str, na_filter=False)
        if "run_id" not in rows:
            raise InputError(f"{path} has no run_id column. It must stay comma-separated.")
        return [rows[rows["run_id"].isin(stored)]]

    def _write_table(self, table: str, parts: list[pd.DataFrame], labels: pd.DataFrame) -> None:
        factors = list(labels.columns[2:])
        measured = [part.drop(columns=["seed", *factors], errors="ignore") for part in parts]
        rows = labels.merge(pd.concat(measured), on="run_id")
        if table == "summary" and self.compare_runs:
            compared = _parse(csv_text(self.compare_runs(rows, factors)))
            rows[compared.columns] = compared
        text = rows.to_csv(index=False, lineterminator="\n")
        write_text(table_path(self.folder, table), text)


def _parse(text: str) -> pd.DataFrame:
    # Cells stay text, so that rewriting a table can't change a stored number.
    return pd.read_csv(io.StringIO(text), dtype=str, na_filter=False, skip_blank_lines=False)


def _natural_order(text: str) -> list[str | float]:
    """Sorts 5% before 10%."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
