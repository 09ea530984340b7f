"""Naming a row of the input long after it was read, without holding on to the input."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from driftwise.core.arrays import Ints
from driftwise.tables.columns import Cells, joined_cells, typed_columns
from driftwise.tables.numerals import Place
from driftwise.tables.request import Request
from driftwise.tables.sources import open_tables


def lasting_place(source: Any, request: Request, cells: Cells) -> Place:
    """What `cells.place` says, in a form that can be pickled."""
    if isinstance(source, str | os.PathLike):
        return _InFiles(os.path.abspath(os.path.expanduser(source)), request, cells.names, len(cells.frame))
    return _InFrame(cells.rows)


@dataclass(frozen=True)
class _InFrame:
    rows: Ints | None

    def __call__(self, row: int) -> str:
        return f"row {(row if self.rows is None else self.rows[row]) + 1} of the table"


@dataclass(frozen=True)
class _InFiles:
    """The files are read again, since only an error message needs this."""

    source: str
    request: Request
    names: list[str]
    count: int

    def __call__(self, row: int) -> str:
        with suppress(ValueError):  # The files may be gone.
            tables = open_tables(self.source, self.request)
            cells = joined_cells(
                [typed_columns(table, self.request, self.names, True) for table in tables], self.request
            )
            if len(cells.frame) == self.count:
                return cells.place(row)
        return f"data row {row + 1} of {os.path.basename(self.source)}"
