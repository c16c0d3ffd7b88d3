"""Files that are either whole or absent, and CSVs in which text stays text."""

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


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_csv(path: Path, table: pd.DataFrame, digits: int = 6) -> None:
    """Write `table` with `digits` significant digits, and an apostrophe before formula-like text."""
    inert = table.replace(_FORMULA_START, "'", regex=True)
    write_text(path, inert.to_csv(index=False, float_format=f"%.{digits}g", lineterminator="\n"))
