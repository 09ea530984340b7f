"""The fast way through a Parquet partition whose rows are already known to be one complete run, in order."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from driftwise.core.arguments import find_column
from driftwise.core.arrays import Array
from driftwise.logs.chunks import ROWS_AFTER, ROWS_BEFORE, Chunk
from driftwise.logs.passes import Plan
from driftwise.logs.records import Columns
from driftwise.logs.trajectories import Trajectories
from driftwise.tables.formulas.formula import Values
from driftwise.tables.formulas.history import History
from driftwise.tables.formulas.quantities import Quantities, stacked
from driftwise.tables.streaming.partitions import Partition
from driftwise.tables.times.clock import Clock
from driftwise.tables.times.stamps import parse_stamps

#: Rows are converted this many at a time, so that the copies stay in the processor's cache.
_WINDOW = 1 << 17


def windows(
    partition: Partition,
    position: int,
    neighbours: tuple[Columns | None, Columns | None],
    formulas: Quantities,
    clock: Clock,
    plan: Plan,
    total: int,
) -> Iterator[Chunk]:
    """Stretches of a partition that starts at `position`. Only the rows and columns that the pass needs are read."""
    size = partition.stop - partition.start
    start, stop = (end - position for end in plan.span(position, position + size))
    offset = max(start - ROWS_BEFORE, 0)
    rows = _loaded(partition.within(offset, min(stop + ROWS_AFTER, size)), formulas, clock, plan.only)
    before, after = neighbours if plan.only is None else (None, None)
    for first in range(start, stop, _WINDOW):
        last = min(first + _WINDOW, stop)
        low, high = max(first - ROWS_BEFORE, 0), min(last + ROWS_AFTER, size)
        lead = before if low == 0 else None
        columns = Columns.joined([lead, rows(low - offset, high - offset), after if high == size else None])
        low -= 0 if lead is None else len(lead.times)
        starts, positions = np.array([[0], [position + low]])
        data = Trajectories.of_runs(columns, starts, positions, formulas.request.reward_kind)
        yield Chunk(data, 0, len(data), slice(first - low, last - low), total)


def _loaded(partition: Partition, formulas: Quantities, clock: Clock, only: str | None) -> Callable[..., Columns]:
    """A function that gives a range of the partition's rows. With `only`, the other arrays are blank."""
    table, request = partition.table(None), formulas.request
    assert formulas.reward is not None
    fields = {"rewards": [formulas.reward], "states": formulas.states, "actions": formulas.actions}
    fields = {name: group for name, group in fields.items() if group and only in (None, name)}
    time = find_column(request.time, table.header)
    keys = {key for group in fields.values() for formula in group for key in formula.columns}
    used = {key: find_column(formulas.names[key], table.header) for key in keys}
    loaded = table.columns({*used.values(), time} if only is None else set(used.values()))

    def rows(low: int, high: int) -> Columns:
        cells = {i: column.cells[low:high] for i, column in loaded.items()}
        values: Values = {key: cells[i].cast(pl.Float64).to_numpy() for key, i in used.items()}
        times: Array = np.broadcast_to(0.0, high - low)
        if only is None:
            stamps = cells[time]
            if not stamps.dtype.is_float() or request.time_format is not None:
                stamps = parse_stamps(loaded[time]._replace(cells=stamps), request.time_format)
            times = clock.times(stamps, request.time_unit)
        arrays = {name: stacked([one(values, History(times)) for one in group]) for name, group in fields.items()}
        states, rewards = (arrays.get(name, times[:, None]) for name in ("states", "rewards"))
        return Columns(times, states, rewards[:, 0], arrays.get("actions"), None)

    return rows
