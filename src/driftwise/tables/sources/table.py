"""A table with its header found and its cells not yet interpreted."""

import csv
import lzma
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import polars as pl
from python_calamine import CalamineError

from driftwise.logs.ordering import Place
from driftwise.tables.cells.column import Column


class Table(NamedTuple):
    """Column names, and a way to load only the columns that are needed."""

    name: str
    header: Sequence[str]
    #: Takes the columns to load, those of them that may come as floats, and the one that may come as exact numbers.
    load: Callable[[Sequence[int], Collection[int], int | None], list[pl.Series]]
    #: It outlives the table, in the log that is read, so it holds no cells and can be pickled.
    place: Place
    #: The decimal mark, where other cells or the kind of file settle it.
    decimal: Callable[[], str | None] = lambda: "."
    warnings: Sequence[str] = ()

    def columns(
        self, wanted: Collection[int], reals: Collection[int] = (), time: int | None = None
    ) -> dict[int, Column]:
        """What `load` gives, by position."""
        with reporting_unreadable(self.name):
            loaded = zip(sorted(wanted), self.load(sorted(wanted), reals, time), strict=True)
        return {i: Column(cells, self.header[i], self.place, None, self.decimal) for i, cells in loaded}


def row_place(source: str, rows_before: int, row: int) -> str:
    return f"row {rows_before + row + 1} of {source}"


@contextmanager
def reporting_unreadable(name: object) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    failures = (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, CalamineError, pl.exceptions.PolarsError)
    try:
        yield
    except (*failures, pl.exceptions.PanicException) as error:  # Some damaged Parquet pages make Polars panic.
        raise ValueError(f"cannot read {name}: {str(error).splitlines()[0]}") from error
