"""The columns that a user asked for, out of one or more tables: found, freed of notes, and parsed."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftwise.core.arguments import find_column
from driftwise.core.arrays import Ints
from driftwise.logs.ordering import Place
from driftwise.tables.cells.column import Column, is_text, text_cells
from driftwise.tables.cells.numbers import parse_flags, parse_inputs
from driftwise.tables.formulas.formula import Values
from driftwise.tables.formulas.quantities import Quantities
from driftwise.tables.request import Request
from driftwise.tables.sources.table import Table, reporting_unreadable
from driftwise.tables.times.dates import LOOKS_LIKE_TIME, utc_offsets
from driftwise.tables.times.ends import parse_ends
from driftwise.tables.times.stamps import NUMBER_FORMATS, dates_with_times, parse_stamps


class Cells(NamedTuple):
    """Parsed columns: "time", "offset", "episode", "terminal", each input of the formulas, and "end 0" and so on."""

    frame: pl.DataFrame
    formulas: Quantities
    place: Place
    #: How many rows of notes were passed over.
    skipped: int

    def values(self, order: Ints | slice = slice(None)) -> Values:
        return {key: self.frame[str(key)].to_numpy()[order] for key in self.formulas.inputs}

    def texts_found(self) -> dict[tuple[str, str], bool]:
        """For each column and text that a formula compares, whether some cell has it."""
        tests = [key for key in self.formulas.inputs if isinstance(key, tuple)]
        return {(self.formulas.names[key[0]], key[1]): bool((self.frame[str(key)] == 1).any()) for key in tests}


def spelling_warnings(found: Sequence[Mapping[tuple[str, str], bool]]) -> list[str]:
    """One for each text that none of these `texts_found` has."""
    unseen = [test for test in found[0] if not any(one[test] for one in found)]
    return [f"Column {name!r} never holds {text!r}. Check its spelling and letter case." for name, text in unseen]


def parse_table(table: Table, formulas: Quantities, named: bool = True) -> Cells:
    """The needed columns of one table. If `named`, an error about its header says which table it is."""
    request, end = formulas.request, formulas.end
    flag = formulas.terminal and formulas.terminal.bare
    ending = sorted(end.inputs if end else (), key=str)
    tests = [key for key in (*formulas.inputs, *ending) if isinstance(key, tuple)]
    positions = _positions(table, formulas, named)
    ends = [key for key in ending if isinstance(key, int) and positions[key] != positions["time"]]
    as_text = ["time of day", "episode", flag, *ends, *(column for column, _ in tests)]
    columns, skipped = _loaded(table, request, positions, as_text)

    numbers = parse_inputs(columns, [*formulas.inputs, *tests])
    parsed: dict[str, Any] = {str(key): values for key, values in numbers.items()}
    if request.time_of_day is None:
        parsed["time"] = parse_stamps(columns["time"], request.time_format)
    else:
        parsed["time"] = dates_with_times(columns["time"], columns["time of day"], request.time_format)
    if "phase" in formulas.calls and request.time_zone is None:  # Stamps with offsets become UTC, but cycles are local.
        parsed["offset"] = utc_offsets(columns.get("time of day", columns["time"]).cells)
    if request.episode is not None:
        parsed["episode"] = columns["episode"].cells
    if flag is not None:
        parsed["terminal"] = parse_flags(columns[flag])
    for key in ends:
        parsed[f"end {key}"] = parse_ends(columns[key], request.time_format, alone=key == (end and end.bare))
    return Cells(pl.DataFrame(parsed), formulas, columns["time"].place, skipped)


def _positions(table: Table, formulas: Quantities, named: bool) -> dict[Any, int]:
    """The column for each role: "time", "time of day", "episode", and the number of each of the formulas' names."""
    request = formulas.request
    roles = [("time", request.time), ("time of day", request.time_of_day), ("episode", request.episode)]
    given = [(role, str(name)) for role, name in [*roles, *enumerate(formulas.names)] if name is not None]
    try:
        return {role: find_column(name, table.header) for role, name in given}
    except ValueError as error:
        raise ValueError(f"in {table.name}: {error}" if named else str(error)) from None


