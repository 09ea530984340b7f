"""The clock of a sampled log: whether the state sets its pace, and whether it pauses for too long to interpolate."""

from collections.abc import Callable

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.logs.between.holding import is_even
from driftwise.logs.between.strata import Strata
from driftwise.logs.steps import LIVE, StepSample
from driftwise.logs.summary import GAP_RATIO

#: This many steps show a pace that changes by a fifth over the range of a state.
_PACE_STEPS = 4096
#: A step's length and its move are tied if their chi-squared passes its mean by this many standard deviations.
_TIED = 5.0
#: Pauses are steps as far beyond the median as a gap is beyond the usual step, which hold at least this share of the
#: time. Fewer are gaps already.
_PAUSE_SHARE = 0.2
#: The reward keeps more than the first of these correlations over a usual step, and less than the second over a pause.
_FOLLOWED, _FORGOTTEN = 0.8, 0.5
#: Over this many relaxation times, interpolating is wrong by 2% at order 2, and by a tenth of that at order 4.
_LONGEST_STEP = 0.5


def follows_state(sample: StepSample) -> bool:
    """Whether the length of a step depends significantly on the state that it starts from."""
    steps = sample.take(np.flatnonzero(sample.outcomes == LIVE)[:: len(sample.lengths) // _PACE_STEPS + 1])
    return len(steps.lengths) > 0 and not is_even(steps.lengths, strictly=True) and len(Strata.grown(steps)) > 1


def triggered_paces(sample: StepSample, strata: Callable[[], Strata]) -> Floats | None:
    """Each stratum's mean βΔ and the reward's drift per βΔ, (2, strata), if its path decides when a step ends."""
    steps = sample.take(sample.outcomes == LIVE)
    stratum, count = strata()(steps.states), len(strata())
    rows, time, move = (np.bincount(stratum, weights, count) for weights in (None, steps.lengths, steps.moves[:, -1]))
    paces = np.where(time > 0, time / np.maximum(rows, 1), steps.lengths.mean())
    drifts = move / (time + 1e-300)
    surprise = steps.moves[:, -1] - steps.lengths * drifts[stratum]
    products = (steps.lengths - paces[stratum]) * surprise
    sums, squares = (np.bincount(stratum, weights, count) for weights in (products, products**2))
    tied = np.sum(sums**2 / (squares + 1e-300)) > count + _TIED * np.sqrt(2 * count)
    return np.array([paces, drifts]) if tied else None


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
