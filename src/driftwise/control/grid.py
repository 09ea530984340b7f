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
from driftwise.control.dynamics import Local
from driftwise.control.hamiltonian import Hamiltonian, Slopes
from driftwise.control.mesh import Mesh, extent, stretched_axes
from driftwise.control.outcome import Outcome, value_scale
from driftwise.core.arrays import Floats
from driftwise.report.progress import Progress

MAX_STATES = 3
#: By the number of states: the first level, and the most nodes.
_FIRST_LEVEL, _MAX_NODES = {1: 3, 2: 1, 3: 0}, {1: 10_000, 2: 500_000, 3: 130_000}
_MAX_ITERATIONS = 80


class GridSolver:
    def __init__(self, hamiltonian: Hamiltonian, test: Floats, tolerance: float, progress: Progress) -> None:
        self.hamiltonian, self.problem = hamiltonian, hamiltonian.dynamics.problem
        self.test, self.tolerance, self.progress, self.sweeps = test, tolerance, progress, 0

    def solve(self) -> Outcome:
        """Halve the cells until two extrapolations in a row agree."""
        d, region = self.problem.dimension, self.hamiltonian.region
        margins, coarse, outside = self._margins()
        fine_axes = stretched_axes(self.problem, margins, level := _FIRST_LEVEL[d])
        best, error = interpolant(fine_axes, coarse), np.inf
        most = max(_MAX_NODES[d] // max(self.hamiltonian.dynamics.samples // 2, 1), 4**d * coarse.size if d < 3 else 0)
        while error > self.tolerance and 2**d * coarse.size <= most:
            axes, fine_axes = fine_axes, stretched_axes(self.problem, margins, level := level + 1)
            mesh = Mesh.over(self.problem, region, fine_axes)
            guess = (interpolant(axes, coarse).value(mesh.points) + best.value(mesh.points)) / 2
            fine, unsettled, _ = self._iterate(mesh, guess, 0.2 * max(self.tolerance, min(error, 0.05) / 4))
            better = interpolant(axes, 2 * fine[(slice(None, None, 2),) * d] - coarse)
            values = better.value(self.test)
            # A kink moves between grids, so the very largest difference would overstate the error around it.
            error = max(np.quantile(np.abs(values - best.value(self.test)), 0.99) / value_scale(values), unsettled)
            best, coarse = better, fine
        return Outcome(best, "newton, on a grid", max(error, outside), self.sweeps, extent(fine_axes))

    def _margins(self) -> tuple[Floats, Floats, float]:
        """Widen the grid until its edges no longer matter. Returns the margins, the value, and what is left of that."""
        problem, region = self.problem, self.hamiltonian.region
        room = np.abs(region.limits - problem.state_range) / np.ptp(problem.state_range, axis=0) * ~region.periodic
        margins, guess = np.minimum(room, 0.12), None
        while True:
            mesh = Mesh.over(problem, region, stretched_axes(problem, margins, _FIRST_LEVEL[problem.dimension]))
            start = np.zeros(len(mesh.points)) if guess is None else guess.value(mesh.points)
            values, _, local = self._iterate(mesh, start, 0.05 * self.tolerance, relax=guess is None)
            guess = interpolant(mesh.axes, values)
            # An edge at a wall, or at the end of a log's data, is part of the problem and not an error.
            stated = np.isfinite(problem.outer_range) & (margins >= room)
            effects = self._edge_effects(mesh, guess, local) * ((room > 0) & ~stated)
            wider = (effects > 0.1 * self.tolerance) & (margins < room)
            if not wider.any():
                return margins, values, float(effects.max())
            margins = np.where(wider, np.minimum(3 * margins, room), margins)

    def _edge_effects(self, mesh: Mesh, value: Function, local: Local) -> Floats:
        """(2, d): the share of the value that may be lost by turning the process back at each edge of the grid."""
        x, (low, high) = mesh.points, self.problem.state_range
        solve, inside = self._system(mesh, local, 0)[0], mesh.within(self.problem.state_range)
        effects = np.zeros((2, x.shape[1]))
        for side, i in np.ndindex(effects.shape):
            edge = np.flatnonzero(mesh.neighbours[side, :, i] == np.arange(len(x)))
            # The edge flattens the value beside it, so take the steepest of a few chords.
            lengths = mesh.distances[side, edge, i] * [[1], [3]] + (high - low)[i] * np.array([[0], [0.1]])
            inward = (1 - 2 * side) * np.eye(x.shape[1])[i]
            slope = np.max(
                [
                    np.abs(value.value(x[edge] + np.outer(length, inward)) - value.value(x[edge])) / length
                    for length in lengths
                ],
                axis=0,
            )
            lost = np.zeros(len(x))
            # The policy may shun the edge, so take what it does a little way in as well.
            near = [edge]
            for _ in range(3):
                near.append(np.minimum(mesh.neighbours[1 - side, near[-1], i], len(x) - 1))
            outflow = (
                np.maximum((2 * side - 1) * local.drift[near, i], 0)
                + local.variances[near, i] / mesh.distances[side, edge, i]
            )
            lost[edge] = slope * outflow.max(axis=0)
            effects[side, i] = np.abs(solve(lost)[inside]).max()
        return effects / value_scale(value.value(self.test))

    def _iterate(self, mesh: Mesh, values: Floats, enough: float, relax: bool = False) -> tuple[Floats, float, Local]:
        """Policy iteration. Returns the value at every node, the last relative change, and the policy's dynamics."""
        best, inside = None, mesh.within(self.problem.state_range)
        # Were the grid's edge to turn a push back for free, a policy could live off it, and never show the loss.
        region = self.hamiltonian.region
        fenced = replace(self.hamiltonian, fence=np.where(region.periodic, [[-np.inf], [np.inf]], extent(mesh.axes)))
        for count in range(_MAX_ITERATIONS):
            choice = fenced.choose(mesh.points, self._slopes(mesh, values), best, rounds=5)
            inertia = region.pace / 3.0**count if relax and count < 8 else 0.0
            solve, payoffs = self._system(mesh, choice.local, inertia)
            best, old, values = choice.best, values, solve(choice.local.reward + payoffs + inertia * values)
            self.sweeps += 1
            self.progress(f"grid of {len(values):,} nodes, sweep {self.sweeps}")
            change = np.abs(values - old)[inside].max() / value_scale(values[inside])
            if not inertia and change < enough:
                break
        return np.append(values, mesh.payoffs)[mesh.numbers], change, choice.local

    def _slopes(self, mesh: Mesh, values: Floats) -> Slopes:
        known, d = np.append(values, mesh.payoffs), mesh.points.shape[1]
        down, up = (known[mesh.neighbours] - values[:, None]) / mesh.distances
        if not self.hamiltonian.region.steers_noise:
            return Slopes(up, -down, None)
        hessian = (2 * (up + down) / mesh.distances.sum(axis=0))[:, :, None] * np.eye(d)
        for i, j in combinations(range(d), 2):
            nodes, weights = mesh.corners(i, j)
            hessian[:, i, j] = hessian[:, j, i] = np.sum(weights * known[nodes], axis=0)
        return Slopes(up, -down, hessian)

    def _system(self, mesh: Mesh, local: Local, inertia: float) -> tuple[Callable[[Floats], Floats], Floats]:
        """A solver for (β + inertia − generator) V = source, and the source that the payoffs contribute."""
        n, d = mesh.points.shape
        spread = np.maximum(local.variances, 0) / mesh.distances.sum(axis=0)
        jumps = (np.maximum(local.drift * [[[-1]], [[1]]], 0) + spread) / mesh.distances
        nodes, weights = [*mesh.neighbours.transpose(0, 2, 1)], [*jumps.transpose(0, 2, 1)]
        for i, j in combinations(range(d) if local.covariance.ndim == 3 else (), 2):
            scale = np.sqrt(np.abs(local.variances.max(axis=0)))
            if np.abs(local.covariance[:, i, j]).max() > 1e-3 * scale[i] * scale[j] > 1e-5 * scale.max() ** 2:
                corners, shares = mesh.corners(i, j)
                nodes.append(corners)
                weights.append(shares * local.covariance[:, i, j])
        rates = np.concatenate(weights)
        rows = np.broadcast_to(np.arange(n), rates.shape).ravel()
        matrix = sparse.csc_array((rates.ravel(), (rows, np.concatenate(nodes).ravel())), (n, n + len(mesh.payoffs)))
        system = sparse.diags_array(rates.sum(axis=0) + self.hamiltonian.dynamics.discount + inertia) - matrix[:, :n]
        factors = splu(
            system.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
        )
        return factors.solve, matrix[:, n:] @ mesh.payoffs
