"""The table of clients, from a CSV file as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path

import numpy as np

from fedcore.errors import InputError
from frl_sage.budget import Budget
from frl_sage.game.cells import Cell, read_amounts
from frl_sage.game.model import COLUMNS, Game, Objective
from frl_sage.game.numerics import Floats, Mask

MAX_BYTES = 10_000_000
MAX_CLIENTS = 20_000

_HEADER = ("client", *COLUMNS)
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 100
_TOTALS = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Clients:
    names: tuple[str, ...]
    damage_weight: Floats
    defense_cost: Floats
    attack_cost: Floats

    def game(
        self,
        defense_budget: str | float,
        attack_budget: str | float,
        *,
        single_target: bool = False,
        objective: Objective = "damage",
    ) -> Game:
        """The game for these budgets: amounts, or shares of that side's total cost ("5%")."""
        return Game(
            damage_weight=self.damage_weight,
            defense_cost=self.defense_cost,
            attack_cost=self.attack_cost,
            defense_budget=_amount("defense", defense_budget, self.defense_cost),
            attack_budget=_amount("attack", attack_budget, self.attack_cost),
            single_target=single_target,
            objective=objective,
        )

    def named(self, flags: Mask) -> list[str]:
        return list(compress(self.names, flags))


def read_clients(path: str | Path, decimal: str | None = None) -> Clients:
    """Read the columns client, damage_weight, defense_cost and attack_cost.

    `decimal` ("." or ",") is needed only where the numbers don't reveal it.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is '.' or ',', not {decimal!r}")
    try:
        return _parse(_read_text(Path(path).expanduser()), decimal)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"can't read the file ({error.strerror})") from None
    except UnicodeDecodeError:
        raise InputError("the file isn't UTF-8 text: save it as 'CSV UTF-8'") from None


def _parse(text: str, decimal: str | None) -> Clients:
    header = _find_header(text)
    rows = list(islice(_client_rows(text, header), MAX_CLIENTS + 1))
    if len(rows) > MAX_CLIENTS:
        raise InputError(f"the file has more than the limit of {MAX_CLIENTS:,} clients")
    cells = [cell for row in rows for cell in row[1:]]
    usual = "." if header.delimiter == "," else None
    amounts = np.reshape(read_amounts(cells, decimal, usual), (len(rows), len(COLUMNS)))
    if len(rows) > 1 and _TOTALS.fullmatch(rows[-1][0].text):
        if not np.allclose(amounts[-1], amounts[:-1].sum(axis=0), rtol=0.01, atol=0):
            raise rows[-1][0].error("this looks like a row of totals: delete it, or rename it")
        rows, amounts = rows[:-1], amounts[:-1]
    if not rows:
        raise InputError("there are no clients below the header")
    return Clients(_unique_names([row[0] for row in rows]), *amounts.T)


@dataclass(frozen=True)
class _Header:
    delimiter: str
    row: int
    last_line: int
    columns: list[str]


def _find_header(text: str) -> _Header:
    """The row and the delimiter that show the most of our columns."""
    headers = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for row, cells in enumerate(islice(reader, _MAX_TITLE_ROWS + 1), 1):
                headers.append(_Header(delimiter, row, reader.line_num, _column_names(cells)))
                if set(_HEADER) <= set(headers[-1].columns):
                    break
        except csv.Error:
            continue
    header = max(headers, key=lambda found: len({*found.columns} & {*_HEADER}), default=None)
    needed = f"It needs the columns {', '.join(_HEADER)}"
    if header is None or not {*header.columns} & {*_HEADER}:
        raise InputError(f"found no header row. {needed}")
    if missing := [name for name in _HEADER if name not in header.columns]:
        raise InputError(f"row {header.row}, the header, has no {', '.join(missing)}. {needed}")
    if repeated := [name for name in _HEADER if header.columns.count(name) > 1]:
        raise InputError(f"row {header.row}, the header, has the column {repeated[0]} twice")
    return header


def _lines(text: str) -> io.StringIO:
    return io.StringIO(text, newline=None)


def _column_names(cells: list[str]) -> list[str]:
    known = {name.replace("_", ""): name for name in _HEADER}
    letters = (re.sub(r"[\W_]", "", cell).lower().replace("defence", "defense") for cell in cells)
    return [known.get(name, "") for name in letters]


def _client_rows(text: str, header: _Header) -> Iterator[list[Cell]]:
    lines = islice(_lines(text), header.last_line, None)
    # Strict, because a quote that is never closed would swallow all later clients.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    places, width, row = [header.columns.index(name) for name in _HEADER], len(header.columns), 0
    try:
        for row, cells in enumerate(reader, 1):
            if not "".join(cells).strip():
                continue
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"row {header.row + row} has more cells than the header. Put quotes around "
                    f"a name or number that holds {header.delimiter!r}"
                )
            ours = [cells[place].strip() if place < len(cells) else "" for place in places]
            if _column_names(ours) != list(_HEADER):  # Joined exports repeat the header.
                yield list(map(Cell, ours, [header.row + row] * len(ours), _HEADER, strict=True))
    except csv.Error as error:
        raise InputError(f"row {header.row + row + 1}: check its quotes ({error})") from None


def _unique_names(cells: list[Cell]) -> tuple[str, ...]:
    rows: dict[str, int] = {}
    for cell in cells:
        if not cell.text:
            raise cell.error("the name is missing")
        if rows.setdefault(cell.text, cell.row) != cell.row:
            raise cell.error(f"{cell.quoted} is repeated from row {rows[cell.text]}")
    return tuple(rows)


def _amount(side: str, budget: str | float, costs: Floats) -> float:
    try:
        return Budget.parse(budget).amount(float(costs.sum()))
    except ValueError as error:
        raise InputError(f"{side} budget: {error}") from None
