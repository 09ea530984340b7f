"""The value of a state that moves in proportion to itself at every level, under a reward that is a straight line in it.

That value is r(0) / β plus a multiple of the state. Any freer fit finds such a path reverting, because it has never
been seen to leave its own range, and so values a growing price too low. The two are averaged, by the evidence that the
state reverts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftwise.bases.modes import FREE_DEGREE, Modes
from driftwise.bases.space import Space
from driftwise.evaluation.moments import Moments
from driftwise.evaluation.summary import Summary
from driftwise.evaluation.windows import Rule
from driftwise.maths.arrays import Floats

#: The squared t statistic of reversion at which the two weigh the same. One random walk in twenty passes 8.2
#: (Dickey and Fuller), and one in a hundred 11.8.
_REVERTS = 9.0
#: The states at which functions are matched. A few to each spline are enough.
_POINTS = 512
#: Where growth is within a standard error of the discount rate, the value has no useful upper bound. This sets one.
_LEAST_MARGIN = 0.2


class Trend(NamedTuple):
    coefficients: Floats
    #: [function, error]: how each of the errors in b − Aθ moves the coefficients.
    spread: Floats
    weight: float


def find_trend(summary: Summary, space: Space, modes: Modes, rule: Rule, moments: Moments, errors_of: Callable[[Floats], Floats]) -> Trend | None:
    """None if the log is not of this kind, or the space holds no such line. `errors_of` gives `Scores.errors` for a fit."""
    proportion = rule.proportion
    if proportion is None or proportion.intercept is None or summary.deaths:
        return None
    states = summary.sample[:: len(summary.sample) // _POINTS + 1]
    x = states[:, proportion.column] / proportion.high
    weights = 1 / np.maximum(x, proportion.low / proportion.high)
    given = (space.matrix(states) * weights).T

    def matched(values: Floats, degree: int) -> Floats:
        smooth = modes.rotation[:, modes.degree <= degree]
        return smooth @ np.linalg.lstsq(given @ smooth, values * weights, rcond=None)[0]

    constant, slope, bend = matched(x**0, 1), matched(x, 1), matched(x * np.log(x), 2 * FREE_DEGREE)
    fall = slope @ moments.matrix @ slope
    # A state that grew faster than the discount has no such value.
    if not (fall > 0 and np.allclose(given @ slope, x * weights) and np.allclose(given @ constant, weights)):
        return None
    base = constant * proportion.intercept / rule.beta
    multiple = slope @ (moments.vector - moments.matrix @ base) / fall
    coefficients = base + multiple * slope
    errors = errors_of(coefficients)
    # If the state reverts, it grows less at high levels, and the residuals fall with its logarithm.
    along, across = errors @ slope, errors @ bend
    variance = across @ across - (across @ along) ** 2 / (along @ along + 1e-300)
    evidence = (bend @ (moments.vector - moments.matrix @ coefficients)) ** 2 / (abs(variance) + 1e-300)
    # The multiple is 1 / (β − growth), whose errors are larger upwards than its slope at the estimate says.
    skew = 1 / max(1 - np.linalg.norm(along) / abs(fall * multiple), _LEAST_MARGIN)
    return Trend(coefficients, np.outer(slope, along) * skew / fall, float(1 - np.tanh((evidence - _REVERTS) / 4)) / 2)
