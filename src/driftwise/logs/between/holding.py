"""Whether a rate is held from row to row, as in a log of events, or sampled from something that keeps moving.

A sampled path moves less over a shorter step. In a log of events a row is written because something moved, so short
steps move as much as long ones, and a row seldom repeats the one before.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Floats, Ints
from driftwise.logs.between.strata import Strata
from driftwise.logs.steps import LIVE, StepSample

#: Evidence is significant at this many standard errors.
_Z = 3.0
#: The short steps are this share of a stratum's. Far fewer would be noisy; far more, not short.
_SHORT = 0.15
#: A squared move grows as Δ to the power 1 on a diffusion and 0 between events. Coarse steps and noise lower the
#: first, so a held rate must be significantly under the middle power, and not significantly over the flat one.
_MIDDLE, _FLAT = 0.5, 0.1
#: This many steps are enough to show a plain diffusion.
_FEW = 4096
#: A clock is uneven if this share of its steps are off the median by a quarter. Weekends make a fifth. Under the
#: second share, they are strays.
_UNEVEN, _STRAY = 0.3, 0.02
#: A timer's whole periods hold at least this share of the time. On a random clock, steps so alike hold under 1%.
_TIMED = 0.25
#: Fewer steps cannot be significant.
_LEAST_STEPS = 20


def is_held(sample: StepSample, strata: Callable[[], Strata]) -> bool:
    """Whether the steps give significant evidence of a held rate."""
    live = sample if (sample.outcomes == LIVE).all() else sample.take(sample.outcomes == LIVE)
    if np.count_nonzero(live.lengths) < _LEAST_STEPS or is_even(live.lengths[:_FEW], strictly=True):
        return False
    steps = live if live.lengths.all() else live.take(live.lengths > 0)
    few = steps.take(slice(None, None, len(steps.lengths) // _FEW + 1))
    if _shrinkage(few, -1, np.zeros(len(few.lengths), np.int64)).is_under(_MIDDLE) and _is_continuous(few):
        return False  # Plainly a diffusion, which saves growing the strata.
    stratum = strata()(steps.states)
    reward = _shrinkage(steps, -1, stratum)
    if reward.is_under(_FLAT):
        return False
    if not is_even(live.lengths) and _seldom_repeats(live):
        return True
    return reward.is_flat() and not _is_noise(steps, stratum) and not _drifts_on_a_timer(steps)


def event_columns(sample: StepSample, strata: Callable[[], Strata]) -> list[int]:
    """The states whose changes trigger a row, in a log whose reward also drifts between those events."""
    if sample.moves[:256, :-1].all():
        return []
    steps = sample.take((sample.outcomes == LIVE) & (sample.lengths > 0))
    changes = steps.moves != 0
    rare = [i for i in range(changes.shape[1] - 1) if 0 < 2 * changes[:, i].sum() < len(changes)]
    if not rare or not changes[~changes[:, rare].any(axis=1), -1].any() or is_even(steps.lengths, strictly=True):
        return []
    stratum, marked = strata()(steps.states), steps._replace(moves=changes * 1.0)
    columns = [i for i in rare if _shrinkage(marked, i, stratum).is_flat()]
    quiet = ~changes[:, columns].any(axis=1)
    # A timer's rows are evenly spaced but for the events, which may be too few to show that the reward's moves shrink.
    drifts = changes[quiet, -1].any() and not _shrinkage(steps.take(quiet), -1, stratum[quiet]).is_flat()
    return columns if drifts else []


def is_even(lengths: Floats, strictly: bool = False) -> bool:
    """Whether few steps are off the median by a quarter; or, `strictly`, too few to learn anything from."""
    middle = _quantile(lengths, 0.5)
    return bool(middle > 0 and np.mean(np.abs(lengths - middle) > middle / 4) < (_STRAY if strictly else _UNEVEN))


class _Shrinkage(NamedTuple):
    """Within strata, the short steps are `shorter` times as long as the rest, and move `ratio` times as much."""

    shorter: float = 1.0
    ratio: float = 1.0
    error: float = np.inf

    def is_under(self, power: float) -> bool:
        return self.ratio + _Z * self.error < self.shorter**power

    def is_flat(self) -> bool:
        """Whether steps under half as long move significantly more than a sampled path's would."""
        return self.shorter < 0.5 and self.ratio - _Z * self.error > self.shorter**_MIDDLE and not self.is_under(_FLAT)


