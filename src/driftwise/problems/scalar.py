"""Nonlinear processes with one state. Their values come from a fine finite-difference grid."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import solve_banded

from driftwise.core.arrays import Floats
from driftwise.core.compiled import kernel
from driftwise.problems.process import Process, Reward

#: The longest of the double well's inner steps: a hundredth of the time in which a well pulls the state back.
_WELL_STEP = 0.005


def truth_on_grid(
    grid: Floats, drift: Floats, variance: Floats | float, reward: Callable[[Floats], Floats], x: Floats, beta: float
) -> tuple[Floats, Floats]:
    """Solve βV = r + drift·V′ + ½·variance·V″ by central differences. At both ends the drift points inwards."""
    h = grid[1] - grid[0]
    up, down = variance / (2 * h * h) + drift / (2 * h), variance / (2 * h * h) - drift / (2 * h)
    up[0], down[0], up[-1], down[-1] = drift[0] / h, 0, 0, -drift[-1] / h
    bands = np.array([-np.roll(up, 1), beta + up + down, -np.roll(down, -1)])
    value = solve_banded((1, 1), bands, np.ravel(reward(grid[:, None])))
    return np.interp(x[:, 0], grid, value), np.interp(x, grid, np.gradient(value, h))


@dataclass(frozen=True)
class CIR(Process):
    """The Cox–Ingersoll–Ross process: dX = rate·(mean − X) dt + volatility·√X dW. It is simulated exactly."""

    reward: Callable[[Floats], Floats] = field(default=Reward(linear=1.0))
    rate: float = 1.0
    mean: float = 1.0
    volatility: float = 0.7
    dimension: int = field(default=1, init=False)

    @property
    def _scale(self) -> float:
        return self.volatility**2 / (2 * self.rate)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.gamma(self.mean / self._scale, self._scale, (count, 1))

    def paths(self, starts: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
        return _cir_paths(starts, np.exp(-self.rate * steps), self.mean, self._scale, rng)

    def truth(self, x: Floats, beta: float) -> tuple[Floats, Floats]:
        # The density falls as exp(−x / scale), so nothing is left at the far end.
        grid = np.linspace(0, 3 * self.mean + 40 * self._scale, 40_001)
        return truth_on_grid(grid, self.rate * (self.mean - grid), self.volatility**2 * grid, self.reward, x, beta)


@dataclass(frozen=True)
class DoubleWell(Process):
    """dX = (X − X³) dt + volatility·dW, which hops between wells at ±1. It is simulated in fine Heun steps."""

    reward: Callable[[Floats], Floats] = field(default=Reward(linear=1.0))
    volatility: float = 1.0
    dimension: int = field(default=1, init=False)

    @property
    def _grid(self) -> Floats:
        return np.linspace(-1, 1, 20_001) * (2 + 2 * np.sqrt(self.volatility))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        shares = np.cumsum(np.exp(-((self._grid**2 - 1) ** 2) / (2 * self.volatility**2)))
        return np.interp(rng.random((count, 1)), shares / shares[-1], self._grid)

    def paths(self, starts: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
        return _well_paths(starts, steps, self.volatility, rng)

    def truth(self, x: Floats, beta: float) -> tuple[Floats, Floats]:
        return truth_on_grid(self._grid, self._grid - self._grid**3, self.volatility**2, self.reward, x, beta)


@kernel
def _cir_paths(starts: Floats, kept: Floats, mean: float, scale: float, rng: np.random.Generator) -> Floats:
    """Each step is a noncentral chi-square, drawn as a Poisson mixture of gammas."""
    x = np.empty((len(starts), kept.shape[1] + 1, 1))
    for e in range(len(starts)):
        x[e, 0, 0] = starts[e, 0]
        for k in range(kept.shape[1]):
            fresh = max(scale * (1 - kept[e, k]), 1e-15)
            x[e, k + 1, 0] = rng.gamma(mean / scale + rng.poisson(x[e, k, 0] * kept[e, k] / fresh), fresh)
    return x


@kernel
def _well_paths(starts: Floats, steps: Floats, volatility: float, rng: np.random.Generator) -> Floats:
    x = np.empty((len(starts), steps.shape[1] + 1, 1))
    for e in range(len(starts)):
        x[e, 0, 0] = now = starts[e, 0]
        for k in range(steps.shape[1]):
            count = int(steps[e, k] / _WELL_STEP) + 1
            h = steps[e, k] / count
            for _ in range(count):
                moved = now + (now - now**3) * h + volatility * np.sqrt(h) * rng.standard_normal()
                now = moved + (moved - moved**3 - now + now**3) * h / 2
            x[e, k + 1, 0] = now
    return x
