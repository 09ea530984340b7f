"""Exploring: each action is held over one or more steps, which make one transition."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from driftwise.agents.actor_critic import in_range
from driftwise.agents.settings import MAX_HOLD, Settings
from driftwise.core.arrays import Floats
from driftwise.envs.checked import Checked
from driftwise.envs.episodes import TRAINING_SEEDS, Episode


class Collector:
    """Steps some environments in turn, and writes rows in the layout of `Replay`."""

    def __init__(self, envs: Sequence[Checked], settings: Settings, beta: float, rng: np.random.Generator) -> None:
        self._envs, self._beta, self._least, self._middles = envs, beta, settings.least_steps, settings.has_middles
        self.states = np.array([env.reset(int(rng.integers(TRAINING_SEEDS))) for env in envs])
        #: Over all steps so far: their number, and the sums of their lengths and of their squared lengths.
        self.steps, self.time, self.squares = 0, 0.0, 0.0
        #: The wall time of a step, in the fastest round so far.
        self.step_seconds = math.inf

    def round(self, actions: Floats, offset: Floats, hold: float, more: Callable[[], bool]) -> Floats:
        """One row from each environment, for as long as `more` is true, with `offset` taken from its states.

        `actions` lie in [−1, 1], (environments, k), and each is held for at least the time `hold`.
        """
        starts, real = self.states - offset, in_range(actions, self._envs[0].action_range)
        rows, steps, began = [], self.steps, perf_counter()
        for i, env in enumerate(self._envs):
            episode = Episode(env, self.states[i], self._beta, MAX_HOLD)
            path = self._hold(episode, real[i], hold)
            *end, last = path[-1]
            parts = [starts[i], actions[i], end, last - offset]
            if self._middles:
                *middle, there = min(path[:-1] or path, key=lambda point: abs(point[0] - end[0] / 2))
                parts += [middle, there - offset]
            rows.append(np.concatenate(parts))
            self.states[i] = env.reset() if episode.terminated or episode.truncated else last
            if not more():
                break
        self.step_seconds = min(self.step_seconds, (perf_counter() - began) / (self.steps - steps))
        return np.array(rows, np.float32)

    def restart(self, env: int) -> None:
        self.states[env] = self._envs[env].reset()

    def _hold(self, episode: Episode, action: Floats, hold: float) -> list[tuple[float, float, bool, Floats]]:
        """The fields of a `Segment` after each step."""
        path = []
        while episode.running and (episode.time < hold or episode.steps < self._least):
            _, dt = episode.step(action)
            self.steps, self.time, self.squares = self.steps + 1, self.time + dt, self.squares + dt * dt
            path.append((episode.time, episode.discounted, not episode.terminated, episode.state))
        return path
