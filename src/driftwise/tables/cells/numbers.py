"""Numbers and truth values, as people and spreadsheets write them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from driftwise.core.arrays import Flags, Floats
from driftwise.tables.cells.column import SAMPLE_CELLS, Column, first_row, is_text, text_cells

#: What a formula reads: a column of numbers, by its position, or whether a column's cells equal some text.
Input = int | tuple[int, str]
#: A float holds 15 digits, so a time in seconds that is above this may lose its nanoseconds in one.
EXACT_ABOVE = 1e6

#: In a column of text, these are missing values unless a formula quotes them. "none" and "-" are fair categories.
_NO_TEXT = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")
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


def parse_inputs(columns: Mapping[Any, Column], inputs: Collection[Input]) -> dict[Input, Floats]:
    """Each input as floats, (n,), with NaN where missing. A test of text is 1 where it holds."""

    def test(column: int, wanted: str) -> Floats:
        text = columns[column].cells.cast(pl.String).str.strip_chars().fill_null("")
        missing = text.is_in([spelling for spelling in _NO_TEXT if (column, spelling) not in inputs])
        return np.where(missing.to_numpy(), np.nan, (text == wanted).to_numpy())

    return {key: parse_numbers(columns[key]) if isinstance(key, int) else test(*key) for key in dict.fromkeys(inputs)}


def parse_numbers(column: Column) -> Floats:
    """Floats, (n,), with NaN where missing."""
    dtype = column.cells.dtype
    if not (is_text(column.cells) or dtype.is_numeric() or dtype == pl.Boolean):
        raise ValueError(f"column {column.name!r} must hold numbers, but it holds {dtype}")
    values = _from_text(column) if is_text(column.cells) else column.cells.cast(pl.Float64).to_numpy()
    if np.isinf(values).any():
        column.refuse(int(np.argmax(np.isinf(values))), "is infinite at {place}. Correct it, or empty the cell")
    return values


def _from_text(column: Column) -> Floats:
    """Plain numbers are cast at once. Any others are read with each decimal mark, and must fit one or agree in both."""
    cells, decimal = column.cells.cast(pl.String), column.decimal
    usual = decimal or decimal_mark(cells.head(SAMPLE_CELLS)) or column.usual_decimal()
    if usual == "." or (usual == "," and not cells.str.contains(".", literal=True).any()):
        plain = (cells if usual == "." else cells.str.replace(",", ".", literal=True)).cast(pl.Float64, strict=False)
        if not plain.has_nulls() or text_cells(cells.filter(plain.is_null())).is_null().all():
            return plain.to_numpy()
    text = text_cells(cells)
    truth = _truth(text)
    if truth.null_count() == text.null_count():
        return truth.cast(pl.Float64).to_numpy()
    bare = _bare(text)
    # Infinities, and a workbook's own numbers, have no mark to choose.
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
    complaint = (
        "must hold numbers, written one way, but {place} has {cell}. Correct it, or empty the cell to drop the row"
    )
    valid = column.complete_readings(text, readings, complaint)
    mark = next(iter(valid))
    if len(valid) == 2 and (row := first_row(valid["."] != valid[","])) is not None:
        mark = column.usual_decimal() or column.refuse(
            row,
            f"is ambiguous: {{cell}} at {{place}} may be {valid['.'][row]:.15g} or {valid[','][row]:.15g}. "
            "Give the decimal mark: decimal='.' or ',' (--decimal)",
        )
    return valid[mark].to_numpy() / np.where(text.str.contains("%").fill_null(False).to_numpy(), 100, 1)


def _truth(text: pl.Series) -> pl.Series:
    words = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
    return text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)


def parse_flags(column: Column) -> Flags:
    """A column of true and false, or 1 and 0. An empty cell is false."""
    if column.cells.dtype == pl.Boolean:
        return column.cells.fill_null(False).to_numpy()
    text = text_cells(column.cells)
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    flags = _truth(text).fill_null(number.replace_strict({0.0: False, 1.0: True}, default=None))
    if (row := first_row(flags.is_null() & text.is_not_null())) is not None:
        column.refuse(row, "must be true or false, but {place} has {cell}")
    return flags.fill_null(False).to_numpy()
