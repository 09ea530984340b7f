"""Continuous actions between limits. The numerics work in the unit box, so that an action's unit cannot matter."""

import numpy as np

from driftwise.control.actions.base import Rate
from driftwise.control.actions.maximise import ROUNDS, maximise
from driftwise.control.actions.quadrature import draw, quadrature
from driftwise.core.arrays import Floats


class Box:
    """An `ActionSet` of all the actions within `limits` (2, n, k)."""

    def __init__(self, limits: Floats) -> None:
        self.limits, self._low, self._width = limits, limits[0], limits[1] - limits[0]

    def nearest(self, a: Floats) -> Floats:
        return a.clip(*self.limits)

    def best(self, rate: Rate, start: Floats | None = None, rounds: int | None = None) -> Floats:
        start = None if start is None else self._to_unit(start).clip(0, 1)
        return self._from_unit(maximise(self._in_unit(rate), self._low.shape, start, rounds or ROUNDS))

    def quadrature(self, rate: Rate, best: Floats, temperature: float) -> tuple[Floats, Floats]:
        nodes, weights = quadrature(self._in_unit(rate, temperature), self._to_unit(best))
        return self._from_unit(nodes), weights * self._width.prod(axis=1)

    def sample(self, rate: Rate, temperature: float, rng: np.random.Generator) -> Floats:
        peak = self._to_unit(self.best(rate))
        return self._from_unit(draw(self._in_unit(rate, temperature), peak, rng))

    def _in_unit(self, rate: Rate, temperature: float = 1.0) -> Rate:
        return lambda u: rate(self._from_unit(u)) / temperature

    def _from_unit(self, u: Floats) -> Floats:
        return self._low + u * self._width

    def _to_unit(self, a: Floats) -> Floats:
        return (a - self._low) / np.maximum(self._width, 1e-300)
