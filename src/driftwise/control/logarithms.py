"""States that scale, such as wealth or a price, are solved for in their logarithm.

Such a state never reaches zero, and spreads over orders of magnitude that no even grid or polynomial can follow.
"""

from typing import Any

import numpy as np

from driftwise.control.problem import Diffusion, Problem, Simulator, with_column
from driftwise.core.arrays import Flags, Floats
from driftwise.core.user_functions import NotFiniteError

#: A state scales if its relative move at this share of its lowest value is under this many times that at the lowest.
#: Any other state's is far larger there: a thousand times, if its noise goes as its square root.
_NEAR_ZERO, _PROPORTIONAL = 1e-6, 3
#: The moves last this share of the horizon.
_INSTANT = 1e-4


def scaling_states(problem: Problem, beta: float, seed: int) -> Flags:
    """Which states are positive, and move in proportion to their size as they near zero."""
    x, (a, _) = problem.probes(seed)
    low = problem.state_range[0]
    found = (low > 0) & ~np.isfinite(problem.outer_range[0])

    def growth(column: int, share: float) -> float:
        near = with_column(x, column, share * low[column])
        later = problem.advance(near, a, _INSTANT / beta, np.random.default_rng(seed))
        return float(np.abs(later[:, column] / near[:, column] - 1).max())

    for column in np.flatnonzero(found).tolist():
        try:
            found[column] = 0 < growth(column, _NEAR_ZERO) < _PROPORTIONAL * growth(column, 1.0)
        except NotFiniteError:
            found[column] = False
    return found


def to_logs(x: Floats, logs: Flags) -> Floats:
    """States (..., d), with the columns `logs` (d,) replaced by their logarithms."""
    if (x[..., logs] <= 0).any():
        raise ValueError(f"the states {np.flatnonzero(logs).tolist()} of this problem must be positive")
    return np.log(x, out=x.astype(float), where=logs)


def from_logs(y: Floats, logs: Flags) -> Floats:
    return np.exp(y, out=y.astype(float), where=logs)


def in_logs(problem: Any, logs: Flags) -> Problem:
    """The same problem, with the logarithms of some states in their place."""
    if not logs.any():
        return problem

    def reward(y: Floats, a: Floats) -> Floats:
        return problem.rewards(from_logs(y, logs), a)

    def step(y: Floats, a: Floats, dt: float, rng: np.random.Generator) -> Floats:
        later = problem.advance(from_logs(y, logs), a, dt, rng)
        return to_logs(np.where(logs, np.maximum(later, 1e-300), later), logs)

    def volatility(y: Floats, a: Floats) -> Floats:
        x = from_logs(y, logs)
        return (problem.volatilities(x, a).T / np.where(logs, x, 1).T).T

    def drift(y: Floats, a: Floats) -> Floats:
        """By Itô's lemma."""
        x, variance = from_logs(y, logs), (volatility(y, a) ** 2).reshape(*y.shape, -1).sum(axis=2)
        return problem.drifts(x, a) / np.where(logs, x, 1) - logs * variance / 2

    settings = problem.settings | {"state_range": to_logs(problem.state_range, logs)}
    if problem.terminal is not None:
        settings["terminal"] = lambda y: problem.stopped(from_logs(y, logs))
        settings["terminal_value"] = lambda y: problem.payoffs(from_logs(y, logs))
    if isinstance(problem, Diffusion):
        return Diffusion(drift, volatility, reward, **settings)
    return Simulator(step, reward, **settings)
