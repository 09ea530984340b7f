"""The rows of CSV and its kin."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from driftwise.core.arguments import QUOTED
from driftwise.logs.ordering import Place
from driftwise.tables.cells.column import ERROR_CELLS, first_row
from driftwise.tables.cells.numbers import EXACT_ABOVE
from driftwise.tables.request import Request
from driftwise.tables.sources.exports import HeaderFinder
from driftwise.tables.sources.layout import Layout
from driftwise.tables.sources.table import Table


class Export(NamedTuple):
    """A range of a text's bytes with one header."""

    start: int
    stop: int
    layout: Layout


def exports_in(text: bytes, request: Request, path: Path) -> list[Export]:
    """The exports that were joined into a text. There is nearly always just one."""
    first = Layout.of(text, request, path)
    edges = [0, *HeaderFinder(first, request, "utf-8", path).starts(text, _offset(text, first.skipped)), len(text)]
    return [Export(a, b, Layout.of(text[a:b], request, path) if a else first) for a, b in pairwise(edges)]


def text_table(text: bytes, layout: Layout, path: Path, lines_before: Callable[[], int]) -> Table:
    """Some whole lines of a file. Only a message needs those before them to be counted."""
    place = partial(_line, path.name, layout.skipped, lines_before)

    def load(columns: Sequence[int], reals: Collection[int], time: int | None) -> list[pl.Series]:
        body = _Body(_single_spaced(text) if layout.separator == " " else text, layout.skipped, layout.separator)
        types = {column: pl.Float64 for column in reals if column in layout.types}
        types |= {time: layout.types[time]} if time in layout.types else {}
        *cells, surplus = body.columns([*columns, len(layout.header)], types, time)
        if surplus.null_count() < len(surplus):
            _refuse_surplus(surplus, body.columns([0], {}, None)[0], layout, place)
        return cells

    return Table(path.name, layout.header, load, place, lambda: layout.decimal, layout.warnings)


def _line(name: str, skipped: int, lines_before: Callable[[], int], row: int) -> str:
    return f"line {lines_before() + skipped + row + 1} of {name}"


def _refuse_surplus(surplus: pl.Series, lead: pl.Series, layout: Layout, place: Place) -> None:
    """Refuse a row with a field beyond the header's last. `lead` has each row's first field."""
    row = first_row((surplus.str.strip_chars() != "") & ~lead.fill_null("").str.contains(r"^\s*#"))
    # A footnote may hold any number of separators. It starts with a word, and no data follows it.
    if row is not None and (re.match(r"\W*\d", lead[row] or "") or lead.slice(row + 1).str.contains(r"\d").any()):
        raise ValueError(
            f"{place(row)} has more fields than the {len(layout.header)} of the table's top. "
            f"Name every column, and quote values that contain {layout.separator!r}"
        )


def _offset(text: bytes, lines: int) -> int:
    """The number of bytes in the first lines."""
    return sum(map(len, islice(io.BytesIO(text), lines)))


def _single_spaced(text: bytes) -> bytes:
    """Columns that were aligned with spaces and tabs, as Polars needs them."""
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").lstrip(b" ")


class _Body(NamedTuple):
    """Rows of data, after some lines that are not."""

    text: bytes
    skipped: int
    separator: str

    def columns(self, columns: Sequence[int], types: dict[int, Any], time: int | None) -> list[pl.Series]:
        """Of these `types` if their cells allow, or else as text. Absent fields and failed formulas are null."""
        inner_quote = re.compile(f'"(?<=[^{self.separator}\n"]")[^{self.separator}\n"]'.encode())
        start = _offset(self.text, self.skipped)
        if self.text.find(b'"', start) < 0 or not inner_quote.search(self.text, start):
            with suppress(pl.exceptions.ComputeError):
                cells = self._parsed(columns, types)
                stamps = cells[columns.index(time)] if time in types else pl.Series([0])
                # A row without a time may be a note, and a large real stamp has digits that a float would lose.
                exact = stamps.dtype.is_integer() or stamps.is_between(-EXACT_ABOVE, EXACT_ABOVE).all()
                if exact and not stamps.has_nulls():
                    return cells
                return self._parsed(columns, {column: dtype for column, dtype in types.items() if column != time})
            with suppress(pl.exceptions.ComputeError):
                return self._parsed(columns, {})
        # Polars is strict about quotes. Python's reader takes one within a cell, as in 5" pipe, as spreadsheets do.
        rows = [[row[c] if c < len(row) else None for c in columns] for row in self._records(start)]
        frame = pl.DataFrame(rows, {str(i): pl.String for i in range(len(columns))}, orient="row")
        return frame.select(pl.all().replace(ERROR_CELLS, None)).get_columns()

    def _parsed(self, columns: Sequence[int], types: dict[int, Any]) -> list[pl.Series]:
        frame = pl.scan_csv(
            self.text,
            has_header=False,
            skip_lines=self.skipped,
            separator=self.separator,
            schema={f"column_{column}": types.get(column, pl.String) for column in range(max(columns) + 1)},
            null_values=ERROR_CELLS if b"#" in self.text else None,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )
        return frame.select(pl.col(f"column_{c}").alias(str(i)) for i, c in enumerate(columns)).collect().get_columns()

    def _records(self, start: int) -> Iterator[list[str]]:
        lines = io.StringIO(self.text[start:].decode())
        for record in csv.reader(lines, delimiter=self.separator, skipinitialspace=True):
            swallowed = [cell for cell in record[-1:] if cell.count("\n") > 1 and cell.endswith("\n")]
            if swallowed and self.separator in swallowed[0]:
                raise csv.Error(f"a quote is never closed, at {swallowed[0][:QUOTED]!r}")
            yield record
