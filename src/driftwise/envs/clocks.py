"""Random step lengths, and the wrapper that puts a fixed-step environment on them."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import gymnasium
import numpy as np

from driftwise.core.arguments import positive_number, whole_number

#: Mostly single steps, and now and then a long wait, in about the shares of the published clocks.
BURSTY = {1: 0.9, 10: 0.1}


class Clock:
    """Draws how many base steps the next step lasts, from a mapping of counts to their relative chances."""

    def __init__(self, repeats: Mapping[int, float]) -> None:
        if not isinstance(repeats, Mapping) or not repeats:
            raise ValueError(f"repeats must map step counts to their chances, such as {BURSTY}; got {repeats!r}")
        self.counts = [whole_number(count, "each count in repeats", 1) for count in repeats]
        chances = [positive_number(chance, "each chance in repeats") for chance in repeats.values()]
        self._edges = [edge / sum(chances) for edge in accumulate(chances[:-1])]

    def draw(self, rng: np.random.Generator) -> int:
        return self.counts[bisect_right(self._edges, rng.random())]


def attribute(env: gymnasium.Env, name: str) -> Any:
    """An attribute of the environment or of one of its wrappers, or None."""
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


class UnevenClock(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Hold each action for a random number of a fixed-step environment's steps, and report the time in info["dt"].

    Args:
        env: an environment whose reward is the amount earned in a step. The amounts are added up.
        repeats: the chance of each number of steps.
        dt: the length of one of its steps. By default, its own `dt` attribute.
    """

    def __init__(self, env: gymnasium.Env, repeats: Mapping[int, float] = BURSTY, dt: float | None = None) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, repeats=repeats, dt=dt)
        gymnasium.Wrapper.__init__(self, env)
        own = attribute(env, "dt") if dt is None else dt
        if own is None:
            raise ValueError("this environment has no dt attribute, so give UnevenClock dt, the length of one step")
        self._clock, self._dt, self._rng = Clock(repeats), positive_number(own, "dt"), np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed).spawn(1)[0]  # Apart from the environment's own draws.
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        amount, taken, count = 0.0, 0, self._clock.draw(self._rng)
        while True:
            observation, reward, terminated, truncated, info = self.env.step(action)
            amount, taken = amount + float(reward), taken + 1
            if terminated or truncated or taken == count:
                return observation, amount, terminated, truncated, {**info, "dt": taken * self._dt}
