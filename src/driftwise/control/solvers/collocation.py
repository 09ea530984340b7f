"""Least-squares collocation on polynomials of rising degree, over a rising margin, until two in a row agree."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.bases.families import Basis, Polynomial
from driftwise.bases.function import Function
from driftwise.control.checks.convergence import MAX_ERROR, WARN_ERROR, ConvergenceError, value_scale
from driftwise.control.checks.false_roots import amplification, amplified, outgrows_discount
from driftwise.control.solvers.base import Outcome, Task
from driftwise.control.solvers.equations import Equations, Iterate
from driftwise.control.solvers.points import LinearProcess, scatter
from driftwise.logs.domain import box_domain

#: By the number of states. They rise by two at least, because a symmetric problem gains nothing from an odd degree.
_DEGREES = {1: (2, 6, 10, 16, 24, 34, 46), 2: (2, 6, 10, 14, 18, 24, 30), 3: (2, 4, 6, 8, 11, 14, 18)}
_DEGREES_OF_MANY_STATES = range(2, 20, 2)
#: Just enough for a quartic in 16 states (4,845), and a sextic in nine (5,005).
_MAX_FUNCTIONS = 5100
#: The points are so many for each function, and some more; many more where noise must be averaged over them.
#: On random problems, half as many for each function move values by 4e-3, and twice as many by 6e-4.
_POINTS_PER_FUNCTION, _EXTRA_POINTS, _NOISY_POINTS = 4, 200, 6000
#: The margin round the range, in half-widths, grows with the degree, so that agreement tests the margin too.
#: Halving or doubling either moves values by 2e-3 at most.
_MARGIN, _MARGIN_PER_DEGREE = 0.05, 0.015
#: A given basis cannot grow, so it is solved over these two margins.
_BASIS_MARGINS = (0.3, 0.15)
#: Newton's method stops at this share of the tolerance; and at this error in the first stage, which is only a guide.
#: Doubling either moves values by 1e-4 at most.
_NEWTON_SHARE, _FIRST_ACCURACY = 0.1, 0.01
#: Two solutions this far apart need no closer look.
_FAR_APART = 4 * MAX_ERROR
#: A quadratic counts as exact if its largest residual is below this share of β times the value's scale.
_EXACT = 3e-4
#: The last change is scaled by this many times the fall in the residual, but to no less than this share.
#: Stricter settings of either move values by less than the tolerance.
_RESIDUAL_SAFETY, _LEAST_SHARE = 4, 0.1
#: The error is at least this share of residual / β, which is the error if the residual never changes sign.
_RESIDUAL_SHARE = 0.03
#: Refinement has stalled if a stage with more functions than this leaves this share of the last error.
_COSTLY, _STALLED = 600, 0.7
#: With a solver to fall back on, a rejected stage with more functions than this is the last.
_COSTLY_WITH_FALLBACK = 200


class Stage(NamedTuple):
    """The solution in one space."""

    equations: Equations
    solved: Iterate
    outcome: Outcome


@dataclass(frozen=True)
class Collocation:
    """For a smooth value in any number of states. With `has_fallback`, it gives up sooner."""

    basis: Basis | None = None
    has_fallback: bool = False

    def solve(self, task: Task) -> Outcome | None:
        stage = self.best_stage(task)
        return stage.outcome if stage else None

    def best_stage(self, task: Task) -> Stage | None:
        """Refine until the answer settles, or stops improving."""
        best, errors = None, []
        with suppress(ConvergenceError):  # An overflow at one degree leaves the ones before it standing.
            for stage in self._stages(task):
                errors.append(stage.outcome.error)
                if self.basis or errors[-1] <= min(errors):
                    best = stage
                if not self.basis and (errors[-1] <= task.tolerance or self._stalled(errors, stage)):
                    break
        return best

    def _stalled(self, errors: list[float], stage: Stage) -> bool:
        """Whether two refinements have failed to halve the error; or, with no fallback, have doubled it."""
        if len(errors) < 3:
            return False
        size = stage.equations.space.size
        if self.has_fallback:
            return errors[-1] > errors[-3] / 2 or (size > _COSTLY_WITH_FALLBACK and errors[-1] == np.inf)
        good_enough = size > _COSTLY and errors[-1] > _STALLED * errors[-2] and min(errors) < WARN_ERROR
        return good_enough or errors[-1] > 2 * errors[-3]

    def _plan(self, d: int) -> list[tuple[Basis, float]]:
        """The basis and margin of each stage. The first is a quadratic, which shows where the process goes."""
        degrees = [n for n in _DEGREES.get(d, _DEGREES_OF_MANY_STATES) if math.comb(n + d, n) <= _MAX_FUNCTIONS]
        plan: list[tuple[Basis, float]] = [(Polynomial(n), _MARGIN + _MARGIN_PER_DEGREE * n) for n in [2, *degrees]]
        return plan if self.basis is None else [plan[0], *((self.basis, margin) for margin in _BASIS_MARGINS)]

    def _stages(self, task: Task) -> Iterator[Stage]:
        """Ever finer solutions, each starting from the last."""
        hamiltonian, problem, rng = task.hamiltonian, task.hamiltonian.problem, np.random.default_rng(task.seed)
        process, last, sweeps = LinearProcess.still(problem.dimension), None, 0
        for basis, margin in self._plan(problem.dimension):
            count = _POINTS_PER_FUNCTION * basis.space(box_domain(problem.state_range)).size
            count += _EXTRA_POINTS if hamiltonian.dynamics.exact or last is None else _NOISY_POINTS
            points = scatter(hamiltonian, process, count, margin, rng)
            equations = Equations(hamiltonian, basis.space(box_domain(points.box)), points, task.progress)
            if last is None:
                solved = equations.newton(equations.implicit_flow(), _FIRST_ACCURACY)
            else:
                solved = equations.newton(equations.sweep(equations.project(last)), _NEWTON_SHARE * task.tolerance)
            process, sweeps = LinearProcess.fitted(problem, points, solved.policy.local), sweeps + equations.sweeps
            error = np.inf if last is None else self._error(task, equations, solved, process, last)
            last, both = Function(equations.space, solved.coefficients), np.vstack([points.box, problem.state_range])
            reach = np.array([both.min(axis=0), both.max(axis=0)])
            yield Stage(equations, solved, Outcome(last, "newton", error, sweeps, reach))

    def _error(
        self, task: Task, equations: Equations, solved: Iterate, process: LinearProcess, last: Function
    ) -> float:
        """How far a solution moved from the last, adjusted by its residual and by how well the points pin it down."""
        hamiltonian, test, beta = task.hamiltonian, task.test_states, task.hamiltonian.discount
        function = Function(equations.space, solved.coefficients)
        values = function.value(test)
        scale = value_scale(values)
        error = np.abs(values - last.value(test)).max() / scale
        if not error < _FAR_APART:
            return float(error)
        if outgrows_discount(process.matrix, beta):
            return np.inf
        if self.basis is None and function.space.size == last.space.size:
            # A second quadratic counts only if it solves the equation exactly, as in a linear-quadratic problem.
            exact = np.abs(solved.residual).max() < _EXACT * beta * scale
            return max(error, hamiltonian.residual(function, test) / beta / scale) if exact else np.inf
        if hamiltonian.dynamics.exact:
            residual = hamiltonian.residual(function, test)
            if self.basis is None:  # The change is the coarser solution's error.
                ratio = residual / (hamiltonian.residual(last, test) + 1e-300)
                error *= np.clip(_RESIDUAL_SAFETY * ratio, _LEAST_SHARE, 1)
            error = max(error, _RESIDUAL_SHARE * residual / beta / scale)
        gain = amplification(solved.rows, equations.weights, equations.space.matrix(test), beta)
        return amplified(float(error), gain, few_states=test.shape[1] in _DEGREES)
