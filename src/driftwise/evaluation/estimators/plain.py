"""The plain estimator: Mou's equation 14, with a sandwich covariance over blocks of the log."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.families import Basis
from driftwise.bases.layout import layout_for
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.evaluation.checks.witness import FEW_RUNGS, witness_for
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.estimators.moments import gather_moments
from driftwise.evaluation.estimators.scores import gather_scores
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.between.windows import Rule

#: The error bars come from about this many rows, which fill every block many times over.
SCORE_ROWS = 500_000
#: Below this reciprocal condition number, a solution would have under three good digits.
_SINGULAR = 1e-13
#: The penalty that then fills in, as a share of the diagonal: a hundred times the above, to be clear of it.
_FILL = 1e-11


@dataclass(frozen=True)
class PlainLSTD:
    basis: Basis
    order: int
    is_fixed = True

    def __call__(self, log: TrainingLog) -> tuple[EstimatedFunction, Estimate]:
        data, summary, space = log.data, log.summary, self.basis.space(log.summary.domain)
        # Dropping only the short windows that end without a terminal row would select on the future.
        rule = Rule(log.beta, self.order, log.spacing, partial=summary.terminals > 0).feasible(summary)
        layout = layout_for(space, len(data))
        moments = gather_moments(data, layout, rule)
        solve = _solver(moments.matrix, space)
        coefficients = solve(moments.vector[:, None])[:, 0]
        witness = witness_for(summary, space, coefficients, moments, FEW_RUNGS)
        scores = gather_scores(data, layout, rule, coefficients, moments.centre, None, SCORE_ROWS, witness)
        spread = solve(scores.errors().T) * np.sqrt(moments.windows / max(scores.total("windows"), 1))
        estimate = Estimate(space, rule, coefficients, spread, scores, moments.centre, space.size)
        return estimate.function(log.fences), estimate


def _solver(matrix: Floats, space: Space) -> Callable[[Floats], Floats]:
    """A function that gives A⁻¹B, for columns B.

    Where A is singular, as when a stretch of the range holds no data, it gives the solution that changes
    least between neighbouring splines. That is a faint penalty, whose pull on everything that the data does
    determine is removed by iterative refinement.
    """
    size = np.maximum(np.abs(np.diag(matrix)), 1e-8 * np.abs(matrix).max(axis=1))
    if size.min() > 0:
        solve, condition = _factor(matrix, size)
        if condition > _SINGULAR:
            return solve
    left, right = space.neighbours().T
    penalised, pull = matrix.copy(), _FILL * size.mean()
    np.add.at(
        penalised,
        (np.r_[left, right, left, right], np.r_[left, right, right, left]),
        np.repeat([pull, -pull], 2 * len(left)),
    )
    size = np.maximum(np.abs(np.diag(penalised)), size)
    size[size == 0] = 1.0
    rough = _factor(penalised + np.diag(_FILL * size), size)[0]

    def refined(columns: Floats) -> Floats:
        solution = rough(columns)
        for _ in range(2):
            solution += rough(columns - matrix @ solution)
        return solution

    return refined


def _factor(matrix: Floats, size: Floats) -> tuple[Callable[[Floats], Floats], float]:
    """An LU solver, and the reciprocal condition number once the functions are scaled alike."""
    scale = 1 / np.sqrt(size)[:, None]
    scaled = matrix * scale * scale.T
    factors, pivots, failed = lapack.dgetrf(scaled)
    condition = 0.0 if failed else lapack.dgecon(factors, np.abs(scaled).sum(axis=0).max())[0]
    return lambda columns: scale * lapack.dgetrs(factors, pivots, scale * columns)[0], condition
