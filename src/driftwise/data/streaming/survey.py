"""What one piece can say about itself: its segments' times and labels, and then their rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from driftwise.data.chunks import ROWS_AFTER, ROWS_BEFORE
from driftwise.data.clock import Clock
from driftwise.data.columns import Cells, typed_columns
from driftwise.data.formula import Formula
from driftwise.data.history import Past
from driftwise.data.records import Columns
from driftwise.data.request import Request
from driftwise.data.rows import Ordered, Rows, cleaned, in_order
from driftwise.data.streaming.parts import Reader
from driftwise.data.streaming.pieces import Piece
from driftwise.maths.arrays import Ints

#: For each segment: its kept rows and runs, and whether the recording breaks before the first and after the last.
COUNTS = np.dtype([("rows", np.int64), ("runs", np.int32), ("opens", bool), ("closes", bool)])
#: With more segments than this, their edges are not fetched before it is known which are needed.
_FEW_SEGMENTS = 256


class Survey(NamedTuple):
    counts: np.ndarray
    dropped: int
    #: For some segments: the start of the first run and the end of the last; the past at its end; its first live row.
    edges: dict[int, tuple[Columns, Columns]]
    pasts: dict[int, Past]
    live: dict[int, Columns]
    #: Whether the file's rows are one run as they stand, so that any of their rows and columns can be read alone.
    direct: bool = False


class Outline(NamedTuple):
    clock: Clock
    #: For each segment: its first and last stamp, whether it ends at a terminal row, and its label.
    segments: pl.DataFrame
    #: Where one reading was enough: the survey, whose edges still lack their times, and the stamps for those in turn.
    early: tuple[Survey, pl.Series] | None


def looks_back(request: Request, names: Sequence[str]) -> bool:
    return any(Formula.bind(text, names).looks_back for text in request.formulas)


def outline(request: Request, names: list[str], piece: Piece) -> Outline | None:
    """None if the piece has no rows."""
    waits = looks_back(request, names)
    cells = typed_columns(piece.table(request.encoding), request, [] if waits else names, named=True)
    if not len(cells.frame):
        return None
    ordered = in_order(cells, request)
    early = None if waits or len(ordered.starts) > _FEW_SEGMENTS else _early(piece, cells, request, ordered)
    return Outline(ordered.clock, _ends(cells, request, ordered), early)


def _ends(cells: Cells, request: Request, ordered: Ordered) -> pl.DataFrame:
    starts, stops = ordered.starts, np.append(ordered.starts[1:], len(ordered.times))
    first, last = starts, stops - 1
    if not ordered.placed.all() and ordered.placed.any():
        placed = np.flatnonzero(ordered.placed)
        low, high = placed.searchsorted(starts), placed.searchsorted(stops)
        first, last = (np.where(high > low, placed[end.clip(0, len(placed) - 1)], starts) for end in (low, high - 1))
    ends = np.zeros(len(starts), bool) if ordered.terminal is None else ordered.terminal[stops - 1]
    first, last = ordered.sources(first), ordered.sources(last)
    table = pl.DataFrame({"first": ordered.stamps[first], "last": ordered.stamps[last], "ends": ends})
    if request.episode is None:
        return table
    labels = cells.frame["episode"][first]
    return table.with_columns(label=labels.cast(pl.String) if labels.dtype in (pl.Categorical, pl.Enum) else labels)


def _early(piece: Piece, cells: Cells, request: Request, ordered: Ordered) -> tuple[Survey, pl.Series]:
    """The log's clock is not known yet, so row numbers stand in for times."""
    rows = cleaned(cells, request, replace(ordered, times=np.arange(len(ordered.times), dtype=np.int32)))
    every = range(len(ordered.starts))
    survey = _survey(rows, every, ([i] for i in every))
    numbers = np.concatenate([np.zeros(0, int), *(edge.times for pair in survey.edges.values() for edge in pair)])
    whole = len(every) == 1 and isinstance(ordered.order, slice) and not survey.dropped and ordered.terminal is None
    cycles = any(Formula.bind(text, cells.names).uses_calendar for text in request.formulas)
    direct = whole and piece.numeric and not cycles and request.time_zone is None
    return survey._replace(direct=direct), ordered.stamps[ordered.sources(numbers)]


def with_times(survey: Survey, stamps: pl.Series, reader: Reader) -> Survey:
    """An early survey, completed."""
    sizes = [len(edge.times) for pair in survey.edges.values() for edge in pair]
    times = iter(np.split(reader.clock.times(stamps, reader.request.time_unit), np.cumsum(sizes, dtype=int)))
    edges = {
        i: (one._replace(times=next(times)), two._replace(times=next(times))) for i, (one, two) in survey.edges.items()
    }
    return survey._replace(edges=edges)


def surveys(reader: Reader, tasks: Sequence[tuple[Piece, Ints, Mapping[int, Past | None]]]) -> list[Survey]:
    """Each task has a piece, its segments' ranks in the log, and the pasts of those that have neighbours."""
    return [_survey(reader.rows(piece, pasts, len(ranks)), pasts, [ranks.argsort()]) for piece, ranks, pasts in tasks]


def _survey(rows: Rows, linked: Iterable[int], searches: Iterable[Iterable[int]]) -> Survey:
    """Each of `searches` lists segments in which to look, in turn, for a live row."""
    columns, bounds = rows.columns, np.append(rows.starts, len(rows.columns.times))
    run_bounds = np.append(rows.run_starts, bounds[-1])
    runs = run_bounds.searchsorted(bounds)
    counts = np.rec.fromarrays([np.diff(bounds), np.diff(runs), rows.opens, rows.closes], COUNTS)
    edges = {}
    for i in filter(lambda i: bounds[i + 1] > bounds[i], linked):
        head = np.arange(bounds[i], min(bounds[i] + ROWS_AFTER, run_bounds[runs[i] + 1]))
        tail = np.arange(max(bounds[i + 1] - ROWS_BEFORE, run_bounds[runs[i + 1] - 1]), bounds[i + 1])
        edges[i] = columns.take(head), columns.take(tail)
    live: dict[int, Columns] = {}
    for search in searches:
        found = ((int(i), columns.take(slice(bounds[i], bounds[i + 1])).first_live()) for i in search)
        live.update(next(([(i, row)] for i, row in found if row), []))
    return Survey(counts, rows.dropped, edges, rows.pasts, live)
