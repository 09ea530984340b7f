"""Small environments with known answers."""

import math

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Regulator(gymnasium.Env):
    """dX = (aX + U) dt + σ dW with reward rate −X² − U², stepped exactly on an uneven clock.

    The user sees time multiplied by `unit`, the action as centre + gear·U, and the state as shift + zoom·X.
    """

    duration = 2

    def __init__(self, a=-0.3, noise=0.3, unit=1.0, centre=0.0, gear=1.0, shift=0.0, zoom=1.0, steps=(0.01, 0.06)):
        vars(self).update(a=a, noise=noise, unit=unit, centre=centre, gear=gear, shift=shift, zoom=zoom, steps=steps)
        self.observation_space = Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = Box(centre - 2 * gear, centre + 2 * gear, (1,), np.float64)

    def riccati(self, beta):
        """P, where V = −P x² − const and U = −P x."""
        pole = self.a - beta / 2
        return pole + math.hypot(pole, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1.5, 1.5), 0.0
        return np.array([self.shift + self.zoom * self.x]), {}

    def step(self, action):
        u, dt = (action.item() - self.centre) / self.gear, self.steps[self.np_random.random() < 0.25]
        spread = self.noise * math.sqrt(math.expm1(2 * self.a * dt) / (2 * self.a))
        later = self.x + (self.a * self.x + u) * math.expm1(self.a * dt) / self.a + spread * self.np_random.normal()
        amount = -((self.x**2 + later**2) / 2 + u**2) * dt
        self.x, self.t = later, self.t + dt
        info = {"dt": dt * self.unit}
        return np.array([self.shift + self.zoom * later]), amount * self.unit, False, self.t >= self.duration, info


class Timer(gymnasium.Env):
    """The state is the time since the reset, which earns a rate of 1 until the episode ends, at time 1."""

    observation_space = Box(0, np.inf, (1,), np.float64)
    action_space = Box(-1, 1, (1,), np.float64)

    def __init__(self, terminates=False, steps=(0.01, 0.05, 0.1)):
        self.terminates, self.steps = terminates, steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0.0
        return np.zeros(1), {}

    def step(self, action):
        dt = min(self.steps[self.np_random.integers(len(self.steps))], 1 - self.t)
        self.t += dt
        over = self.t > 1 - 1e-9
        return np.array([self.t]), dt, over and self.terminates, over and not self.terminates, {"dt": dt}


class Spoiled(gymnasium.Wrapper):
    """At one step, `spoil` rewrites the list [observation, reward, terminated, truncated, info]."""

    def __init__(self, env, spoil, at=7):
        super().__init__(env)
        self.spoil, self.left = spoil, at

    def step(self, action):
        result, self.left = list(self.env.step(action)), self.left - 1
        if self.left == 0:
            self.spoil(result)
        return tuple(result)
