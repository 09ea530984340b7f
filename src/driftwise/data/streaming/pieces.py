"""Cutting files into pieces that fit in memory, and opening one."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

import polars as pl

from driftwise.data.checks import matching_columns
from driftwise.data.columns import used_columns
from driftwise.data.delimited import HEAD_SIZE, OPENERS, Layout, as_utf8
from driftwise.data.request import Request
from driftwise.data.sources import PARQUET, WORKBOOKS, open_lazy, reporting_unreadable
from driftwise.data.table import Table

#: A piece of a file with up to three columns in use has about this many rows, or bytes of text. Wider ones have fewer.
PIECE_ROWS, PIECE_BYTES = 1 << 20, 1 << 24
#: Text that is compressed, or in UTF-16, cannot be entered in the middle. Such a file may hold this many bytes.
MAX_WHOLE_BYTES = 1 << 26
#: A quote that stays open for this many lines is a stray one.
_LONGEST_CELL = 10_000


class NotStreamableError(ValueError):
    """`read` could take these files, but `scan` cannot."""

    def __init__(self, message: str) -> None:
        remedy = ", or load the log whole with read (--no-stream)"
        super().__init__(message.removesuffix(remedy) + remedy)


@dataclass(frozen=True)
class Piece:
    """Rows `start` to `stop` of a Parquet file, or those bytes of a text."""

    path: Path
    #: The file's size, to notice a change.
    size: int
    header: list[str]
    start: int
    stop: int
    layout: Layout | None = None
    #: Whether this piece ends a text without a line break.
    open_ended: bool = False
    #: Whether the columns in use hold numbers and times, and no text.
    numeric: bool = False

    def within(self, low: int, high: int) -> "Piece":
        """Some of a Parquet piece's rows."""
        return replace(self, start=self.start + low, stop=self.start + high)

    def table(self, encoding: str | None) -> Table:
        with reporting_unreadable(self.path):
            if self.path.stat().st_size != self.size:
                raise ValueError(f"{self.path} changed while it was being read; scan it again once it is complete")
            if self.layout is None:
                rows = pl.scan_parquet(self.path, glob=False).slice(self.start, self.stop - self.start)
                return open_lazy(rows, str(self.path), self.start)
            with _opened(self.path) as file:
                file.seek(self.start)
                text = as_utf8(file.read(self.stop - self.start), encoding, self.path)
        return self.layout.table(text, self.path, self._lines_before if self.start else None)

    def _lines_before(self) -> int:
        with _opened(self.path) as file:
            sizes = (min(PIECE_BYTES, self.start - at) for at in range(0, self.start, PIECE_BYTES))
            return sum(file.read(size).count(b"\n") for size in sizes)


def cut(request: Request, limits: tuple[int, int], path: Path) -> list[Piece]:
    """The pieces of one file, given PIECE_ROWS and PIECE_BYTES."""
    if path.suffix.lower() in WORKBOOKS:
        raise NotStreamableError(f"{path} is a workbook, which cannot be streamed. Save it as CSV or Parquet")
    with reporting_unreadable(path):
        piece = partial(Piece, path, path.stat().st_size)
        if path.suffix.lower() in PARQUET:
            frame = pl.scan_parquet(path, glob=False)
            header, rows = list(open_lazy(frame).header), frame.select(pl.len()).collect().item()
            names, types = columns_in(request, header, path), frame.collect_schema().dtypes()
            used = [types[i] for name in (request.time, *names) for i in matching_columns(name, header)]
            piece = partial(piece, numeric=all(dtype.is_numeric() or dtype.is_temporal() for dtype in used))
            size = max(limits[0] >> (max(len(request.formulas), len(names)) // 3).bit_length(), 1)
            return [piece(header, start, min(start + size, rows)) for start in range(0, rows, size)]
        with _opened(path) as file:
            head = file.read(HEAD_SIZE)
            whole = path.suffix.lower() in OPENERS or b"\0" in head or b"\n" not in head
            head += file.read(MAX_WHOLE_BYTES + 1 - len(head)) if whole else file.readline()
            if len(head) > MAX_WHOLE_BYTES:
                raise NotStreamableError(
                    f"{path} holds over {MAX_WHOLE_BYTES >> 20} MB of text that cannot be read in pieces. "
                    "Save it as Parquet or uncompressed UTF-8, or split it"
                )
            text = as_utf8(head, request.encoding, path)
            layout = Layout.of(text, request.wanted, path)
            edges = [0, len(head)] if whole else _edges(file, layout, limits[1], path.stat().st_size)
            ended = text.endswith(b"\n") if whole else (file.seek(-1, 2), file.read(1))[1] == b"\n"
    return [piece(layout.header, *ends, layout, ends[1] == edges[-1] and not ended) for ends in pairwise(edges)]


def columns_in(request: Request, header: list[str], path: Path) -> list[str]:
    """The columns that the formulas use."""
    try:
        return used_columns(request, header)
    except ValueError as error:
        raise ValueError(f"in {path}: {error}") from None


def _opened(path: Path) -> BinaryIO:
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


def _edges(file: BinaryIO, layout: Layout, step: int, size: int) -> list[int]:
    """Offsets at which a row begins: after a line break that is not within quotes."""
    file.seek(0)
    edges = [0]
    for _ in range(layout.skipped):
        file.readline()
    while file.tell() + step < size:
        quotes = file.read(step).count(b'"')
        for line in islice(file, _LONGEST_CELL):
            quotes += line.count(b'"')
            if quotes % 2 == 0:
                break
        edges += [file.tell()] * (file.tell() < size)
    return [*edges, size]
