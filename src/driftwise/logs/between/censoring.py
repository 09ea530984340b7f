"""Unfinished steps. A recording that stops is likelier to cut a long step than a short one, such as a fatal one.

Leaving them out therefore biases the value. Let G(a) be the chance that a step is watched up to the age a, and m(a) a
guess at its residual δ, given that it has lasted so long. Each step's equation becomes

    δ / G(Δ) − ∫ m d(1 / G) if it finished,        m(a) / G(a) − ∫ m d(1 / G) if it was cut at the age a

which is right if either G or m is (augmented inverse-probability weighting). The guess is linear in the row's value
and its rate: m(a) = (1 − exp(−a) left₁) rate / β − (1 − exp(−a) left₀) V. With left = 1 the state is simply carried to
the end, which is exact for a jump process. Everything is within a stratum, and lengths are βΔ.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Array, Floats, Ints
from driftwise.core.compiled import frozen, kernel
from driftwise.logs.between.step_counts import StepCounts, bins_for
from driftwise.logs.steps import CENSORED, DEAD, LIVE, LOST, NONE

#: Larger weights would add more variance than they remove bias.
_MOST_WEIGHT = 5.0
#: The last hazard comes from at least this many steps, and this share of the time watched. More would hide a hazard
#: that is still falling, and less would make it noisy.
_LEAST_AT_RISK, _TAIL_SHARE = 20, 0.02
#: A steady hazard also takes this share of the time for each share of the value that rests on it. That falls to
#: nothing where the logarithm of the oldest steps' hazard is this far from the mean.
_WIDER = 0.5
#: The shares of the time watched at which a step's age is cut, to test for a constant hazard; and the chi-squared
#: that three degrees of freedom pass once in a hundred times.
_AGE_CUTS, _AGEING = (0.3, 0.6, 0.85), 11.3
#: Enough bisections of a logarithm to leave a millionth of it.
_HALVINGS = 26
#: With fewer live rows than this for each death, the value is nearly all earned before the next row.
_FEW_LIVE = 0.1
#: A relative error of the last hazard past this would take the interval beyond all that is possible.
_MOST_ERROR = 2.0
#: A hazard is rising if the oldest steps finish this many standard errors too often.
_RISING = 3.0


class Between(Enum):
    """What the state does between rows."""

    STILL = auto()
    #: It stands still, and some rows only repeat it. A row that falls due then promises nothing.
    HEARTBEATS = auto()
    MOVING = auto()


class Censoring(NamedTuple):
    """Tables by [stratum, bin]. Where there is an axis before those, it runs over V and the rate."""

    first: int
    #: 1 / G.
    weights: Floats
    left: Floats
    #: −∫ m d(1 / G), as coefficients of −V and of rate / β.
    carried: Floats
    #: [V or rate, stratum]: the whole equation of a step that was cut at an unknown age. None if the ends are known.
    lost: Floats | None = None
    #: [stratum]: a relative standard error that more rows would not reduce, in the steps from some length on. It
    #: is in the cut ones if it is positive, as when more would yet finish, and else in those that finished.
    error: Floats | None = None
    error_from: Floats | None = None
    #: If the hazard is still rising at the oldest ages: the largest discounted share of a stratum that outlasts them.
    unseen: float = 0.0
    #: [outcome]: what makes up for the steps that ended at a dropped row, or at an end that was left empty.
    factors: Floats = np.ones(NONE + 1)

    def weigh(
        self,
        strata: Ints,
        lengths: Floats,
        outcomes: Array,
        levels: Floats,
        mass: Floats,
        discount: Floats,
        gain: Floats,
    ) -> None:
        """Turn each step's mass, discount and gain into the equation above. `levels` are the rates over β."""
        bins = bins_for(lengths, self.first, self.weights.shape[1])
        weights, left, carried = map(frozen, (self.weights, self.left, self.carried))
        lost = frozen(np.zeros((0, 0)) if self.lost is None else self.lost)
        _weigh(
            strata, bins, lengths, outcomes, levels, weights, left, carried, lost, self.factors, mass, discount, gain
        )

    def guess_error(self, strata: Ints, lengths: Floats, outcomes: Array) -> Floats | None:
        """For each step, the relative error of what was guessed about it."""
        if self.error is None or self.error_from is None:
            return None
        error = self.error.take(strata)
        return error * ((outcomes > DEAD) == (error > 0)) * (lengths >= self.error_from.take(strata))


