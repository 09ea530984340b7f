"""A user's environment, with flat observations and actions, and every result checked where it first appears."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from driftwise.core.arrays import Floats
from driftwise.core.units import SECONDS
from driftwise.envs.clocks import attribute
from driftwise.envs.problem import ProblemEnv

#: At this width a full default replay is 40 GB. Anything wider is an image, which these networks do not suit.
MAX_OBSERVATIONS, MAX_ACTIONS = 10_000, 1000
#: Replay holds float32, which ends at 3e38. This leaves room for sums.
_LARGEST = 1e30


class Checked:
    """Steps return (observation, reward amount, dt, terminated, truncated)."""

    def __init__(self, env: Any) -> None:
        if not isinstance(env, gymnasium.Env):
            raise ValueError(f"the environment must be one gymnasium.Env; got {type(env).__name__}")
        self.env, self.steps, self._episode_steps = env, 0, 0
        self.name = type(env.unwrapped).__name__ if env.spec is None else env.spec.id
        self.time_unit = unit if str(unit := attribute(env, "time_unit")) in SECONDS else None
        self._observations, self._actions = env.observation_space, env.action_space
        if not isinstance(self._actions, spaces.Box) or self._actions.dtype.kind != "f":
            raise ValueError(
                f"the action space must be a Box of real numbers; got {self._actions}. "
                "Wrap the environment in a gymnasium.ActionWrapper that maps such a box to its actions"
            )
        self.action_range = np.array([self._actions.low.ravel(), self._actions.high.ravel()], float)
        if not (np.abs(self.action_range) < _LARGEST).all():
            raise ValueError(
                f"the action space must have finite limits; got {self._actions}. Give its Box a low and a high"
            )
        if not self._observations.is_np_flattenable:
            raise ValueError(
                f"observations must have a fixed size; got {self._observations}. "
                "Wrap the environment in a gymnasium.ObservationWrapper that returns a Box"
            )
        self.width, self._box = spaces.flatdim(self._observations), isinstance(self._observations, spaces.Box)
        if not (0 < self.width <= MAX_OBSERVATIONS and 0 < self.action_range.shape[1] <= MAX_ACTIONS):
            raise ValueError(
                f"an environment may have 1 to {MAX_OBSERVATIONS:,} observations and 1 to {MAX_ACTIONS:,} actions; "
                f"this has {self.width:,} and {self.action_range.shape[1]:,}. Reduce images to features first"
            )

    def reset(self, seed: int | None = None) -> Floats:
        self._episode_steps = 0
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise ValueError("the environment's reset must return (observation, info), as in Gymnasium")
        return self._flat(result[0])

    def step(self, action: Floats) -> tuple[Floats, float, float, bool, bool]:
        self.steps += 1
        self._episode_steps += 1
        result = self.env.step(action.astype(self._actions.dtype).reshape(self._actions.shape))
        try:
            observation, reward, terminated, truncated, info = result
            dt = info["dt"] if "dt" in info else attribute(self.env, "dt")
        except (ValueError, TypeError, AttributeError):
            raise ValueError(
                "the environment's step must return (observation, reward, terminated, truncated, info), as in Gymnasium"
            ) from None
        length, amount = _number(dt), _number(reward)
        if not 0 < length < _LARGEST:
            raise ValueError(f"{self._where()} {_bad_duration(dt)}")
        if not abs(amount) < _LARGEST:
            raise ValueError(f"{self._where()} gave the reward {reward!r}. It must be one finite number, not NaN")
        return self._flat(observation), amount, length, bool(terminated), bool(truncated)

    def _flat(self, observation: Any) -> Floats:
        x = np.array(observation if self._box else spaces.flatten(self._observations, observation), float).ravel()
        if len(x) != self.width:
            raise ValueError(f"{self._where()} gave {len(x)} observations, but observation_space has {self.width}")
        entry = np.abs(x).argmax()  # The first NaN, if there is one. On a short array this is faster than max.
        if not abs(x[entry]) < _LARGEST:
            raise ValueError(
                f"{self._where()} gave {x[entry]} in entry {entry} of the observation. Observations must be finite: "
                "fix the environment, or end the episode before its state runs away"
            )
        return x

    def _where(self) -> str:
        if not self._episode_steps:
            return f"the environment's reset, after its step {self.steps},"
        return f"the environment's step {self.steps} (step {self._episode_steps} of its episode)"


def _bad_duration(dt: Any) -> str:
    if dt is None:
        return (
            'did not say how long it took. Put the duration in info["dt"], or give an environment on a fixed clock '
            "a dt attribute, or wrap it in driftwise.envs.UnevenClock(env, dt=...)"
        )
    return f'gave dt = {dt!r}. info["dt"] must be a positive, finite duration'


def _number(value: Any) -> float:
    """The one number that `value` holds, or NaN."""
    if isinstance(value, float):  # The usual case, at every step.
        return float(value)
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        return math.nan


@contextmanager
def opened(source: Any, count: int) -> Iterator[list[Checked]]:
    """Separate copies of an environment, closed afterwards. For one copy, `source` may be the environment itself."""
    if isinstance(source, gymnasium.Env) and count == 1:
        yield [Checked(source)]
        return
    with ExitStack() as stack:
        copies = []
        for _ in range(count):
            copies.append(Checked(_make(source)))
            stack.callback(copies[-1].env.close)
        if len({id(copy.env.unwrapped) for copy in copies}) < count:
            raise ValueError("env must make a new environment at each call, as lambda: MyEnv() does; it gave one twice")
        yield copies


def _make(source: Any) -> Any:
    """A new environment from a function, a problem, a Gymnasium id or the short name of one of ours."""
    if callable(source):
        return source()
    if hasattr(source, "state_range"):
        return ProblemEnv(source)
    if not isinstance(source, str):
        raise ValueError(
            "env must be a Gymnasium id, a Diffusion, a Simulator, or a function that makes an environment, "
            f"such as lambda: MyEnv(); got {type(source).__name__}"
        )
    name = f"driftwise/{source}-v0" if f"driftwise/{source}-v0" in gymnasium.registry else source
    try:
        return gymnasium.make(name, disable_env_checker=True)
    except gymnasium.error.Error as error:
        own = ", ".join(spec.name for spec in gymnasium.registry.values() if spec.namespace == "driftwise")
        raise ValueError(f"cannot make the environment {source!r}: {error} driftwise itself has {own}") from None
