"""The functions of formulas that look beyond one row, to the rest of its episode."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.core.compiled import frozen, kernel
from driftwise.logs.chunks import spread_out

#: What each call in the formulas remembers of an episode so far, which is all that a later partition needs.
Past = list[Any]
#: More rows than any log has, and few enough that sums of such lags fit in 64 bits.
_LONGEST_LAG = 1 << 48
#: The rounding error of a number of cycles: two relative spacings of a float, and a floor for numbers near zero.
_RELATIVE_ROUNDING, _LEAST_ROUNDING = 4e-16, 1e-12


@dataclass
class History:
    """The sorted rows that formulas run over. A life is an episode, or the part of one after a terminal row."""

    times: Array
    #: The local clock, on which cycles run.
    calendar: Array | None = None
    #: The first row of each episode, and the rows that end one.
    starts: Ints | None = None
    lasts: Ints | None = None
    terminal: Flags | None = None
    #: The rows that have a time and an episode; and those with every cell that is needed, which `lag` and `ewma` see.
    indexed: Any = True
    complete: Any = True
    #: The episodes that reach beyond these rows, with what came before each, if anything did.
    carried: Mapping[int, Past | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.indexed, self.complete = (np.broadcast_to(one, self.times.shape) for one in (self.indexed, self.complete))
        episodes = np.append(0 if self.starts is None else self.starts, len(self.times))
        deaths = episodes[:0] if self.terminal is None else np.flatnonzero(self.terminal)
        #: The first row of each life, and then the number of rows.
        self._bounds = np.sort(np.append(episodes, deaths + 1))
        lives = np.arange(len(episodes)) + deaths.searchsorted(episodes)
        self._given = {int(lives[i]): past for i, past in self.carried.items() if past is not None}
        self._last_lives = {i: int(lives[i + 1]) - 1 for i in self.carried}
        self._memories: list[Callable[[int], Any]] = []
        #: Grows to the number of complete rows at the start of a life that `lag` and `diff` leave without a value.
        self.warm_up = 0
        #: In an amount, which runs to the next row, the cells of that row.
        self.following: Mapping[Any, Floats] | None = None

    def pasts(self) -> dict[int, Past]:
        """Once the formulas have run: the past with which each episode that is `carried` ends."""
        return {i: [memory(life) for memory in self._memories] for i, life in self._last_lives.items()}

    def warming_up(self) -> Flags:
        """The complete rows that the formula which has just run could not look back from. The count starts again."""
        count, self.warm_up = self.warm_up, 0
        if not count:
            return np.broadcast_to(False, self.times.shape)
        seen, rows = self._memory(0, np.int64), np.flatnonzero(self.complete)
        bounds, early = rows.searchsorted(self._bounds), np.zeros(len(self.times), bool)
        stops = np.minimum(bounds[:-1] + np.maximum(count - seen, 0), bounds[1:])
        early[rows[spread_out(bounds[:-1], stops)[1]]] = True
        seen += np.diff(bounds)
        return early

    def next_rows(self, values: Floats, next_values: Mapping[int, float]) -> Floats:
        """Each row's successor in its life, or NaN. `next_values` has it for episodes that go on elsewhere."""
        result = np.append(np.where(self.indexed, values, np.nan)[1:], np.nan)
        result[self._bounds[1:] - 1] = np.nan
        for episode, value in next_values.items():
            low, high = self._bounds[self._last_lives[episode] :][:2]
            result[max(low, high - 1) : high] = value
        return result

    def lag(self, values: Any, rows: Any = 1.0) -> Floats:
        """The value some complete rows earlier."""
        count = _positive(rows, "the number of rows in lag")
        if count != int(count):
            raise ValueError(f"the number of rows in lag must be whole; got {count}")
        count = min(int(count), _LONGEST_LAG)
        self.warm_up += count
        return self._earlier(values, self.complete, count)

    def diff(self, values: Any) -> Floats:
        """The change since the last row that had a value, so that nothing which a meter counted is lost."""
        self.warm_up += 1
        return values - self._earlier(values, self.indexed & ~np.isnan(values), 1)

    def ewma(self, values: Any, half_life: Any) -> Floats:
        """A moving average whose memory halves every `half_life` units of time."""
        half_life = _positive(half_life, "the half-life of ewma")
        means, seen = self._memory(np.nan), self._memory(0, self.times.dtype)
        values = frozen(np.broadcast_to(values, self.times.shape))
        return _smooth(values, np.array(self.times), np.array(self.complete), self._bounds, half_life, means, seen)

    def cumsum(self, values: Any) -> Floats:
        """The sum up to and including this row. A row without a value has none, and adds nothing."""
        return _running_sums(frozen(np.where(self.indexed, values, np.nan)), self._bounds, self._memory(0.0))

    def age(self) -> Floats:
        """The time since the first row."""
        births, born = self._memory(0, self.times.dtype), self._memory(False, bool)
        rows = np.flatnonzero(self.indexed)
        bounds = rows.searchsorted(self._bounds)
        fresh = ~born & (np.diff(bounds) > 0)
        births[fresh], born[fresh] = self.times[rows[bounds[:-1][fresh]]], True
        return (self.times - np.repeat(births, np.diff(self._bounds))).astype(float)

    def last(self) -> Floats:
        """1 on the last row of an episode."""
        assert self.lasts is not None
        result = np.zeros(len(self.times))
        result[self.lasts] = 1.0
        return result

    def phase(self, period: Any) -> Floats:
        """The position in a cycle of `period` units of time, from 0 up to 1."""
        assert self.calendar is not None
        cycles = self.calendar / _positive(period, "the period of phase")
        # Rounding error must not turn the start of a cycle into its end.
        return np.maximum(cycles - np.floor(cycles + _RELATIVE_ROUNDING * np.abs(cycles) + _LEAST_ROUNDING), 0.0)

    def _recalled(self) -> dict[int, Any]:
        """What the call that is running remembered of each life that began elsewhere."""
        return {life: past[len(self._memories)] for life, past in self._given.items()}

    def _memory(self, blank: Any, dtype: Any = float) -> Array:
        """One number for each life. What the caller leaves in it is passed on."""
        memory = np.full(len(self._bounds) - 1, blank, dtype)
        for life, value in self._recalled().items():
            memory[life] = value
        self._memories.append(memory.item)
        return memory

    def _earlier(self, values: Any, counted: Flags, count: int) -> Floats:
        """For each row, the value `count` of the `counted` rows before it in its life, or NaN."""
        known, lengths = np.broadcast_to(values, self.times.shape), np.diff(self._bounds)
        if counted.all():
            bounds, sources = self._bounds, np.arange(-count, len(known) - count)
        else:
            known, before = known[counted], np.append(0, np.cumsum(counted))
            bounds, sources = before[self._bounds], before[:-1] - count
        if recalled := dict(sorted(self._recalled().items())):
            sizes = np.zeros(len(lengths), np.int64)
            sizes[list(recalled)] = [len(tail) for tail in recalled.values()]
            known = np.insert(known, np.repeat(bounds[:-1], sizes), np.concatenate(list(recalled.values())))
            bounds, sources = bounds + np.append(0, np.cumsum(sizes)), sources + np.repeat(np.cumsum(sizes), lengths)
        ranges = {life: (bounds[life], bounds[life + 1]) for life in self._last_lives.values()}
        tails = {life: known[max(low, high - count) : high].copy() for life, (low, high) in ranges.items()}
        self._memories.append(tails.__getitem__)
        result = known.take(sources, mode="clip") if len(known) else np.empty(len(sources))
        result[sources < np.repeat(bounds[:-1], lengths)] = np.nan
        return result


def _positive(value: Any, what: str) -> float:
    if np.ndim(value) or not 0 < value < np.inf:
        raise ValueError(f"{what} must be one positive number")
    return float(value)


@kernel
def _smooth(
    values: Floats, times: Array, counted: Flags, bounds: Ints, half_life: float, means: Floats, seen: Array
) -> Floats:
    """`means` and `seen` hold each life's average so far, and its time."""
    out = np.empty(len(values))
    for life in range(len(means)):
        mean, time = means[life], seen[life]
        for k in range(bounds[life], bounds[life + 1]):
            kept = np.exp2((time - times[k]) / half_life)
            out[k] = values[k] if np.isnan(mean) else values[k] + kept * (mean - values[k])
            if counted[k] and not np.isnan(values[k]):
                mean, time = out[k], times[k]
        means[life], seen[life] = mean, time
    return out


@kernel
def _running_sums(values: Floats, bounds: Ints, totals: Floats) -> Floats:
    """Each life is summed on its own, so that a large one costs the others no precision."""
    out = np.empty(len(values))
    for life in range(len(totals)):
        for k in range(bounds[life], bounds[life + 1]):
            out[k] = totals[life] + values[k]
            if not np.isnan(values[k]):
                totals[life] = out[k]
    return out
