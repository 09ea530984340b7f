"""Inputs that no other benchmark or test uses."""

from functools import cache

import numpy as np
import polars as pl
from scipy.signal import lfilter

import driftwise as dw


@cache
def log(rows, states=1):
    """Skewed, correlated states under a noisy action, seen at a third of the ticks of a fine clock."""
    rng = np.random.default_rng(rows + states)
    seen = np.cumsum(rng.geometric(1 / 3, rows))
    action = rng.uniform(-1, 1, rows + 1)
    pushes = 0.17 * rng.standard_normal((seen[-1] + 1, states))
    pushes[1:, 0] += 0.03 * np.repeat(action[:-1], np.diff(seen, prepend=0))
    z = lfilter([1], [1, -0.98], pushes, axis=0)[seen]
    x = np.sinh(0.5 * (z + 0.3 * np.roll(z, 1, axis=1)))
    rewards = np.tanh(x).sum(axis=1) - x[:, 0] * x[:, -1] - 0.3 * action[1:] ** 2
    return dw.Trajectories(0.01 * seen, x, rewards, actions=action[1:])


@cache
def fit(states, rows=100_000):
    return dw.evaluate(log(rows, states), discount_rate=1.7)


def table(rows):
    data = log(rows)
    stamps = (data.times * 6e7).round().astype(np.int64) + 1_600_000_000 * 10**6
    columns = {"t": data.times, "x": data.states[:, 0], "a": data.actions[:, 0], "r": data.rewards}
    return pl.DataFrame(columns).select(pl.all().round(5), when=pl.Series(stamps).cast(pl.Datetime("us")))


class Reactor:
    """A stirred tank with two states."""

    ranges = {"state_range": ([-1, -1], [1, 1]), "action_range": (-2, 2)}  # noqa: RUF012

    @staticmethod
    def drift(x, a):
        reaction = 0.4 * np.tanh(x[:, 0] + x[:, 1])
        return np.column_stack([-x[:, 0] - reaction, reaction - 0.7 * x[:, 1] + a[:, 0]])

    @staticmethod
    def reward(x, a):
        return -((x[:, 0] - 0.3) ** 2) - x[:, 1] ** 2 - 0.4 * a[:, 0] ** 2

    @classmethod
    def step(cls, x, a, dt, rng):
        return x + cls.drift(x, a) * dt + 0.3 * np.sqrt(dt) * rng.standard_normal(x.shape)

    @classmethod
    def diffusion(cls):
        return dw.Diffusion(cls.drift, lambda x, a: 0.3, cls.reward, **cls.ranges)
