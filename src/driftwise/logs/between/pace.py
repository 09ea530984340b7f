"""The clock of a sampled log: whether the state sets its pace, and whether it pauses for too long to interpolate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Floats, Ints
from driftwise.logs.between.holding import is_even
from driftwise.logs.between.strata import Strata
from driftwise.logs.steps import LIVE, StepSample
from driftwise.logs.summary import GAP_RATIO

#: This many steps show a pace that changes by a fifth over the range of a state.
_PACE_STEPS = 4096
#: A step's length and its move are tied if their chi-squared passes its mean by this many standard deviations, and
#: as much again for the long tail that it has with few strata.
_TIED = 5.0
#: Pauses are steps as far beyond the median as a gap is beyond the usual step, which hold at least this share of the
#: time. Fewer are gaps already.
_PAUSE_SHARE = 0.2
#: The reward keeps more than the first of these correlations over a usual step, and less than the second over a pause.
_FOLLOWED, _FORGOTTEN = 0.8, 0.5
#: Over this many relaxation times, interpolating is wrong by 2% at order 2, and by a tenth of that at order 4.
_LONGEST_STEP = 0.5


class Pace(NamedTuple):
    """For a clock that depends on the process."""

    #: [stratum]: the mean βΔ, and the reward's drift per βΔ.
    steps: Floats
    drifts: Floats
    #: Whether the path within a step decides when it ends, and not only the state at its start.
    triggered: bool


def find_pace(sample: StepSample, strata: Callable[[], Strata]) -> Pace | None:
    """None unless a step's length depends significantly on its state or on its move."""
    few = sample.take(np.flatnonzero(sample.outcomes == LIVE)[:: len(sample.lengths) // _PACE_STEPS + 1])
    if not len(few.lengths) or is_even(few.lengths, strictly=True):
        return None
    if len(Strata.grown(few)) == 1 and not _pace(few, np.zeros(len(few.lengths), np.int64), 1).triggered:
        return None
    steps = sample.take(sample.outcomes == LIVE)
    return _pace(steps, strata()(steps.states), len(strata()))


def _pace(steps: StepSample, stratum: Ints, count: int) -> Pace:
    rows, time, move = (np.bincount(stratum, weights, count) for weights in (None, steps.lengths, steps.moves[:, -1]))
    means, drifts = np.where(time > 0, time / np.maximum(rows, 1), steps.lengths.mean()), move / (time + 1e-300)
    products = (steps.lengths - means[stratum]) * (steps.moves[:, -1] - steps.lengths * drifts[stratum])
    sums, squares = (np.bincount(stratum, weights, count) for weights in (products, products**2))
    return Pace(means, drifts, bool(np.sum(sums**2 / (squares + 1e-300)) > count + _TIED * np.sqrt(2 * count) + _TIED))


def longest_step(sample: StepSample) -> float:
    """The βΔ past which a step is a break, in a log of bursts with pauses that the reward forgets itself in.

    For any other log it is infinite.
    """
    live = (sample.outcomes == LIVE) & (sample.lengths > 0)
    lengths, squares, spread = sample.lengths[live], sample.moves[live, -1] ** 2, 2 * sample.levels[:, -1].var()
    usual = np.median(lengths[:_PACE_STEPS]) if len(lengths) else 0.0
    pauses = lengths > GAP_RATIO * usual
    if not (spread > 0 and lengths @ pauses > _PAUSE_SHARE * lengths.sum()):
        return np.inf
    short, long = (1 - squares[steps].mean() / spread for steps in (~pauses, pauses))
    if not _FOLLOWED < short < 1 or long > _FORGOTTEN:
        return np.inf
    return float(max(GAP_RATIO * usual, _LONGEST_STEP * lengths[~pauses].mean() / -np.log(short)))
