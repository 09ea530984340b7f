"""The units that the networks work in, measured from experience, so that the user's own units do not matter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from driftwise.agents.replay import Rows, Stretch
from driftwise.agents.targets import Batch, Leg
from driftwise.core.arrays import Floats, Ints

#: In deviations: where inputs are cut, and where a state or a cost counts as running away.
_CLIP, _UNUSUAL = 10.0, 3.0


@dataclass(frozen=True)
class Scales:
    """A state x enters as (x − origin − mean) / spread, and an output y stands for the value level + unit · y."""

    discount_rate: float
    step: float  #: h
    origin: Floats
    mean: Floats
    variance: Floats
    level: float = 0.0
    square: float = 0.0  #: the mean square of a reference step's reward, beyond what `level` explains
    count: int = 0

    @property
    def unit(self) -> float:
        # The floor is where float32 rounding would pass for reward.
        return max(self.square**0.5, 1e-4 * abs(self.level) * self.discount_rate * self.step) or self.step

    @cached_property
    def _gain(self) -> Floats:
        """One over the spread. A constant has its own size instead."""
        return 1 / np.where(
            self.variance > 1e-12 * self.mean**2, np.sqrt(self.variance), np.abs(self.mean) + (self.mean == 0)
        )

    def standardised(self, offsets: Floats) -> Floats:
        """The networks' input, from states less the origin."""
        x = (offsets - self.mean.astype(offsets.dtype, copy=False)) * self._gain.astype(offsets.dtype, copy=False)
        return (np.minimum(np.maximum(x, -_CLIP, out=x), _CLIP, out=x) if self.count else x).astype(
            np.float32, copy=False
        )

    def batch(self, rows: Rows) -> Batch:
        def leg(stretch: Stretch) -> Leg:
            lost = self._lost(stretch)
            reward = (stretch.amount - self.level * lost) / self.unit
            return Leg(stretch.duration / self.step, reward, 1 - lost, self.standardised(stretch.states))

        end = leg(rows.end)
        return Batch(
            self.standardised(rows.states), rows.actions, end if rows.middle is rows.end else leg(rows.middle), end
        )

    def levelled(self, rows: Rows) -> Self:
        """Afresh from these rows, around the constant value that fits them best."""
        level = float(rows.end.amount.sum(dtype=float) / self._lost(rows.end).sum(dtype=float))
        return replace(self, level=level, count=0).updated(rows, len(rows.states))

    def updated(self, rows: Rows, memory: int) -> Self:
        """With new rows mixed in. Rows from further back than `memory` fade."""
        count = self.count + len(rows.states)
        share = min(len(rows.states) / min(count, memory), 1)
        mean = self.mean + share * (rows.states.mean(axis=0, dtype=float) - self.mean)
        variance = (1 - share) * (self.variance + (self.mean - mean) ** 2) + share * ((rows.states - mean) ** 2).mean(0)
        surplus = rows.end.amount.astype(float) - self.level * self._lost(rows.end).astype(float)
        square = (1 - share) * self.square + share * float(surplus @ surplus) / len(surplus)
        return replace(self, mean=mean, variance=variance, square=square, count=count)

    def runaways(self, end: Stretch) -> Ints:
        """The rows that end both unusually far out and at an unusual cost. A reward above zero cannot run away."""
        surplus = (end.amount - self.level * self._lost(end)) / np.maximum(end.duration / self.step, 1)
        costly = np.flatnonzero((surplus < -_UNUSUAL * self.unit) & (end.amount < 0))
        return costly[np.abs(self.standardised(end.states[costly])).max(axis=1) > _UNUSUAL] if len(costly) else costly

    def _lost(self, stretch: Stretch) -> Floats:
        """1 − γ, without cancellation."""
        return 1 - stretch.alive - stretch.alive * np.expm1(-self.discount_rate * stretch.duration)