def _loaded(table: Table, request: Request, positions: dict[Any, int], as_text: list) -> tuple[dict[Any, Column], int]:
    """Each role's column without the rows of notes, and how many those are. Some roles must stay `as_text`."""
    needed, time = set(positions.values()), positions["time"]
    if request.time_of_day or not (request.time_format or "number").startswith(("epoch", *NUMBER_FORMATS)):
        as_text = [*as_text, "time"]
    texts = needed if request.decimal == "," else {positions[role] for role in as_text if role in positions}
    loaded = table.columns(needed, needed - texts - {time}, None if time in texts else time)
    columns = {role: loaded[i]._replace(decimal=request.decimal) for role, i in positions.items()}
    notes, skipped = _notes(pl.DataFrame({str(role): one.cells for role, one in columns.items()}), table.header[time])
    if notes is not None:
        place = partial(_among_notes, table.place, notes.arg_true().to_numpy() - np.arange(int(notes.sum())))
        columns = {role: one._replace(cells=one.cells.filter(~notes), place=place) for role, one in columns.items()}
    return columns, skipped


def joined_cells(tables: Sequence[Cells]) -> Cells:
    """The rows of several tables, one after another."""
    full, formulas = [cells for cells in tables if len(cells.frame)], tables[0].formulas
    if not full:
        raise ValueError("the table has a header but no rows of data")
    ends = {f"end {i}": name for i, name in enumerate(formulas.names)}
    for role, name in {"time": formulas.request.time, **ends}.items():
        dtypes = [cells.frame[role].dtype for cells in full if role in cells.frame]
        if len({dtype.is_temporal() for dtype in dtypes if dtype != pl.Null}) > 1:
            raise ValueError(f"column {name!r} holds dates in some files and plain numbers in others")
    with reporting_unreadable("the files as one table"):
        frame = pl.concat([cells.frame for cells in full], how="vertical_relaxed")
    starts = [0, *accumulate(len(cells.frame) for cells in full)]
    place = partial(_among_tables, [cells.place for cells in full], starts)
    return Cells(frame, formulas, place, sum(cells.skipped for cells in tables))


def _among_tables(places: Sequence[Place], starts: Sequence[int], row: int) -> str:
    table = bisect_right(starts, row) - 1
    return places[table](row - starts[table])


def _among_notes(place: Place, rows_above: Ints, row: int) -> str:
    """`rows_above` counts the rows of data above each note."""
    return place(row + bisect_right(rows_above, row))


def _notes(cells: pl.DataFrame, time_name: str) -> tuple[pl.Series | None, int]:
    """Which rows are not data, if any may not be; and how many of those are not blank.

    They are comments, repeats of the header, and rows without a time above or below the data (units, totals).
    """
    if not is_text(cells["time"]):
        return None, 0
    timed = cells["time"].cast(pl.String).str.contains(LOOKS_LIKE_TIME).fill_null(False)
    if timed.all() or not timed.any():
        return None, 0
    rows = (~timed).arg_true()
    odd = cells[rows].select(pl.all().cast(pl.String).fill_null("").str.strip_chars())
    label = odd["time"]
    alone = odd.select(pl.concat_str(pl.all()) == pl.col("time")).to_series()
    words = odd.select(~pl.concat_str(pl.all()).str.contains(r"\d")).to_series()
    comment = label.str.starts_with("#") | (label.str.to_lowercase() == time_name.lower())
    outside = ~rows.is_between(*timed.arg_true()[[0, -1]])
    note = alone | ((comment | outside) & (words | text_cells(label).is_not_null()))
    return (~timed).scatter(rows, note), int((note & (label != "")).sum())
