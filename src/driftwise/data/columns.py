"""The columns that a user asked for, out of one or more tables: found, freed of notes, and parsed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from driftwise.data.checks import find_column
from driftwise.data.clock import parse_stamps
from driftwise.data.dates import LOOKS_LIKE_TIME
from driftwise.data.doubts import warn
from driftwise.data.formula import Formula
from driftwise.data.numerals import Place, parse_flags, parse_numbers
from driftwise.data.sources import reporting_unreadable
from driftwise.data.table import Table, is_text, text_cells
from driftwise.maths.arrays import Floats


@dataclass(frozen=True)
class Request:
    """The columns and formulas that the user named, and how to read them."""

    time: str
    formulas: list[str]
    episode: str | None
    terminal: str | None
    time_format: str | None
    decimal: str | None


def gather_columns(tables: Iterable[Table], request: Request) -> tuple[pl.DataFrame, list[str], Place, int]:
    """The rows of all the tables; the names of their number columns; each row's place; and a count of notes.

    The columns are "time", "episode", "terminal", and "0", "1", ... for the names in turn.
    """
    frames: list[pl.DataFrame] = []
    places: list[Place] = []
    names: list[str] = []
    skipped = 0
    for table in tables:
        if not places:
            used = frozenset().union(*(Formula.bind(text, table.header).columns for text in request.formulas))
            names = [table.header[column] for column in sorted(used)]
        with reporting_unreadable(table.name):
            frame, notes = _typed_columns(table, request, names, first=not places)
        frames += [frame.with_columns(table=len(places))] if len(frame) else []
        places.append(table.place)
        skipped += notes
        for note in table.notes:
            warn(note, depth=2)
    if not frames:
        raise ValueError("the table has a header but no rows of data")
    if len({frame["time"].dtype.is_temporal() for frame in frames}) > 1:
        raise ValueError(f"column {request.time!r} holds dates in some files and plain numbers in others")
    with reporting_unreadable("the files as one table"):
        rows = pl.concat(frames, how="vertical_relaxed")
    return rows, names, lambda row: places[rows["table"][row]](rows["row"][row]), skipped


def _typed_columns(table: Table, request: Request, names: list[str], first: bool) -> tuple[pl.DataFrame, int]:
    """The needed columns of one table, parsed, and the number of rows of notes that were passed over."""
    roles = {"time": request.time, "episode": request.episode, "terminal": request.terminal}
    roles |= {str(i): name for i, name in enumerate(names)}
    try:
        positions = {role: find_column(str(name), table.header) for role, name in roles.items() if name is not None}
    except ValueError as error:
        raise ValueError(str(error) if first else f"in {table.name}: {error}") from None
    needed = sorted(set(positions.values()))
    loaded = dict(zip(needed, table.load(needed), strict=True))
    cells = pl.DataFrame({role: loaded[column] for role, column in positions.items()}).with_row_index("row")
    cells, notes = _without_notes(cells, table.header[positions["time"]])

    def place(row: int) -> str:
        return table.place(cells["row"][row])

    def numbers(role: str) -> Floats:
        return parse_numbers(cells[role], table.header[positions[role]], place, request.decimal, table.decimal)

    parsed: dict[str, Any] = {str(i): numbers(str(i)) for i in range(len(names))}
    parsed["time"] = parse_stamps(cells["time"], request.time, place, request.time_format, partial(numbers, "time"))
    if request.terminal is not None:
        parsed["terminal"] = parse_flags(cells["terminal"], request.terminal, place)
    return cells.with_columns(**{role: pl.Series(values) for role, values in parsed.items()}), notes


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
