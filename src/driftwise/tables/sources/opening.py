"""Opening whatever `read` is given: paths, globs, workbooks and data frames."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from driftwise.tables.request import Request
from driftwise.tables.sources.delimited import exports_in, text_table
from driftwise.tables.sources.folders import PARQUET, find_files, with_folder_keys
from driftwise.tables.sources.forks import require_live_polars
from driftwise.tables.sources.frames import open_frame
from driftwise.tables.sources.table import Table, reporting_unreadable
from driftwise.tables.sources.text import as_utf8, opened
from driftwise.tables.sources.truncation import Tail, tail_of, truncation_warnings
from driftwise.tables.sources.workbooks import WORKBOOKS, open_workbook


def open_tables(source: Any, request: Request) -> Iterator[Table]:
    """The tables of the files, in the order of their names, or the one that a data frame holds."""
    require_live_polars()
    if not isinstance(source, str | os.PathLike):
        yield open_frame(source, request.wanted, request.header)
        return
    paths, tails = find_files(source), list[Tail]()
    for path in paths:
        with reporting_unreadable(path):
            *tables, last = _open_file(path, request, tails)
        if path is paths[-1]:
            last = last._replace(warnings=[*last.warnings, *truncation_warnings(tails)])
        yield from (with_folder_keys(table, path) for table in (*tables, last))


def _open_file(path: Path, request: Request, tails: list[Tail]) -> Iterator[Table]:
    """A text adds to `tails`."""
    if path.suffix.lower() in PARQUET:
        yield open_frame(pl.scan_parquet(path, glob=False), request.wanted, request.header, path.name)
    elif path.suffix.lower() in WORKBOOKS:
        yield open_workbook(path, request)
    else:
        with opened(path) as file:
            text = as_utf8(file.read(), request.encoding, path)
        exports, lines = exports_in(text, request, path), 0
        tails.append(tail_of(text, exports[-1].layout, request.wanted, path))
        for start, stop, layout in exports:
            yield text_table(text[start:stop], layout, path, partial(int, lines))
            lines += text.count(b"\n", start, stop) if stop < len(text) else 0
