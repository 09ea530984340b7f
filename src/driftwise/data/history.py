"""`lag`, `ewma` and `phase`: states built from the past of one episode."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from driftwise.maths.arrays import Array, Flags, Floats, Ints
from driftwise.maths.compiled import frozen, kernel


class Past(NamedTuple):
    """The last rows of an episode so far, which is all that a later part of it needs."""

    #: How many rows came before these.
    age: int
    times: Array
    #: One row for each column of the table, then the calendar, then the result of each `lag` and `ewma` in turn.
    values: Floats


class History:
    """The sorted rows that formulas run over, at first all of one episode. Cycles run on `calendar`, the local clock.

    `warm_up` grows to the number of rows at the start of an episode that `lag` leaves without a value.
    """

    def __init__(self, times: Array, calendar: Array | None = None) -> None:
        self.times, self.calendar, self.warm_up = times, calendar, 0
        #: How many earlier rows each row's episode has, if that differs from the row's own number.
        self._ages: Ints | None = None
        #: The rows that were carried over, and what each `lag` and `ewma` gave there.
        self._carried = np.zeros(0, np.int64)
        self._known: Floats = np.zeros((0, 0))
        self._results: list[Floats] = []
        self._reach, self._tails = 1, dict[int, tuple[int, int]]()

    def resume(
        self,
        inputs: dict[int, Floats],
        usable: Flags,
        starts: Ints,
        terminal: Flags | None,
        pasts: Mapping[int, Past | None],
    ) -> dict[int, Floats]:
        """Split into episodes, and put each one's past before it. Returns `inputs` with those rows added.

        `usable`, `starts` and `terminal` describe the rows before the unusable ones were removed.
        """
        lengths = np.diff(starts, append=len(usable))
        after = np.repeat(np.arange(len(starts)), lengths) + (0 if terminal is None else np.cumsum(terminal))
        before = after if terminal is None else after - terminal  # A terminal row starts the count again.
        run, older = before[usable], np.zeros(np.count_nonzero(usable), np.int64)
        given = {int(before[starts[i]]): past for i, past in sorted(pasts.items()) if past is not None}
        if given:
            sizes = [len(past.times) for past in given.values()]
            runs, values = np.repeat(list(given), sizes), np.hstack([past.values for past in given.values()])
            at = run.searchsorted(runs)
            self._carried, self._known = at + np.arange(len(at)), values[len(inputs) + 1 :]
            inputs = {i: np.insert(column, at, values[i]) for i, column in inputs.items()}
            self.calendar = None if self.calendar is None else np.insert(self.calendar, at, values[len(inputs)])
            self.times = np.insert(self.times, at, np.concatenate([past.times for past in given.values()]))
            run, older = (
                np.insert(run, at, runs),
                np.insert(older, at, np.repeat([p.age for p in given.values()], sizes)),
            )
        firsts = np.flatnonzero(np.diff(run, prepend=-1))
        self._ages = np.arange(len(run)) - np.repeat(firsts - older[firsts], np.diff(firsts, append=len(run)))
        lasts = {i: after[starts[i] + lengths[i] - 1] for i in pasts}
        self._tails = {
            i: (int(run.searchsorted(last)), int(run.searchsorted(last, "right"))) for i, last in lasts.items()
        }
        return inputs

    @property
    def ages(self) -> Ints:
        return np.arange(len(self.times)) if self._ages is None else self._ages

    def own(self, values: Array) -> Array:
        """Without the rows that were carried over."""
        return np.delete(values, self._carried) if len(self._carried) else values

    def warming_up(self) -> Flags:
        return self.own(self.ages < self.warm_up)

    def pasts(self, inputs: dict[int, Floats]) -> dict[int, Past]:
        """Once the formulas have run: the past with which each episode named in `resume` ends."""
        series = [*inputs.values(), self.times if self.calendar is None else self.calendar, *self._results]
        rows = {i: slice(max(low, high - self._reach), high) for i, (low, high) in self._tails.items() if high > low}
        return {
            i: Past(int(self.ages[part.start]), self.times[part].copy(), np.array([one[part] for one in series], float))
            for i, part in rows.items()
        }

    def lag(self, values: Any, rows: Any = 1.0) -> Floats:
        """The value some rows earlier."""
        count = _positive(rows, "the number of rows in lag")
        if count != int(count):
            raise ValueError(f"the number of rows in lag must be whole; got {count}")
        count = min(int(count), 1 << 48)
        self.warm_up, self._reach = self.warm_up + count, max(self._reach, count)
        result = np.where(self.ages >= count, np.roll(np.broadcast_to(values, self.times.shape), count), np.nan)
        return self._recorded(self._recalled(result))

    def ewma(self, values: Any, half_life: Any) -> Floats:
        """A moving average whose memory halves every `half_life` units of time."""
        steps = np.diff(self.times, prepend=self.times[:1]) / _positive(half_life, "the half-life of ewma")
        kept = np.where(self.ages > 0, np.exp2(-np.abs(steps)), 0.0)
        kept[self._carried] = 0.0
        values = self._recalled(np.array(np.broadcast_to(values, self.times.shape), float))
        return self._recorded(_smooth(frozen(values), frozen(kept)))

    def phase(self, period: Any) -> Floats:
        """The position in a cycle of `period` units of time, from 0 up to 1."""
        assert self.calendar is not None
        cycles = self.calendar / _positive(period, "the period of phase")
        # Rounding error must not turn the start of a cycle into its end.
        return np.maximum(cycles - np.floor(cycles + 4e-16 * np.abs(cycles) + 1e-12), 0.0)

    def _recalled(self, values: Floats) -> Floats:
        """Carried rows lack their own past, so they take the result that they had before."""
        if len(self._carried):
            values[self._carried] = self._known[len(self._results)]
        return values

    def _recorded(self, result: Floats) -> Floats:
        self._results += [result] if self._tails else []
        return result


def _positive(value: Any, what: str) -> float:
    if np.ndim(value) or not 0 < value < np.inf:
        raise ValueError(f"{what} must be one positive number")
    return float(value)


@kernel
def _smooth(values: Floats, kept: Floats) -> Floats:
    out = np.empty(len(values))
    mean = np.nan
    for k in range(len(values)):
        mean = values[k] if kept[k] == 0.0 or np.isnan(mean) else values[k] + kept[k] * (mean - values[k])
        out[k] = mean
    return out
