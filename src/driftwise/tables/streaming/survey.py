"""What one piece can say about itself: its segments' times and labels, and then their rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from driftwise.core.arrays import Flags, Floats, Ints
from driftwise.logs.chunks import ROWS_AFTER, ROWS_BEFORE
from driftwise.logs.follow_up import Flag, outer_rows
from driftwise.logs.ordering import deaths_last
from driftwise.logs.records import Columns
from driftwise.tables.clock import Clock
from driftwise.tables.columns import Cells, typed_columns
from driftwise.tables.quantities import Quantities
from driftwise.tables.request import Request
from driftwise.tables.rows import Carry, Ordered, Rows, Surroundings, cleaned, in_order
from driftwise.tables.streaming.parts import Reader
from driftwise.tables.streaming.pieces import Piece

#: For each segment, its kept rows and their runs.
COUNTS = np.dtype([("rows", np.int64), ("runs", np.int32)])
#: With more segments than this, their edges are not fetched before it is known which are needed.
_FEW_SEGMENTS = 256


class Survey(NamedTuple):
    counts: np.ndarray
    borders: np.ndarray
    tallies: np.ndarray | None
    dropped: int
    #: How many rows repeat an earlier one and are paid again, and the first of them in the piece.
    repeats: tuple[int, int]
    #: For some segments: the start of the first run and the end of the last; what it carries on; its first live row.
    edges: dict[int, tuple[Columns, Columns]]
    carries: dict[int, Carry]
    live: dict[int, Columns]
    #: Whether the file's rows are one run as they stand, so that any of their rows and columns can be read alone.
    direct: bool = False


class Outline(NamedTuple):
    clock: Clock
    #: For each segment: its first and last stamp; whether it ends at a terminal row; whether its last instant has a
    #: terminal row, and a live one; and its label.
    segments: pl.DataFrame
    #: For a meter, the inputs of each segment's first row.
    heads: Floats | None
    texts_found: dict[tuple[str, str], bool]
    #: How many rows were left out because exports overlap.
    copies: int
    #: Where one reading was enough: the survey, whose edges still lack their times, and the stamps for those in turn.
    early: tuple[Survey, pl.Series] | None


def outline(request: Request, names: list[str], piece: Piece) -> Outline | None:
    """None if the piece has no rows."""
    cells = typed_columns(piece.table(request.encoding), request, names, named=True)
    if not len(cells.frame):
        return None
    formulas, ordered, heads = Quantities.of(request, names), in_order(cells, request), None
    episodes, firsts, lasts = outer_rows(ordered.starts, len(ordered.times), ordered.placed)
    if formulas.metered:
        values = formulas.filled(cells.values(ordered.sources(ordered.starts)))
        heads = np.where(ordered.placed[ordered.starts, None], np.transpose([*values.values()]), np.nan)
    waits = formulas.spans_rows or request.end is not None or request.infers_end or len(ordered.starts) > _FEW_SEGMENTS
    if ordered.terminal is not None:
        waits = waits or deaths_last(ordered.times, ordered.terminal, ordered.starts, lasts) is not None
    early = None if waits else _early(piece, cells, request, ordered)
    segments = _extents(cells, request, ordered, episodes, firsts, lasts)
    return Outline(ordered.clock, segments, heads, cells.texts_found(), ordered.copies, early)


def _extents(cells: Cells, request: Request, ordered: Ordered, timed: Ints, firsts: Ints, lasts: Ints) -> pl.DataFrame:
    """`firsts` and `lasts` are the outer placed rows of the segments that are `timed`."""
    starts, times, terminal = ordered.starts, ordered.times, ordered.terminal
    first, last, sizes = starts.copy(), starts.copy(), np.diff(starts, append=len(times))
    first[timed], last[timed] = firsts, lasts
    flags: dict[str, Flags] = dict.fromkeys(("ends", "dying", "living"), np.zeros(len(starts), bool))
    if terminal is not None:
        final = ordered.placed & (times == np.repeat(times[last], sizes))
        dying, living = (np.logical_or.reduceat(final & rows, starts) for rows in (terminal, ~terminal))
        flags = {"ends": terminal[starts + sizes - 1], "dying": dying, "living": living}
    first, last = ordered.sources(first), ordered.sources(last)
    table = pl.DataFrame({"first": ordered.stamps[first], "last": ordered.stamps[last], **flags})
    if request.episode is None:
        return table
    labels = cells.frame["episode"][first]
    return table.with_columns(label=labels.cast(pl.String) if labels.dtype in (pl.Categorical, pl.Enum) else labels)


def _early(piece: Piece, cells: Cells, request: Request, ordered: Ordered) -> tuple[Survey, pl.Series]:
    """The log's clock is not known yet, so the numbers of rows in the piece stand in for times."""
    rows = cleaned(cells, request, ordered, Surroundings(Flag.TERMINAL))
    columns = rows.runs.columns
    numbers = np.arange(len(columns.times), dtype=np.int32) if isinstance(rows.sources, slice) else rows.sources
    every = range(len(ordered.starts))
    numbered = rows._replace(runs=rows.runs._replace(columns=columns._replace(times=numbers)))
    survey = _survey(numbered, every, ([i] for i in every))
    numbers = np.concatenate([np.zeros(0, int), *(edge.times for pair in survey.edges.values() for edge in pair)])
    whole = len(every) == 1 and isinstance(rows.sources, slice) and not survey.dropped
    plain = request.terminal is None and request.lump is None and request.time_zone is None and not request.time_of_day
    direct = whole and plain and piece.numeric and not cells.texts_found()
    direct = direct and not Quantities.of(request, cells.names).uses_calendar
    return survey._replace(direct=direct), ordered.stamps[numbers]


def with_times(survey: Survey, stamps: pl.Series, reader: Reader) -> Survey:
    """An early survey, completed."""
    sizes = [len(edge.times) for pair in survey.edges.values() for edge in pair]
    times = iter(np.split(reader.clock.times(stamps, reader.request.time_unit), np.cumsum(sizes, dtype=int)))
    edges = {
        i: (one._replace(times=next(times)), two._replace(times=next(times))) for i, (one, two) in survey.edges.items()
    }
    return survey._replace(edges=edges)


def surveys(reader: Reader, tasks: Sequence[tuple[Piece, Ints, Surroundings]]) -> list[Survey]:
    """Each task has a piece, its segments' ranks in the log, and what it needs from the other pieces."""
    return [
        _survey(reader.rows(piece, around, len(ranks)), around.carries, [ranks.argsort()])
        for piece, ranks, around in tasks
    ]


def _survey(rows: Rows, linked: Iterable[int], searches: Iterable[Iterable[int]]) -> Survey:
    """Each of `searches` lists segments in which to look, in turn, for a live row."""
    columns, bounds = rows.runs.columns, np.append(rows.runs.starts, len(rows.runs.columns.times))
    run_bounds = np.append(rows.runs.run_starts, bounds[-1])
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
    repeats = len(rows.repeats), int(rows.repeats[0]) if len(rows.repeats) else 0
    return Survey(counts, rows.runs.borders, rows.tallies, rows.dropped, repeats, edges, rows.carries, live)
