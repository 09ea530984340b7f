"""The columns that a user asked for, out of one or more tables: found, freed of notes, and parsed."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftwise.core.arguments import find_column
from driftwise.core.arrays import Array, Floats, Ints
from driftwise.core.warnings import warn
from driftwise.tables.dates import LOOKS_LIKE_TIME, utc_offsets
from driftwise.tables.formula import Formula, Input, Values
from driftwise.tables.numerals import Place, parse_flags, parse_numbers
from driftwise.tables.quantities import Quantities
from driftwise.tables.request import Request
from driftwise.tables.sources import reporting_unreadable
from driftwise.tables.stamps import NUMBER_FORMATS, dates_with_times, end_cells, stamps_of
from driftwise.tables.table import Table, is_text, text_cells

#: In a column of text, these are missing values unless a formula quotes them. "none" and "-" are fair categories.
_NO_TEXT = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")


class Cells(NamedTuple):
    """Parsed columns: "time", "offset", "episode", "terminal", one for each of the `inputs`, and "end 0" and so on.

    Inputs and the columns of the end are numbered by their place among `names`.
    """

    frame: pl.DataFrame
    names: list[str]
    inputs: list[Input]
    place: Place
    #: How many rows of notes were passed over. If any were, and there is one table, where the others are in it.
    skipped: int
    rows: Ints | None

    def values(self, order: Ints | slice = slice(None), inputs: Sequence[Input] | None = None) -> Values:
        return {key: self.frame[str(key)].to_numpy()[order] for key in (self.inputs if inputs is None else inputs)}

    def compared(self) -> list[Array]:
        """The columns by which two rows at one instant may differ."""
        return [*self.values().values(), *([self.frame["terminal"].to_numpy()] if "terminal" in self.frame else [])]

    def texts_found(self) -> dict[tuple[str, str], bool]:
        """For each column and text that a formula compares, whether some cell has it."""
        tests = [key for key in self.inputs if isinstance(key, tuple)]
        return {(self.names[key[0]], key[1]): bool((self.frame[str(key)] == 1).any()) for key in tests}


def spelling_doubts(found: Mapping[tuple[str, str], bool]) -> list[str]:
    return [
        f"Column {name!r} never holds {text!r}. Check its spelling and letter case."
        for (name, text), seen in found.items()
        if not seen
    ]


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
    return joined_cells(parts, request)


def joined_cells(parts: Sequence[Cells], request: Request) -> Cells:
    full = [part for part in parts if len(part.frame)]
    if not full:
        raise ValueError("the table has a header but no rows of data")
    names = full[0].names
    for role, name in {"time": request.time, **{f"end {i}": name for i, name in enumerate(names)}}.items():
        if (
            len({dtype.is_temporal() for part in full if (dtype := part.frame.schema.get(role, pl.Null)) != pl.Null})
            > 1
        ):
            raise ValueError(f"column {name!r} holds dates in some files and plain numbers in others")
    with reporting_unreadable("the files as one table"):
        frame = pl.concat([part.frame for part in full], how="vertical_relaxed")
    starts = [0, *accumulate(len(part.frame) for part in full)]

    def place(row: int) -> str:
        i = bisect_right(starts, row) - 1
        return full[i].place(row - starts[i])

    return Cells(
        frame, names, full[0].inputs, place, sum(part.skipped for part in parts), None if full[1:] else full[0].rows
    )


def typed_columns(table: Table, request: Request, names: list[str], named: bool) -> Cells:
    """The needed columns of one table. If `named`, an error about its header says which table it is."""
    formulas = Quantities.of(request, names)
    flag = None if formulas.terminal is None else formulas.terminal.bare
    ending = frozenset() if formulas.end is None else formulas.end.inputs
    tests = [key for key in dict.fromkeys([*formulas.inputs, *sorted(ending, key=str)]) if isinstance(key, tuple)]
    roles = {"time": request.time, "time of day": request.time_of_day, "episode": request.episode}
    roles |= {str(i): name for i, name in enumerate(names)}
    try:
        positions = {role: find_column(str(name), table.header) for role, name in roles.items() if name is not None}
    except ValueError as error:
        raise ValueError(f"in {table.name}: {error}" if named else str(error)) from None
    needed, time = sorted(set(positions.values())), positions["time"]
    ends = sorted(key for key in ending if isinstance(key, int) and positions[str(key)] != time)
    as_text = ["time of day", "episode", *map(str, [flag, *ends, *(column for column, _ in tests)])]
    texts = set(needed) if request.decimal == "," else {positions.get(role) for role in as_text}
    plain = (request.time_format or "epoch").startswith(("epoch", *NUMBER_FORMATS)) and request.time_of_day is None
    texts |= set() if plain else {time}
    with reporting_unreadable(table.name):
        columns = table.load(needed, set(needed) - texts - {time}, None if time in texts else time)
    cells = pl.DataFrame({role: columns[needed.index(column)] for role, column in positions.items()})
    cells, notes = _without_notes(cells, table.header[time])

    def place(row: int) -> str:
        return table.place(cells["row"][row] if "row" in cells else row)

    def numbers(role: str) -> Floats:
        return parse_numbers(cells[role], table.header[positions[role]], place, request.decimal, table.decimal)

    parsed: dict[str, Any] = {str(key): numbers(str(key)) for key in formulas.inputs if isinstance(key, int)}
    parsed |= {str(key): text_test(cells[str(key[0])], key, tests) for key in tests}
    if request.time_of_day is None:
        parsed["time"] = stamps_of(cells["time"], request.time, place, request.time_format, partial(numbers, "time"))
    else:
        parsed["time"] = dates_with_times(cells["time"], cells["time of day"], request, place, partial(numbers, "time"))
    if formulas.uses_calendar and request.time_zone is None:  # Stamps with offsets become UTC, but cycles are local.
        parsed["offset"] = utc_offsets(cells["time" if request.time_of_day is None else "time of day"])
    if request.episode is not None:
        parsed["episode"] = cells["episode"]
    if flag is not None:
        parsed["terminal"] = parse_flags(cells[str(flag)], names[flag], place)
    for key in ends:
        alone = formulas.end is not None and formulas.end.bare is not None
        parsed[f"end {key}"] = end_cells(cells[str(key)], names[key], place, request, partial(numbers, str(key)), alone)
    return Cells(
        pl.DataFrame(parsed), names, formulas.inputs, place, notes, cells["row"].to_numpy() if "row" in cells else None
    )


def text_test(cells: pl.Series, test: tuple[int, str], tests: Iterable[Input]) -> Floats:
    """1 where a cell has the text of `test`, and NaN where it is missing. `tests` are all that the formulas make."""
    quoted = {key[1] for key in tests if isinstance(key, tuple) and key[0] == test[0]}
    text = cells.cast(pl.String).str.strip_chars().fill_null("")
    missing = text.is_in([spelling for spelling in _NO_TEXT if spelling not in quoted])
    return np.where(missing.to_numpy(), np.nan, (text == test[1]).to_numpy())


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
