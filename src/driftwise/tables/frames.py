"""Tables that already have typed columns: pandas, Polars, Arrow and Parquet."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from driftwise.tables.headers import asked_names, clean_header, numbered
from driftwise.tables.request import Request
from driftwise.tables.table import Table


def frame_header(names: Sequence[object], request: Request) -> list[str]:
    return clean_header(names, asked_names(request.wanted)) if request.header else numbered(len(names))


def open_lazy(frame: pl.LazyFrame, header: Sequence[str], name: str = "the table", first: int = 0) -> Table:
    """`first` is the number of rows before these."""

    def load(columns: Sequence[int], *_: Any) -> list[pl.Series]:
        return frame.select(pl.nth(column) for column in columns).collect().get_columns()

    return Table(name, header, load, lambda row: f"row {first + row + 1} of {name}", lambda: ".")


def open_pandas(source: Any, request: Request) -> Table:
    """The index counts as a column, if columns go by their names."""
    known = not request.header or set(source.index.names) <= set(source.columns)
    frame = source.reset_index(drop=known, allow_duplicates=True)
    local = any("phase" in text.lower() for text in request.wanted)

    def load(columns: Sequence[int], *_: Any) -> list[pl.Series]:
        return [_converted(frame.iloc[:, column].rename(None), local) for column in columns]

    return Table(
        "the table", frame_header(list(frame.columns), request), load, lambda row: f"row {row + 1}", lambda: "."
    )


def _converted(column: Any, local: bool) -> pl.Series:
    """What Polars cannot convert, for want of PyArrow or for mixed types, goes as text, which loses nothing.

    So does a zone that Polars has no name for, such as +05:30, if the `local` time is needed.
    """
    if zone := getattr(column.dtype, "tz", None):
        instants = _converted(column.dt.tz_convert(None), local).dt.replace_time_zone("UTC")
        with suppress(pl.exceptions.ComputeError):
            return instants.dt.convert_time_zone(str(zone))
        if not local:
            return instants
    elif getattr(column.dtype, "str", "").endswith("8[s]"):
        return _converted(column.dt.as_unit("us"), local)  # Polars has nothing coarser than milliseconds.
    else:
        with suppress(ImportError, TypeError, ValueError, OverflowError, NotImplementedError):
            cells = pl.Series(column)
            # Python objects are cast to the type of the first, which would cut the hours off a time after a date.
            cast = column.dtype == object and cells.dtype != pl.String
            if not (cast or isinstance(cells.dtype, pl.BaseExtension) or cells.dtype.is_nested()):
                return cells
    return pl.Series(column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)
