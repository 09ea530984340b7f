"""Linear processes. They are simulated exactly, and their values are integrals of Gaussian expectations."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.core.compiled import kernel
from driftwise.problems.process import Process, Reward
from driftwise.problems.scalar import truth_on_grid

_SQUARE = Reward(quadratic=1.0)
#: Panels of the integral over time, in horizons: short ones first, where wiggles die away, and then even ones, which
#: follow oscillations, until the discount is 2e-14. With this many Gauss nodes each, closed forms are met to 1e-9.
_PANELS, _NODES = np.concatenate([[0], np.geomspace(1e-4, 0.5, 14), np.arange(1, 32, 0.5)]), 8
#: A grid in standard deviations, beyond which lies 2e-19 of the mass. It meets the integral to 1e-5.
_GRID = np.linspace(-9, 9, 20_001)


class _Gaussian(Process):
    @abstractmethod
    def _transition(self, t: float) -> tuple[Floats, Floats, Floats]:
        """After time t from x, the state is normal with mean Φx + shift and this covariance."""

    def truth(self, x: Floats, beta: float) -> tuple[Floats, Floats]:
        if not isinstance(self.reward, Reward):
            raise ValueError(f"the true value of {type(self).__name__} is known only for a problems.Reward")
        linear, square, waves = self.reward.parts(self.dimension)
        edges, (nodes, weights) = _PANELS / beta, np.polynomial.legendre.leggauss(_NODES)
        halves = np.diff(edges)[:, None] / 2
        value, gradient = np.zeros(len(x)), np.zeros(x.shape)
        for t, weight in zip((edges[:-1, None] + halves * (nodes + 1)).flat, (halves * weights).flat, strict=True):
            flow, shift, covariance = self._transition(t)
            mean = x @ flow.T + shift
            pull = mean @ square
            expected, slope = ((linear + pull) * mean).sum(axis=1) + np.sum(square * covariance), linear + 2 * pull
            for size, frequency, phase in waves:
                angle, damped = mean @ frequency + phase, size * np.exp(-frequency @ covariance @ frequency / 2)
                expected, slope = expected + damped * np.cos(angle), slope - np.outer(damped * np.sin(angle), frequency)
            value += weight * np.exp(-beta * t) * expected
            gradient += weight * np.exp(-beta * t) * slope @ flow
        return value, gradient


@dataclass(frozen=True)
class OrnsteinUhlenbeck(_Gaussian):
    """dX = −rate·X dt + volatility·dW, in each of `dimension` independent states. By default the spread is 1.

    With one state, `reward` may be any function.
    """

    reward: Callable[[Floats], Floats] = field(default=_SQUARE)
    dimension: int = 1
    rate: float = 1.0
    volatility: float = 2**0.5

    @property
    def _spread(self) -> float:
        return float(self.volatility / np.sqrt(2 * self.rate))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.normal(0, self._spread, (count, self.dimension))

    def paths(self, starts: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
        kept = np.exp(-self.rate * steps)[..., None, None]
        shocks = self._spread * np.sqrt(1 - kept[..., 0] ** 2) * rng.normal(size=(*steps.shape, self.dimension))
        columns = [_recur(starts[:, [i]], kept, shocks[..., i : i + 1].copy()) for i in range(self.dimension)]
        return np.concatenate(columns, axis=2)

    def _transition(self, t: float) -> tuple[Floats, Floats, Floats]:
        kept, identity = np.exp(-self.rate * t), np.eye(self.dimension)
        return kept * identity, np.zeros(self.dimension), self._spread**2 * (1 - kept**2) * identity

    def truth(self, x: Floats, beta: float) -> tuple[Floats, Floats]:
        if self.dimension > 1 or isinstance(self.reward, Reward):
            return super().truth(x, beta)
        grid = _GRID * self._spread
        return truth_on_grid(grid, -self.rate * grid, self.volatility**2, self.reward, x, beta)


@dataclass(frozen=True)
class Oscillator(_Gaussian):
    """A position and its velocity: dX = V dt, dV = −(frequency²·X + damping·V) dt + volatility·dW."""

    reward: Callable[[Floats], Floats] = field(default=_SQUARE)
    frequency: float = 2.0
    damping: float = 1.0
    volatility: float = 2**0.5
    dimension: int = field(default=2, init=False)

    @property
    def _variances(self) -> Floats:
        return self.volatility**2 / (2 * self.damping) * np.array([self.frequency**-2, 1.0])

    def _moments(self, t: Floats) -> tuple[Floats, Floats]:
        """The transition matrix and the covariance after times t, each (..., 2, 2)."""
        turning = np.emath.sqrt(self.frequency**2 - self.damping**2 / 4)
        centred = np.array([[self.damping / 2, 1], [-(self.frequency**2), -self.damping / 2]])
        t = t[..., None, None]
        flow = np.cos(turning * t) * np.eye(2) + t * np.sinc(turning * t / np.pi) * centred
        flow = np.exp(-self.damping * t / 2) * flow.real
        return flow, np.diag(self._variances) - (flow * self._variances) @ np.swapaxes(flow, -1, -2)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.normal(size=(count, 2)) * np.sqrt(self._variances)

    def paths(self, starts: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
        flow, covariance = self._moments(steps)
        roots = np.linalg.cholesky(covariance + 1e-14 * np.diag(self._variances))
        return _recur(starts, flow, np.einsum("...ij,...j->...i", roots, rng.normal(size=(*steps.shape, 2))))

    def _transition(self, t: float) -> tuple[Floats, Floats, Floats]:
        flow, covariance = self._moments(np.array(t))
        return flow, np.zeros(2), covariance


@dataclass(frozen=True)
class Torus(_Gaussian):
    """dX = drift·dt + volatility·dW, wrapped to [0, 1) in each state. Rewards must be waves of period 1."""

    reward: Callable[[Floats], Floats] = field(default=Reward(waves=[(1.0, 2 * np.pi, 0.0)]))
    dimension: int = 1
    drift: float = 0.1
    volatility: float = 0.3

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.random((count, self.dimension))

    def paths(self, starts: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
        steps = np.pad(steps, ((0, 0), (1, 0)))[..., None]
        moves = self.drift * steps + self.volatility * np.sqrt(steps) * rng.normal(
            size=(*steps.shape[:2], self.dimension)
        )
        return (starts[:, None] + np.cumsum(moves, axis=1)) % 1.0

    def _transition(self, t: float) -> tuple[Floats, Floats, Floats]:
        identity = np.eye(self.dimension)
        return identity, np.full(self.dimension, self.drift * t), self.volatility**2 * t * identity

    def truth(self, x: Floats, beta: float) -> tuple[Floats, Floats]:
        if not np.allclose(self.reward(x), self.reward(x + np.arange(1, self.dimension + 1))):
            raise ValueError("a reward on the torus must have period 1 in every state")
        return super().truth(x, beta)


@kernel
def _recur(starts: Floats, flow: Floats, shocks: Floats) -> Floats:
    """x′ = flow·x + shock, along each episode."""
    episodes, steps, width = shocks.shape
    x = np.empty((episodes, steps + 1, width))
    for e in range(episodes):
        for i in range(width):
            x[e, 0, i] = starts[e, i]
        for k in range(steps):
            for i in range(width):
                x[e, k + 1, i] = shocks[e, k, i]
                for j in range(width):
                    x[e, k + 1, i] += flow[e, k, i, j] * x[e, k, j]
    return x
