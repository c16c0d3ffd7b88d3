"""Amounts as spreadsheets write them: 1200.5, 1200,5, 1.200,50 €, $1,200.50, 1.2E+03."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from fedcore.errors import InputError
from frl_sage.game.model import LARGEST, SMALLEST

_AMOUNT = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{grouping} '\u2019]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, grouping in ((".", ","), (",", "."))
}
_MAX_LENGTH = 100


@dataclass(frozen=True)
class Cell:
    text: str
    row: int
    column: str

    def error(self, problem: str) -> InputError:
        return InputError(f"row {self.row}, column {self.column}: {problem}")

    @property
    def quoted(self) -> str:
        return repr(self.text[:40] + "..." * (len(self.text) > 40))


def read_amounts(cells: Sequence[Cell], decimal: str | None, usual: str | None) -> list[float]:
    """Read all cells with one decimal mark.

    That is `decimal` if given, else the mark that the cells reveal, else the `usual` one.
    """
    _check_one_currency(cells)
    readings = [_readings(cell) for cell in cells]
    mark = decimal or _revealed_mark(readings)
    amounts = []
    for cell, reading in zip(cells, readings, strict=True):
        if mark and mark not in reading:
            raise cell.error(f"{cell.quoted} doesn't use the file's decimal mark {mark!r}")
        if not mark and len(set(reading.values())) > 1 and not (usual and usual in cell.text):
            raise cell.error(
                f"{cell.quoted} could mean {min(reading.values()):g} or "
                f"{max(reading.values()):g}. Say which with --decimal . or --decimal ,"
            )
        amount = reading[mark or usual or "."]
        if amount < 0:
            raise cell.error(f"{cell.quoted} is negative")
        if amount and not SMALLEST <= amount <= LARGEST:
            raise cell.error(f"{cell.quoted} is outside the range {SMALLEST} to {LARGEST}")
        amounts.append(abs(amount))
    return amounts


def _readings(cell: Cell) -> dict[str, float]:
    """The cell's value under each decimal mark that makes sense of it."""
    if not cell.text:
        raise cell.error("the number is missing")
    text = unicodedata.normalize("NFKC", cell.text[:_MAX_LENGTH]).replace("\u2212", "-")
    text = text.replace(_currency(text), "").strip()
    readings = {}
    for mark, pattern in _AMOUNT.items():
        if pattern.fullmatch(text) and re.match(r"[+-]?[.,]?\d", text):
            readings[mark] = float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(mark, "."))
    if not readings or len(cell.text) > _MAX_LENGTH:
        raise cell.error(f"{cell.quoted} is not a finite number")
    return readings


def _revealed_mark(readings: Sequence[dict[str, float]]) -> str | None:
    marks = [next(iter(reading)) for reading in readings if len(reading) == 1]
    return max(".,", key=marks.count) if marks else None


def _currency(text: str) -> str:
    return next((sign for sign in text[:1] + text[-1:] if unicodedata.category(sign) == "Sc"), "")


def _check_one_currency(cells: Sequence[Cell]) -> None:
    priced = [(sign, cell) for cell in cells if (sign := _currency(cell.text))]
    for sign, cell in priced:
        if sign != priced[0][0]:
            raise cell.error(f"{cell.quoted} is not in {priced[0][0]}: use one unit of money")
