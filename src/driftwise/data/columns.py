"""The columns that a user asked for, out of one or more tables: found, freed of notes, and parsed."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl

from driftwise.data.checks import find_column
from driftwise.data.clock import parse_stamps
from driftwise.data.dates import LOOKS_LIKE_TIME
from driftwise.data.doubts import warn
from driftwise.data.formula import Formula
from driftwise.data.numerals import Place, parse_flags, parse_numbers
from driftwise.data.request import Request
from driftwise.data.sources import reporting_unreadable
from driftwise.data.table import Table, is_text, text_cells
from driftwise.maths.arrays import Floats


class Cells(NamedTuple):
    """Parsed columns: "time", "episode", "terminal", and "0", "1", ... for the `names` in turn."""

    frame: pl.DataFrame
    names: list[str]
    place: Place
    #: How many rows of notes were passed over.
    skipped: int


def used_columns(request: Request, header: Sequence[str]) -> list[str]:
    """The names of the columns that the formulas use."""
    used = frozenset().union(*(Formula.bind(text, header).columns for text in request.formulas))
    return [header[column] for column in sorted(used)]


def gather_columns(tables: Iterable[Table], request: Request) -> Cells:
    """The rows of all the tables, one after another."""
    parts: list[Cells] = []
    for table in tables:
        names = parts[0].names if parts else used_columns(request, table.header)
        parts.append(typed_columns(table, request, names, named=bool(parts)))
        for note in table.notes:
            warn(note, depth=2)
    full = [part for part in parts if len(part.frame)]
    if not full:
        raise ValueError("the table has a header but no rows of data")
    if len({part.frame["time"].dtype.is_temporal() for part in full}) > 1:
        raise ValueError(f"column {request.time!r} holds dates in some files and plain numbers in others")
    with reporting_unreadable("the files as one table"):
        frame = pl.concat([part.frame for part in full], how="vertical_relaxed")
    starts = [0, *accumulate(len(part.frame) for part in full)]

    def place(row: int) -> str:
        i = bisect_right(starts, row) - 1
        return full[i].place(row - starts[i])

    return Cells(frame, names, place, sum(part.skipped for part in parts))


def typed_columns(table: Table, request: Request, names: list[str], named: bool) -> Cells:
    """The needed columns of one table. If `named`, an error about its header says which table it is."""
    roles = {"time": request.time, "episode": request.episode, "terminal": request.terminal}
    roles |= {str(i): name for i, name in enumerate(names)}
    try:
        positions = {role: find_column(str(name), table.header) for role, name in roles.items() if name is not None}
    except ValueError as error:
        raise ValueError(f"in {table.name}: {error}" if named else str(error)) from None
    needed, time = sorted(set(positions.values())), positions["time"]
    texts = set(needed) if request.decimal == "," else {positions.get("episode"), positions.get("terminal")}
    texts |= set() if (request.time_format or "epoch").startswith("epoch") else {time}
    with reporting_unreadable(table.name):
        columns = table.load(needed, set(needed) - texts - {time}, None if time in texts else time)
    cells = pl.DataFrame({role: columns[needed.index(column)] for role, column in positions.items()})
    cells, notes = _without_notes(cells, table.header[time])

    def place(row: int) -> str:
        return table.place(cells["row"][row] if "row" in cells else row)

    def numbers(role: str) -> Floats:
        return parse_numbers(cells[role], table.header[positions[role]], place, request.decimal, table.decimal)

    parsed: dict[str, Any] = {str(i): numbers(str(i)) for i in range(len(names))}
    parsed["time"] = parse_stamps(cells["time"], request.time, place, request.time_format, partial(numbers, "time"))
    if request.episode is not None:
        parsed["episode"] = cells["episode"]
    if request.terminal is not None:
        parsed["terminal"] = parse_flags(cells["terminal"], request.terminal, place)
    return Cells(pl.DataFrame(parsed), names, place, notes)


def _without_notes(cells: pl.DataFrame, time_name: str) -> tuple[pl.DataFrame, int]:
    """Remove what is not data, and count all but the blank rows among it.

    That is: comments, repeats of the header, and rows without a time above or below the data (units, totals).
    """
    if not is_text(cells["time"]):
        return cells, 0
    time = cells["time"].cast(pl.String)
    timed = time.str.contains(LOOKS_LIKE_TIME).fill_null(False)
    if timed.all() or not timed.any():
        return cells, 0
    cells = cells.with_row_index("row")
    odd = cells.filter(~timed)
    label = odd["time"].cast(pl.String).fill_null("").str.strip_chars()
    others = [
        pl.col(c).cast(pl.String).fill_null("").str.strip_chars() == "" for c in odd.columns if c not in ("row", "time")
    ]
    alone = odd.select(pl.all_horizontal(label.is_not_null(), *others)).to_series()
    first, last = timed.arg_true()[[0, -1]]
    comment = label.str.starts_with("#") | (label.str.to_lowercase() == time_name.lower())
    words = odd.select(~pl.concat_str(pl.exclude("row"), ignore_nulls=True).str.contains(r"\d")).to_series()
    outside = ~odd["row"].is_between(first, last)
    note = alone | ((comment | outside) & (words | text_cells(label).is_not_null()))
    return cells.filter(~pl.col("row").is_in(odd["row"].filter(note).implode())), int((note & (label != "")).sum())
