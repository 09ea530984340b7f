"""Numbers and truth values, as people and spreadsheets write them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from driftwise.core.arrays import Flags, Floats
from driftwise.tables.table import first_row, is_text, text_cells

Place = Callable[[int], str]

_GROUPING = {".": ",", ",": "."}
_TRUE, _FALSE = ["true", "t", "yes", "y", "wahr", "vrai"], ["false", "f", "no", "n", "falsch", "faux"]


def _pattern(mark: str) -> str:
    """Matches a number whose decimal mark is `mark`, with or without groups of digits."""
    group = f"[{_GROUPING[mark]} ]"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}"
    return rf"^[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$".replace(r"\d", "[0-9]")


def _bare(cells: pl.Series) -> pl.Series:
    """Cells without currency and percent signs, and with the minus in front."""
    return (
        cells.str.normalize("NFKC")
        .str.replace_all(r"[\s'’]+", " ")
        .str.replace_all(r"^=|[\"\p{Sc}%\u200b-\u200f]|\b(USD|EUR|GBP|CHF|JPY)\b", "")
        .str.replace_all("[−–]", "-")
        .str.strip_chars()
        .str.replace(r"^\((.*)\)$|^(.*\d) ?-$", "-${1}${2}")
        .str.replace(r"^([+-]) +", "${1}")
        .str.strip_chars()
    )


def decimal_mark(cells: pl.Series) -> str | None:
    """The decimal mark, if some cells fit only one and none fit only the other."""
    cells = _bare(cells)
    point, comma = cells.str.contains(_pattern(".")), cells.str.contains(_pattern(","))
    only_point, only_comma = (point & ~comma).any(), (comma & ~point).any()
    return None if only_point == only_comma else "." if only_point else ","


def parse_numbers(
    cells: pl.Series, name: str, place: Place, decimal: str | None, hint: Callable[[], str | None]
) -> Floats:
    """A column as floats, with NaN where missing. `hint` gives the decimal mark if the column alone does not."""
    if is_text(cells):
        values = _from_text(cells.cast(pl.String), name, place, decimal, hint)
    elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        values = cells.cast(pl.Float64).to_numpy()
    else:
        raise ValueError(f"column {name!r} must hold numbers, but it holds {cells.dtype}")
    if np.isinf(values).any():
        raise ValueError(
            f"column {name!r} is infinite at {place(int(np.argmax(np.isinf(values))))}. Correct it, or empty the cell"
        )
    return values


def _from_text(
    cells: pl.Series, name: str, place: Place, decimal: str | None, hint: Callable[[], str | None]
) -> Floats:
    usual = decimal or decimal_mark(cells.head(200)) or hint()
    if usual == "." or (usual == "," and not cells.str.contains(".", literal=True).any()):
        plain = (cells if usual == "." else cells.str.replace(",", ".", literal=True)).cast(pl.Float64, strict=False)
        if not plain.has_nulls() or text_cells(cells.filter(plain.is_null())).is_null().all():
            return plain.to_numpy()
    text = text_cells(cells)
    truth = _truth(text)
    if truth.null_count() == text.null_count():
        return truth.cast(pl.Float64).to_numpy()
    bare = _bare(text)
    certain = bare.str.contains(r"(?i)^[+-]?(inf(inity)?|\d\.\d{16}e[+-]\d+)$")
    readings = {
        mark: pl.select(
            pl.when(certain)
            .then(bare)
            .when(bare.str.contains(_pattern(mark)))
            .then(bare.str.replace_all(f"[{_GROUPING[mark]} ]", "").str.replace(",", "."))
            .cast(pl.Float64)
        ).to_series()
        for mark in ([decimal] if decimal else _GROUPING)
    }
    valid = {mark: values for mark, values in readings.items() if values.null_count() == text.null_count()}
    if not valid:
        row = first_row(min(readings.values(), key=pl.Series.null_count).is_null() & text.is_not_null())
        assert row is not None
        raise ValueError(
            f"column {name!r} must hold numbers, written one way, but {place(row)} has {text[row][:80]!r}. "
            "Correct it, or empty the cell to drop the row"
        )
    row = first_row(valid["."] != valid[","]) if len(valid) == 2 else None
    mark = next(iter(valid)) if row is None else hint()
    if mark is None:
        assert row is not None
        raise ValueError(
            f"column {name!r} is ambiguous: {text[row]!r} at {place(row)} may be {valid['.'][row]:.15g} or "
            f"{valid[','][row]:.15g}. Give the decimal mark: decimal='.' or ',' (--decimal)"
        )
    return valid[mark].to_numpy() / np.where(text.str.contains("%").fill_null(False).to_numpy(), 100, 1)


def _truth(text: pl.Series) -> pl.Series:
    words = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
    return text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)


def parse_flags(cells: pl.Series, name: str, place: Place) -> Flags:
    """A column of true and false, or 1 and 0. An empty cell is false."""
    if cells.dtype == pl.Boolean:
        return cells.fill_null(False).to_numpy()
    text = text_cells(cells)
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    flags = _truth(text).fill_null(number.replace_strict({0.0: False, 1.0: True}, default=None))
    row = first_row(flags.is_null() & text.is_not_null())
    if row is not None:
        raise ValueError(f"column {name!r} must be true or false, but {place(row)} has {text[row][:80]!r}")
    return flags.fill_null(False).to_numpy()
