"""Reading one piece on its own, as rows of the whole log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from driftwise.data.checks import find_column
from driftwise.data.chunks import ROWS_AFTER, ROWS_BEFORE, Chunk
from driftwise.data.clock import Clock, parse_stamps
from driftwise.data.columns import typed_columns
from driftwise.data.formula import Formula
from driftwise.data.history import History, Past
from driftwise.data.passes import Plan, Total, Work
from driftwise.data.request import Request
from driftwise.data.rows import Rows, cleaned, in_order, stacked
from driftwise.data.sources import reporting_unreadable
from driftwise.data.streaming.pieces import Piece
from driftwise.data.trajectories import Columns, Trajectories
from driftwise.maths.arrays import Array, Ints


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

    def narrowed(self, plan: Plan) -> "Part":
        """Of a direct part, only the rows that a pass visits, and their context."""
        start, size = int(self.positions[0]), int(self.sizes[0])
        low, high = plan.span(start, start + size)
        low, high = max(low - start - ROWS_BEFORE, 0), min(high - start + ROWS_AFTER, size)
        before, after = self.context.get(0, (None, None))
        context = {0: (None if low else before, None if high < size else after)} if plan.only is None else {}
        piece = replace(self.piece, start=self.piece.start + low, stop=self.piece.start + high)
        return Part(piece, self.positions + low, np.array([high - low]), {}, context, True)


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

    def _direct(self, piece: Piece, only: str | None) -> Rows:
        """Rows that have been checked before. With `only`, the other arrays are left blank, and are not read."""
        request, table, n = self.request, piece.table(None), piece.stop - piece.start
        formulas = [Formula.bind(text, table.header) for text in request.formulas]
        fields = {"rewards": formulas[:1], "states": formulas[1 : 1 + len(request.states)]}
        fields["actions"] = formulas[1 + len(request.states) :]
        fields = fields if only is None else {only: fields[only]}
        time = find_column(request.time, table.header)
        used = sorted({column for group in fields.values() for formula in group for column in formula.columns})
        with reporting_unreadable(piece.path):
            cells = table.load(wanted := sorted({*used, *[time] * (only is None)}), (), None)
        values = {column: cells[wanted.index(column)].cast(pl.Float64).to_numpy() for column in used}
        times: Array = np.broadcast_to(0.0, n)
        if only is None:
            column = cells[wanted.index(time)]
            stamps = parse_stamps(
                column, request.time, table.place, request.time_format, column.cast(pl.Float64).to_numpy
            )
            times = self.clock.times(stamps, request.time_unit)
        arrays = {
            name: stacked([one(values, History(times)) for one in group]) for name, group in fields.items() if group
        }
        blank, first = times[:, None], np.zeros(1, np.int64)
        columns = Columns(
            times, arrays.get("states", blank), arrays.get("rewards", blank)[:, 0], arrays.get("actions"), None
        )
        return Rows(columns, first, first, first > 0, first > 0, 0, {})

    def _wholes(self, part: Part, plan: Plan, total: int) -> Iterator[Chunk]:
        """The part's rows, cut wherever a run comes in from another piece or goes on into one."""
        part = part.narrowed(plan) if part.direct else part
        rows = (
            self._direct(part.piece, plan.only) if part.direct else self.rows(part.piece, part.pasts, len(part.sizes))
        )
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
            columns = [one for one in (befores.get(low), rows.columns.take(slice(low, high)), afters.get(high)) if one]
            joined = Columns.joined(columns) if len(columns) > 1 else columns[0]
            data = Trajectories.of_runs(joined, starts, places, self.request.reward_kind)
            yield Chunk(data, 0, len(data), slice(lead, lead + high - low), total)


def _require(same: bool, piece: Piece) -> None:
    if not same:
        raise ValueError(f"{piece.path} changed while it was being read; scan it again once it is complete")
