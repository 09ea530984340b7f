"""`Trajectories`: a checked log of times, states and rewards."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from driftwise.core.arguments import column_names, default_names, real_array
from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.core.units import unit_name
from driftwise.core.warnings import warn
from driftwise.logs import inputs
from driftwise.logs.follow_up import Flag, endings_at, inferred_end, meaning_of_flag, outer_rows, tally
from driftwise.logs.ordering import arrange, deaths_last, episodes_if_in_order, is_absent, within
from driftwise.logs.records import Columns, checked_gap, require_rows, reward_kind_of
from driftwise.logs.repeats import paid_again, repeat_doubt, repeated_rows
from driftwise.logs.runs import into_runs

#: Rows are checked this many at a time, so that a clean log costs no memory per row.
_SLICE = 1 << 16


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
    dropped = 0
    #: Where each row was in the input, unless that is where it is now; and how to name a row of the input.
    sources: Ints | None = None
    name_source: Callable[[int], str] | None = None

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

    def sample_rows(self, count: int) -> Ints:
        """Up to `count` evenly spaced rows, less those that are terminal."""
        rows = np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(np.int64)
        return rows if self.terminal is None else rows[self.terminal[rows] != 1]

    def place(self, position: int) -> str:
        """The row at a position of the sorted log, as the user would look for it in their input."""
        run = np.argmax(np.where(self.run_positions <= position, self.run_positions, -1))
        row = int(self.run_starts[run] + position - self.run_positions[run])
        source = row if self.sources is None else int(self.sources[row])
        return f"row {source}" if self.name_source is None else self.name_source(source)

    def _keep(self, given: Columns, labels: Array | None, ends: Floats | None) -> None:
        """Sort the rows, drop the incomplete ones, and find the runs and their endings."""
        cells = _cells(given)
        order: Ints | slice = slice(None)
        placed, found = None, episodes_if_in_order(given.times, labels)
        if found is None:
            inputs.refuse_infinity(np.isinf(given.times), "times", 0)
            placed = ~np.isnan(given.times) & (True if labels is None else ~is_absent(labels))
            order, starts = arrange(given.times, labels, given.terminal, placed, cells, lambda r: f"data row {r + 1}")
            found, placed = (starts, np.arange(len(starts))), placed[order]
        (starts, ranks), times = found, given.times[order]
        _, firsts, lasts = outer_rows(starts, len(times), placed)
        meaning = Flag.TERMINAL
        if given.terminal is not None:
            flags = given.terminal[order]
            meaning = meaning_of_flag(tally(times, starts, placed, flags, None if ends is None else ends[order]))
            moved = deaths_last(times, flags, starts, lasts) if meaning is Flag.TERMINAL else None
            order = order if moved is None else within(order, moved)

        def place(row: int) -> str:
            return f"row {within(order, np.array(row))}"

        ends, self.end_kind = (None, None) if ends is None else (ends[order], "given")
        if ends is None and self.reward_kind == "lump" and labels is not None:
            end = inferred_end(times[firsts], times[lasts])
            ends, self.end_kind = (None, None) if end is None else (np.broadcast_to(end, times.shape), "inferred")
        terminal = None if given.terminal is None else given.terminal[order]
        endings = None if ends is None else endings_at(starts, lasts, times, ends, terminal, meaning, place)

        over = given.terminal if meaning is Flag.TERMINAL else None
        if over is not None and self.reward_kind == "amount":
            given = given._replace(rewards=inputs.payments(given.rewards, "rewards", over))
        kept = _complete(given, over)
        kept = placed if kept is None else kept[order] & (True if placed is None else placed)
        columns = given.take(order)
        runs = into_runs(columns, starts, kept, self.reward_kind, meaning, endings)
        if given.lumps is not None or self.reward_kind == "amount":
            repeats = repeated_rows(times, starts, order, cells)
            twice = np.sort(within(order, paid_again(repeats, columns, kept, self.reward_kind)))
            for row in twice[:1]:
                warn(repeat_doubt(len(twice), f"row {row}"), depth=2)
        vars(self).update(runs.columns._asdict())
        rows = runs.rows if isinstance(order, slice) else order[runs.rows]
        self.sources = None if isinstance(rows, slice) else rows
        self.episodes = None if labels is None else labels[rows]
        self.dropped = len(given.times) - len(self)
        self.run_starts, self.run_positions = (
            runs.run_starts,
            _positions(runs.run_starts, runs.starts, ranks, len(self)),
        )


def _cells(given: Columns) -> list[Array]:
    """Each column by which two rows at one instant may differ."""
    arrays = (given.states, given.rewards, given.actions, given.terminal, given.lumps)
    return [column for array in arrays if array is not None for column in (array.T if array.ndim == 2 else [array])]


def _complete(columns: Columns, terminal: Flags | None) -> Flags | None:
    """Which rows have the state and reward that they need; None if all do."""
    complete = None
    for first in range(0, len(columns.times), _SLICE):
        rows = slice(first, first + _SLICE)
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
