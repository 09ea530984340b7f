"""Solving on polynomials of rising degree, over a rising margin, until two in a row agree."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftwise.bases.families import Basis, Polynomial
from driftwise.bases.function import Function
from driftwise.control.cloud import Flow, scatter
from driftwise.control.collocation import Collocation, Sweep
from driftwise.control.hamiltonian import Hamiltonian
from driftwise.control.outcome import MAX_ERROR, Outcome, value_scale
from driftwise.core.arrays import Floats
from driftwise.logs.domain import box_domain
from driftwise.report.progress import Progress

_DEGREES = {1: (2, 6, 10, 16, 24, 34, 46), 2: (2, 6, 10, 14, 18, 24, 30), 3: (2, 4, 6, 8, 11, 14, 18)}
_MAX_FUNCTIONS = 5100
_POINTS_PER_FUNCTION = 4
#: Noise that cannot be matched is averaged over this many points.
_NOISY_POINTS = 6000
#: With few states there is a grid to fall back on, so the bar is higher.
_MAX_AMPLIFICATION = {True: 25, False: 100}
_EXACT = 3e-4


@dataclass(frozen=True)
class Level:
    collocation: Collocation
    solved: Sweep
    outcome: Outcome


def degrees(width: int) -> list[int]:
    """Steps of two at least, because a symmetric problem gains nothing from an odd degree."""
    return [n for n in _DEGREES.get(width, range(2, 20, 2)) if math.comb(n + width, n) <= _MAX_FUNCTIONS]


def levels(
    hamiltonian: Hamiltonian, basis: Basis | None, test: Floats, tolerance: float, seed: int, progress: Progress
) -> Iterator[Level]:
    """Ever finer solutions. Each one's error is how far it moved from the last, at the `test` states.

    A given basis is solved on two clouds of different margins, after a quadratic that shows where the process goes.
    """
    problem, beta = hamiltonian.dynamics.problem, hamiltonian.dynamics.discount
    rng, flow, last, sweeps = np.random.default_rng(seed), Flow.still(problem.dimension), None, 0
    dynamics = hamiltonian.dynamics
    plan: list[tuple[Basis, float]] = [(Polynomial(n), 0.05 + 0.015 * n) for n in [2, *degrees(problem.dimension)]]
    for stage, (family, margin) in enumerate(plan if basis is None else [plan[0], (basis, 0.3), (basis, 0.15)]):
        count = _POINTS_PER_FUNCTION * family.space(box_domain(problem.state_range)).size
        count += 200 if dynamics.exact or not stage else _NOISY_POINTS
        cloud = scatter(problem, hamiltonian.region, flow, beta, count, margin, rng)
        collocation = Collocation(hamiltonian, family.space(box_domain(cloud.box)), cloud, progress)
        if last is None:
            start = collocation.settle()
        else:
            start = collocation.sweep(collocation.project(last.value(np.vstack([cloud.points, cloud.edge]))))
        solved = collocation.newton(start, 0.1 * tolerance if last else 0.01)
        function, sweeps = Function(collocation.space, solved.coefficients), sweeps + collocation.sweeps
        flow, values = Flow.fitted(problem, cloud, solved.choice.local), function.value(test)
        error = np.inf if last is None else np.abs(values - last.value(test)).max() / value_scale(values)
        if error < 4 * MAX_ERROR:
            error = _doubted(
                error,
                collocation,
                solved,
                flow,
                test,
                last if basis is None else None,
                repeat=basis is None and stage == 1,
            )
        reach = np.array(
            [np.minimum(cloud.box[0], problem.state_range[0]), np.maximum(cloud.box[1], problem.state_range[1])]
        )
        yield Level(collocation, solved, Outcome(function, "newton", error, sweeps, reach))
        last = function


def _doubted(
    change: float,
    collocation: Collocation,
    solved: Sweep,
    flow: Flow,
    test: Floats,
    coarser: Function | None,
    repeat: bool,
) -> float:
    """The error of a solution that agrees with the last to within `change`, since both may be wrong.

    They may miss the same feature, share a bubble, or be finite where the true value is not. A `repeat` of
    the quadratic counts only if it solves the equation exactly, as in a linear-quadratic problem.
    """
    hamiltonian, function = collocation.hamiltonian, Function(collocation.space, solved.coefficients)
    beta, scale = hamiltonian.dynamics.discount, value_scale(function.value(test))
    if 2 * np.linalg.eigvals(flow.matrix).real.max() >= beta:
        return np.inf
    if repeat:
        exact = np.abs(solved.residual).max() < _EXACT * beta * scale
        return max(change, hamiltonian.residual(function, test) / beta / scale) if exact else np.inf
    gain = collocation.amplification(solved, test)
    if hamiltonian.dynamics.exact:
        residual = hamiltonian.residual(function, test)
        if coarser is not None:  # The change is the coarser solution's error, and errors fall with the residual.
            change *= float(np.clip(4 * residual / (hamiltonian.residual(coarser, test) + 1e-300), 0.1, 1))
        change = max(change, 0.03 * residual / beta / scale)
    return change * max(gain / 10, 1) if gain < _MAX_AMPLIFICATION[test.shape[1] in _DEGREES] else np.inf
