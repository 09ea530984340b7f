"""A column whose cells are not yet interpreted, and what counts as a missing cell."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import polars as pl

from driftwise.core.arguments import QUOTED
from driftwise.logs.ordering import Place

#: What a spreadsheet writes for a formula that failed, in English, German and French.
ERROR_CELLS = [
    *("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#NV", "#ZAHL!", "#BEZUG!", "#WERT!", "#NOM?", "#NOMBRE!", "#VALEUR!"),
]
_MISSING = ["", ".", "..", "-", "--", "–", "—", "nd", "na", "n/a", "null", "nan", "nat", "none", "<na>"]
_MISSING += [cell.lower() for cell in ERROR_CELLS]
#: How cells are written is guessed from this many, so that the guess costs the same in a file of any size.
SAMPLE_CELLS = 200
#: What a column gives under each way to read it, with null where a cell does not fit.
Readings = dict[str, pl.Series]


class Column(NamedTuple):
    cells: pl.Series
    name: str
    place: Place
    #: The decimal mark that the user gave; and one that other cells or the kind of file settle.
    decimal: str | None
    usual_decimal: Callable[[], str | None]

    def refuse(self, row: int, complaint: str) -> NoReturn:
        """Raise an error, in whose `complaint` {cell} and {place} stand for those of the row."""
        cell = repr(str(text_cells(self.cells[row : row + 1])[0])[:QUOTED])
        complaint = complaint.replace("{place}", self.place(row)).replace("{cell}", cell)
        raise ValueError(f"column {self.name!r} {complaint}")

    def complete_readings(self, text: pl.Series, readings: Readings, complaint: str) -> Readings:
        """The readings of `text` that leave no cell unread. Without one, the best one's first failure is refused."""
        best = min(readings.values(), key=pl.Series.null_count)
        if best.null_count() > text.null_count():
            self.refuse((best.is_null() & text.is_not_null()).arg_true()[0], complaint)
        return {way: values for way, values in readings.items() if values.null_count() == text.null_count()}


def text_cells(cells: pl.Series) -> pl.Series:
    """Trimmed text, with null for every spelling of a missing value."""
    cell = pl.first().cast(pl.String).str.strip_chars()
    return pl.select(cells).select(pl.when(~cell.str.to_lowercase().is_in(_MISSING)).then(cell)).to_series()


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)


def first_row(flags: pl.Series) -> int | None:
    """The first row where `flags` is true."""
    rows = flags.arg_true()
    return rows[0] if len(rows) else None