@kernel
def _weigh(
    strata: Ints,
    bins: Ints,
    lengths: Floats,
    outcomes: Array,
    levels: Floats,
    weights: Floats,
    left: Floats,
    carried: Floats,
    lost: Floats,
    factors: Floats,
    mass: Floats,
    discount: Floats,
    gain: Floats,
) -> None:
    for k in range(len(strata)):
        at, age, outcome = np.uintp(strata[k]), np.uintp(bins[k]), outcomes[k]
        weight, of_value, of_rate = weights[at, age], carried[0, at, age], carried[1, at, age]
        if outcome > DEAD:
            if len(lost) and outcome != NONE:
                of_value, of_rate = lost[0, at], lost[1, at]
            elif outcome == CENSORED:
                of_value += weight * (1 - np.exp(-lengths[k]) * left[0, at, age])
                of_rate += weight * (1 - np.exp(-lengths[k]) * left[1, at, age])
            weight = 0.0
        factor = factors[outcome]
        mass[k], discount[k] = factor * (weight + of_value), factor * weight * discount[k]
        gain[k] = factor * (weight * gain[k] + of_rate * levels[k])


def fit_censoring(steps: StepCounts, between: Between, broken: int, blank: float | None, rates: bool) -> Censoring:
    """Of the LOST steps, `broken` ended at a row that was dropped. Those are a random share of the LIVE ones.

    Where ends are known, there are `blank` empty ones for each, which are taken to be like it; else that is None.
    An unfinished step's reward is known if the rewards are `rates`.
    """
    counts = steps.counts.sum(axis=1)
    factors = np.array([1 + broken / max(counts[:, LIVE].sum(), 1), 1, 1 + (blank or 0), 1, 1])
    cut, lost = counts[:, CENSORED], counts[:, LOST]
    stopped = np.maximum(lost - counts[:, :LOST] @ (factors[:LOST] - 1), 0)
    whole = StepCounts(steps.counts * factors[:-1], steps.lengths * factors[:-1], steps.first)
    whole.counts[:, 0, LOST] = stopped
    censoring = (_with_unknown_ends if blank is None else _with_known_ends)(whole, between)._replace(factors=factors)
    if censoring.lost is None:
        return censoring
    unseen = censoring.lost * (stopped + cut) / np.maximum(lost + cut, 1)
    return censoring._replace(lost=unseen * rates, carried=censoring.carried * rates)


