"""H(V) = 0 on a cloud of points, for V in a space of functions: Newton's method and the explicit flow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from driftwise.bases.function import Function
from driftwise.bases.space import Space
from driftwise.control.cloud import Cloud
from driftwise.control.dynamics import Lookahead
from driftwise.control.hamiltonian import Choice, Hamiltonian
from driftwise.control.outcome import ConvergenceError, value_scale
from driftwise.core.arrays import Floats
from driftwise.report.progress import Progress

_MAX_NEWTON = 25
#: Larger spaces start close to their answer, and get fewer steps.
_LARGE = 600
MAX_FLOW_SWEEPS = 200_000


class Sweep(NamedTuple):
    """The Hamiltonian at some coefficients. Under the greedy policy it is linear in them, with these `rows`."""

    coefficients: Floats
    residual: Floats
    rows: Floats
    choice: Choice


@dataclass(eq=False)
class Collocation:
    """Arrays have a column per point, live ones first, and are scaled by the points' weights."""

    hamiltonian: Hamiltonian
    space: Space
    cloud: Cloud
    progress: Progress
    sweeps: int = 0

    @cached_property
    def weights(self) -> Floats:
        return np.append(self.cloud.weights, np.ones(len(self.cloud.edge)))

    @cached_property
    def values(self) -> Floats:
        return self.space.matrix(np.vstack([self.cloud.points, self.cloud.edge])) * self.weights

    def project(self, values: Floats) -> Floats:
        """The coefficients that best match values at the live points and then the edge."""
        return least_squares(self.values, values * self.weights)

    def sweep(self, coefficients: Floats, start: Floats | None = None) -> Sweep:
        hamiltonian, x = self.hamiltonian, self.cloud.points
        dynamics, pace, n = hamiltonian.dynamics, hamiltonian.region.pace, len(x)
        problem = dynamics.problem
        slopes = hamiltonian.slopes(Function(self.space, coefficients), x)
        choice = hamiltonian.choose(x, slopes, start)
        offset = choice.local.reward.copy()
        if isinstance(dynamics, Lookahead) and hamiltonian.temperature:  # Its stencil sees only the mean action.
            at_mean = dynamics.local(x, choice.mean[None])
            offset = slopes.under(choice) - slopes.rate(at_mean)[0]
            offset += at_mean.reward[0]
        points, weights = dynamics.stencil(x, choice.mean, choice.local, pace)
        rows = self.values * -pace  # At the edge, V is pulled to the payoff at the fastest rate in the problem.
        rows[:, :n] = self.values[:, :n] * weights[0]
        for later, weight in zip(points[1:].clip(*problem.wall_range), weights[1:], strict=True):
            stopped = problem.stopped(later)
            offset[stopped] += weight * problem.payoffs(later[stopped])
            self.space.add_matrix(rows, later, weight * self.cloud.weights * ~stopped)
        offset = np.append(offset, pace * problem.payoffs(self.cloud.edge)) * self.weights
        self.sweeps += 1
        self.progress(f"{self.space.size:,} functions, sweep {self.sweeps}")
        return Sweep(coefficients, offset + coefficients @ rows, rows, choice)

    def settle(self) -> Sweep:
        """Follow the flow from V = 0 in ever longer implicit steps, which finds the stable solution among the roots."""
        now = self.sweep(np.zeros(self.space.size))
        step = 0.5 / self.hamiltonian.region.pace
        while step < 4 / self.hamiltonian.dynamics.discount:
            change = self._correction(self.values / step - now.rows, now.residual)
            now, step = self.sweep(now.coefficients + change, now.choice.best), 1.8 * step
        return now

    def newton(self, now: Sweep, tolerance: float) -> Sweep:
        """Policy iteration, each step shortened until the residual falls."""
        for _ in range(_MAX_NEWTON if self.space.size < _LARGE else _MAX_NEWTON // 5):
            change = self._correction(now.rows, -now.residual)
            if np.abs(change @ self.values).max() < tolerance * value_scale(now.coefficients @ self.values):
                return now._replace(coefficients=now.coefficients + change, residual=now.residual + change @ now.rows)
            for share in (1, 0.4, 0.1):
                trial = self.sweep(now.coefficients + share * change, now.choice.best)
                gain = self._misfit(trial) / self._misfit(now)
                if gain < 1:
                    now = trial
                    break
            if gain > 0.97:
                break
        return now

    def _correction(self, rows: Floats, target: Floats) -> Floats:
        """Least squares; or, as noise in the rows would bias that, LSTD's equations with ψ as the instrument."""
        if self.hamiltonian.dynamics.exact:
            return least_squares(rows, target)
        return np.linalg.lstsq(self.values @ rows.T, self.values @ target, rcond=1e-12)[0]

    def _misfit(self, sweep: Sweep) -> float:
        return (
            float(np.linalg.norm(sweep.residual if self.hamiltonian.dynamics.exact else self.values @ sweep.residual))
            + 1e-300
        )

    def amplification(self, solved: Sweep, test: Floats) -> float:
        """How large a function can be at `test` for each unit of H / β that it shows on the cloud.

        The true equation allows about 1. Far more means that the cloud does not pin the solution down: a function
        that grows fast beyond it, like a price bubble, can be added unseen.
        """
        solve, seen = _normal_solver(solved.rows), self.space.matrix(test)
        values = np.random.default_rng(0).normal(size=len(test))
        for _ in range(4):
            values = solve(seen @ (values / np.linalg.norm(values))) @ seen
        return float(
            self.hamiltonian.dynamics.discount * np.sqrt(np.linalg.norm(values) * np.sum(self.weights**2) / len(test))
        )

    def stable_step(self, solved: Sweep) -> float:
        """The longest step at which the explicit flow is stable near a solution; 0 if none is."""
        rates = np.linalg.eigvals(least_squares(self.values, solved.rows.T))
        return float(max(np.min(-2 * rates.real / np.abs(rates) ** 2), 0))

    def flow(self, step: float, tolerance: float) -> tuple[Sweep, list[float]]:
        """The paper's iteration V ← V + τ H(V) from V = 0, projected on the space; and the size of H at each sweep."""
        projection = least_squares(self.values, np.eye(len(self.weights)))
        now = self.sweep(np.zeros(self.space.size))
        sizes: list[float] = []
        beta = self.hamiltonian.dynamics.discount
        while len(sizes) < MAX_FLOW_SWEEPS:
            velocity = projection @ now.residual
            sizes.append(float(np.abs(velocity @ self.values).max()))
            if sizes[-1] <= tolerance * beta * value_scale(now.coefficients @ self.values):
                return now, sizes
            if not sizes[-1] < 1e6 * sizes[0]:
                raise ConvergenceError(
                    f"the flow diverged after {len(sizes):,} sweeps at flow_step = {step:.3g}. "
                    "Use a shorter flow_step, a longer lookahead, or method='newton'"
                )
            now = self.sweep(now.coefficients + step * velocity, now.choice.best)
        raise ConvergenceError(
            f"the flow did not converge in {len(sizes):,} sweeps. Use a longer flow_step, or method='newton'"
        )


def least_squares(rows: Floats, target: Floats) -> Floats:
    """θ with θ·rows ≈ target."""
    return _normal_solver(rows)(rows @ target)


def _normal_solver(rows: Floats) -> Callable[[Floats], Floats]:
    """A faint ridge leaves alone the combinations that the points cannot see."""
    square = rows @ rows.T
    size = np.einsum("ii->i", square)
    size += 1e-12 * size + 1e-18 * size.max() + 1e-300
    if not np.isfinite(size).all():
        raise ConvergenceError("the value overflowed")
    return partial(cho_solve, cho_factor(square.T, overwrite_a=True, check_finite=False), check_finite=False)
