"""A count of finished rounds on stderr, to which worker processes can add."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_SECONDS_BETWEEN_LOG_LINES = 10


def count_rounds(tally: Path, rounds: int) -> None:
    """Add to the count. One appended byte is one round, so no worker ever holds a lock."""
    with tally.open("ab") as file:
        file.write(bytes(rounds))


class RoundCounter:
    def __init__(self, bar: Progress, tally: Path, total: int) -> None:
        self.tally = tally
        self._bar, self._total, self._logged = bar, total, time.monotonic()
        self._task = bar.add_task("Rounds", total=total)
        self.add(0)

    def add(self, rounds: int) -> None:
        count_rounds(self.tally, rounds)
        done = self.tally.stat().st_size
        self._bar.update(self._task, completed=done)
        due = time.monotonic() - self._logged > _SECONDS_BETWEEN_LOG_LINES
        if due and not self._bar.console.is_terminal:  # A log file gets lines, not a moving bar.
            self._logged = time.monotonic()
            self._bar.console.print(f"Rounds {done}/{self._total}")


@contextmanager
def round_counter(total: int) -> Iterator[RoundCounter]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), refresh_per_second=2)
    with bar, TemporaryDirectory() as scratch:
        yield RoundCounter(bar, Path(scratch, "rounds"), total)
