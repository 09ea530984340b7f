"""What every known process offers: logs, and the truth to compare a fit with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from driftwise.core.arguments import points, whole_number
from driftwise.core.arrays import Floats
from driftwise.core.units import rate_per_unit
from driftwise.logs.trajectories import Trajectories
from driftwise.problems import clocks


@dataclass(frozen=True, eq=False)
class Reward:
    """r(x) = linear·x + xᵀ quadratic x + Σ amplitude · cos(frequency·x + phase).

    `waves` lists (amplitude, frequency, phase). A single number for `linear` or `frequency` applies to every
    state, and for `quadratic` it multiplies the identity.
    """

    linear: Any = 0.0
    quadratic: Any = 0.0
    waves: Sequence[tuple[float, Any, float]] = ()

    def parts(self, width: int) -> tuple[Floats, Floats, list[tuple[float, Floats, float]]]:
        """The three terms, at full shape."""
        ones, square = np.ones(width), np.asarray(self.quadratic, float)
        square = (square + square.T) / 2 if square.ndim == 2 else np.diag(square * ones)
        return self.linear * ones, square, [(size, frequency * ones, phase) for size, frequency, phase in self.waves]

    def __call__(self, x: Floats) -> Floats:
        linear, square, waves = self.parts(x.shape[1])
        smooth = x @ linear + np.einsum("ki,ki->k", x @ square, x)
        return sum((size * np.cos(x @ frequency + phase) for size, frequency, phase in waves), smooth)


class Estimate(Protocol):
    def value(self, x: Any, /) -> Floats: ...
    def gradient(self, x: Any, /) -> Floats: ...


class Process(ABC):
    """A diffusion with a reward rate."""

    reward: Callable[[Floats], Floats]
    dimension: int

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent states from the stationary distribution."""

    @abstractmethod
    def paths(self, starts: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
        """States (episodes, rows, d), from starts (episodes, d) and steps (episodes, rows − 1)."""

    @abstractmethod
    def truth(self, x: Floats, beta: float) -> tuple[Floats, Floats]:
        """The true value and gradient."""

    def simulate(
        self, rows: int, step: float, *, clock: str = "even", episodes: int = 1, noise: float = 0.0, seed: int = 0
    ) -> Trajectories:
        """A stationary log of `rows` rows in all. `noise` is the deviation of the error in each recorded state."""
        length = whole_number(rows, "rows", 2) // whole_number(episodes, "episodes", 1, rows // 2)
        if not step > 0:
            raise ValueError(f"step must be positive; got {step}")
        rng = np.random.default_rng(seed)
        times = clocks.clock(clock, length * episodes, step, rng).reshape(episodes, length)
        x = self.paths(self.sample(episodes, rng), np.diff(times), rng).reshape(-1, self.dimension)
        return Trajectories(
            (times - times[:, :1]).ravel(),
            x + rng.normal(0, noise, x.shape) if noise else x,
            self.reward(x),
            episodes=np.repeat(np.arange(episodes), length) if episodes > 1 else None,
        )

    def value(self, x: Any, discount_rate: float) -> Floats:
        """The true value, shape (n,)."""
        return self.truth(points(x, self.dimension), rate_per_unit(discount_rate, None))[0]

    def gradient(self, x: Any, discount_rate: float) -> Floats:
        """The true gradient, shape (n, d)."""
        return self.truth(points(x, self.dimension), rate_per_unit(discount_rate, None))[1]

    def scorer(self, discount_rate: float, count: int = 4000) -> Callable[[Estimate], float]:
        """A function that gives an estimate's squared H¹ error, relative to the true value's squared H¹ norm.

        Both are means over the stationary distribution, with the states standardised.
        """
        x = self.sample(count, np.random.default_rng(0))
        value, gradient = self.truth(x, discount_rate)

        def norm(value: Floats, gradient: Floats) -> float:
            return float(np.mean(value**2) + np.mean(gradient**2, axis=0) @ x.var(axis=0))

        return lambda fit: norm(fit.value(x) - value, fit.gradient(x) - gradient) / norm(value, gradient)