def _with_known_ends(steps: StepCounts, between: Between) -> Censoring:
    """Kaplan–Meier weights. Unless the state is moving between rows, a constant hazard needs none."""
    seen, expected = _by_age(steps)
    if between is not Between.MOVING and np.sum((seen - expected) ** 2 / (expected + 1)) <= _AGEING:
        ones = np.ones((2, len(steps.counts), 2))
        return Censoring(steps.first, ones[0], ones, 0 * ones)
    starts, finished, bins = steps.starts, steps.finished, np.arange(steps.counts.shape[1])
    cut = steps.counts[..., CENSORED] + steps.counts[..., LOST]
    at_risk = np.maximum(_from_here_on(finished + cut), 1)
    before = np.where(bins > 0, 0.5, 1.0)  # The share of a bin's steps that finish before its cuts. Ties all do.
    watched = np.maximum(_until_here(1 - cut / np.maximum(at_risk - before * finished, 1)), 1e-3)
    weights = 1 / (watched[:, :-1] * (1 - (1 - before) * cut / at_risk))

    # The oldest steps share a constant hazard, which stands for all the ages that nobody was watched to.
    time = _time_watched(steps)
    later = _from_here_on(time)
    first, change = _tail_start(at_risk, later, _TAIL_SHARE), np.log((seen[-1] + 1) / (expected[-1] + 1))
    outlasting = np.prod(1 - finished / at_risk * (bins < first), axis=1, keepdims=True) * np.exp(-starts[first])
    first = _tail_start(at_risk, later, _TAIL_SHARE + outlasting * max(_WIDER - abs(change), 0))
    tail, ends = bins >= first, steps.finished_lengths
    ages = np.array([ends, steps.lengths[..., CENSORED] / np.maximum(cut, 1)])
    decays = np.sum(np.exp(np.minimum(starts[first] - ages, 0)) * [finished, cut] * tail, axis=2, keepdims=True)
    count = np.sum((finished + cut) * tail, axis=1, keepdims=True) + 1e-9
    weights = np.where(tail, count / (count - decays[1]) / np.take_along_axis(watched, first, 1), weights)
    beyond = decays[0] / (count - decays[1]) * np.exp(-starts[first])

    hazards = steps.counts[..., : DEAD + 1] / at_risk[..., None] * ~tail[..., None]
    left = _left(hazards, ends, starts, beyond, between)
    left = np.take_along_axis(left, np.minimum(bins, first)[None], 2)
    # The hazard may go on changing as it has. It took half the ages watched to get from its mean to that of the oldest
    # steps, and the rest of a step is on average half over.
    last, oldest = (np.sum(finished * tail, axis=1) + 1) / np.sum(time * tail + 1e-300, axis=1), starts[first[:, 0]]
    rising = seen[-1] > expected[-1] + _RISING * np.sqrt(expected[-1])
    unseen = rising * np.max(outlasting * np.sum(cut * tail, axis=1, keepdims=True) / count)
    error = np.clip(change / ((last + 1) * oldest + 1e-300), -_MOST_ERROR, _MOST_ERROR)
    return Censoring(steps.first, weights, left, _carried(weights, left, starts), None, error, oldest, float(unseen))


def _tail_start(at_risk: Floats, later: Floats, share: Floats | float) -> Ints:
    """(strata, 1): the last bin with enough steps at risk, and that share of the time watched still to come."""
    thin = (at_risk < _LEAST_AT_RISK) | (later < share * later[:, :1])
    return np.argmax(np.column_stack([thin[:, 2:], np.ones(len(thin), bool)]), axis=1)[:, None] + 1


def _with_unknown_ends(steps: StepCounts, between: Between) -> Censoring:
    """A recording is as likely to stop at one moment of a step as at another, so G(a) = 1 − ca.

    Each stratum's c makes its weights add up to the steps begun. Where too few finish for that, an unfinished step is
    carried for half a usual one instead. If the state is moving between rows, deaths cannot stand in for survivors.
    """
    starts, finished, ends = steps.starts, steps.finished, steps.finished_lengths
    unfinished = steps.counts[..., CENSORED:].sum(axis=(1, 2))
    able = (steps.counts[..., LIVE] if between is Between.MOVING else finished) * (ends > 0)
    enough = (_MOST_WEIGHT - 1) * able.sum(axis=1) > unfinished

    def weighed(c: Floats, lengths: Floats) -> Floats:
        return 1 / np.maximum(1 - c[:, None] * lengths, 1 / _MOST_WEIGHT)

    used = finished.any(axis=0)
    low = np.log((unfinished + 1e-3) / (finished.sum(axis=1) + unfinished + 1) / ends.max())
    high = np.full(len(low), -np.log(ends[ends > 0].min()))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        over = np.sum(finished[:, used] * (weighed(np.exp(middle), ends[:, used]) - 1), axis=1) > unfinished
        low, high = np.where(over, low, middle), np.where(over, middle, high)
    weights = weighed(np.exp(low) * enough * (unfinished > 0), np.where(finished > 0, ends, starts))

    shares = steps.counts[..., : DEAD + 1] * weights[..., None]
    hazards = shares / np.maximum(_from_here_on(shares.sum(axis=2)), 1)[..., None]
    left = _left(hazards, ends, starts, 0.0, between)
    carried = _carried(weights, left, starts)
    wait = np.sum(able * ends**2) / (2 * np.sum(able * ends) + 1e-300)
    lost = np.where(enough, -np.sum(finished * carried, axis=2) / np.maximum(unfinished, 1), -np.expm1(-wait))
    # A constant hazard of stopping is as plausible. Where a share p of the steps are cut, that would change their
    # length by about p (1 + 5 cv²) / 6 (1 − p)², for finished steps with the coefficient of variation cv.
    count, total, square = (np.sum(able * ends**power, axis=1) + 1e-150 for power in range(3))
    variation = np.clip(square * count / total**2 - 1, 0, 1)
    share = unfinished / (finished.sum(axis=1) + unfinished + 1)
    return Censoring(
        steps.first, weights, left, carried, lost, share / (1 - share) ** 2 * (1 + 5 * variation) / 6, 0 * share
    )


