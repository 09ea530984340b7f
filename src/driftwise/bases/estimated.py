"""`EstimatedFunction`: a fitted function, with its gradient and their standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from driftwise.bases.design import Design
from driftwise.bases.function import Function
from driftwise.core.arrays import Floats

#: Away from the data, a value may go on by this share of its range, so that it does not level off at the very edge.
_OVERSHOOT = 0.25


@dataclass(frozen=True, eq=False)
class EstimatedFunction(Function):
    """An estimated function."""

    covariance: Floats
    #: The bias of the time step and of a short log, as a share of how far the value lies from `centre`.
    step_bias: float
    centre: float
    #: Far from the data, the value levels off at these.
    limits: Floats = field(default_factory=lambda: np.array([-np.inf, np.inf]))
    #: No value or interval passes these, which the sign of the rewards sets.
    possible: Floats = field(default_factory=lambda: np.array([-np.inf, np.inf]))
    #: [low or high, column]: states beyond these were fitted as if they lay on them.
    fences: Floats | None = None

    def value(self, x: Floats) -> Floats:
        return super().value(x).clip(*self.limits)

    def gradient(self, x: Floats) -> Floats:
        gradient = super().gradient(x)
        if np.isfinite(self.limits).any():
            value = super().value(x)
            gradient[(value < self.limits[0]) | (value > self.limits[1])] = 0.0
        return gradient

    def limited(self, x: Floats, allowed: tuple[float, float]) -> "EstimatedFunction":
        """The same function, kept from straying far beyond `allowed` and its own values at `x`."""
        values = np.append(self.value(x), [end for end in allowed if np.isfinite(end)])
        limits = np.array([values.min(), values.max()]) + np.ptp(values) * np.array([-_OVERSHOOT, _OVERSHOOT])
        return replace(self, limits=np.where(np.isfinite(allowed), limits, allowed))

    def kept_possible(self, possible: tuple[float, float]) -> "EstimatedFunction":
        return replace(self, limits=self.limits.clip(*possible), possible=np.array(possible))

    def _over(self, x: Floats, read: Callable[[Design], Floats]) -> Floats:
        return super()._over(self._fenced(x), read)

    def _along(self, x: Floats, read: Callable[[Design], Floats]) -> Floats:
        return super()._along(self._fenced(x), read)

    def _fenced(self, x: Floats) -> Floats:
        return x if self.fences is None else x.clip(*self.fences)

    def interval(self, x: Floats, level: float, freedom: float) -> tuple[Floats, Floats]:
        """The ends of a pointwise confidence interval for the value, each (n,)."""
        value, variance = self.value(x), self._over(x, lambda design: design.quadratic(self.covariance))
        error = np.sqrt(np.abs(variance) + (self.step_bias * (value - self.centre)) ** 2)
        low, high = student_interval(value, error, level, freedom)
        return low.clip(*self.possible), high.clip(*self.possible)

    def gradient_interval(self, x: Floats, level: float, freedom: float) -> tuple[Floats, Floats]:
        """The same for the gradient, each (n, d)."""
        slope, variance = self.gradient(x), self._along(x, lambda design: design.quadratic(self.covariance))
        return student_interval(slope, np.sqrt(np.abs(variance) + (self.step_bias * slope) ** 2), level, freedom)

    def mean_error(self, x: Floats) -> float:
        """The standard error of the mean value over `x`."""
        sums = np.zeros((1, self.space.size))
        for rows in self._batches(x):
            count = len(x[rows])
            edges = np.array([0, count])
            self.space.design(self._fenced(x[rows])).add_sums(
                sums, edges, np.zeros(1, np.int64), np.full(count, 1 / len(x))
            )
        bias = self.step_bias * (sums[0] @ self.coefficients - self.centre)
        return float(np.sqrt(abs(sums[0] @ self.covariance @ sums[0]) + bias**2))


def student_interval(middle: Any, error: Any, level: float, freedom: float) -> tuple[Any, Any]:
    """The low and high ends, for a standard error with that many degrees of freedom."""
    from scipy.special import stdtrit

    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")
    reach = stdtrit(freedom, (1 + level) / 2) * error
    return middle - reach, middle + reach
