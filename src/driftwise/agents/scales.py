"""The units that the networks work in, measured from experience, so that the user's own units do not matter."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from driftwise.agents.replay import Rows, Segment
from driftwise.agents.targets import Batch, Leg
from driftwise.core.arrays import Floats, Ints

#: Inputs are cut at this many deviations, so that one wild observation cannot throw the networks.
_CLIP = 10.0
#: A state or a cost this many deviations out is running away. A normal one gets there once in 370 draws.
#: At twice this an unstable plant is not learned at all: see docs/method-train.md.
_RUNAWAY = 3.0
#: The least unit of value, as a share of a reference step's mean reward. It is 800 times float32's rounding,
#: which would otherwise pass for reward where the rate is constant.
_LEAST_UNIT = 1e-4
#: A state is constant if its variance is below this share of its squared mean: a deviation of 8 float32 roundings.
_CONSTANT = 1e-12


@dataclass(frozen=True)
class Scales:
    """A state x enters as (x − offset − mean) / deviation. An output y stands for the value level + unit · y."""

    discount_rate: float
    step: float  #: h
    offset: Floats  #: the first state that was seen, (d,)
    mean: Floats
    variance: Floats
    level: float = 0.0
    square: float = 0.0  #: the square of `unit`, before its floor
    count: int = 0  #: the rows measured, which stays 0 without normalisation

    @property
    def unit(self) -> float:
        """The root mean square of a reference step's reward, beyond what `level` explains."""
        return max(self.square**0.5, _LEAST_UNIT * abs(self.level) * self.discount_rate * self.step) or self.step

    @cached_property
    def _gain(self) -> Floats:
        """One over the deviation. A constant has its own size instead."""
        varies = self.variance > _CONSTANT * self.mean**2
        return 1 / np.where(varies, np.sqrt(self.variance), np.abs(self.mean) + (self.mean == 0))

    def standardised(self, shifted: Floats) -> Floats:
        """The networks' input in float32, from states less the offset, (..., d)."""
        x = (shifted - self.mean.astype(shifted.dtype, copy=False)) * self._gain.astype(shifted.dtype, copy=False)
        if self.count:  # On a few rows, this is faster than clip.
            np.minimum(np.maximum(x, -_CLIP, out=x), _CLIP, out=x)
        return x.astype(np.float32, copy=False)

    def batch(self, rows: Rows) -> Batch:
        """Transitions in the networks' units."""

        def leg(segment: Segment) -> Leg:
            lost = self._lost(segment)
            reward = (segment.amount - self.level * lost) / self.unit
            return Leg(segment.duration / self.step, reward, 1 - lost, self.standardised(segment.states))

        end = leg(rows.end)
        middle = end if rows.middle is rows.end else leg(rows.middle)
        return Batch(self.standardised(rows.states), rows.actions, middle, end)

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

    def runaways(self, end: Segment) -> Ints:
        """The rows that end both unusually far out and at an unusual cost. A reward above zero cannot run away."""
        surplus = (end.amount - self.level * self._lost(end)) / np.maximum(end.duration / self.step, 1)
        costly = np.flatnonzero((surplus < -_RUNAWAY * self.unit) & (end.amount < 0))
        return costly[np.abs(self.standardised(end.states[costly])).max(axis=1) > _RUNAWAY] if len(costly) else costly

    def pack(self) -> dict[str, Any]:
        return {"origin" if name == "offset" else name: value for name, value in asdict(self).items()}

    @classmethod
    def unpack(cls, content: dict[str, Any]) -> Self:
        return cls(**{"offset" if name == "origin" else name: value for name, value in content.items()})

    def _lost(self, segment: Segment) -> Floats:
        """1 − γ, without cancellation."""
        return 1 - segment.alive - segment.alive * np.expm1(-self.discount_rate * segment.duration)
