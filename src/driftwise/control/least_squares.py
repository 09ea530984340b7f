"""Least squares by the normal equations, for a matrix `rows` (m, n) of m functions at n points."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from driftwise.control.checks.convergence import ConvergenceError
from driftwise.core.arrays import Floats

#: Shares of each diagonal entry, and of the largest, that are added to it. Both are near the rounding in the products.
_RIDGE, _RIDGE_FLOOR = 1e-12, 1e-18


def least_squares(rows: Floats, target: Floats) -> Floats:
    """θ with θ·rows ≈ target."""
    return normal_solver(rows)(rows @ target)


def normal_solver(rows: Floats) -> Callable[[Floats], Floats]:
    """b ↦ (rows rowsᵀ)⁻¹ b. A faint ridge leaves alone the combinations that the points cannot see."""
    square = rows @ rows.T
    diagonal = np.einsum("ii->i", square)
    diagonal += _RIDGE * diagonal + _RIDGE_FLOOR * diagonal.max() + 1e-300
    if not np.isfinite(diagonal).all():
        raise ConvergenceError("the value overflowed")
    return partial(cho_solve, cho_factor(square.T, overwrite_a=True, check_finite=False), check_finite=False)
