"""The paper's explicit iteration V ← V + τ H(V) (Nguyen, section 5), projected on a space of functions."""

from dataclasses import dataclass, replace

import numpy as np

from driftwise.bases.families import Basis
from driftwise.bases.function import Function
from driftwise.control.checks.convergence import MAX_ERROR, ConvergenceError, value_scale
from driftwise.control.least_squares import least_squares
from driftwise.control.solvers.base import Outcome, Task
from driftwise.control.solvers.collocation import Collocation, Stage
from driftwise.control.solvers.equations import Equations
from driftwise.core.arrays import Floats

#: A budget of some minutes.
_MAX_SWEEPS = 200_000
#: The flow stops within this share of the tolerance, so that Newton's error estimate holds for it too.
_ACCURACY = 0.01
#: A residual that has grown this many times is diverging, and has not yet overflowed.
_DIVERGED = 1e6


@dataclass(frozen=True)
class Flow:
    """Starts from V = 0, in the space that Newton's method found adequate. By default τ is half the stable limit."""

    basis: Basis | None = None
    step: float | None = None

    def solve(self, task: Task) -> Outcome | None:
        stage = Collocation(self.basis).best_stage(task)
        if stage is None or not stage.outcome.error <= MAX_ERROR:
            return stage.outcome if stage else None
        coefficients, sizes = _iterate(stage.equations, self.step or _longest_step(stage) / 2, task.tolerance)
        function = Function(stage.equations.space, coefficients)
        return replace(stage.outcome, function=function, method="flow", sweeps=len(sizes), history=tuple(sizes))


def _longest_step(stage: Stage) -> float:
    """The longest τ that is stable near the solution, and within the lookahead and the fastest time scale."""
    hamiltonian = stage.equations.hamiltonian
    rates = np.linalg.eigvals(least_squares(stage.equations.values, stage.solved.rows.T))
    stable = float(np.min(-2 * rates.real / np.abs(rates) ** 2))
    if not stable > 0:
        raise ConvergenceError(
            "the explicit flow is unstable at any step in this space. Use a smaller basis, or method='newton'"
        )
    return min(stable, hamiltonian.dynamics.lookahead or np.inf, 1 / hamiltonian.structure.fastest_rate)


def _iterate(equations: Equations, step: float, tolerance: float) -> tuple[Floats, list[float]]:
    """The coefficients of the fixed point, and the size of H at each sweep."""
    values, beta = equations.values, equations.hamiltonian.discount
    projection = least_squares(values, np.eye(values.shape[1]))
    now, sizes = equations.sweep(np.zeros(len(values))), []
    for _ in range(_MAX_SWEEPS):
        velocity = projection @ now.residual
        sizes.append(float(np.abs(velocity @ values).max()))
        if sizes[-1] <= _ACCURACY * tolerance * beta * value_scale(now.coefficients @ values):
            return now.coefficients, sizes
        if not sizes[-1] < _DIVERGED * sizes[0]:
            raise ConvergenceError(
                f"the flow diverged after {len(sizes):,} sweeps at flow_step = {step:.3g}. "
                "Use a shorter flow_step, a longer lookahead, or method='newton'"
            )
        now = equations.sweep(now.coefficients + step * velocity, now.policy.best)
    raise ConvergenceError(
        f"the flow did not converge in {len(sizes):,} sweeps. Use a longer flow_step, or method='newton'"
    )
