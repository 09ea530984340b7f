"""The four dm_control tasks of Nguyen's benchmark, on its uneven clocks or on even ones."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from driftwise.core.arrays import Floats
from driftwise.core.extras import requiring
from driftwise.envs import bodies
from driftwise.envs.clocks import Clock


@dataclass(frozen=True)
class Task:
    """A task and its clock. Steps and the episode's duration are counted in physics steps."""

    reader: Callable[[Any, Any], bodies.Reader]
    physics_step: float
    shortest: int
    even: int
    longest: int
    duration: int
    step_limit: int = 2000
    chances: tuple[float, float] = (0.891, 0.099)

    def uneven(self) -> dict[int, float]:
        """The chance of each step length. `chances` has those of the two ends, and the rest share what is left."""
        between = range(self.shortest + 1, self.longest)
        ends = dict(zip((self.shortest, self.longest), self.chances, strict=True))
        return ends | dict.fromkeys(between, (1 - sum(self.chances)) / len(between))


#: The benchmark of Nguyen 2026.
TASKS = {
    "cheetah-run": Task(bodies.cheetah_run, 0.002, 1, 5, 15, 5000),
    "walker-run": Task(bodies.walker_run, 0.0025, 2, 10, 30, 10_000),
    "quadruped-run": Task(bodies.quadruped_run, 0.005, 1, 4, 10, 4000),
    "humanoid-walk": Task(bodies.humanoid_walk, 0.005, 2, 5, 8, 5000, 1000, (0.4, 0.4)),
}


class Locomotion(gymnasium.Env):
    """dm_control builds the model and starts each episode; MuJoCo is then stepped directly.

    The reward is dm_control's, taken as a rate at the end of the step, times the step's length in seconds.
    `physics` is dm_control's object, which can render.
    """

    time_unit = "second"

    def __init__(self, task: str, even: bool = False) -> None:
        with requiring("mujoco", task), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="glfw")  # It looks for a screen, which training does not need.
            import mujoco
            from dm_control import suite

        self._mujoco, self._task = mujoco, TASKS[task]
        self._suite = suite.load(*task.split("-"))
        self.physics = self._suite.physics
        self._model, self._data = self.physics.model.ptr, self.physics.data.ptr
        self._model.opt.timestep = self._task.physics_step
        self._clock = Clock({self._task.even: 1} if even else self._task.uneven())
        self._read, self._control = self._task.reader(self._model, self._data), self._data.ctrl
        self._ticks = self._steps = 0
        low, high = self._model.actuator_ctrlrange.T
        self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self._read()[0].shape, np.float64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._suite.task.random.seed(self.np_random.integers(2**32))
        self._suite.reset()
        self._ticks = self._steps = 0
        return self._read()[0], {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        task, count = self._task, self._clock.draw(self.np_random)
        self._control[:] = action
        # Each step ends with the first half of the next, so that positions and velocities are up to date.
        self._mujoco.mj_step2(self._model, self._data)
        if count > 1:
            self._mujoco.mj_step(self._model, self._data, count - 1)
        self._mujoco.mj_step1(self._model, self._data)
        self._ticks, self._steps = self._ticks + count, self._steps + 1
        (observation, rate), dt = self._read(), count * task.physics_step
        return observation, rate * dt, False, self._ticks >= task.duration or self._steps >= task.step_limit, {"dt": dt}
