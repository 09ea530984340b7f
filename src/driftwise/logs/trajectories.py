"""`Trajectories`: a checked log of times, states and rewards."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftwise.core.arguments import column_names, default_names, real_array
from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.core.units import unit_name
from driftwise.core.warnings import warn
from driftwise.logs import inputs
from driftwise.logs.follow_up import Flag, follow_up_of, inferred_end
from driftwise.logs.ordering import CHECK_ROWS, Place, SortedRows, episodes_if_in_order, sort_rows
from driftwise.logs.records import Columns, checked_gap, require_rows, reward_kind_of
from driftwise.logs.repeats import repeat_warning
from driftwise.logs.runs import into_runs


class Trajectories:
    """One or more recorded paths, on any clock.

    Args:
        times: (n,) numbers, or `datetime64` or `timedelta64` with `time_unit`.
        states: (n, d), or (n,) for one state.
        rewards: (n,). With `reward_kind="rate"`, the reward per unit time at that row's instant; "held" or "sampled"
            also says what it does between rows. With `"amount"`, what was earned from that row to the next.
        lumps: (n,) paid at the row's own instant, a terminal row included. NaN is 0.
        ends: when observation of the episode stopped: one time for all, or (n,), read from each episode's last row.
        actions: (n, k) or (n,), each held until the next row. NaN where it is not known.
        episodes: (n,) labels. No transition joins two episodes.
        terminal: (n,) true where the state has value zero. Such a row needs only its time. In a survival table,
            true where the episode ended at its end.
        gap: a longer step is a break in the recording. `math.inf` for none; by default it is inferred.
        time_unit: such as second, day or year.
        state_names: one per state, for messages and plots.

    Rows are sorted by episode and time. Rows without a time, state or reward are dropped and counted in `dropped`.
    Complete rows that are already in order are not copied.
    """

    times: Array
    states: Array
    rewards: Array
    actions: Array | None
    terminal: Array | None
    lumps: Array | None
    follow_up: Floats | None
    fatal: Flags | None
    skips: Flags | None
    episodes: Array | None = None
    #: The first row of each unbroken run, and where that row falls when episodes are sorted by label.
    run_starts: Ints
    run_positions: Ints
    #: None, "given" or "inferred".
    end_kind: str | None = None
    gap: float | None = None
    time_unit: str | None = None
    #: For a log from `read`, the date or number that `times` count from.
    time_origin: Any = 0
    #: The rows that were dropped, and the runs that begin in the middle of an episode.
    dropped = breaks = 0
    #: Where each row was in the input, unless that is where it is now; and how to name a row of the input.
    sources: Ints | None = None
    name_source: Place | None = None

    def __init__(
        self,
        times: Any,
        states: Any,
        rewards: Any = None,
        *,
        lumps: Any = None,
        ends: Any = None,
        actions: Any = None,
        episodes: Any = None,
        terminal: Any = None,
        reward_kind: str = "rate",
        gap: float | None = None,
        time_unit: str | None = None,
        state_names: Sequence[str] | None = None,
    ) -> None:
        self.reward_kind = reward_kind_of(reward_kind, rewards=rewards is not None, lumps=lumps is not None)
        self.gap = checked_gap(gap)
        self.time_unit = None if time_unit is None else unit_name(time_unit)
        times, ends = inputs.numeric_times(times, ends, time_unit)
        n = len(times)

        def numbers(values: Any, name: str) -> Array:
            return inputs.column(real_array(values, name), name, n)

        given = Columns(
            times,
            inputs.matrix(states, "states", n),
            np.zeros(n) if rewards is None else numbers(rewards, "rewards"),
            None if actions is None else inputs.matrix(actions, "actions", n),
            None if terminal is None else inputs.flags(numbers(terminal, "terminal")),
            None if lumps is None else inputs.payments(numbers(lumps, "lumps"), "lumps"),
        )
        names = getattr(states, "columns", None) if state_names is None else state_names
        self.state_names = column_names(names, given.states.shape[1])
        self._keep(given, None if episodes is None else inputs.column(np.asarray(episodes), "episodes", n), ends)
        require_rows(len(self), self.dropped)

    @classmethod
    def of_runs(cls, columns: Columns, starts: Ints, positions: Ints, reward_kind: str) -> "Trajectories":
        """Rows that are known to be complete and in order, unchecked and uncopied."""
        data = cls.__new__(cls)
        vars(data).update(columns._asdict(), run_starts=starts, run_positions=positions, reward_kind=reward_kind)
        data.state_names = default_names(columns.states.shape[1])
        return data

    @property
    def columns(self) -> Columns:
        return Columns._make(getattr(self, name) for name in Columns._fields)

    @property
    def runs(self) -> int:
        """How many unbroken stretches of recording there are."""
        return len(self.run_starts)

    def first_live(self) -> Columns | None:
        return self.columns.first_live()

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return (
            f"Trajectories({len(self):,} rows, states {list(self.state_names)}, "
            f"{self.runs:,} runs, {self.dropped:,} rows dropped)"
        )

    def place(self, position: int) -> str:
        """The row at a position of the sorted log, as the user would look for it in their input."""
        run = np.argmax(np.where(self.run_positions <= position, self.run_positions, -1))
        row = int(self.run_starts[run] + position - self.run_positions[run])
        source = row if self.sources is None else int(self.sources[row])
        return f"row {source}" if self.name_source is None else self.name_source(source)

    def _keep(self, given: Columns, labels: Array | None, ends: Floats | None) -> None:
        """Sort the rows, drop the incomplete ones, and find the runs and their endings."""
        arrays = [
            one for one in (given.states, given.rewards, given.actions, given.terminal, given.lumps) if one is not None
        ]
        compared = [column for array in arrays for column in np.atleast_2d(array.T)]
        # Episodes that each stand in one stretch stay where they are, even if their labels are out of order.
        if found := episodes_if_in_order(given.times, labels):
            rows = SortedRows(slice(None), found[0], given.times, given.terminal, None, compared, "row {}".format)
        else:
            inputs.refuse_infinity(np.isinf(given.times), "times", 0)
            rows = sort_rows(given.times, labels, given.terminal, compared, "row {}".format)
        infers = ends is None and self.reward_kind == "lump" and labels is not None
        inferred = inferred_end(*rows.extents()) if infers else None
        self.end_kind = "given" if ends is not None else None if inferred is None else "inferred"
        rows, follow_up = follow_up_of(rows, None if ends is None else ends[rows.order], inferred)

        terminal = given.terminal if follow_up.meaning is Flag.TERMINAL else None
        if terminal is not None and self.reward_kind == "amount":
            given = given._replace(rewards=inputs.payments(given.rewards, "rewards", terminal))
        kept = _complete(given, terminal)
        kept = rows.indexed if kept is None else kept[rows.order] & (True if rows.indexed is None else rows.indexed)
        runs = into_runs(rows, given.take(rows.order), kept, self.reward_kind, follow_up)
        for row in runs.paid_again[:1]:
            warn(repeat_warning(len(runs.paid_again), f"row {row}"), depth=2)
        vars(self).update(runs.columns._asdict(), run_starts=runs.run_starts, run_positions=runs.run_starts)
        if found:
            self.run_positions = _positions(runs.run_starts, runs.starts, found[1], len(self))
        self.sources = None if isinstance(runs.sources, slice) else runs.sources
        self.episodes = None if labels is None else labels[runs.sources]
        self.dropped, self.breaks = len(given.times) - len(self), runs.breaks


def _complete(columns: Columns, terminal: Flags | None) -> Flags | None:
    """Which rows have the state and reward that they need; None if all do."""
    complete = None
    for first in range(0, len(columns.times), CHECK_ROWS):
        rows = slice(first, first + CHECK_ROWS)
        needed: Any = True if terminal is None else ~terminal[rows]
        for name, values in (("states", columns.states), ("rewards", columns.rewards), ("actions", columns.actions)):
            if values is None or np.isfinite(values[rows]).all():
                continue
            part = values[rows].reshape(len(values[rows]), -1)
            purpose = "if it is not known" if name == "actions" else "to drop the row"
            inputs.refuse_infinity(np.isinf(part).any(axis=1) & needed, name, first, purpose)
            absent = np.isnan(part).any(axis=1) & needed
            if name != "actions" and absent.any():
                complete = np.ones(len(columns.times), bool) if complete is None else complete
                complete[rows] &= ~absent
    return complete


def _positions(rows: Ints, starts: Ints, ranks: Ints, count: int) -> Ints:
    """Where some of `count` rows would fall if the episodes, which begin at `starts`, were sorted by their ranks."""
    if (ranks[1:] > ranks[:-1]).all():
        return rows
    lengths, episode = np.diff(starts, append=count)[np.argsort(ranks)], starts.searchsorted(rows, "right") - 1
    return (np.cumsum(lengths) - lengths)[ranks[episode]] + rows - starts[episode]


def typical_states(states: Array, levels: Sequence[float]) -> Array:
    """Those of some logged states that lie at these quantiles of the first column."""
    return states[np.argsort(states[:, 0])[(np.array(levels) * len(states)).astype(int)]].astype(float)
