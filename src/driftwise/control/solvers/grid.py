"""Upwind policy iteration with grid extrapolation, for up to three states where the value has kinks or edges.

The scheme is monotone, so it converges to the right solution from any start, which polynomials do not promise.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from driftwise.bases.function import Function, interpolant
from driftwise.control.checks.convergence import MAX_ERROR, value_scale
from driftwise.control.dynamics import Local
from driftwise.control.hamiltonian import Derivatives
from driftwise.control.solvers.base import Outcome, Task
from driftwise.control.solvers.mesh import Mesh, extent, stretched_axes
from driftwise.core.arrays import Floats

MAX_STATES = 3
#: By the number of states: how many times the first grid's cells are halved, and a budget of nodes. A coarser start
#: moves values by 3e-3, which is past the tolerance.
_FIRST_LEVEL, _MAX_NODES = {1: 3, 2: 1, 3: 0}, {1: 10_000, 2: 500_000, 3: 130_000}
#: The first margin, in widths of the range, is about one of the coarsest cells. It grows by this factor:
#: doubling it instead takes 8% more sweeps.
_FIRST_MARGIN, _WIDENING = 0.12, 3
#: Shares of the tolerance left to the grid's edges and to policy iteration. Doubled, they move values by 2e-4.
_EDGE_SHARE, _ITERATION_SHARE = 0.1, 0.2
#: A kink moves between grids, so the largest difference would overstate the error. This quantile is taken.
_ERROR_QUANTILE = 0.99
#: An edge's effect is measured this many cells in, and over a chord that is longer by this share of the range.
_EDGE_CELLS, _CHORD = 3, 0.1
#: Rounds of policy iteration; and of the search for an action in each, which starts from the last round's.
_MAX_ITERATIONS, _ROUNDS = 80, 5
#: Cross terms cost fill-in, so they are left out below this correlation, or this ratio of two noises' sizes.
_LEAST_CORRELATION, _LEAST_NOISE = 1e-3, 1e-2


class Grid:
    """For a value with kinks or edges, in up to three states."""

    def solve(self, task: Task) -> Outcome:
        return _Refinement(task).run()


class _Refinement:
    def __init__(self, task: Task) -> None:
        self.task, self.hamiltonian, self.problem, self.sweeps = task, task.hamiltonian, task.hamiltonian.problem, 0

    def run(self) -> Outcome:
        """Halve the cells until two extrapolations in a row agree."""
        d, test, tolerance = self.problem.dimension, self.task.test_states, self.task.tolerance
        margins, coarse, edge_error = self._margins()
        fine_axes = stretched_axes(self.problem, margins, level := _FIRST_LEVEL[d])
        best, error = interpolant(fine_axes, coarse), np.inf
        most = max(_MAX_NODES[d] // max(self.hamiltonian.dynamics.samples // 2, 1), 4**d * coarse.size if d < 3 else 0)
        while error > tolerance and 2**d * coarse.size <= most:
            axes, fine_axes = fine_axes, stretched_axes(self.problem, margins, level := level + 1)
            mesh = Mesh.over(self.problem, self.hamiltonian.structure, fine_axes)
            # The error is of first order, so the fine value should lie half-way from the coarse one to the limit.
            guess = (interpolant(axes, coarse).value(mesh.points) + best.value(mesh.points)) / 2
            expected = max(tolerance, min(error, MAX_ERROR) / 4)
            fine, unsettled, _ = self._iterate(mesh, guess, _ITERATION_SHARE * expected)
            better = interpolant(axes, 2 * fine[(slice(None, None, 2),) * d] - coarse)
            values = better.value(test)
            change = np.quantile(np.abs(values - best.value(test)), _ERROR_QUANTILE) / value_scale(values)
            best, coarse, error = better, fine, max(change, unsettled)
        return Outcome(best, "newton, on a grid", max(error, edge_error), self.sweeps, extent(fine_axes))

    def _margins(self) -> tuple[Floats, Floats, float]:
        """Widen the grid until its edges no longer matter. Returns the margins, the value, and what is left of that."""
        problem, structure, tolerance = self.problem, self.hamiltonian.structure, self.task.tolerance
        room = np.abs(structure.limits - problem.state_range) / problem.widths * ~structure.periodic
        margins, guess = np.minimum(room, _FIRST_MARGIN), None
        while True:
            mesh = Mesh.over(problem, structure, stretched_axes(problem, margins, _FIRST_LEVEL[problem.dimension]))
            start = np.zeros(len(mesh.points)) if guess is None else guess.value(mesh.points)
            values, _, local = self._iterate(mesh, start, _ITERATION_SHARE * tolerance)
            guess = interpolant(mesh.axes, values)
            # An edge at a wall, or at the end of a log's data, is part of the problem and not an error.
            stated = np.isfinite(problem.outer_range) & (margins >= room)
            effects = self._edge_effects(mesh, guess, local) * ((room > 0) & ~stated)
            wider = (effects > _EDGE_SHARE * tolerance) & (margins < room)
            if not wider.any():
                return margins, values, float(effects.max())
            margins = np.where(wider, np.minimum(_WIDENING * margins, room), margins)

    def _edge_effects(self, mesh: Mesh, value: Function, local: Local) -> Floats:
        """(2, d): the share of the value that may be lost by turning the process back at each edge of the grid."""
        x, effects = mesh.points, np.zeros((2, self.problem.dimension))
        solve, inside = self._system(mesh, local)[0], mesh.within(self.problem.state_range)
        for side, i in np.ndindex(effects.shape):
            edge = np.flatnonzero(mesh.neighbours[side, :, i] == np.arange(len(x)))
            cell, inward = mesh.distances[side, edge, i], (1 - 2 * side) * np.eye(x.shape[1])[i]
            # The edge flattens the value beside it, so take the steeper of two chords.
            slopes = [
                np.abs(value.value(x[edge] + np.outer(length, inward)) - value.value(x[edge])) / length
                for length in (cell, _EDGE_CELLS * cell + _CHORD * self.problem.widths[i])
            ]
            # The policy may shun the edge, so take what it does a little way in as well.
            near = [edge]
            for _ in range(_EDGE_CELLS):
                near.append(np.minimum(mesh.neighbours[1 - side, near[-1], i], len(x) - 1))
            outflow = np.maximum((2 * side - 1) * local.drift[near, i], 0) + local.variances[near, i] / cell
            lost = np.zeros(len(x))
            lost[edge] = np.max(slopes, axis=0) * outflow.max(axis=0)
            effects[side, i] = np.abs(solve(lost)[inside]).max()
        return effects / value_scale(value.value(self.task.test_states))

    def _iterate(self, mesh: Mesh, values: Floats, enough: float) -> tuple[Floats, float, Local]:
        """Policy iteration. Returns the value at every node, the last relative change, and the policy's dynamics."""
        best, inside = None, mesh.within(self.problem.state_range)
        # Were the grid's edge to turn a push back for free, a policy could live off it, and never show the loss.
        structure = self.hamiltonian.structure
        walled = replace(self.hamiltonian, walls=np.where(structure.periodic, [[-np.inf], [np.inf]], extent(mesh.axes)))
        for _ in range(_MAX_ITERATIONS):
            policy = walled.policy(mesh.points, self._derivatives(mesh, values), best, _ROUNDS)
            solve, payoffs = self._system(mesh, policy.local)
            best, old, values = policy.best, values, solve(policy.local.reward + payoffs)
            self.sweeps += 1
            self.task.progress(f"grid of {len(values):,} nodes, sweep {self.sweeps}")
            change = np.abs(values - old)[inside].max() / value_scale(values[inside])
            if change < enough:
                break
        return np.append(values, mesh.payoffs)[mesh.numbers], change, policy.local

    def _derivatives(self, mesh: Mesh, values: Floats) -> Derivatives:
        """One-sided differences of the values (n,) at the live nodes."""
        known, d = np.append(values, mesh.payoffs), mesh.points.shape[1]
        down, up = (known[mesh.neighbours] - values[:, None]) / mesh.distances
        if not self.hamiltonian.structure.controls_noise:
            return Derivatives(up, -down, None)
        hessian = (2 * (up + down) / mesh.distances.sum(axis=0))[:, :, None] * np.eye(d)
        for i, j in combinations(range(d), 2):
            nodes, weights = mesh.corners(i, j)
            hessian[:, i, j] = hessian[:, j, i] = np.sum(weights * known[nodes], axis=0)
        return Derivatives(up, -down, hessian)

    def _system(self, mesh: Mesh, local: Local) -> tuple[Callable[[Floats], Floats], Floats]:
        """A solver for (β − generator) V = source, and the source that the payoffs contribute."""
        n, d = mesh.points.shape
        spread = np.maximum(local.variances, 0) / mesh.distances.sum(axis=0)
        jumps = (np.maximum(local.drift * [[[-1]], [[1]]], 0) + spread) / mesh.distances
        nodes, weights = [*mesh.neighbours.transpose(0, 2, 1)], [*jumps.transpose(0, 2, 1)]
        for i, j in combinations(range(d) if local.covariance.ndim == 3 else (), 2):
            top = np.abs(local.variances.max(axis=0))
            both = np.sqrt(top[i] * top[j])
            if both > _LEAST_NOISE * top.max() and np.abs(local.covariance[:, i, j]).max() > _LEAST_CORRELATION * both:
                corners, shares = mesh.corners(i, j)
                nodes.append(corners)
                weights.append(shares * local.covariance[:, i, j])
        rates = np.concatenate(weights)
        rows = np.broadcast_to(np.arange(n), rates.shape).ravel()
        matrix = sparse.csc_array((rates.ravel(), (rows, np.concatenate(nodes).ravel())), (n, n + len(mesh.payoffs)))
        system = sparse.diags_array(rates.sum(axis=0) + self.hamiltonian.discount) - matrix[:, :n]
        factors = splu(
            system.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
        )
        return factors.solve, matrix[:, n:] @ mesh.payoffs
