"""Reading one piece on its own, as rows of the whole log."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Ints
from driftwise.logs.chunks import Chunk
from driftwise.logs.follow_up import Endings, record_endings
from driftwise.logs.ordering import within
from driftwise.logs.passes import Plan, Total, Work
from driftwise.logs.records import Columns
from driftwise.logs.trajectories import Trajectories
from driftwise.tables.clock import Clock
from driftwise.tables.columns import Cells, typed_columns
from driftwise.tables.request import Request
from driftwise.tables.rows import Rows, Surroundings, cleaned, in_order
from driftwise.tables.streaming.direct import windows
from driftwise.tables.streaming.pieces import Piece


class Mend(NamedTuple):
    """What rows that were dropped in other pieces do to a segment."""

    #: Whether some come just before its first row; and an ending that they pass back to its last, or NaN.
    skip: bool
    end: float
    fatal: bool

    def applied(self, columns: Columns, first: int | None, last: int | None) -> Columns:
        """`first` and `last` are those rows of the segment, if `columns` has them. Its arrays are written to."""
        if last is not None and not np.isnan(self.end):
            record_endings(columns, Endings(np.array([last]), np.array([self.end]), np.array([self.fatal])))
        if first is None or not self.skip:
            return columns
        skips = np.zeros(len(columns.times), bool) if columns.skips is None else columns.skips
        skips[first] = True
        return columns._replace(skips=skips)


@dataclass(frozen=True)
class Part:
    """A piece, with all that it needs from the rest of the log. Each entry belongs to one of its segments."""

    piece: Piece
    #: Where the first row falls in the sorted log, and the number of rows.
    positions: Ints
    sizes: Ints
    around: Surroundings
    mends: dict[int, Mend]
    #: The rows of the same run that come just before and just after.
    context: dict[int, tuple[Columns | None, Columns | None]]
    #: Whether the file's rows are one run as they stand, so that any of their rows and columns can be read alone.
    direct: bool


@dataclass(frozen=True)
class Reader:
    """What is the same for every piece."""

    request: Request
    names: list[str]
    clock: Clock

    def cells(self, piece: Piece) -> Cells:
        return typed_columns(piece.table(self.request.encoding), self.request, self.names, named=True)

    def rows(self, piece: Piece, around: Surroundings, segments: int) -> Rows:
        cells = self.cells(piece)
        ordered = in_order(cells, self.request, self.clock)
        _require(len(ordered.starts) == segments, piece)
        return cleaned(cells, self.request, ordered, around)

    def place(self, part: Part, position: int) -> str | None:
        """The row at a position of the sorted log, if this part has it."""
        for i in np.flatnonzero((part.positions <= position) & (position < part.positions + part.sizes)):
            rows = self.rows(part.piece, part.around, len(part.sizes))
            row = within(rows.sources, rows.runs.starts[i] + position - part.positions[i])
            return self.cells(part.piece).place(int(row))
        return None

    def total(self, work: Work[Total], plan: Plan, rows: int, parts: Iterable[Part]) -> Total:
        """`work` on the chunks of some parts of a log with that many rows."""
        return work(chunk for part in parts for whole in self._wholes(part, plan, rows) for chunk in plan.chunks(whole))

    def _wholes(self, part: Part, plan: Plan, total: int) -> Iterator[Chunk]:
        """The part's rows, cut wherever a run comes in from another piece or goes on into one."""
        if part.direct:
            context = part.context.get(0, (None, None))
            yield from windows(part.piece, int(part.positions[0]), context, self.request, self.clock, plan, total)
            return
        rows = self.rows(part.piece, part.around, len(part.sizes)).runs
        columns, bounds = rows.columns, np.append(rows.starts, len(rows.columns.times))
        _require(np.array_equal(np.diff(bounds), part.sizes), part.piece)
        for i, mend in part.mends.items():
            columns = mend.applied(columns, bounds[i], bounds[i + 1] - 1)
        segment = bounds.searchsorted(rows.run_starts, "right") - 1
        positions = part.positions[segment] + rows.run_starts - bounds[segment]
        befores = {int(bounds[i]): before for i, (before, _) in part.context.items() if before is not None}
        afters = {int(bounds[i + 1]): after for i, (_, after) in part.context.items() if after is not None}
        for low, high in pairwise(sorted({0, int(bounds[-1]), *befores, *afters})):
            runs = slice(*rows.run_starts.searchsorted((low, high)))
            lead = len(befores[low].times) if low in befores else 0
            starts, places = rows.run_starts[runs] - low + lead, positions[runs].copy()
            starts[0], places[0] = 0, places[0] - lead
            joined = Columns.joined([befores.get(low), columns.take(slice(low, high)), afters.get(high)])
            data = Trajectories.of_runs(joined, starts, places, self.request.reward_kind)
            yield Chunk(data, 0, len(data), slice(lead, lead + high - low), total)


def _require(same: bool, piece: Piece) -> None:
    if not same:
        raise ValueError(f"{piece.path} changed while it was being read; scan it again once it is complete")
