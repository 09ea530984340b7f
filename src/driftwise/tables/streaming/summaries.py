"""What one partition can say about itself: first its segments' times and labels, and then their rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from driftwise.core.arrays import Flags, Floats, Ints
from driftwise.logs.chunks import ROWS_AFTER, ROWS_BEFORE
from driftwise.logs.follow_up import Flag, terminal_last
from driftwise.logs.records import Columns
from driftwise.tables.formulas.quantities import Quantities
from driftwise.tables.rows import Carry, Cleaned, Context, SortedCells, clean, sort_cells
from driftwise.tables.streaming.partitions import Partition
from driftwise.tables.streaming.reader import Reader
from driftwise.tables.times.clock import Clock

#: For each segment, its kept rows and their runs.
COUNTS = np.dtype([("rows", np.int64), ("runs", np.int32)])
#: With more segments than this, their edges are not fetched before it is known which are needed.
_FEW_SEGMENTS = 256


class RowSummary(NamedTuple):
    """What cleaning a partition's rows showed. The arrays have an entry for each segment."""

    counts: np.ndarray
    borders: np.ndarray
    tallies: np.ndarray | None
    dropped: int
    #: The first row that repeats an earlier one and is paid again, and how many do.
    repeats: tuple[int, int]
    #: For some segments: the start of the first run and the end of the last; what it carries on; its first live row.
    edges: dict[int, tuple[Columns, Columns]]
    carries: dict[int, Carry]
    live: dict[int, Columns]
    #: Whether the file's rows are one run as they stand, so that any of their rows and columns can be read alone.
    direct: bool = False


class TimeSummary(NamedTuple):
    """What is known of a partition before the log's clock and order are."""

    clock: Clock
    #: For each segment: its first and last stamp; whether it ends at a terminal row; whether its last instant has a
    #: terminal row, and a live one; and its label.
    segments: pl.DataFrame
    #: For a meter, the inputs of each segment's first row, (segments, inputs).
    first_inputs: Floats | None
    texts_found: dict[tuple[str, str], bool]
    #: How many rows were left out because exports overlap.
    copies: int
    #: Where one reading was enough: the rows, whose edges still lack their times, and the stamps for those in turn.
    early: tuple[RowSummary, pl.Series] | None


def summarise_times(formulas: Quantities, partition: Partition) -> TimeSummary | None:
    """None if the partition has no rows."""
    cells, request = partition.cells(formulas), formulas.request
    if not len(cells.frame):
        return None
    table, first_inputs = sort_cells(cells), None
    rows = table.rows
    if formulas.metered:
        first_inputs = np.transpose([*formulas.filled(cells.values(rows.sources(rows.starts))).values()])
        if rows.indexed is not None:
            first_inputs[~rows.indexed[rows.starts]] = np.nan
    waits = formulas.spans_rows or request.end is not None or request.infers_end or len(rows.starts) > _FEW_SEGMENTS
    early = None if waits or terminal_last(rows, rows.outer()[2]) is not None else _early(partition, table)
    return TimeSummary(table.clock, _extents(table), first_inputs, cells.texts_found(), table.copies, early)


def _extents(table: SortedCells) -> pl.DataFrame:
    """The `segments` of a `TimeSummary`."""
    rows = table.rows
    first, last, sizes = rows.starts.copy(), rows.starts.copy(), np.diff(rows.starts, append=len(rows.times))
    timed, firsts, lasts = rows.outer()
    first[timed], last[timed] = firsts, lasts
    flags: dict[str, Flags] = dict.fromkeys(("ends", "dying", "living"), np.zeros(len(first), bool))
    if rows.terminal is not None:
        final = (rows.times == np.repeat(rows.times[last], sizes)) & (True if rows.indexed is None else rows.indexed)
        dying, living = (np.logical_or.reduceat(final & some, rows.starts) for some in (rows.terminal, ~rows.terminal))
        flags = {"ends": rows.terminal[rows.starts + sizes - 1], "dying": dying, "living": living}
    first, last = rows.sources(first), rows.sources(last)
    extents = pl.DataFrame({"first": table.stamps[first], "last": table.stamps[last], **flags})
    if "episode" not in table.cells.frame:
        return extents
    labels = table.cells.frame["episode"][first]
    return extents.with_columns(label=labels.cast(pl.String) if labels.dtype in (pl.Categorical, pl.Enum) else labels)


