"""Reading one piece on its own, as rows of the whole log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from driftwise.data.chunks import Chunk
from driftwise.data.clock import Clock
from driftwise.data.columns import typed_columns
from driftwise.data.history import Past
from driftwise.data.passes import Plan, Total, Work
from driftwise.data.records import Columns
from driftwise.data.request import Request
from driftwise.data.rows import Rows, cleaned, in_order
from driftwise.data.streaming.direct import windows
from driftwise.data.streaming.pieces import Piece
from driftwise.data.trajectories import Trajectories
from driftwise.maths.arrays import Ints


@dataclass(frozen=True)
class Part:
    """A piece, with all that it needs from the rest of the log. Each entry belongs to one of its segments."""

    piece: Piece
    #: Where the first row falls in the sorted log, and the number of rows.
    positions: Ints
    sizes: Ints
    pasts: dict[int, Past | None]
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

    def rows(self, piece: Piece, pasts: Mapping[int, Past | None], segments: int) -> Rows:
        cells = typed_columns(piece.table(self.request.encoding), self.request, self.names, named=True)
        ordered = in_order(cells, self.request, self.clock)
        _require(len(ordered.starts) == segments, piece)
        return cleaned(cells, self.request, ordered, pasts)

    def total(self, work: Work[Total], plan: Plan, rows: int, parts: Iterable[Part]) -> Total:
        """`work` on the chunks of some parts of a log with that many rows."""
        return work(chunk for part in parts for whole in self._wholes(part, plan, rows) for chunk in plan.chunks(whole))

    def _wholes(self, part: Part, plan: Plan, total: int) -> Iterator[Chunk]:
        """The part's rows, cut wherever a run comes in from another piece or goes on into one."""
        if part.direct:
            context = part.context.get(0, (None, None))
            yield from windows(part.piece, int(part.positions[0]), context, self.request, self.clock, plan, total)
            return
        rows = self.rows(part.piece, part.pasts, len(part.sizes))
        bounds = np.append(rows.starts, len(rows.columns.times))
        _require(np.array_equal(np.diff(bounds), part.sizes), part.piece)
        segment = bounds.searchsorted(rows.run_starts, "right") - 1
        positions = part.positions[segment] + rows.run_starts - bounds[segment]
        befores = {int(bounds[i]): before for i, (before, _) in part.context.items() if before is not None}
        afters = {int(bounds[i + 1]): after for i, (_, after) in part.context.items() if after is not None}
        for low, high in pairwise(sorted({0, int(bounds[-1]), *befores, *afters})):
            runs = slice(*rows.run_starts.searchsorted((low, high)))
            lead = len(befores[low].times) if low in befores else 0
            starts, places = rows.run_starts[runs] - low + lead, positions[runs].copy()
            starts[0], places[0] = 0, places[0] - lead
            joined = Columns.joined([befores.get(low), rows.columns.take(slice(low, high)), afters.get(high)])
            data = Trajectories.of_runs(joined, starts, places, self.request.reward_kind)
            yield Chunk(data, 0, len(data), slice(lead, lead + high - low), total)


def _require(same: bool, piece: Piece) -> None:
    if not same:
        raise ValueError(f"{piece.path} changed while it was being read; scan it again once it is complete")
