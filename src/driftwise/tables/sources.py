"""Opening whatever `read` is given: paths, globs, workbooks and data frames."""

import csv
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError

from driftwise.tables.delimited import export_table, exports_in
from driftwise.tables.folders import PARQUET, find_files, with_partition_keys
from driftwise.tables.forks import require_live_polars
from driftwise.tables.frames import frame_header, open_lazy, open_pandas
from driftwise.tables.request import Request
from driftwise.tables.table import Table
from driftwise.tables.text import as_utf8, opened
from driftwise.tables.truncation import Ending, ending_doubts, ending_of
from driftwise.tables.workbooks import WORKBOOKS, open_workbook


def open_tables(source: Any, request: Request) -> Iterator[Table]:
    """The tables of the files, in the order of their names, or the one that a data frame holds."""
    require_live_polars()
    if not isinstance(source, str | os.PathLike):
        yield _open_frame(source, request)
        return
    paths, endings = find_files(source), list[Ending]()
    for path in paths:
        with reporting_unreadable(path):
            tables = _open_file(path, request, endings)
        if path is paths[-1]:
            tables[-1].notes.extend(ending_doubts(endings))
        yield from (with_partition_keys(table, path) for table in tables)


@contextmanager
def reporting_unreadable(name: object) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    failures = (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, CalamineError, pl.exceptions.PolarsError)
    try:
        yield
    except (*failures, pl.exceptions.PanicException) as error:  # Some damaged Parquet pages make Polars panic.
        raise ValueError(f"cannot read {name}: {str(error).splitlines()[0]}") from error


def _open_file(path: Path, request: Request, endings: list[Ending]) -> list[Table]:
    """A text adds to `endings`."""
    if path.suffix.lower() in PARQUET:
        frame = pl.scan_parquet(path, glob=False)
        return [open_lazy(frame, frame_header(frame.collect_schema().names(), request), path.name)]
    if path.suffix.lower() in WORKBOOKS:
        return [open_workbook(path, request)]
    with opened(path) as file:
        text = as_utf8(file.read(), request.encoding, path)
    exports = exports_in(text, request, path)
    endings.append(ending_of(text, exports[-1].layout, request.wanted, path))
    return [export_table(text, export, path) for export in exports]


def _open_frame(source: Any, request: Request) -> Table:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return open_pandas(source, request)
    if not isinstance(source, pl.DataFrame | pl.LazyFrame | dict) and not hasattr(source, "__arrow_c_stream__"):
        raise ValueError(f"source must be a path, or a pandas, Polars or Arrow table; got {type(source).__name__}")
    with reporting_unreadable("the table"):
        frame = (
            source if isinstance(source, pl.DataFrame | pl.LazyFrame) else pl.DataFrame(source, strict=False)
        ).lazy()
        return open_lazy(frame, frame_header(frame.collect_schema().names(), request))
