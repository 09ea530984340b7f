"""Cutting files into partitions that fit in memory, and opening one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

import polars as pl

from driftwise.core.arguments import matching_columns
from driftwise.tables.columns import Cells, parse_table
from driftwise.tables.formulas.quantities import Quantities
from driftwise.tables.request import Request
from driftwise.tables.sources.delimited import Export, exports_in, text_table
from driftwise.tables.sources.exports import HeaderFinder
from driftwise.tables.sources.folders import PARQUET, folder_keys, with_folder_keys
from driftwise.tables.sources.forks import require_live_polars
from driftwise.tables.sources.frames import lazy_table, open_frame
from driftwise.tables.sources.layout import HEAD_SIZE, Layout
from driftwise.tables.sources.table import Table, reporting_unreadable
from driftwise.tables.sources.text import OPENERS, as_utf8, opened
from driftwise.tables.sources.truncation import TAIL_SIZE, Tail, tail_of
from driftwise.tables.sources.workbooks import WORKBOOKS

#: A partition has about this many rows of Parquet, or bytes of text, so that a few fit in memory with their copies.
PARTITION_ROWS, PARTITION_BYTES = 1 << 20, 1 << 24
#: Its rows are halved at this many columns besides the time, and again each time that they double.
_WIDE_COLUMNS = 3
#: Text that is compressed, or in UTF-16, cannot be entered in the middle. Such a file may hold this many bytes.
MAX_WHOLE_BYTES = 1 << 26
#: A quote that stays open for this many lines is a stray one.
_LONGEST_CELL = 10_000
#: Notes below the data are known by the rows above them, so no partition starts this near to the end of an export.
_FOOTER_BYTES = 4096


class NotStreamableError(ValueError):
    """`read` could take these files, but `scan` cannot."""

    def __init__(self, message: str) -> None:
        remedy = ", or load the log whole with read (--no-stream)"
        super().__init__(message.removesuffix(remedy) + remedy)


@dataclass(frozen=True)
class Partition:
    """Rows `start` to `stop` of a Parquet file, or those bytes of a text."""

    path: Path
    #: The file's size, to notice a change.
    size: int
    #: The file's own columns.
    names: Sequence[str]
    start: int
    stop: int
    layout: Layout | None = None
    #: Whether the text must be decoded whole, so that `start` and `stop` count bytes of the result.
    whole: bool = False
    #: How the text ends, in its last partition.
    tail: Tail | None = None
    #: Whether the columns in use hold numbers and times, and no text.
    numeric: bool = False

    @property
    def header(self) -> list[str]:
        return [*self.names, *folder_keys(self.path, self.names)]

    def formulas(self, request: Request) -> Quantities:
        try:
            return Quantities(request, self.header)
        except ValueError as error:
            raise ValueError(f"in {self.path}: {error}") from None

    def cells(self, formulas: Quantities) -> Cells:
        return parse_table(self.table(formulas.request.encoding), formulas)

    def require_unchanged(self, unchanged: bool) -> None:
        if not unchanged:
            raise ValueError(f"{self.path} changed while it was being read; scan it again once it is complete")

    def within(self, low: int, high: int) -> "Partition":
        """Some of a Parquet partition's rows."""
        return replace(self, start=self.start + low, stop=self.start + high)

    def table(self, encoding: str | None) -> Table:
        require_live_polars()
        with reporting_unreadable(self.path):
            self.require_unchanged(self.path.stat().st_size == self.size)
            return with_folder_keys(self._table(encoding), self.path)

    def _table(self, encoding: str | None) -> Table:
        if self.layout is None:
            rows = pl.scan_parquet(self.path, glob=False).slice(self.start, self.stop - self.start)
            return lazy_table(rows, self.names, str(self.path), self.start)
        with opened(self.path) as file:
            if self.whole:
                text = as_utf8(file.read(), encoding, self.path)
                lines_before = partial(text.count, b"\n", 0, self.start)
                return text_table(text[self.start : self.stop], self.layout, self.path, lines_before)
            text = _decoded(file, self.start, self.stop, encoding)
            return text_table(text, self.layout, self.path, self._lines_before)

    def _lines_before(self) -> int:
        with opened(self.path) as file:
            sizes = (min(PARTITION_BYTES, self.start - at) for at in range(0, self.start, PARTITION_BYTES))
            return sum(file.read(size).count(b"\n") for size in sizes)


