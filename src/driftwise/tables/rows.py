"""From parsed cells to the rows of a log: put in order, with formulas computed and incomplete rows dropped.

`read` does this once for everything, and `scan` for each part of its files.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.logs.follow_up import Flag, endings_at, meaning_of_flag, outer_rows, tally
from driftwise.logs.ordering import arrange, deaths_last, within
from driftwise.logs.repeats import paid_again, repeated_rows
from driftwise.logs.runs import Runs, into_runs
from driftwise.tables.clock import Clock, zoned
from driftwise.tables.columns import Cells
from driftwise.tables.formula import Values
from driftwise.tables.history import History, Past
from driftwise.tables.labels import episode_ranks
from driftwise.tables.quantities import Computation, Quantities
from driftwise.tables.request import Request
from driftwise.tables.stamps import end_times, lengths, one_end


@dataclass(frozen=True)
class Ordered:
    """Cells sorted by episode and time. `stamps` stay in the table's order; the other arrays follow `order`."""

    stamps: pl.Series
    clock: Clock
    order: Ints | slice
    #: The first row of each episode.
    starts: Ints
    times: Array
    #: None also where the flag depends on other rows, and so on this order.
    terminal: Flags | None
    #: Whether a row has a time and, if there are labels, an episode.
    placed: Flags

    def sources(self, rows: Ints) -> Ints:
        """Where some of the sorted rows are in the table."""
        return within(self.order, rows)

    @property
    def copies(self) -> int:
        """How many rows were left out because exports overlap."""
        return len(self.stamps) - len(self.times)


class Carry(NamedTuple):
    """What the formulas remember of an episode. The terminal flag comes first, as it decides the others' lives."""

    terminal: Past | None = None
    others: Past | None = None


@dataclass(frozen=True)
class Surroundings:
    """What some cells need from the rest of the log. Episodes are numbered as they come in these cells."""

    #: None if these cells are the whole log, and so decide it.
    meaning: Flag | None = None
    inferred_end: float | None = None
    #: The episodes that reach beyond these cells, with what came before each.
    carries: Mapping[int, Carry] = field(default_factory=dict)
    #: Those that have later rows elsewhere; and for a meter, the inputs of the next one.
    unfinished: tuple[int, ...] = ()
    beyond: Mapping[int, Floats] = field(default_factory=dict)


class Rows(NamedTuple):
    runs: Runs
    #: Where the kept rows are in the table.
    sources: Ints | slice
    dropped: int
    #: The rows of the table that repeat an earlier one and are paid again, in order.
    repeats: Ints
    #: For each episode, what tells the meaning of the terminal flag; and what the formulas would need to go on.
    tallies: np.ndarray | None
    carries: dict[int, Carry]


def in_order(cells: Cells, request: Request, clock: Clock | None = None) -> Ordered:
    """`clock` is that of the whole log, if these cells are only a part of it."""
    frame, flag = cells.frame, Quantities.of(request, cells.names).terminal
    episodes = None if request.episode is None else episode_ranks(frame["episode"])
    stamps = zoned(frame["time"], request.time_zone, episodes, cells.place)
    clock = clock or Clock.of(stamps)
    times = clock.times(stamps, request.time_unit)
    placed = (times == times) if stamps.has_nulls() else np.ones(len(times), bool)
    placed = placed if episodes is None else placed & (episodes == episodes)
    terminal = frame["terminal"].to_numpy() if "terminal" in frame else None
    if flag is not None and terminal is None and not flag.spans_rows:
        history = History(times, _calendar(cells, request, stamps, clock) if flag.uses_calendar else None)
        terminal = Computation(cells.values(), history, cells.place).flags(flag)
    order, starts = arrange(times, episodes, terminal, placed, cells.compared(), cells.place)
    return Ordered(
        stamps, clock, order, starts, times[order], None if terminal is None else terminal[order], placed[order]
    )


