"""Playing whole episodes, to score a policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.maths.rates import step_discount

if TYPE_CHECKING:
    from driftwise.envs.checked import Checked


@dataclass(frozen=True)
class Score:
    """One entry per episode."""

    total: Floats  #: the reward earned, which is the integral of its rate over time
    discounted: Floats  #: the same, discounted to the episode's start
    rate_sum: Floats  #: the sum over steps of the reward rate, whatever their length: the paper's score
    episode_steps: Floats

    def __str__(self) -> str:
        count = len(self.total)

        def line(label: str, values: Floats) -> str:
            error = f" ± {values.std(ddof=1) / count**0.5:.3g}" if count > 1 else ""
            return f"{label}: {values.mean():.5g}{error}"

        labels = "Total reward", "Discounted reward", "Sum of the reward rate over steps", "Steps"
        title = f"Means of {count} episodes, with standard errors" if count > 1 else "One episode"
        return "\n".join([title, *map(line, labels, vars(self).values())])

    def means(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in vars(self).items()}


def play(
    envs: Sequence["Checked"], act: Callable[[Floats], Floats], seeds: Sequence[int], beta: float, limit: int
) -> Score:
    """One episode in each environment, of at most `limit` steps, with a fresh action at every step."""
    x = np.array([env.reset(seed) for env, seed in zip(envs, seeds, strict=True)])
    sums, live = [[0.0] * 5 for _ in envs], list(range(len(envs)))
    for _ in range(limit):
        actions = act(x)
        for i in live.copy():
            x[i], reward, dt, terminated, truncated = envs[i].step(actions[i])
            total, discounted, rates, steps, time = sums[i]
            discounted += reward * step_discount(beta, time, dt)
            sums[i] = [total + reward, discounted, rates + reward / dt, steps + 1, time + dt]
            if terminated or truncated:
                live.remove(i)
        if not live:
            break
    return Score(*np.transpose(sums)[:4])
