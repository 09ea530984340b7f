"""A table with its header found and its cells not yet interpreted."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import polars as pl

#: What a spreadsheet writes for a formula that failed, in English, German and French.
ERROR_CELLS = [
    *("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#NV", "#ZAHL!", "#BEZUG!", "#WERT!", "#NOM?", "#NOMBRE!", "#VALEUR!"),
]
_MISSING = ["", ".", "..", "-", "--", "–", "—", "nd", "na", "n/a", "null", "nan", "nat", "none", "<na>"]
_MISSING += [cell.lower() for cell in ERROR_CELLS]


@dataclass(frozen=True)
class Table:
    """Column names, and a way to load only the columns that are needed."""

    name: str
    header: Sequence[str]
    #: Takes the columns to load, those of them that may come as floats, and the one that may come as exact numbers.
    load: Callable[[Sequence[int], Collection[int], int | None], list[pl.Series]]
    #: Describes the place of a row, counted from 0, as the user would look for it.
    place: Callable[[int], str]
    #: The decimal mark, where other cells or the kind of file settle it.
    decimal: Callable[[], str | None] = lambda: None
    notes: list[str] = field(default_factory=list)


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
