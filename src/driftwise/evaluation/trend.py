"""The value of a state that moves in proportion to itself at every level, under a reward that is a straight line in it.

That value is r(0) / β plus a multiple of the state. Any freer fit finds such a path reverting, because it has never
been seen to leave its own range, and so values a growing price too low. This one competes with the ladder.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from driftwise.bases.modes import Modes
from driftwise.bases.space import Space
from driftwise.evaluation.moments import Moments
from driftwise.evaluation.smoothing import PRICE, noise_root
from driftwise.evaluation.summary import Summary
from driftwise.evaluation.windows import Rule
from driftwise.maths.arrays import Floats

#: On a random walk, the freedom to revert takes up to 8 off the misfit by chance (Dickey and Fuller), where it would
#: take 4 on a settled state. The trend is given that difference, and as much again for the curves beyond a line.
_REBATE = 8.0


@dataclass(frozen=True)
class Trend:
    coefficients: Floats
    #: An error e in b − Aθ moves the coefficients by (slope · e) direction.
    slope: Floats
    direction: Floats

    @classmethod
    def fitted(cls, summary: Summary, space: Space, modes: Modes, rule: Rule, moments: Moments) -> "Trend | None":
        """None if the log is not of this kind, or the space holds no such line."""
        proportion = rule.proportion
        if proportion is None or proportion.intercept is None or summary.deaths:
            return None
        states, lines = summary.thinned(), modes.rotation[:, modes.degree <= 1]
        states = states[:: len(states) // 256 + 1]
        wanted = np.column_stack([np.ones(len(states)), states[:, proportion.column] / proportion.high])
        given = space.matrix(states).T @ lines
        mixing = np.linalg.lstsq(given, wanted, rcond=None)[0]
        if not np.allclose(given @ mixing, wanted, atol=1e-6):
            return None
        base, slope = lines @ mixing[:, 0] * proportion.intercept / rule.beta, lines @ mixing[:, 1]
        fall = slope @ moments.matrix @ slope
        if not fall > 0:  # The state grew faster than the discount. That says nothing yet of whether it reverts.
            return None
        direction = slope / fall
        return cls(base + slope @ (moments.vector - moments.matrix @ base) * direction, slope, direction)

    def weight(self, moments: Moments, modes: Modes, noise: Floats, cost: float) -> float:
        """Its Akaike weight against a rival of that `cost`. `noise` is in terms of the modes."""
        leftover = (moments.vector - moments.matrix @ self.coefficients) @ modes.rotation
        misfit = np.sum(solve_triangular(noise_root(noise), leftover, lower=True) ** 2)
        return float(1 - np.tanh((misfit + PRICE - _REBATE - cost) / 4)) / 2
