"""A table with its header found and its cells not yet interpreted."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import polars as pl

from driftwise.data.checks import matching_columns
from driftwise.data.formula import mentions

HEADER_SEARCH_ROWS = 200
_MISSING = ["", ".", "..", "-", "--", "–", "—", "nd", "na", "n/a", "#n/a", "#nv", "null", "nan", "nat", "none", "<na>"]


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


def clean_header(cells: Sequence[str]) -> list[str]:
    """Trimmed names, without the `#` that may open the row."""
    names = [str(cell).strip().lstrip("\ufeff") for cell in cells]
    return [names[0].lstrip("#").strip(), *names[1:]] if names else []


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[tuple[int, ...], int]:
    """The row that names the most of the wanted columns, after a score by which to compare readings of a file.

    Where none does, the best guess serves to list the near matches.
    """
    needs = {text: set(mentions(text)) for text in wanted}
    names = set(wanted).union(*needs.values())
    best: tuple[tuple[int, ...], int] = ((0, 0, 0), 0)
    for number, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        header = clean_header(row)
        words = [name for name in header if name[:1].isalpha() or name in names]
        if words:
            below = next((cells for cells in rows[number + 1 : number + 9] if any(cells)), [])
            above_data = len(header) > 1 and any(cell.strip().lstrip("+-")[:1].isdigit() for cell in below)
            found = {name for name in names if matching_columns(name, words)}
            named = sum(text in found or (bool(needed) and needed <= found) for text, needed in needs.items())
            score = (named, above_data, len(words))
            best = max(best, (score, number), key=lambda entry: entry[0])
    return best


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
