"""Guards against a collocation that converges, with a tiny residual, to a wrong solution of H(V) = 0.

Two solutions that agree may miss the same feature, share a bubble, or be finite where the true value is not.
"""

import numpy as np

from driftwise.control.least_squares import normal_solver
from driftwise.core.arrays import Floats

# Halving or doubling these changes no answer on random problems. Without them, a process that drifts out of its range
# is valued wrongly by a factor of up to thousands.
#: Amplification up to this costs nothing. Past it, the error estimate grows in proportion.
_HARMLESS_AMPLIFICATION = 10
#: Past these, a solution is rejected: with up to three states, where a grid can take over, and with more.
_MAX_AMPLIFICATION, _MAX_AMPLIFICATION_PAST_GRID = 25, 100
#: Only the order of magnitude is needed.
_POWER_ITERATIONS = 4


def outgrows_discount(jacobian: Floats, beta: float) -> bool:
    """Whether x² grows as fast as exp(βt) under a linear drift with this Jacobian (d, d)."""
    return bool(2 * np.linalg.eigvals(jacobian).real.max() >= beta)


def amplification(rows: Floats, weights: Floats, at_test: Floats, beta: float) -> float:
    """How large a function can be at the test states for each unit of H / β that it shows at the collocation points.

    `rows` (m, n) is the linearised H at points with these `weights` (n,), and `at_test` (m, t) is the basis.
    The true equation allows about 1. Far more means that the points do not pin the solution down: a function
    that grows fast beyond them, like a price bubble, can be added unseen.
    """
    solve, values = normal_solver(rows), np.random.default_rng(0).normal(size=at_test.shape[1:])
    for _ in range(_POWER_ITERATIONS):
        values = solve(at_test @ (values / np.linalg.norm(values))) @ at_test
    return float(beta * np.sqrt(np.linalg.norm(values) * np.sum(weights**2) / len(values)))


def amplified(error: float, gain: float, few_states: bool) -> float:
    """An error estimate, allowing for an `amplification` of `gain`."""
    limit = _MAX_AMPLIFICATION if few_states else _MAX_AMPLIFICATION_PAST_GRID
    return error * max(gain / _HARMLESS_AMPLIFICATION, 1) if gain < limit else np.inf
