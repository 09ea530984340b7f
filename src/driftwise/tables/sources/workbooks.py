"""Spreadsheets. Cells pass through text, which is exact for numbers, so that they are read as a CSV export would be."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineSheet, CalamineWorkbook

from driftwise.tables.cells.column import SAMPLE_CELLS
from driftwise.tables.cells.numbers import decimal_mark
from driftwise.tables.request import Request, listed
from driftwise.tables.sources import headers
from driftwise.tables.sources.headers import HEADER_SEARCH_ROWS, Header
from driftwise.tables.sources.table import Table, row_place

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_workbook(path: Path, request: Request) -> Table:
    """The first sheet that has the wanted columns."""
    merges = path.suffix.lower() != ".ods"  # Calamine cannot tell which of its cells are merged.
    with CalamineWorkbook.from_path(path) as book:
        if request.sheet is not None and request.sheet not in book.sheet_names:
            raise ValueError(f"{path} has no sheet {request.sheet!r}. Its sheets are {book.sheet_names}")
        names = [request.sheet] if request.sheet else book.sheet_names
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in names}
    grids = {name: sheet.to_python() for name, sheet in sheets.items() if sheet.height}
    if not grids:
        raise ValueError(f"{path} is empty")
    heads = {name: [list(map(_text, row)) for row in rows[: HEADER_SEARCH_ROWS + 1]] for name, rows in grids.items()}
    found = {name: _header(rows, request) for name, rows in heads.items()}
    name = max(found, key=lambda name: found[name].score[:2])
    header, rivals = found[name], [one for one in found if one != name and found[one].score[0] == found[name].score[0]]
    if request.header:
        headers.require_header(header, heads[name], request.wanted, path)
    body, offset = grids[name][header.end :], (sheets[name].start or (0, 0))[0] + header.end
    place = partial(row_place, f"sheet {name!r}", offset)
    # A rate or a state may as well be repeated in each row of a merged cell.
    payments = [*listed(request.lump), *listed(request.reward if request.reward_kind == "amount" else None)]
    paid = headers.used_positions(header.names, payments)
    for column, rows in _merged_down(sheets[name], offset, len(body)) if merges else []:
        if column in paid and isinstance(body[rows[0]][column], int | float):
            raise ValueError(
                f"column {header.names[column]!r} has a merged cell at {place(rows[0])}, whose amount would be paid "
                f"in each of its {len(rows)} rows. Unmerge it, and give each row its own"
            )
        for row in rows:
            body[row][column] = body[rows[0]][column]

    def load(columns: Sequence[int], *_: Any) -> list[pl.Series]:
        return [pl.Series([_text(row[column]) for row in body], dtype=pl.String) for column in columns]

    def decimal() -> str:
        typed = [cell for row in body[:SAMPLE_CELLS] for cell in row if isinstance(cell, str)]
        return decimal_mark(pl.Series(typed, dtype=pl.String)) or "."

    warnings = [f"Read sheet {name!r} of {path.name}, not {rivals}. Choose with sheet (--sheet)."] if rivals else []
    return Table(path.name, header.names, load, place, decimal, warnings)


def _header(rows: list[list[str]], request: Request) -> Header:
    if request.header:
        return headers.find_header(rows, request.wanted)
    names, top = headers.numbered(len(rows[0])), headers.first_data_row(rows)
    score = headers.find_header([names, rows[top]], request.wanted).score
    return Header(names, top, top, score)


def _merged_down(sheet: CalamineSheet, offset: int, height: int) -> list[tuple[int, range]]:
    """The column and the rows of each cell that covers several of the `height` rows from `offset` on."""
    left = (sheet.start or (0, 0))[1]
    return [
        (column - left, range(top - offset, min(bottom + 1 - offset, height)))
        for (top, column), (bottom, _) in sheet.merged_cell_ranges
        if offset <= top < min(bottom, offset + height - 1) and 0 <= column - left < sheet.width
    ]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # An exponent marks the point as a decimal one, whatever text cells in the column use.
        return str(int(cell)) if cell.is_integer() else f"{cell:.16e}"
    if isinstance(cell, timedelta):
        minutes, rest = divmod(abs(cell), timedelta(minutes=1))
        seconds = f"{rest.total_seconds():09.6f}".removesuffix(".000000")
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds}"
    return str(cell)
