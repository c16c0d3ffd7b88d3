"""Files that are either whole or absent, and CSVs in which text stays text."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pandas as pd

# Spreadsheets run a cell that starts like this as a formula.
_FORMULA_START = r"^(?=[=+\-@\t\r])"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write `content`, compressed if `path` ends in .gz."""
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def csv_text(table: pd.DataFrame, digits: int = 6) -> str:
    """Numbers keep `digits` significant digits, and formula-like text gets an apostrophe."""
    cells = table.replace(_FORMULA_START, "'", regex=True)
    # Long tables repeat a few numbers, so each is formatted once. The `z` drops the sign of -0.
    for name, numbers in table.select_dtypes("float").items():
        cells[name] = numbers.map({n: f"{n:z.{digits}g}" for n in numbers.dropna().unique()})
    return cells.to_csv(index=False, lineterminator="\n")


def write_csv(path: Path, table: pd.DataFrame, digits: int = 6) -> None:
    write_text(path, csv_text(table, digits))
