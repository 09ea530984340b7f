"""Where to enforce H(V) = 0: over the range, and wherever the controlled process goes from there."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm

from driftwise.control.dynamics import Local
from driftwise.control.hamiltonian import Hamiltonian
from driftwise.control.problem import NEGLIGIBLE, Problem
from driftwise.core.arrays import Floats

# None of these is delicate: on random problems, halving or doubling one moves values by 2e-3 at most.
#: The points come in equal groups: so many that stay over the range, and so many that are carried on from it.
_STAYING, _CARRIED = 8, 12
#: They are carried for times from this many of the fastest time scales, to this many horizons: a discount of 0.7%.
_SHORTEST, _LONGEST = 0.3, 5
#: No point lies further from the middle than this many half-widths, and no shock is more deviations than this.
_FURTHEST, _LARGEST_SHOCK = 6.0, 3
#: Half of the points are drawn in towards the middle, by a uniform number to this power.
_INWARD_POWER = 0.3
#: The covariance is built by doubling, from a step in which the state changes by this share, until it has grown so far.
_FIRST_STEP, _MAX_GROWTH = 1 / 8, 1e6


@dataclass(frozen=True)
class Points:
    """Collocation points: live states (n, d) with weights (n,), and states on the edge of the terminal region."""

    interior: Floats
    weights: Floats
    boundary: Floats

    @property
    def all(self) -> Floats:
        return np.vstack([self.interior, self.boundary])

    @property
    def box(self) -> Floats:
        """The lowest and highest of each state, shape (2, d)."""
        return np.array([self.all.min(axis=0), self.all.max(axis=0)])


@dataclass(frozen=True)
class LinearProcess:
    """The controlled process made linear, dz = (matrix·z + shift) dt + noise, where the range is [−1, 1]."""

    matrix: Floats
    shift: Floats
    covariance: Floats

    @classmethod
    def still(cls, width: int) -> "LinearProcess":
        """One that stays where it is."""
        return cls(np.zeros((width, width)), np.zeros(width), np.zeros((width, width)))

    @classmethod
    def fitted(cls, problem: Problem, points: Points, local: Local) -> "LinearProcess":
        """The weighted least-squares line through the drift at the points, with the mean noise."""
        half, weights = problem.widths / 2, points.weights[:, None]
        z = np.column_stack([(points.interior - problem.state_range.mean(axis=0)) / half, np.ones(len(weights))])
        line = np.linalg.lstsq(z * weights, local.drift / half * weights, rcond=None)[0]
        noise = np.average(local.covariance, axis=0, weights=points.weights**2)
        return cls(line[:-1].T, line[-1], (np.diag(noise) if noise.ndim == 1 else noise) / np.outer(half, half))

    def carry(self, z: Floats, time: float, spread: float, rng: np.random.Generator) -> Floats:
        """Where points are after some time, with the noise widened by `spread`."""
        d = len(self.shift)
        doublings = max(int(np.ceil(np.log2(time * np.abs(self.matrix).sum(axis=1).max() / _FIRST_STEP + 1e-9))), 0)
        h = time / 2**doublings
        flow = expm(np.block([[self.matrix, self.shift[:, None]], [np.zeros((1, d + 1))]]) * h)
        covariance = h * (self.covariance + flow[:d, :d] @ self.covariance @ flow[:d, :d].T) / 2
        for _ in range(doublings):
            if np.abs(flow).max() < _MAX_GROWTH:
                covariance, flow = covariance + flow[:d, :d] @ covariance @ flow[:d, :d].T, flow @ flow
        variances, directions = np.linalg.eigh(covariance)
        root = directions * np.sqrt(np.abs(variances))
        shocks = rng.normal(size=z.shape).clip(-_LARGEST_SHOCK, _LARGEST_SHOCK) @ root.T
        return z @ flow[:d, :d].T + flow[:d, d] + spread * shocks


def scatter(
    hamiltonian: Hamiltonian, process: LinearProcess, count: int, margin: float, rng: np.random.Generator
) -> Points:
    """About `count` points: some over the range, widened by `margin`, and the rest carried on by `process`."""
    problem, structure, beta = hamiltonian.problem, hamiltonian.structure, hamiltonian.discount
    groups = _STAYING + _CARRIED
    size = count // groups + 1
    # Polynomials need more points near the ends of a range than in its middle.
    starts = np.cos(np.pi * rng.random((groups, size, problem.dimension))) * (1 + margin)
    starts *= np.where(rng.random((groups, size, 1)) < 0.5, 1, rng.random(starts.shape) ** _INWARD_POWER)
    times = np.geomspace(_SHORTEST / structure.fastest_rate, _LONGEST / beta, _CARRIED)
    carried = [process.carry(z, time, 1 + 2 * margin, rng) for z, time in zip(starts, times, strict=False)]
    z = np.concatenate([*starts[_CARRIED:], *carried])
    # Squared residuals are discounted by the time taken to get there, and values far out are large anyway.
    weights = np.concatenate([np.ones(_STAYING * size), np.repeat(np.exp(-beta * times / 2), size)])
    weights /= 1 + np.maximum(np.abs(z).max(axis=1) - 1, 0) ** 2
    x = problem.state_range.mean(axis=0) + z.clip(-_FURTHEST, _FURTHEST) * problem.widths / 2
    x = x.clip(*structure.limits + NEGLIGIBLE * problem.widths * structure.absorbing * [[-1], [1]])
    stopped = problem.stopped(x)
    live = x[~stopped]
    boundary = problem.crossing(live[rng.integers(len(live), size=stopped.sum())], x[stopped])
    return Points(live, weights[~stopped], boundary)
