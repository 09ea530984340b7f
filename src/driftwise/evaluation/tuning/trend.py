"""The value of a state that wanders or grows without settling, under a reward that is a straight line in it.

Such a state moves alike at every level, or in proportion to its level, and its value then has one unknown. Any freer
fit finds the path reverting, because it has never been seen to leave its own range, and so values a growing price too
low. The two are averaged, by the evidence that the state reverts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftwise.bases.modes import FREE_DEGREE, Modes
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.evaluation.estimators.moments import Moments
from driftwise.evaluation.estimators.scores import Scores
from driftwise.logs.between.windows import Rule
from driftwise.logs.summary import Summary

#: The squared t statistic of reversion at which the two weigh the same. One random walk in five passes the first, and
#: one in twenty the second (Dickey and Fuller). What moves in proportion to itself is the likelier never to revert.
_REVERTS, _REVERTS_IN_PROPORTION = 4.5, 8.2
#: A state that has relaxed this many times has a squared t statistic of about half that, and leaves a trend no weight.
_SETTLED = 60
#: The states at which functions are matched. A few to each spline are enough.
_POINTS = 512
#: A line that misses by under this share of its slope's part is as good as exact, beside such a state's noise.
_STRAIGHT = 0.01
#: Where growth is within a standard error of the discount rate, the value has no useful upper bound. This sets one.
_LEAST_MARGIN = 0.2


def may_wander(scores: Scores) -> bool:
    """Whether a fit's value has crossed its own range so few times that the state may never settle."""
    crossings = scores.total("move2") / (2 * scores.total("value2") + 1e-300) * scores.total("windows")
    return crossings < _SETTLED and scores.hausman is not None and not scores.is_contradicted


class Trend(NamedTuple):
    coefficients: Floats
    #: [function, error]: how each of the errors in b − Aθ moves the coefficients.
    spread: Floats
    weight: float


def find_trend(
    summary: Summary, space: Space, modes: Modes, rule: Rule, moments: Moments, scores_of: Callable[[Floats], Scores]
) -> Trend | None:
    """None if the log is not of this kind, or the space holds no such line."""
    proportion, columns = rule.proportion, summary.domain.informative()
    if rule.spacing.kind == "amount" or summary.has_lumps or summary.deaths or not (proportion or len(columns) == 1):
        return None
    steps = summary.steps_sampled.take(slice(None, None, len(summary.sample) // _POINTS + 1))
    x = steps.levels[:, columns[0] if proportion is None else proportion.column]
    if proportion is None:
        x, weights = (x - summary.domain.mean[columns[0]]) / summary.domain.spread[columns[0]], np.ones(len(x))
    else:
        x, weights = x / proportion.high, proportion.high / np.maximum(x, proportion.low)
    terms, rewards = np.column_stack([weights, weights * x]), weights * steps.levels[:, -1]
    line = np.linalg.lstsq(terms, rewards, rcond=None)[0]
    if not np.std(rewards - terms @ line) < _STRAIGHT * abs(line[1]):
        return None
    given = (space.matrix(steps.states) * weights).T

    def matched(values: Floats, degree: int) -> Floats:
        smooth = modes.rotation[:, modes.degree <= degree]
        return smooth @ np.linalg.lstsq(given @ smooth, values * weights, rcond=None)[0]

    lines = np.column_stack([matched(x**0, 1), matched(x, 1)])
    # The unknown is the constant that a drift adds, or the multiple that growth does. The residuals of a state that
    # reverts fall with `level`.
    (constant, slope), (base, steepness) = lines.T, line / rule.beta
    if proportion is None:
        known, unknown, level = steepness * slope, constant, slope
    else:
        known, unknown, level = base * constant, slope, matched(x * np.log(x), 2 * FREE_DEGREE)
    fall = unknown @ moments.matrix @ unknown
    if not (fall > 0 and np.allclose(given @ lines, terms, atol=1e-6)):  # Growth past the discount has no such value.
        return None
    multiple = unknown @ (moments.vector - moments.matrix @ known) / fall
    scores = scores_of(known + multiple * unknown)
    along, across = (scores.errors() @ function for function in (unknown, level))
    variance = across @ across - (across @ along) ** 2 / (along @ along + 1e-300)
    excess = level @ (moments.vector - moments.matrix @ (known + multiple * unknown))
    evidence = excess**2 / (abs(variance) + 1e-300) - (_REVERTS if proportion is None else _REVERTS_IN_PROPORTION)
    weight = (1 - np.tanh(evidence / 4)) / 2  # Akaike's.
    # A multiple is 1 / (β − growth), whose errors are larger upwards than its slope at the estimate says.
    margin = 1.0 if proportion is None else max(1 - np.linalg.norm(along) / abs(fall * multiple), _LEAST_MARGIN)
    return Trend(known + multiple * unknown, np.outer(unknown, along) / (fall * margin), float(weight))