def cleaned(cells: Cells, request: Request, ordered: Ordered, around: Surroundings) -> Rows:
    formulas, starts, placed = Quantities.of(request, cells.names), ordered.starts, ordered.placed
    calendar = _calendar(cells, request, ordered.stamps, ordered.clock) if formulas.uses_calendar else None
    episodes, _, lasts = outer_rows(starts, len(placed), placed)
    lasts = lasts[~np.isin(episodes, around.unfinished)]

    def place(row: int) -> str:
        return cells.place(int(ordered.sources(np.array(row))))

    def history(pasts: Mapping[int, Past | None], over: Flags | None, complete: Flags) -> History:
        cycle = None if calendar is None else calendar[ordered.order]
        rows = {"terminal": over, "placed": placed, "complete": complete}
        return History(ordered.times, cycle, starts=starts, lasts=lasts, pasts=pasts, **rows)

    values, terminal, flag_pasts = formulas.filled(cells.values(ordered.order)), ordered.terminal, {}
    if formulas.terminal is not None and terminal is None:
        past = history({i: carry.terminal for i, carry in around.carries.items()}, None, placed)
        terminal, flag_pasts = Computation(values, past, place).flags(formulas.terminal), past.pasts()
    ends = _ends(cells, request, formulas, ordered, around)
    tallies = None if terminal is None else tally(ordered.times, starts, placed, terminal, ends)
    meaning = around.meaning or (Flag.TERMINAL if tallies is None else meaning_of_flag(tallies))
    over = terminal if meaning is Flag.TERMINAL else None
    if over is not None and (moved := deaths_last(ordered.times, over, starts, lasts)) is not None:
        ordered = replace(ordered, order=ordered.sources(moved))
        values, ends = {key: column[moved] for key, column in values.items()}, None if ends is None else ends[moved]
        terminal = over = over[moved]
    endings = None if ends is None else endings_at(starts, lasts, ordered.times, ends, terminal, meaning, place)

    kept = formulas.complete(values, placed if over is None else placed & ~over)
    past = history({i: carry.others for i, carry in around.carries.items()}, over, kept)
    columns = Computation(values, past, place).columns(formulas, placed, kept, over, around.beyond)
    if formulas.spans_rows:  # Only these leave a complete row without a value.
        kept = kept & ~np.isnan(columns.rewards) & ~np.isnan(columns.states).any(axis=1)
    kept = kept if over is None else kept | (over & placed)
    runs = into_runs(columns._replace(terminal=terminal), starts, kept, request.reward_kind, meaning, endings)

    twice = starts[:0]
    if request.pays:
        repeats = repeated_rows(ordered.times, starts, ordered.order, cells.compared())
        twice = np.sort(ordered.sources(paid_again(repeats, columns, kept, request.reward_kind)))
    return Rows(
        runs,
        runs.rows if isinstance(ordered.order, slice) else ordered.order[runs.rows],
        cells.skipped + len(cells.frame) - len(runs.columns.times),
        twice,
        tallies,
        {i: Carry(flag_pasts.get(i), others) for i, others in past.pasts().items()},
    )


def _calendar(cells: Cells, request: Request, stamps: pl.Series, clock: Clock) -> Array:
    return clock.calendar(stamps, request.time_unit, cells.frame.get_column("offset", default=None))


def _ends(
    cells: Cells, request: Request, formulas: Quantities, ordered: Ordered, around: Surroundings
) -> Floats | None:
    """Each sorted row's end, on the log's clock."""

    def on_clock(stamps: pl.Series) -> Floats:
        return end_times(stamps, ordered.stamps, ordered.clock, request)

    if formulas.end is None:
        end = around.inferred_end if request.end is None else on_clock(one_end(request))
        return None if end is None else np.broadcast_to(end, ordered.times.shape)
    values: Values = cells.values(inputs=[key for key in formulas.end.inputs if not isinstance(key, int)])
    anchored, dated = False, isinstance(ordered.stamps.dtype, pl.Datetime)
    for key in [key for key in formulas.end.inputs if isinstance(key, int)]:
        stamps = cells.frame.get_column(f"end {key}", default=ordered.stamps)  # The time column has none of its own.
        if formulas.end.bare is None and stamps.dtype == pl.Duration and dated:
            column = lengths(stamps, request)
        elif formulas.end.bare is not None or stamps is ordered.stamps or stamps.dtype.is_temporal():
            column, anchored = on_clock(stamps), True
        else:
            column = stamps.cast(pl.Float64).to_numpy()
        values = {**values, key: column}
    ends = formulas.end(values, History(np.broadcast_to(0.0, len(ordered.stamps))))
    for row in np.flatnonzero(np.isinf(ends))[:1]:
        raise ValueError(
            f"end is infinite at {cells.place(int(row))}. Correct it, or leave it empty if it is not known"
        )
    return (ends if anchored or np.isnan(ends).all() else on_clock(pl.Series(ends, nan_to_null=True)))[ordered.order]
