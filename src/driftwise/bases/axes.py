"""Axes: small tables of functions, whose products make up a space."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from driftwise.bases.kernels.piecewise import Piecewise
from driftwise.core.arrays import Floats
from driftwise.core.compiled import frozen, kernel
from driftwise.core.user_functions import checked


@dataclass(frozen=True, eq=False)
class _OneColumn:
    column: int

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)


@dataclass(frozen=True, eq=False)
class SplineAxis(_OneColumn):
    """Cubic B-splines on `breaks`, straight beyond them; or, with `mixing`, combinations of them by its columns."""

    breaks: Floats
    mixing: Floats | None = None
    #: Beyond these the straight tails level off, so that a wild row has bounded leverage.
    limits: Floats | None = None

    @property
    def size(self) -> int:
        return len(self.breaks) + 2 if self.mixing is None else self.mixing.shape[1]

    @cached_property
    def piecewise(self) -> Piecewise:
        return replace(Piecewise.cubic(self.breaks), limits=self.limits)

    @cached_property
    def slopes(self) -> Piecewise:
        return self.piecewise.derivative()

    def table(self, states: Floats, along: int | None = None) -> Floats:
        """The functions at `states`, shape (size, n), or their derivatives `along` a column."""
        first, values = (self.piecewise if along is None else self.slopes).evaluate(states, self.column)
        return (
            _scatter(first, values, self.piecewise.size)
            if self.mixing is None
            else _mix(first, values, frozen(self.mixing.T))
        )


@dataclass(frozen=True, eq=False)
class FourierAxis(_OneColumn):
    """cos θ, sin θ, cos 2θ, sin 2θ, and so on, with θ = 2πx / period."""

    degree: int
    period: float

    @property
    def size(self) -> int:
        return 2 * self.degree

    def turns(self, states: Floats) -> Floats:
        turns = states[:, self.column] / self.period
        return turns - np.floor(turns)

    def table(self, states: Floats, along: int | None = None) -> Floats:
        table = _harmonics(self.turns(states), self.degree)
        if along is None:
            return table.reshape(self.size, -1)
        rates = np.arange(1, self.degree + 1)[:, None, None] * (2 * np.pi / self.period)
        return (table[:, ::-1] * (rates * [[-1.0], [1.0]])).reshape(self.size, -1)


@dataclass(frozen=True, eq=False)
class PolynomialAxis(_OneColumn):
    """Legendre polynomials of degree 1 and up, over the range from `low` to `high`."""

    degree: int
    low: float
    high: float

    @property
    def size(self) -> int:
        return self.degree

    def table(self, states: Floats, along: int | None = None) -> Floats:
        scale = 2 / (self.high - self.low)
        table = _legendre((states[:, self.column] - self.low) * scale - 1, self.degree)
        return table[1:] if along is None else _legendre_slopes(table, scale)


@dataclass(frozen=True, eq=False)
class FeatureAxis:
    """The user's own functions. Without `gradient`, derivatives are central differences over `steps`."""

    columns: tuple[int, ...]
    size: int
    steps: Floats
    function: Callable[[Floats], Any]
    gradient: Callable[[Floats], Any] | None

    def table(self, states: Floats, along: int | None = None) -> Floats:
        x = states[:, list(self.columns)]
        if along is None:
            return checked("the Features function", self.function, [(len(x), self.size)], x).T
        i = self.columns.index(along)
        if self.gradient is not None:
            shape = len(x), self.size, len(self.columns)
            return checked("the Features gradient", self.gradient, [shape], x)[:, :, i].T
        step = self.steps[i] * np.eye(states.shape[1])[along]
        return (self.table(states + step) - self.table(states - step)) / (2 * self.steps[i])


Axis = SplineAxis | FourierAxis | PolynomialAxis | FeatureAxis


@kernel
def _scatter(first: Floats, values: Floats, size: int) -> Floats:
    table = np.zeros((size, len(first)))
    for k in range(len(first)):
        for i in range(4):
            table[first[k] + i, k] = values[k, i]
    return table


@kernel
def _mix(first: Floats, values: Floats, modes: Floats) -> Floats:
    """modes @ _scatter(first, values), without its zeros."""
    table = np.empty((len(modes), len(first)))
    for j in range(len(modes)):
        mode, row = modes[j], table[j]
        for k in range(len(first)):
            total = 0.0
            for i in range(4):
                total += values[k, i] * mode[np.uintp(first[k] + i)]
            row[k] = total
    return table


@kernel
def _legendre(u: Floats, degree: int) -> Floats:
    table = np.ones((degree + 1, len(u)))
    for j in range(1, degree + 1):
        new, last, before, rise = table[j], table[j - 1], table[max(j - 2, 0)], (j - 1) / j
        for k in range(len(u)):
            new[k] = (1 + rise) * u[k] * last[k] - rise * before[k]
    return table


@kernel
def _legendre_slopes(table: Floats, scale: float) -> Floats:
    """P′ⱼ = P′ⱼ₋₂ + (2j − 1) Pⱼ₋₁, for j from 1."""
    slopes = np.zeros((len(table) + 1, table.shape[1]))
    for j in range(1, len(table)):
        new, before, last = slopes[j + 1], slopes[j - 1], table[j - 1]
        for k in range(len(new)):
            new[k] = before[k] + (2 * j - 1) * scale * last[k]
    return slopes[2:]


@kernel
def _harmonics(turns: Floats, degree: int) -> Floats:
    table = np.empty((degree, 2, len(turns)))
    cos, sin = table[0, 0], table[0, 1]
    for k in range(len(turns)):
        cos[k], sin[k] = np.cos(2 * np.pi * turns[k]), np.sin(2 * np.pi * turns[k])
    for j in range(1, degree):
        old_cos, old_sin, new_cos, new_sin = table[j - 1, 0], table[j - 1, 1], table[j, 0], table[j, 1]
        for k in range(len(turns)):
            new_cos[k] = old_cos[k] * cos[k] - old_sin[k] * sin[k]
        for k in range(len(turns)):
            new_sin[k] = old_sin[k] * cos[k] + old_cos[k] * sin[k]
    return table