def cut(request: Request, limits: tuple[int, int], path: Path) -> list[Partition]:
    """The partitions of one file, given PARTITION_ROWS and PARTITION_BYTES."""
    require_live_polars()
    if path.suffix.lower() in WORKBOOKS:
        raise NotStreamableError(f"{path} is a workbook, which cannot be streamed. Save it as CSV or Parquet")
    with reporting_unreadable(path):
        if path.suffix.lower() in PARQUET:
            return _cut_parquet(request, limits[0], path)
        with opened(path) as file:
            return _cut_text(request, limits[1], path, file)


def _cut_parquet(request: Request, most: int, path: Path) -> list[Partition]:
    frame = pl.scan_parquet(path, glob=False)
    schema, rows = frame.collect_schema(), frame.select(pl.len()).collect().item()
    partition = Partition(path, path.stat().st_size, open_frame(frame, request.wanted, request.header).header, 0, rows)
    header, types = partition.header, dict(enumerate(schema.dtypes()))
    names = partition.formulas(request).names
    used = [types.get(i, pl.String()) for name in (request.wanted[0], *names) for i in matching_columns(name, header)]
    partition = replace(partition, numeric=all(dtype.is_numeric() or dtype.is_temporal() for dtype in used))
    size = max(most >> (max(len(request.formulas), len(names)) // _WIDE_COLUMNS).bit_length(), 1)
    return [partition.within(start, min(start + size, rows)) for start in range(0, rows, size)]


def _cut_text(request: Request, step: int, path: Path, file: BinaryIO) -> list[Partition]:
    head, size = file.read(HEAD_SIZE), path.stat().st_size
    whole = path.suffix.lower() in OPENERS or b"\0" in head or b"\n" not in head
    head += file.read(MAX_WHOLE_BYTES + 1 - len(head)) if whole else file.readline()
    if len(head) > MAX_WHOLE_BYTES:
        raise NotStreamableError(
            f"{path} holds over {MAX_WHOLE_BYTES >> 20} MB of text that cannot be read in partitions. "
            "Save it as Parquet or uncompressed UTF-8, or split it"
        )
    text = as_utf8(head, request.encoding, path)
    if whole:
        spans, tail = exports_in(text, request, path), text
    else:
        spans = _spans(file, Layout.of(text, request, path), request, step, path)
        file.seek(max(size - 2 * TAIL_SIZE, 0))
        if file.tell():
            file.readline()  # Decoding cannot start within a character.
        tail = _decoded(file, file.tell(), size, request.encoding)
    found = [Partition(path, size, layout.header, start, stop, layout, whole) for start, stop, layout in spans]
    return [*found[:-1], replace(found[-1], tail=tail_of(tail, spans[-1].layout, request.wanted, path))]


def _decoded(file: BinaryIO, start: int, stop: int, encoding: str | None) -> bytes:
    file.seek(start)
    return as_utf8(file.read(stop - start), encoding, Path(file.name))


def _spans(file: BinaryIO, layout: Layout, request: Request, step: int, path: Path) -> list[Export]:
    """Ranges of about `step` bytes. Each starts at a new header, or after a line break that is not within quotes."""
    file.seek(0)
    for _ in range(layout.skipped):
        file.readline()
    finder, headed, edges = HeaderFinder(layout, request, request.encoding, path), set[int](), {0}
    while block := file.read(step):
        lines, quotes = [block], block.count(b'"') if b'"' in block else 0
        for line in islice(file, _LONGEST_CELL):
            lines.append(line)
            quotes += line.count(b'"')
            if quotes % 2 == 0:
                break
        block = b"".join(lines)
        headed |= {file.tell() - len(block) + at for at in finder.starts(block)}
        edges.add(file.tell())
    ends, spans = {*headed, file.tell()}, []
    edges = {edge for edge in edges if not edge or not any(0 < end - edge < _FOOTER_BYTES for end in ends)}
    for start, stop in pairwise(sorted(edges | ends)):
        if start in headed:
            layout = Layout.of(_decoded(file, start, stop, request.encoding), request, path)
        spans.append(Export(start, stop, layout))
        layout = replace(layout, skipped=0)
    return spans
