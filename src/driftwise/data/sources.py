"""Opening whatever `read` is given: paths, globs, workbooks and data frames."""

import csv
import glob
import lzma
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from driftwise.data.delimited import open_delimited
from driftwise.data.numerals import decimal_mark
from driftwise.data.request import Request
from driftwise.data.table import HEADER_SEARCH_ROWS, Table, clean_header, find_header

PARQUET = (".parquet", ".pq", ".parq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_tables(source: Any, request: Request) -> Iterator[Table]:
    """One table per file, in the order of their names, or the one that a data frame holds."""
    if not isinstance(source, str | os.PathLike):
        yield _open_frame(source)
        return
    for path in find_files(source):
        with reporting_unreadable(path):
            if path.suffix.lower() in PARQUET:
                table = open_lazy(pl.scan_parquet(path, glob=False), path.name)
            elif path.suffix.lower() in WORKBOOKS:
                table = _open_workbook(path, request.wanted, request.sheet)
            else:
                table = open_delimited(path, request.wanted, request.encoding)
        yield table


def find_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file, or those that match a pattern, in the order of their names."""
    name = os.path.expanduser(source)
    paths = list(map(Path, [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))))
    if not paths:
        raise ValueError(f"there is no file {name}")
    for path in filter(Path.is_dir, paths):
        raise ValueError(f"{path} is a folder; give a file, or a pattern such as '{path / '*.csv'}'")
    return paths


@contextmanager
def reporting_unreadable(name: object) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    failures = (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, CalamineError, pl.exceptions.PolarsError)
    try:
        yield
    except (*failures, pl.exceptions.PanicException) as error:  # Some damaged Parquet pages make Polars panic.
        raise ValueError(f"cannot read {name}: {str(error).splitlines()[0]}") from error


def open_lazy(frame: pl.LazyFrame, name: str = "the table", first: int = 0) -> Table:
    """`first` is the number of rows before these."""
    names = frame.collect_schema().names()

    def load(columns: Sequence[int], *_: Any) -> list[pl.Series]:
        return frame.select(pl.nth(column) for column in columns).collect().get_columns()

    return Table(name, clean_header(names), load, lambda row: f"row {first + row + 1} of {name}", lambda: ".")


def _open_frame(source: Any) -> Table:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return open_lazy(source.lazy())
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        frame = source.reset_index(drop=set(source.index.names) <= set(source.columns), allow_duplicates=True)

        def load(columns: Sequence[int], *_: Any) -> list[pl.Series]:
            return [_from_pandas(frame.iloc[:, column]) for column in columns]

        return Table("the table", clean_header(list(frame.columns)), load, lambda row: f"row {row + 1}", lambda: ".")
    if hasattr(source, "__arrow_c_stream__") or isinstance(source, dict):
        with reporting_unreadable("the table"):
            return open_lazy(pl.DataFrame(source).lazy())
    raise ValueError(f"source must be a path, or a pandas, Polars or Arrow table; got {type(source).__name__}")


def _from_pandas(column: Any) -> pl.Series:
    """Convert through NumPy, since Polars' own converter needs PyArrow, which pandas users may lack."""
    zone = getattr(column.dtype, "tz", None)
    if zone is not None:
        instants = pl.Series(column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        return instants.dt.convert_time_zone(str(zone)) if "/" in str(zone) else instants
    values = column.to_numpy()
    if values.dtype.kind in "fiubMm":
        return pl.Series(values)
    return pl.Series([None if gone else str(v) for v, gone in zip(values, column.isna(), strict=True)], dtype=pl.String)


def _open_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Table:
    """The first sheet that has the wanted columns. Cells pass through text, which is exact for numbers."""
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are {book.sheet_names}")
        names = [sheet] if sheet else book.sheet_names
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    grids = {name: content.to_python() for name, content in sheets.items() if content.height}
    if not grids:
        raise ValueError(f"{path} is empty")
    found = {
        name: find_header([[str(cell) for cell in row] for row in rows[: HEADER_SEARCH_ROWS + 1]], wanted)
        for name, rows in grids.items()
    }
    name = max(found, key=lambda name: found[name][0][:2])
    rivals = [other for other in found if other != name and found[other][0][0] == found[name][0][0]]
    top = found[name][1]
    body, offset = grids[name][top + 1 :], (sheets[name].start or (0, 0))[0] + top + 2

    def load(columns: Sequence[int], *_: Any) -> list[pl.Series]:
        return [pl.Series([_cell_text(row[column]) for row in body], dtype=pl.String) for column in columns]

    def decimal() -> str:
        typed = [cell for row in body[:HEADER_SEARCH_ROWS] for cell in row if isinstance(cell, str)]
        return decimal_mark(pl.Series(typed, dtype=pl.String)) or "."

    notes = [f"Read sheet {name!r} of {path.name}, not {rivals}. Choose with sheet (--sheet)."] if rivals else []
    return Table(
        path.name,
        clean_header([_cell_text(cell) for cell in grids[name][top]]),
        load,
        lambda row: f"row {row + offset} of sheet {name!r}",
        decimal,
        notes,
    )


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        # An exponent marks the point as a decimal one, whatever text cells in the column use.
        return str(int(cell)) if cell.is_integer() else f"{cell:.16e}"
    return str(cell)
