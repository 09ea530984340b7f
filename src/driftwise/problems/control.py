"""Control problems whose answers are known in closed form, or easy to check on a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_continuous_are

from driftwise.control.problem import Diffusion, Simulator
from driftwise.core.arrays import Floats


@dataclass(frozen=True)
class KnownControl:
    """A problem and its discount rate, with the optimal value and action at states (n, d) if they have a formula."""

    problem: Diffusion
    discount_rate: float
    value: Callable[[Floats], Floats] | None = None
    act: Callable[[Floats], Floats] | None = None

    def simulator(self) -> Simulator:
        """The same problem as a black box."""
        return Simulator(self.problem.advance, self.problem.reward, **self.problem.settings)


def lqr(
    a: Any = 0.5,
    b: Any = 1.0,
    *,
    cost: float = 1.0,
    noise: float = 0.5,
    discount_rate: float = 1.0,
    temperature: float = 0.0,
) -> KnownControl:
    """dX = (aX + bU) dt + noise·dW, with reward −|X|² − cost·|U|², and action limits too wide to bind.

    The value is the one for `temperature`, which must also be passed to `solve`.
    """
    a, b = np.atleast_2d(a).astype(float), np.atleast_2d(b).astype(float)
    d, k = b.shape
    p = solve_continuous_are(a - discount_rate / 2 * np.eye(d), b, np.eye(d), cost * np.eye(k))
    gain = b.T @ p / cost
    entropy = temperature * k / 2 * np.log(np.pi * temperature / cost) if temperature else 0.0
    limit = 8 * np.abs(gain).sum(axis=1) + 8 * np.sqrt(temperature / cost)
    problem = Diffusion(
        lambda x, u: x @ a.T + u @ b.T,
        lambda x, u: np.full(x.shape, noise),
        lambda x, u: -np.einsum("ki,ki->k", x, x) - cost * np.einsum("ki,ki->k", u, u),
        state_range=(-np.ones(d), np.ones(d)),
        action_range=(-limit, limit),
    )
    level = (entropy - noise**2 * np.trace(p)) / discount_rate
    return KnownControl(problem, discount_rate, lambda x: level - np.sum(x @ p * x, axis=1), lambda x: -x @ gain.T)


def spring(damping: float = 0.05, **settings: Any) -> KnownControl:
    """A lightly damped oscillator pushed by a costly force, as an `lqr`."""
    return lqr([[0, 1], [-4, -damping]], [[0], [1]], **{"cost": 5.0, "noise": 0.2, "discount_rate": 0.3} | settings)


def merton(
    excess: float = 0.06,
    volatility: float = 0.25,
    interest: float = 0.02,
    aversion: float = 2.0,
    discount_rate: float = 0.1,
) -> KnownControl:
    """Wealth, of which a share is held in a risky asset and a share a year is consumed, under power utility."""
    power = 1 - aversion
    risky = excess / (aversion * volatility**2)
    consumed = (discount_rate - power * (interest + risky * excess / 2)) / aversion
    problem = Diffusion(
        lambda x, a: x * (interest + a[:, :1] * excess - a[:, 1:]),
        lambda x, a: x * a[:, :1] * volatility,
        lambda x, a: np.exp(power * np.log(x[:, 0] * a[:, 1])) / power,
        state_range=(0.5, 2),
        action_range=([0, 0.001], [max(2 * risky, 1), max(3 * consumed, 0.3)]),
    )
    return KnownControl(
        problem,
        discount_rate,
        lambda x: x[:, 0] ** power / power / consumed**aversion,
        lambda x: np.tile([risky, consumed], (len(x), 1)),
    )


def liquidation(impact: float = 0.1, penalty: float = 1.0, discount_rate: float = 0.1) -> KnownControl:
    """Shares held and time left. Selling at rate a costs impact·a², and what remains at the deadline penalty·q²."""

    def steepness(x: Floats) -> Floats:
        growth = np.expm1(discount_rate * x[:, 1])
        return 1 / ((1 + growth) / penalty + growth / (impact * discount_rate))

    problem = Diffusion(
        lambda x, a: np.column_stack([-a[:, 0], -np.ones(len(x))]),
        lambda x, a: 0 * x,
        lambda x, a: -impact * a[:, 0] ** 2,
        state_range=([0, 0], [1, 1]),
        action_range=(0, 1.2 * penalty / impact),
        terminal=lambda x: x[:, 1] <= 0,
        terminal_value=lambda x: -penalty * x[:, 0] ** 2,
    )
    return KnownControl(
        problem,
        discount_rate,
        lambda x: -steepness(x) * x[:, 0] ** 2,
        lambda x: (steepness(x) * x[:, 0] / impact)[:, None],
    )


def battery(
    power: float = 1.0, reversion: float = 1.0, volatility: float = 1.0, discount_rate: float = 0.5
) -> KnownControl:
    """Charge from 0 to 1, and a price that reverts to zero. The action is the rate of buying, and is bang-bang."""
    spread = 3 * volatility / np.sqrt(2 * reversion)
    problem = Diffusion(
        lambda x, a: np.column_stack([a[:, 0], -reversion * x[:, 1]]),
        lambda x, a: np.broadcast_to([0, volatility], x.shape),
        lambda x, a: -a[:, 0] * x[:, 1],
        state_range=([0, -spread], [1, spread]),
        action_range=(-power, power),
        walls=[0],
    )
    return KnownControl(problem, discount_rate)


def pendulum(torque: float = 0.6, damping: float = 0.1, noise: float = 0.3, discount_rate: float = 0.5) -> KnownControl:
    """Angle from upright, and its speed. The torque is too weak to lift the pendulum, which must swing up."""
    problem = Diffusion(
        lambda x, a: np.column_stack([x[:, 1], np.sin(x[:, 0]) - damping * x[:, 1] + a[:, 0]]),
        lambda x, a: np.broadcast_to([0, noise], x.shape),
        lambda x, a: np.cos(x[:, 0]) - 0.1 * x[:, 1] ** 2 - 0.1 * a[:, 0] ** 2,
        state_range=([-np.pi, -3], [np.pi, 3]),
        action_range=(-torque, torque),
    )
    return KnownControl(problem, discount_rate)


def manufactured(width: int, discount_rate: float = 1.0) -> KnownControl:
    """A chain of nonlinear states with one action each, whose reward is chosen to make a given function its value."""
    noise = 0.4

    def value(x: Floats) -> Floats:
        return np.sum(0.3 * np.cos(x + 0.5 * np.roll(x, 1, axis=1)) - 0.5 * x**2, axis=1)

    def slope(x: Floats) -> Floats:
        waves = 0.3 * np.sin(x + 0.5 * np.roll(x, 1, axis=1))
        return -x - waves - 0.5 * np.roll(waves, -1, axis=1)

    def free(x: Floats) -> Floats:
        return np.sin(np.roll(x, -1, axis=1)) - 0.5 * x

    def reward(x: Floats, a: Floats) -> Floats:
        bend = -width - 0.3 * (2.25 if width == 1 else 1.25) * np.cos(x + 0.5 * np.roll(x, 1, axis=1)).sum(axis=1)
        pull = slope(x)
        return discount_rate * value(x) - np.sum(pull * free(x) + pull**2 / 2 + a**2 / 2, axis=1) - noise**2 / 2 * bend

    ones = np.ones(width)
    problem = Diffusion(
        lambda x, a: free(x) + a,
        lambda x, a: noise,
        reward,
        state_range=(-ones, ones),
        action_range=(-8 * ones, 8 * ones),
    )
    return KnownControl(problem, discount_rate, value, slope)
