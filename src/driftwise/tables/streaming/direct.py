"""The fast way through a Parquet piece whose rows are already known to be one complete run, in order."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from driftwise.core.arguments import find_column
from driftwise.core.arrays import Array
from driftwise.logs.chunks import ROWS_AFTER, ROWS_BEFORE, Chunk
from driftwise.logs.passes import Plan
from driftwise.logs.records import Columns
from driftwise.logs.trajectories import Trajectories
from driftwise.tables.clock import Clock
from driftwise.tables.formula import Values
from driftwise.tables.history import History
from driftwise.tables.quantities import Quantities, stacked
from driftwise.tables.request import Request
from driftwise.tables.sources import reporting_unreadable
from driftwise.tables.stamps import stamps_of
from driftwise.tables.streaming.pieces import Piece

#: Rows are converted this many at a time, so that the copies stay in the processor's cache.
_WINDOW = 1 << 17


def windows(
    piece: Piece,
    position: int,
    context: tuple[Columns | None, Columns | None],
    request: Request,
    clock: Clock,
    plan: Plan,
    total: int,
) -> Iterator[Chunk]:
    """Stretches of a piece that starts at `position`. Only the rows and columns that the pass needs are read."""
    size = piece.stop - piece.start
    start, stop = (end - position for end in plan.span(position, position + size))
    offset = max(start - ROWS_BEFORE, 0)
    rows = _loaded(piece.within(offset, min(stop + ROWS_AFTER, size)), request, clock, plan.only)
    before, after = context if plan.only is None else (None, None)
    for first in range(start, stop, _WINDOW):
        last = min(first + _WINDOW, stop)
        low, high = max(first - ROWS_BEFORE, 0), min(last + ROWS_AFTER, size)
        lead = before if low == 0 else None
        columns = Columns.joined([lead, rows(low - offset, high - offset), after if high == size else None])
        low -= 0 if lead is None else len(lead.times)
        data = Trajectories.of_runs(columns, np.zeros(1, np.int64), np.array([position + low]), request.reward_kind)
        yield Chunk(data, 0, len(data), slice(first - low, last - low), total)


def _loaded(piece: Piece, request: Request, clock: Clock, only: str | None) -> Callable[[int, int], Columns]:
    """A function that gives a range of the piece's rows. With `only`, the other arrays are blank."""
    table = piece.table(None)
    formulas = Quantities.of(request, table.header)
    assert formulas.reward is not None
    fields = {"rewards": [formulas.reward], "states": formulas.states, "actions": formulas.actions}
    fields = {name: group for name, group in fields.items() if group and only in (None, name)}
    time = find_column(request.time, table.header)
    used = {column for group in fields.values() for formula in group for column in formula.columns}
    wanted = sorted(used | {time} if only is None else used)
    with reporting_unreadable(piece.path):
        cells = dict(zip(wanted, table.load(wanted, (), None), strict=True))

    def rows(low: int, high: int) -> Columns:
        values: Values = {column: cells[column].slice(low, high - low).cast(pl.Float64).to_numpy() for column in used}
        times: Array = np.broadcast_to(0.0, high - low)
        if only is None:
            stamps = cells[time].slice(low, high - low)
            if not stamps.dtype.is_float() or request.time_format is not None:
                stamps = stamps_of(
                    stamps, request.time, table.place, request.time_format, stamps.cast(pl.Float64).to_numpy
                )
            times = clock.times(stamps, request.time_unit)
        arrays = {name: stacked([one(values, History(times)) for one in group]) for name, group in fields.items()}
        blank = times[:, None]
        return Columns(
            times, arrays.get("states", blank), arrays.get("rewards", blank)[:, 0], arrays.get("actions"), None
        )

    return rows