def _early(partition: Partition, table: SortedCells) -> tuple[RowSummary, pl.Series]:
    """The log's clock is not known yet, so the numbers of rows in the partition stand in for times."""
    cleaned, request = clean(table, Context(Flag.TERMINAL)), table.cells.formulas.request
    runs, every = cleaned.runs, range(len(table.rows.starts))
    numbers = np.arange(len(runs.columns.times), dtype=np.int32) if isinstance(runs.sources, slice) else runs.sources
    numbered = cleaned._replace(runs=runs._replace(columns=runs.columns._replace(times=numbers)))
    summary = _summary(numbered, every, ([i] for i in every))
    numbers = np.concatenate([np.zeros(0, int), *(edge.times for pair in summary.edges.values() for edge in pair)])
    whole = len(every) == 1 and isinstance(runs.sources, slice) and not cleaned.dropped
    plain = request.terminal is None and request.lump is None and request.time_zone is None and not request.time_of_day
    direct = whole and plain and partition.numeric and not table.cells.texts_found() and table.calendar is None
    return summary._replace(direct=direct), table.stamps[numbers]


def with_times(reader: Reader, summary: RowSummary, stamps: pl.Series) -> RowSummary:
    """An early summary, completed."""
    sizes = [len(edge.times) for pair in summary.edges.values() for edge in pair]
    times = iter(np.split(reader.clock.times(stamps, reader.formulas.request.time_unit), np.cumsum(sizes, dtype=int)))
    edges = {
        i: (one._replace(times=next(times)), two._replace(times=next(times))) for i, (one, two) in summary.edges.items()
    }
    return summary._replace(edges=edges)


def summarise_rows(reader: Reader, task: tuple[Partition, Ints, Context]) -> RowSummary:
    """The task has a partition, its segments' ranks in the log, and what it needs from the other partitions."""
    partition, ranks, context = task
    return _summary(reader.cleaned(partition, context, len(ranks)), context.carries, [ranks.argsort()])


def _summary(cleaned: Cleaned, linked: Iterable[int], searches: Iterable[Iterable[int]]) -> RowSummary:
    """With the edges of the `linked` segments. Each of `searches` lists some to search in turn for a live row."""
    kept, dropped, tallies, carries = cleaned
    columns, bounds = kept.columns, np.append(kept.starts, len(kept.columns.times))
    run_bounds = np.append(kept.run_starts, bounds[-1])
    runs = run_bounds.searchsorted(bounds)
    counts = np.rec.fromarrays([np.diff(bounds), np.diff(runs)], COUNTS)
    edges = {}
    for i in filter(lambda i: bounds[i + 1] > bounds[i], linked):
        head = np.arange(bounds[i], min(bounds[i] + ROWS_AFTER, run_bounds[runs[i] + 1]))
        tail = np.arange(max(bounds[i + 1] - ROWS_BEFORE, run_bounds[runs[i + 1] - 1]), bounds[i + 1])
        edges[i] = columns.take(head), columns.take(tail)
    live: dict[int, Columns] = {}
    for search in searches:
        found = ((int(i), columns.take(slice(bounds[i], bounds[i + 1])).first_live()) for i in search)
        live.update(next(([(i, row)] for i, row in found if row), []))
    repeats = int(kept.paid_again[0]) if len(kept.paid_again) else 0, len(kept.paid_again)
    return RowSummary(counts, kept.borders, tallies, dropped, repeats, edges, carries, live)
