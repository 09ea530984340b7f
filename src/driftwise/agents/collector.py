"""Exploring: each action is held over one or more steps, which make one transition."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from driftwise.agents.agent import in_range
from driftwise.agents.settings import MAX_HOLD, Settings
from driftwise.core.arrays import Floats
from driftwise.envs.checked import Checked
from driftwise.maths.rates import step_discount


class Collector:
    """Steps some environments in turn, and writes rows in the layout of `Replay`."""

    def __init__(self, envs: Sequence[Checked], settings: Settings, beta: float, rng: np.random.Generator) -> None:
        self._envs, self._beta, self._least, self._middles = envs, beta, settings.least_steps, settings.has_middles
        self.states = np.array([env.reset(int(rng.integers(2**31))) for env in envs])
        #: Over all steps so far: their number, and the sums of their lengths and of their squared lengths.
        self.steps, self.time, self.squares = 0, 0.0, 0.0
        #: The wall time of a step, in the fastest round so far.
        self.step_seconds = math.inf

    def round(self, actions: Floats, origin: Floats, hold: float, more: Callable[[], bool]) -> Floats:
        """One transition from each environment, for as long as `more` is true. Actions lie in [−1, 1]."""
        starts, real = self.states - origin, in_range(actions, self._envs[0].action_range)
        rows, steps, began = [], self.steps, perf_counter()
        for i, env in enumerate(self._envs):
            path, over = self._hold(env, real[i], hold)
            *end, last = path[-1]
            parts = [starts[i], actions[i], end, last - origin]
            if self._middles:
                *middle, there = min(path[:-1] or path, key=lambda point: abs(point[0] - end[0] / 2))
                parts += [middle, there - origin]
            rows.append(np.concatenate(parts))
            self.states[i] = env.reset() if over else last
            if not more():
                break
        self.step_seconds = min(self.step_seconds, (perf_counter() - began) / (self.steps - steps))
        return np.array(rows, np.float32)

    def restart(self, env: int) -> None:
        self.states[env] = self._envs[env].reset()

    def _hold(self, env: Checked, action: Floats, hold: float) -> tuple[list[tuple[float, float, bool, Floats]], bool]:
        """The time, discounted amount, survival and state after each step; and whether the episode is over."""
        path, time, amount, beta = [], 0.0, 0.0, self._beta
        while True:
            x, reward, dt, terminated, truncated = env.step(action)
            amount += reward * step_discount(beta, time, dt)
            time += dt
            self.steps, self.time, self.squares = self.steps + 1, self.time + dt, self.squares + dt * dt
            path.append((time, amount, not terminated, x))
            if terminated or truncated or (time >= hold and len(path) >= self._least) or len(path) == MAX_HOLD:
                return path, terminated or truncated
