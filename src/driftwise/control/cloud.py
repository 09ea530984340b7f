"""Where to enforce H(V) = 0: over the range, and wherever the controlled process goes from there."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm

from driftwise.control.dynamics import Local
from driftwise.control.problem import Problem
from driftwise.control.region import Region
from driftwise.core.arrays import Floats

_TIMES = 12
_FURTHEST = 6.0


@dataclass(frozen=True)
class Cloud:
    """Live states with weights, and states on the edge of the terminal region."""

    points: Floats
    weights: Floats
    edge: Floats

    @property
    def box(self) -> Floats:
        x = np.vstack([self.points, self.edge])
        return np.array([x.min(axis=0), x.max(axis=0)])


@dataclass(frozen=True)
class Flow:
    """A linear sketch of the controlled process, dz = (matrix·z + shift) dt + noise, where the range is [−1, 1]."""

    matrix: Floats
    shift: Floats
    covariance: Floats

    @classmethod
    def still(cls, width: int) -> "Flow":
        return cls(np.zeros((width, width)), np.zeros(width), np.zeros((width, width)))

    @classmethod
    def fitted(cls, problem: Problem, cloud: Cloud, local: Local) -> "Flow":
        half, weights = np.ptp(problem.state_range, axis=0) / 2, cloud.weights[:, None]
        z = np.column_stack([(cloud.points - problem.state_range.mean(axis=0)) / half, np.ones(len(weights))])
        line = np.linalg.lstsq(z * weights, local.drift / half * weights, rcond=None)[0]
        noise = np.average(local.covariance, axis=0, weights=cloud.weights**2)
        return cls(line[:-1].T, line[-1], (np.diag(noise) if noise.ndim == 1 else noise) / np.outer(half, half))

    def carry(self, z: Floats, time: float, spread: float, rng: np.random.Generator) -> Floats:
        """Where points are after some time, with the noise widened by `spread`."""
        d = len(self.shift)
        doublings = max(int(np.ceil(np.log2(time * np.abs(self.matrix).sum(axis=1).max() * 8 + 1e-9))), 0)
        h = time / 2**doublings
        flow = expm(np.block([[self.matrix, self.shift[:, None]], [np.zeros((1, d + 1))]]) * h)
        covariance = h * (self.covariance + flow[:d, :d] @ self.covariance @ flow[:d, :d].T) / 2
        for _ in range(doublings):
            if np.abs(flow).max() < 1e6:
                covariance, flow = covariance + flow[:d, :d] @ covariance @ flow[:d, :d].T, flow @ flow
        variances, directions = np.linalg.eigh(covariance)
        shocks = rng.normal(size=z.shape).clip(-3, 3) @ (directions * np.sqrt(np.abs(variances))).T
        return z @ flow[:d, :d].T + flow[:d, d] + spread * shocks


def scatter(
    problem: Problem, region: Region, flow: Flow, beta: float, count: int, margin: float, rng: np.random.Generator
) -> Cloud:
    """About `count` points: some over the range, widened by `margin`, and the rest carried on from there by `flow`."""
    d, share = problem.dimension, count // (_TIMES + 8) + 1
    # Polynomials need more points near the ends of a range than in its middle.
    starts = np.cos(np.pi * rng.random((_TIMES + 8, share, d))) * (1 + margin)
    starts *= np.where(rng.random((_TIMES + 8, share, 1)) < 0.5, 1, rng.random(starts.shape) ** 0.3)
    times = np.geomspace(min(0.3 / region.pace, 0.3 / beta), 5 / beta, _TIMES)
    z = np.concatenate(
        [*starts[_TIMES:], *(flow.carry(z, t, 1 + 2 * margin, rng) for z, t in zip(starts, times, strict=False))]
    )
    weights = np.concatenate([np.ones(8 * share), np.repeat(np.exp(-beta * times / 2), share)])
    weights /= 1 + np.maximum(np.abs(z).max(axis=1) - 1, 0) ** 2
    x = problem.state_range.mean(axis=0) + z.clip(-_FURTHEST, _FURTHEST) * np.ptp(problem.state_range, axis=0) / 2
    x = x.clip(*region.limits + 1e-9 * np.ptp(problem.state_range, axis=0) * region.ends * [[-1], [1]])
    stopped = problem.stopped(x)
    live = x[~stopped]
    return Cloud(
        live, weights[~stopped], problem.crossing(live[rng.integers(len(live), size=stopped.sum())], x[stopped])
    )
