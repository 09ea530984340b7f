"""`lag`, `ewma` and `phase`: states built from the past of one episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftwise.maths.arrays import Array, Floats, Ints
from driftwise.maths.compiled import frozen, kernel


@dataclass
class History:
    """The sorted rows that a formula runs over.

    `age` counts the earlier rows of each row's episode. Cycles run on `calendar`, the local clock.
    `warm_up` grows to the number of rows at the start of an episode that `lag` leaves without a value.
    """

    times: Array
    calendar: Array
    age: Ints
    warm_up: int = 0

    def lag(self, values: Any, rows: Any = 1.0) -> Floats:
        """The value some rows earlier."""
        count = _positive(rows, "the number of rows in lag")
        if count != int(count):
            raise ValueError(f"the number of rows in lag must be whole; got {count}")
        count = min(int(count), len(self.age))
        self.warm_up += count
        return np.where(self.age >= count, np.roll(np.broadcast_to(values, self.age.shape), count), np.nan)

    def ewma(self, values: Any, half_life: Any) -> Floats:
        """A moving average whose memory halves every `half_life` units of time."""
        steps = np.diff(self.times, prepend=self.times[:1]) / _positive(half_life, "the half-life of ewma")
        kept = np.where(self.age > 0, np.exp2(-np.abs(steps)), 0.0)
        return _smooth(frozen(np.broadcast_to(values, self.age.shape)), frozen(kept))

    def phase(self, period: Any) -> Floats:
        """The position in a cycle of `period` units of time, from 0 up to 1."""
        cycles = self.calendar / _positive(period, "the period of phase")
        # Rounding error must not turn the start of a cycle into its end.
        return np.maximum(cycles - np.floor(cycles + 4e-16 * np.abs(cycles) + 1e-12), 0.0)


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
