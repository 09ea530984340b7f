"""Reading one partition on its own, as rows of the whole log."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Ints
from driftwise.logs.chunks import Chunk
from driftwise.logs.follow_up import Endings, record_endings
from driftwise.logs.passes import Plan, Total, Work
from driftwise.logs.records import Columns
from driftwise.logs.trajectories import Trajectories
from driftwise.tables.formulas.quantities import Quantities
from driftwise.tables.rows import Cleaned, Context, clean, sort_cells
from driftwise.tables.streaming.direct import windows
from driftwise.tables.streaming.partitions import Partition
from driftwise.tables.times.clock import Clock


class Patch(NamedTuple):
    """What rows that were dropped in other partitions do to a segment."""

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


class Task(NamedTuple):
    """A partition, with all that it needs from the rest of the log. Each entry belongs to one of its segments."""

    partition: Partition
    #: Where the first row falls in the sorted log, and the number of rows.
    positions: Ints
    sizes: Ints
    context: Context
    patches: dict[int, Patch]
    #: The rows of the same run that come just before and just after.
    neighbours: dict[int, tuple[Columns | None, Columns | None]]
    direct: bool


class Reader(NamedTuple):
    """What is the same for every partition."""

    formulas: Quantities
    clock: Clock

    def cleaned(self, partition: Partition, context: Context, segments: int) -> Cleaned:
        table = sort_cells(partition.cells(self.formulas), self.clock)
        partition.require_unchanged(len(table.rows.starts) == segments)
        return clean(table, context)

    def place(self, task: Task, position: int) -> str | None:
        """The row at a position of the sorted log, if this partition has it."""
        for i in np.flatnonzero((task.positions <= position) & (position < task.positions + task.sizes)):
            runs = self.cleaned(task.partition, task.context, len(task.sizes)).runs
            row = runs.starts[i] + position - task.positions[i]
            return task.partition.cells(self.formulas).place(
                int(row if isinstance(runs.sources, slice) else runs.sources[row])
            )
        return None

    def total(self, work: Work[Total], plan: Plan, rows: int, tasks: Iterable[Task]) -> Total:
        """`work` on the chunks of some partitions of a log with that many rows."""
        return work(chunk for task in tasks for whole in self._wholes(task, plan, rows) for chunk in plan.chunks(whole))

    def _wholes(self, task: Task, plan: Plan, total: int) -> Iterator[Chunk]:
        """The partition's rows, cut wherever a run comes in from another partition or goes on into one."""
        if task.direct:
            beside = task.neighbours.get(0, (None, None))
            yield from windows(task.partition, int(task.positions[0]), beside, self.formulas, self.clock, plan, total)
            return
        rows = self.cleaned(task.partition, task.context, len(task.sizes)).runs
        columns, bounds = rows.columns, np.append(rows.starts, len(rows.columns.times))
        task.partition.require_unchanged(np.array_equal(np.diff(bounds), task.sizes))
        for i, patch in task.patches.items():
            columns = patch.applied(columns, bounds[i], bounds[i + 1] - 1)
        segment = bounds.searchsorted(rows.run_starts, "right") - 1
        positions = task.positions[segment] + rows.run_starts - bounds[segment]
        befores = {int(bounds[i]): before for i, (before, _) in task.neighbours.items() if before is not None}
        afters = {int(bounds[i + 1]): after for i, (_, after) in task.neighbours.items() if after is not None}
        for low, high in pairwise(sorted({0, int(bounds[-1]), *befores, *afters})):
            runs = slice(*rows.run_starts.searchsorted((low, high)))
            lead = len(befores[low].times) if low in befores else 0
            starts, firsts = rows.run_starts[runs] - low + lead, positions[runs].copy()
            starts[0], firsts[0] = 0, firsts[0] - lead
            joined = Columns.joined([befores.get(low), columns.take(slice(low, high)), afters.get(high)])
            data = Trajectories.of_runs(joined, starts, firsts, self.formulas.request.reward_kind)
            yield Chunk(data, 0, len(data), slice(lead, lead + high - low), total)