def _time_watched(steps: StepCounts) -> Floats:
    """[stratum, bin]: the time for which steps were watched at each age."""
    ending, starts = steps.counts.sum(axis=2), steps.starts
    passing = (_from_here_on(ending) - ending) * np.diff(starts, append=starts[-1])
    return np.maximum(steps.lengths.sum(axis=2) - ending * starts + passing, 0)


def _by_age(steps: StepCounts) -> tuple[Floats, Floats]:
    """How many steps finished in each of four ranges of age, and how many would at a constant hazard, ties aside."""
    watched, finished = _time_watched(steps)[:, 1:], steps.finished[:, 1:]
    shares = watched / (watched.sum(axis=1, keepdims=True) + 1e-300)
    ages = np.searchsorted(_AGE_CUTS, np.cumsum(shares, axis=1) - shares).ravel()
    seen, expected = (np.bincount(ages, n.ravel()) for n in (finished, shares * finished.sum(axis=1, keepdims=True)))
    return seen * 1.0, expected * 1.0


def _left(hazards: Floats, ends: Floats, starts: Floats, beyond: Floats | float, between: Between) -> Floats:
    """The guess at each age, from the `hazards` of [stratum, bin, LIVE or DEAD].

    `beyond` is the mean discount of the steps that outlast those.
    """
    if between is Between.MOVING:
        return _left_while_moving(hazards[..., DEAD], ends, starts)
    # What follows a live row does not depend on the wait for it. So the guess falls as a quiet customer grows likelier
    # to have left, and rises as a renewal falls due.
    running = _until_here(1 - hazards.sum(axis=2))
    live, dead = running[:, :-1] * np.exp(-ends) * np.moveaxis(hazards, 2, 0)
    dead_end = live.sum(axis=1, keepdims=True) < _FEW_LIVE * dead.sum(axis=1, keepdims=True)
    live, dead = _from_here_on(live + dead * dead_end), _from_here_on(dead * ~dead_end)
    share = live[:, :1] / (live[:, :1] + dead[:, :1] + 1e-300)
    live, dead = live + running[:, -1:] * beyond * share, dead + running[:, -1:] * beyond * (1 - share)
    reached = running[:, :-1] * np.exp(-starts) + 1e-150
    value = live / (reached * live[:, :1] + 1e-300)
    left = np.array([value, value * (1 - dead[:, :1]) + dead / reached])
    return np.minimum(left, 1.0) if between is Between.HEARTBEATS else left


def _left_while_moving(deaths: Floats, ends: Floats, starts: Floats) -> Floats:
    """For a state that moves unseen: residuals average zero, so the survivors have gained what the dead have lost."""
    alive = _until_here(1 - deaths)[:, :-1]
    dying = alive * deaths * (alive > 1 / _MOST_WEIGHT)
    lost = np.array([dying, dying * -np.expm1(-ends)])
    lost = np.cumsum(lost, axis=2) - lost
    return (1 + lost / np.maximum(1 - lost[0], 1 / _MOST_WEIGHT)) * np.exp(np.minimum(starts, 100))


def _carried(weights: Floats, left: Floats, starts: Floats) -> Floats:
    return -np.cumsum(np.diff(weights, prepend=1.0) * (1 - np.exp(-np.minimum(starts, 100)) * left), axis=2)


def _from_here_on(values: Floats) -> Floats:
    return np.cumsum(values[:, ::-1], axis=1)[:, ::-1]


def _until_here(factors: Floats) -> Floats:
    """The products of the factors before each bin, and of all."""
    return np.column_stack([np.ones(len(factors)), np.cumprod(factors, axis=1)])
