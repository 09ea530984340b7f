"""Tables that already have typed columns: pandas, Polars, Arrow and Parquet."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import polars as pl

from driftwise.tables.sources.headers import asked_names, clean_header, numbered
from driftwise.tables.sources.table import Table, reporting_unreadable, row_place


def open_frame(source: Any, wanted: Sequence[str], named: bool = True, name: str = "the table") -> Table:
    """If its columns are not `named`, they are numbered. If they are, a pandas index counts as one."""
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        known = not named or set(source.index.names) <= set(source.columns)
        table = _pandas_table(source.reset_index(drop=known, allow_duplicates=True), wanted)
    elif isinstance(source, pl.DataFrame | pl.LazyFrame | dict) or hasattr(source, "__arrow_c_stream__"):
        with reporting_unreadable(name):
            frame = source if isinstance(source, pl.DataFrame | pl.LazyFrame) else pl.DataFrame(source, strict=False)
            table = lazy_table(frame.lazy(), frame.collect_schema().names(), name)
    else:
        raise ValueError(f"source must be a path, or a pandas, Polars or Arrow table; got {type(source).__name__}")
    return table._replace(
        header=clean_header(table.header, asked_names(wanted)) if named else numbered(len(table.header))
    )


def lazy_table(frame: pl.LazyFrame, header: Sequence[str], name: str, rows_before: int = 0) -> Table:
    def load(columns: Sequence[int], *_: Any) -> list[pl.Series]:
        return frame.select(pl.nth(column) for column in columns).collect().get_columns()

    return Table(name, header, load, partial(row_place, name, rows_before))


def _pandas_table(frame: Any, wanted: Sequence[str]) -> Table:
    local = any("phase" in text.lower() for text in wanted)

    def load(columns: Sequence[int], *_: Any) -> list[pl.Series]:
        return [_converted(frame.iloc[:, column].rename(None), local) for column in columns]

    return Table("the table", list(frame.columns), load, partial(row_place, "the table", 0))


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
