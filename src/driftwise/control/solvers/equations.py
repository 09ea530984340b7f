"""H(V) = 0 at collocation points, for V in a space of functions, and Newton's method on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from driftwise.bases.function import Function
from driftwise.bases.space import Space
from driftwise.control.checks.convergence import value_scale
from driftwise.control.hamiltonian import Hamiltonian, Policy
from driftwise.control.least_squares import least_squares
from driftwise.control.solvers.points import Points
from driftwise.core.arrays import Floats
from driftwise.report.progress import Progress

#: The implicit flow's steps grow by this factor, from this many fastest time scales to this many horizons.
#: Halving or doubling them moves values by 1e-5 on random problems; slower growth takes a fifth more sweeps.
_STEP_GROWTH, _FIRST_STEP, _LAST_STEP = 1.8, 0.5, 4
#: Newton steps. Spaces with this many functions start close to their answer, and get fewer.
_MAX_STEPS, _LARGE, _MAX_STEPS_IF_LARGE = 25, 600, 5
#: The shares of a Newton step that are tried in turn. One that leaves this share of the residual is the last.
#: Halving the shorter two takes a tenth more sweeps.
_BACKTRACKING, _STALLED = (1, 0.4, 0.1), 0.97
#: Singular values below this share of the largest are rounding in the sums over points.
_RCOND = 1e-12


class Iterate(NamedTuple):
    """H (n,) at some coefficients (m,). Under the greedy policy it is linear in them, with these `rows` (m, n)."""

    coefficients: Floats
    residual: Floats
    rows: Floats
    policy: Policy


@dataclass(eq=False)
class Equations:
    """Arrays have a column per point, live ones first, and are scaled by the points' weights."""

    hamiltonian: Hamiltonian
    space: Space
    points: Points
    progress: Progress
    sweeps: int = 0

    @cached_property
    def weights(self) -> Floats:
        return np.append(self.points.weights, np.ones(len(self.points.boundary)))

    @cached_property
    def values(self) -> Floats:
        return self.space.matrix(self.points.all) * self.weights

    def project(self, function: Function) -> Floats:
        """The coefficients that best match a function at the points."""
        return least_squares(self.values, function.value(self.points.all) * self.weights)

    def sweep(self, coefficients: Floats, start: Floats | None = None) -> Iterate:
        """Evaluate H, looking for the best actions from `start` (n, k)."""
        hamiltonian, x = self.hamiltonian, self.points.interior
        dynamics, fastest_rate, n = hamiltonian.dynamics, hamiltonian.structure.fastest_rate, len(x)
        problem = dynamics.problem
        derivatives = hamiltonian.derivatives(Function(self.space, coefficients), x)
        policy = hamiltonian.policy(x, derivatives, start)
        offset = policy.local.reward.copy()
        if dynamics.lookahead and hamiltonian.temperature:  # Its stencil sees only the mean action.
            at_mean = dynamics.local(x, policy.mean[None])
            offset = derivatives.rate(policy.local) - derivatives.rate(at_mean)[0]
            offset += at_mean.reward[0]
        points, weights = dynamics.stencil(x, policy.mean, policy.local, fastest_rate)
        rows = self.values * -fastest_rate  # On the boundary, V is pulled to the payoff at that rate.
        rows[:, :n] = self.values[:, :n] * weights[0]
        for later, weight in zip(points[1:].clip(*problem.wall_range), weights[1:], strict=True):
            stopped = problem.stopped(later)
            offset[stopped] += weight * problem.payoffs(later[stopped])
            self.space.add_matrix(rows, later, weight * self.points.weights * ~stopped)
        offset = np.append(offset, fastest_rate * problem.payoffs(self.points.boundary)) * self.weights
        self.sweeps += 1
        self.progress(f"{self.space.size:,} functions, sweep {self.sweeps}")
        return Iterate(coefficients, offset + coefficients @ rows, rows, policy)

    def implicit_flow(self) -> Iterate:
        """Follow the flow from V = 0 in ever longer implicit steps, which finds the stable solution among the roots."""
        now = self.sweep(np.zeros(self.space.size))
        step = _FIRST_STEP / self.hamiltonian.structure.fastest_rate
        while step < _LAST_STEP / self.hamiltonian.discount:
            change = self._correction(self.values / step - now.rows, now.residual)
            now, step = self.sweep(now.coefficients + change, now.policy.best), _STEP_GROWTH * step
        return now

    def newton(self, now: Iterate, tolerance: float) -> Iterate:
        """Policy iteration, each step shortened until the residual falls."""
        for _ in range(_MAX_STEPS if self.space.size < _LARGE else _MAX_STEPS_IF_LARGE):
            change = self._correction(now.rows, -now.residual)
            if np.abs(change @ self.values).max() < tolerance * value_scale(now.coefficients @ self.values):
                return now._replace(coefficients=now.coefficients + change, residual=now.residual + change @ now.rows)
            for share in _BACKTRACKING:
                trial = self.sweep(now.coefficients + share * change, now.policy.best)
                gain = self._misfit(trial) / self._misfit(now)
                if gain < 1:
                    now = trial
                    break
            if gain > _STALLED:
                break
        return now

    def _correction(self, rows: Floats, target: Floats) -> Floats:
        """Least squares; or, as noise in the rows would bias that, LSTD's equations with ψ as the instrument."""
        if self.hamiltonian.dynamics.exact:
            return least_squares(rows, target)
        return np.linalg.lstsq(self.values @ rows.T, self.values @ target, rcond=_RCOND)[0]

    def _misfit(self, iterate: Iterate) -> float:
        """The size of what `_correction` drives to zero."""
        residual = iterate.residual if self.hamiltonian.dynamics.exact else self.values @ iterate.residual
        return float(np.linalg.norm(residual)) + 1e-300
