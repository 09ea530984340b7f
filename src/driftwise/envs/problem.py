"""A `Diffusion` or a `Simulator` as an environment."""

from typing import Any

import gymnasium
import numpy as np

from driftwise.core.arguments import positive_number
from driftwise.core.arrays import Floats

#: Ten of the problem's fastest time scales, at the default step.
_STEPS = 200
#: The random states drawn to find one that is not terminal.
_TRIES = 1024
#: In steps. Rounding must not add one to an episode.
_ROUNDING = 1e-9


class ProblemEnv(gymnasium.Env):
    """Episodes start at random in the problem's state range. Wrap it in `UnevenClock` for uneven steps.

    Args:
        problem: a `Diffusion` or a `Simulator`. By default, `driftwise.problems.lqr()`'s.
        dt: the length of a step. By default, a twentieth of the problem's fastest time scale.
        duration: when an episode is cut off. By default, after 200 steps.
    """

    def __init__(self, problem: Any = None, dt: float | None = None, duration: float | None = None) -> None:
        # These load Numba, which the other environments can do without.
        from driftwise.control.problem import Problem
        from driftwise.control.stepper import Stepper, natural_step
        from driftwise.problems import lqr

        self.problem = problem = lqr().problem if problem is None else problem
        if not isinstance(problem, Problem):
            raise ValueError(f"problem must be a Diffusion or a Simulator; got {type(problem).__name__}")
        duration = None if duration is None else positive_number(duration, "duration")
        self.dt = float(natural_step(problem, duration, 0)) if dt is None else positive_number(dt, "dt")
        self._stepper, self._length = Stepper(problem, self.dt, 0), _STEPS if duration is None else duration / self.dt
        self._x: Floats = np.empty((0, problem.dimension))
        self._steps = 0
        self.action_space = gymnasium.spaces.Box(*problem.action_range, dtype=np.float64)
        self.observation_space = gymnasium.spaces.Box(*problem.wall_range, dtype=np.float64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._x, self._steps = self.problem.random_states(_TRIES, self.np_random)[:1], 0
        if not len(self._x):
            raise ValueError("terminal is true nearly all over state_range, so no episode can start")
        return self._x[0].copy(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        _, self._x, earned, ends = self._stepper(self._x, np.array(action, float).reshape(1, -1), self.np_random)
        self._steps += 1
        over = self._steps >= self._length - _ROUNDING
        return self._x[0].copy(), earned.item(), bool(ends.item()), over, {"dt": self.dt}
