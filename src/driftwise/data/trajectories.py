"""`Trajectories`: a checked log of times, states and rewards."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.data.checks import column_names, default_names, real_array
from driftwise.data.ordering import arrange, breaking, is_absent, label_ranks
from driftwise.data.units import SECONDS, unit_for_dates, unit_name
from driftwise.maths.arrays import Array, Flags, Ints

_SLICE = 1 << 16


class Columns(NamedTuple):
    """The arrays of some rows."""

    times: Array
    states: Array
    rewards: Array
    actions: Array | None
    terminal: Array | None

    def take(self, rows: Ints | slice) -> "Columns":
        return Columns._make(None if column is None else column[rows] for column in self)

    def first_live(self) -> "Columns | None":
        """The first row that is not terminal."""
        live = np.ones(min(len(self.times), 1), bool) if self.terminal is None else self.terminal != 1
        return self.take(np.argmax(live, keepdims=True)) if live.any() else None

    @classmethod
    def joined(cls, parts: Sequence["Columns | None"]) -> "Columns":
        """Those of the parts that there are, one after another. A single one is not copied."""
        first, *others = filter(None, parts)
        if not others:
            return first
        return cls._make(None if same[0] is None else np.concatenate(same) for same in zip(first, *others, strict=True))


class Trajectories:
    """One or more recorded paths, on any clock.

    Args:
        times: (n,) numbers, or `datetime64` or `timedelta64` with `time_unit`.
        states: (n, d), or (n,) for one state.
        rewards: (n,). With `reward_kind="rate"`, the reward per unit time at that row's instant.
            With `"amount"`, what was earned from that row to the next.
        actions: (n, k) or (n,), each held until the next row.
        episodes: (n,) labels. No transition joins two episodes.
        terminal: (n,) true where the state has value zero. Such a row needs only its time.
        time_unit: second, minute, hour, day, week or year.
        state_names: one per state, for messages and plots.

    Rows are sorted by episode and time. Rows with NaN are dropped and counted in `dropped`.
    Complete rows that are already in order are not copied.
    """

    def __init__(
        self,
        times: Any,
        states: Any,
        rewards: Any,
        *,
        actions: Any = None,
        episodes: Any = None,
        terminal: Any = None,
        reward_kind: str = "rate",
        time_unit: str | None = None,
        state_names: Sequence[str] | None = None,
    ) -> None:
        self.reward_kind = require_reward_kind(reward_kind)
        self.time_unit = None if time_unit is None else unit_name(time_unit)
        self.times = _column(_numeric_times(times, time_unit), "times", None)
        n = len(self.times)
        self.states = _matrix(states, "states", n)
        self.rewards = _column(real_array(rewards, "rewards"), "rewards", n)
        self.actions = None if actions is None else _matrix(actions, "actions", n)
        self.episodes = None if episodes is None else _column(np.asarray(episodes), "episodes", n)
        self.terminal = None if terminal is None else _column(real_array(terminal, "terminal"), "terminal", n)
        names = getattr(states, "columns", None) if state_names is None else state_names
        self.state_names = column_names(names, self.states.shape[1])
        self.dropped = 0
        #: For a log from `read`, the date or number that `times` count from.
        self.time_origin: Any = 0
        found = self._runs_if_clean() or self._repair()
        #: The first row of each unbroken run, and where that row falls when episodes are sorted by label.
        self.run_starts, self.run_positions = found
        require_rows(len(self), self.dropped)

    @classmethod
    def of_runs(cls, columns: Columns, starts: Ints, positions: Ints, reward_kind: str) -> "Trajectories":
        """Rows that are known to be complete and in order, unchecked and uncopied."""
        data = cls.__new__(cls)
        vars(data).update(columns._asdict(), run_starts=starts, run_positions=positions, reward_kind=reward_kind)
        vars(data).update(episodes=None, time_unit=None, time_origin=0, dropped=0)
        data.state_names = default_names(columns.states.shape[1])
        return data

    @property
    def columns(self) -> Columns:
        return Columns(self.times, self.states, self.rewards, self.actions, self.terminal)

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

    def _incomplete(self, rows: slice) -> Flags | None:
        """Which of `rows` lack a state, reward or action that they need; None if plainly none does."""
        needed: Any = np.True_ if self.terminal is None else ~_flags(self.terminal[rows], rows.start)
        missing = None
        for name, values in (("states", self.states), ("rewards", self.rewards), ("actions", self.actions)):
            if values is not None and not np.isfinite(values[rows]).all():
                part = values[rows].reshape(len(values[rows]), -1)
                _refuse_infinity(np.isinf(part).any(axis=1) & needed, name, rows.start)
                absent = np.isnan(part).any(axis=1) & needed
                missing = absent if missing is None else missing | absent
        return missing

    def _runs_if_clean(self) -> tuple[Ints, Ints] | None:
        """The runs, if every row is complete and in order. Works in slices, to use no memory per row."""
        starts = [np.zeros(1, np.int64)]
        for first in range(0, len(self), _SLICE):
            rows = slice(first, first + _SLICE + 1)
            times, missing = self.times[rows], self._incomplete(rows)
            if (missing is not None and missing.any()) or not np.isfinite(times).all():
                return None
            ordered = times[1:] >= times[:-1]
            if self.episodes is not None:
                labels = self.episodes[rows]
                if is_absent(labels).any():
                    return None
                changes = np.flatnonzero(labels[1:] != labels[:-1])
                ordered[changes] = True
                starts.append(first + 1 + changes)
            if not ordered.all():
                return None
        run_starts = np.concatenate(starts)
        if self.episodes is None or len(run_starts) == 1:
            return run_starts, run_starts
        ranks = label_ranks(self.episodes[run_starts])
        if ranks.max() + 1 < len(ranks):
            return None
        lengths = np.diff(run_starts, append=len(self))[np.argsort(ranks)]
        return run_starts, (np.cumsum(lengths) - lengths)[ranks]

    def _repair(self) -> tuple[Ints, Ints]:
        """Sort the rows, drop the incomplete ones, and return the runs."""
        _refuse_infinity(np.isinf(self.times), "times", 0)
        placed = ~np.isnan(self.times)
        if self.episodes is not None:
            placed &= ~is_absent(self.episodes)
        missing = self._incomplete(slice(0, len(self)))
        terminal = None if self.terminal is None else _flags(self.terminal, 0)
        order, starts = arrange(self.times, self.episodes, terminal, placed, lambda row: f"data row {row + 1}")
        kept = (placed if missing is None else placed & ~missing)[order]
        held = self.reward_kind == "amount" or self.actions is not None
        fresh = breaking(kept, None if terminal is None else terminal[order], held)
        fresh[starts[: len(fresh)]] = True
        run, rows = np.cumsum(fresh)[kept], np.arange(len(self))[order][kept]
        self.dropped = len(self) - len(rows)
        self.times, self.states, self.rewards = self.times[rows], self.states[rows], self.rewards[rows]
        self.actions, self.episodes, self.terminal = (
            None if values is None else values[rows] for values in (self.actions, self.episodes, terminal)
        )
        starts = np.flatnonzero(np.diff(run, prepend=-1))
        return starts, starts


def _numeric_times(times: Any, unit: str | None) -> Array:
    """Numbers as they are; dates and durations as time since the earliest, subtracted before any rounding."""
    array = np.asarray(times)
    if array.dtype.kind == "O" and array.size and hasattr(array.flat[0], "toordinal"):
        import polars as pl

        array = pl.Series(array.tolist()).to_numpy()
    if array.dtype.kind not in "Mm":
        return real_array(times, "times")
    length = np.timedelta64(SECONDS[unit_for_dates(unit)], "s")
    if np.datetime_data(array.dtype)[0] in "YM":
        array = array.astype(f"{array.dtype.kind}8[s]")
    return (array - np.fmin.reduce(array, axis=None)) / length if array.size else np.empty(0)


def _column(array: Array, name: str, length: int | None) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or length not in (None, len(array)):
        shape = "(n,)" if length is None else f"({length},), the length of times"
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}")
    return array


def _matrix(values: Any, name: str, length: int) -> Array:
    array = real_array(values, name)
    if array.ndim not in (1, 2) or len(array) != length or array.shape[1:] == (0,):
        raise ValueError(f"{name} must have {length} rows, like times, and at least one column; got {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def _flags(values: Array, first: int) -> Flags:
    flags = values == 1
    wrong = ~flags & (values != 0) & (values == values)
    if wrong.any():
        row = int(np.argmax(wrong))
        raise ValueError(f"terminal must be true or false, but row {first + row} is {values[row]}")
    return flags


def _refuse_infinity(infinite: Flags, name: str, first: int) -> None:
    if infinite.any():
        raise ValueError(
            f"{name} is infinite at row {first + int(np.argmax(infinite))}. "
            "Correct it, or set it to NaN to drop the row"
        )


def require_reward_kind(kind: str) -> str:
    if kind not in ("rate", "amount"):
        raise ValueError(f"reward_kind must be 'rate' or 'amount'; got {kind!r}")
    return kind


def require_rows(kept: int, dropped: int) -> None:
    if kept < 2:
        lost = f", after dropping {dropped} with a missing value" if dropped else ""
        raise ValueError(f"a log needs at least two rows to hold a transition; this has {kept}{lost}")


def typical_states(states: Array, levels: Sequence[float]) -> Array:
    """Those of some logged states that lie at these quantiles of the first column."""
    return states[np.argsort(states[:, 0])[(np.array(levels) * len(states)).astype(int)]].astype(float)
