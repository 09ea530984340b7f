"""From parsed cells to the rows of a log: put in order, with formulas computed and incomplete rows dropped.

`read` does this once for everything, and `scan` for each partition.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from driftwise.core.arrays import Array, Flags, Floats
from driftwise.logs.follow_up import Flag, final_rows, follow_up_of
from driftwise.logs.ordering import SortedRows, sort_rows
from driftwise.logs.runs import Runs, into_runs
from driftwise.tables.cells.labels import episode_ranks
from driftwise.tables.cells.numbers import Input
from driftwise.tables.columns import Cells
from driftwise.tables.formulas.history import History, Past
from driftwise.tables.formulas.quantities import Computation
from driftwise.tables.times.clock import Clock, zoned
from driftwise.tables.times.ends import end_times, in_unit, one_end


class SortedCells(NamedTuple):
    cells: Cells
    #: These, and the local clock if a formula needs it, stay in the table's order.
    stamps: pl.Series
    calendar: Array | None
    clock: Clock
    #: They have no terminal flag yet if it depends on other rows, and so on this order.
    rows: SortedRows

    @property
    def copies(self) -> int:
        """How many rows were left out because exports overlap."""
        return len(self.stamps) - len(self.rows.times)


class Carry(NamedTuple):
    """What the formulas remember of an episode. The terminal flag comes first, as it decides the others' lives."""

    terminal: Past | None = None
    others: Past | None = None


class Context(NamedTuple):
    """What some cells need from the rest of the log. Episodes are numbered as they come in these cells."""

    #: None if these cells are the whole log, and so decide it.
    meaning: Flag | None = None
    inferred_end: float | None = None
    #: The episodes that reach beyond these cells, with what came before each.
    carries: Mapping[int, Carry] = {}
    #: Those that have later rows elsewhere; and for a meter, the inputs of the next one.
    unfinished: tuple[int, ...] = ()
    next_inputs: Mapping[int, Floats] = {}


class Cleaned(NamedTuple):
    runs: Runs
    dropped: int
    #: For each episode, what tells the meaning of the terminal flag; and what the formulas would need to go on.
    tallies: np.ndarray | None
    carries: dict[int, Carry]


def sort_cells(cells: Cells, clock: Clock | None = None) -> SortedCells:
    """`clock` is that of the whole log, if these cells are only some of it."""
    frame, request, flag = cells.frame, cells.formulas.request, cells.formulas.terminal
    episodes = None if request.episode is None else episode_ranks(frame["episode"])
    stamps = zoned(frame["time"], request.time_zone, episodes, cells.place)
    clock, calendar = clock or Clock.of(stamps), None
    times, values = clock.times(stamps, request.time_unit), cells.values()
    if "phase" in cells.formulas.calls:
        calendar = clock.calendar(stamps, request.time_unit, frame.get_column("offset", default=None))
    terminal, compared = None, list(values.values())
    if "terminal" in frame:
        compared.append(terminal := frame["terminal"].to_numpy())
    elif flag is not None and not flag.spans_rows:
        terminal = Computation(values, History(times, calendar), cells.place).flags(flag)
    return SortedCells(cells, stamps, calendar, clock, sort_rows(times, episodes, terminal, compared, cells.place))


def clean(table: SortedCells, context: Context) -> Cleaned:
    """Compute the formulas, settle how the episodes end, and drop the rows that lack a state or a reward."""
    cells, rows, formulas = table.cells, table.rows, table.cells.formulas

    def computation(pasts: Mapping[int, Past | None], terminal: Flags | None, complete: Flags) -> Computation:
        calendar = None if table.calendar is None else table.calendar[rows.order]
        lasts = final_rows(rows, context.unfinished)
        history = History(rows.times, calendar, rows.starts, lasts, terminal, indexed, complete, pasts)
        return Computation(values, history, rows.place)

    indexed = np.ones(len(rows.times), bool) if rows.indexed is None else rows.indexed
    values, flag_pasts = formulas.filled(cells.values(rows.order)), {}
    if formulas.terminal is not None and rows.terminal is None:
        flagging = computation({i: carry.terminal for i, carry in context.carries.items()}, None, indexed)
        rows, flag_pasts = rows._replace(terminal=flagging.flags(formulas.terminal)), flagging.history.pasts()
    rows, follow_up = follow_up_of(rows, _ends(table), context.inferred_end, context.meaning, context.unfinished)
    if rows.order is not table.rows.order:
        values, indexed = formulas.filled(cells.values(rows.order)), indexed if rows.indexed is None else rows.indexed

    terminal = rows.terminal if follow_up.meaning is Flag.TERMINAL else None
    kept = formulas.complete(values, indexed if terminal is None else indexed & ~terminal)
    computing = computation({i: carry.others for i, carry in context.carries.items()}, terminal, kept)
    columns = computing.columns(formulas, context.next_inputs)
    if formulas.spans_rows:  # Only these leave a complete row without a value.
        for column in (columns.rewards, *columns.states.T):
            kept = kept & ~np.isnan(column)
    kept = kept if terminal is None else kept | (terminal & indexed)
    runs = into_runs(rows, columns, kept, formulas.request.reward_kind, follow_up)
    carries = {i: Carry(flag_pasts.get(i), others) for i, others in computing.history.pasts().items()}
    return Cleaned(runs, cells.skipped + len(cells.frame) - len(runs.columns.times), follow_up.tallies, carries)


def _ends(table: SortedCells) -> Floats | None:
    """The end that each sorted row gives, on the log's clock."""
    frame, formula, request = table.cells.frame, table.cells.formulas.end, table.cells.formulas.request

    def on_clock(stamps: pl.Series) -> Floats:
        return end_times(stamps, table.clock, request)

    if formula is None:
        return None if request.end is None else np.broadcast_to(on_clock(one_end(request)), table.rows.times.shape)
    values, anchored = dict[Input, Floats](), False
    for key in formula.inputs:
        stamps = frame.get_column(f"end {key}", default=table.stamps)  # The time column has none of its own.
        if isinstance(key, tuple):
            values[key] = frame[str(key)].to_numpy()
        elif formula.bare is None and stamps.dtype == pl.Duration and table.stamps.dtype == pl.Datetime:
            values[key] = in_unit(stamps, request.time_unit)
        elif formula.bare is not None or stamps is table.stamps or stamps.dtype.is_temporal():
            values[key], anchored = on_clock(stamps), True
        else:
            values[key] = stamps.cast(pl.Float64).to_numpy()
    ends = formula(values, History(np.broadcast_to(0.0, len(frame))))
    for row in np.flatnonzero(np.isinf(ends))[:1].tolist():
        raise ValueError(
            f"end is infinite at {table.cells.place(row)}. Correct it, or leave it empty if it is not known"
        )
    return (ends if anchored or np.isnan(ends).all() else on_clock(pl.Series(ends, nan_to_null=True)))[table.rows.order]
