"""From parsed cells to the rows of a log: put in order, with formulas computed and incomplete rows dropped.

`read` does this once for everything, and `scan` for each part of its files.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from driftwise.data.clock import Clock, zoned
from driftwise.data.columns import Cells
from driftwise.data.formula import Formula
from driftwise.data.history import History, Past
from driftwise.data.labels import episode_ranks
from driftwise.data.ordering import arrange, breaking
from driftwise.data.records import Columns
from driftwise.data.request import Request
from driftwise.maths.arrays import Array, Flags, Floats, Ints


@dataclass(frozen=True)
class Ordered:
    """Cells sorted by episode and time. `stamps` stay in the table's order; the other arrays follow `order`."""

    stamps: pl.Series
    clock: Clock
    order: Ints | slice
    #: The first row of each episode.
    starts: Ints
    times: Array
    terminal: Flags | None
    #: Whether a row has a time and, if there are labels, an episode.
    placed: Flags

    def sources(self, rows: Ints) -> Ints:
        """Where some of the sorted rows are in the table."""
        return rows if isinstance(self.order, slice) else self.order[rows]


class Rows(NamedTuple):
    """The rows that are kept."""

    columns: Columns
    #: The first row of each episode, some of which may be empty, and of each unbroken run.
    starts: Ints
    run_starts: Ints
    #: For each episode: whether the recording breaks before its first kept row, and after its last.
    opens: Flags
    closes: Flags
    dropped: int
    #: What `lag` and `ewma` would need to go on, for each episode that it was asked for.
    pasts: dict[int, Past]


def in_order(cells: Cells, request: Request, clock: Clock | None = None) -> Ordered:
    """`clock` is that of the whole log, if these cells are only a part of it."""
    frame = cells.frame
    episodes = None if request.episode is None else episode_ranks(frame["episode"])
    terminal = None if request.terminal is None else frame["terminal"].to_numpy()
    stamps = zoned(frame["time"], request.time_zone, episodes, cells.place)
    clock = clock or Clock.of(stamps)
    times = clock.times(stamps, request.time_unit)
    placed = (times == times) if stamps.has_nulls() else np.ones(len(times), bool)
    placed = placed if episodes is None else placed & (episodes == episodes)
    order, starts = arrange(times, episodes, terminal, placed, cells.place)
    return Ordered(
        stamps, clock, order, starts, times[order], None if terminal is None else terminal[order], placed[order]
    )


def cleaned(cells: Cells, request: Request, ordered: Ordered, pasts: Mapping[int, Past | None] | None = None) -> Rows:
    """`pasts` names the episodes that reach beyond these cells, with what came before each, if anything did."""
    n, terminal = len(ordered.times), ordered.terminal
    values = {i: cells.frame[str(i)].to_numpy()[ordered.order] for i in range(len(cells.names))}
    usable = ordered.placed if terminal is None else ordered.placed & ~terminal
    for column in values.values():
        usable = usable if np.isfinite(column).all() else usable & (column == column)
    results, later = _computed(cells, request, ordered, values, usable, pasts or {})

    kept = usable
    for result in results:
        kept = kept if np.isfinite(result).all() else kept & (result == result)
    kept = kept if terminal is None else kept | (terminal & ordered.placed)
    arrays = {name: stacked(group) for name, group in request.grouped(results).items()}
    columns = Columns(ordered.times, arrays["states"], results[0], arrays.get("actions"), terminal)
    if kept.all():
        never = np.zeros(len(ordered.starts), bool)
        return Rows(columns, ordered.starts, ordered.starts, never, never, cells.skipped, later)
    rows, held = np.flatnonzero(kept), request.reward_kind == "amount" or "actions" in arrays
    breaks, starts = np.flatnonzero(breaking(kept, terminal, held)), rows.searchsorted(ordered.starts)
    episode, follower = ordered.starts.searchsorted(breaks, "right") - 1, rows.searchsorted(breaks)
    opens, closes = np.zeros((2, len(starts)), bool)
    opens[episode[follower == starts[episode]]] = True
    closes[episode[follower == np.append(starts[1:], len(rows))[episode]]] = True
    run_starts = np.union1d(starts, follower)
    return Rows(
        columns.take(rows),
        starts,
        run_starts[run_starts < len(rows)],
        opens,
        closes,
        cells.skipped + n - len(rows),
        later,
    )


def clock_doubts(request: Request, stamps: pl.Series) -> list[str]:
    """A warning if the times look like a spreadsheet's date numbers, which are days, but are taken in another unit."""
    dated = stamps.dtype.is_numeric() and "dat" in request.time.lower() and request.time_unit not in (None, "day")
    return [
        f"Column {request.time!r} holds plain numbers, taken as {request.time_unit}s. "
        "A spreadsheet's date numbers count days."
    ] * (dated and stamps.is_between(1e4, 8e4).all())


def stacked(columns: Sequence[Floats]) -> Floats:
    return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)


def _computed(
    cells: Cells,
    request: Request,
    ordered: Ordered,
    values: dict[int, Floats],
    usable: Flags,
    pasts: Mapping[int, Past | None],
) -> tuple[list[Floats], dict[int, Past]]:
    """Each formula over the usable rows, and NaN elsewhere; and the pasts with which the episodes end."""
    formulas = [Formula.bind(text, cells.names) for text in request.formulas]
    cycles = any(formula.uses_calendar for formula in formulas)
    rows = slice(None) if usable.all() else usable
    inputs = {i: column[rows] for i, column in values.items()}
    calendar = ordered.clock.calendar(ordered.stamps, request.time_unit)[ordered.order] if cycles else None
    history = History(ordered.times[rows], None if calendar is None else calendar[rows])
    if any(formula.looks_back for formula in formulas):
        inputs = history.resume(inputs, usable, ordered.starts, ordered.terminal, pasts)
    results = []
    for formula in formulas:
        result = history.own(formula(inputs, history))
        if not np.isfinite(result).all():
            undefined = np.flatnonzero(~np.isfinite(result) & ~history.warming_up())
            if len(undefined):
                row = ordered.sources(np.flatnonzero(usable)[undefined[:1]])[0]
                raise ValueError(
                    f"the formula {formula.text!r} is {result[undefined[0]]} at {cells.place(int(row))}. "
                    "Guard it, as in log(max(x, 0.01)), or remove the row"
                )
        history.warm_up = 0
        if rows is usable:
            result, known = np.full(len(usable), np.nan), result
            result[usable] = known
        results.append(np.ascontiguousarray(result))
    return results, history.pasts(inputs)