def _shrinkage(steps: StepSample, column: int, stratum: Ints) -> _Shrinkage:
    """How the squared move of one column depends on the length of the step."""
    sizes = np.abs(steps.moves[:, column])
    if not sizes.any():
        return _Shrinkage()
    squares = np.minimum(sizes / _quantile(sizes[sizes > 0], 0.9), 1.0) ** 2  # A few large moves must not decide.
    short = np.zeros(len(sizes), bool)
    for own in (stratum == number for number in np.flatnonzero(np.bincount(stratum))):
        lengths = steps.lengths[own]
        short[own] = lengths <= min(1.001 * _quantile(lengths, _SHORT), 0.9 * _quantile(lengths, 0.5))
    shorts, longs = np.bincount(stratum, short), np.bincount(stratum, ~short)
    # Each long step stands for its share of the short ones in its stratum.
    weights = np.where(short, 0.0, (shorts / np.maximum(longs, 1))[stratum])
    expected = weights @ squares
    if not expected > 0:  # Nothing moves but in short steps, as when a heartbeat writes nearly all the rows.
        return _Shrinkage() if not squares[short].any() else _Shrinkage(0.0, squares[short].sum() ** 0.5, 1.0)
    ratio, spread = squares[short].sum() / expected, squares[short].var() * short.sum() + 1.0
    error = np.sqrt(spread + ratio**2 * squares[~short].var() * (weights @ weights)) / expected
    return _Shrinkage(steps.lengths[short].sum() / (weights @ steps.lengths), ratio, error)


def _quantile(values: Floats, level: float) -> float:
    rank = int(level * len(values))
    return float(np.partition(values, rank)[rank])


def _drifts_on_a_timer(steps: StepSample) -> bool:
    """Whether a timer ends the longest steps, and the reward moves over them. Then only the other rows are events."""
    longest = _quantile(steps.lengths, 0.99)
    timed = np.abs(steps.lengths - longest) < _STRAY * longest
    on_time = steps.lengths @ timed > _TIMED * steps.lengths.sum()
    return bool(on_time and np.mean(steps.moves[timed, -1] != 0) > 0.5 and _is_continuous(steps))


def _is_continuous(steps: StepSample) -> bool:
    """Whether the reward takes many values."""
    some = steps.levels[:512, -1]
    return 2 * len(np.unique(some)) > len(some)


def _seldom_repeats(steps: StepSample) -> bool:
    """Whether a row repeats far less often than even independent draws would. Snapshots repeat more often."""
    keys = np.zeros(len(steps.lengths), np.int64)
    for column in steps.levels.T:
        keys = np.unique(keys * len(keys) + np.unique(column, return_inverse=True)[1], return_inverse=True)[1]
    counts = np.bincount(keys)
    by_chance = counts @ (counts - 1) / len(keys)
    repeats = ~steps.moves.any(axis=1)
    return bool(repeats.sum() < min(by_chance / 4, by_chance - _Z * np.sqrt(by_chance)))


def _is_noise(steps: StepSample, stratum: Ints) -> bool:
    """Whether the reward's moves are noise around a smooth path, which does not shrink with the step either."""
    twice = ~np.isnan(steps.double_moves)
    once = np.mean(steps.moves[:, -1] ** 2)
    # Over two steps, white noise moves as far as over one. A walk moves twice as far, and a switch not at all.
    if not twice.any() or not 0.6 < np.mean(steps.double_moves[twice] ** 2) / once < 1.4:
        return False
    moving = np.flatnonzero(steps.moves[:, :-1].any(axis=0)).tolist()
    return once < steps.levels[:, -1].var() or all(_shrinkage(steps, i, stratum).is_under(_FLAT) for i in moving)
