"""Playing episodes, and scoring them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from driftwise.core.arguments import whole_number
from driftwise.core.arrays import Floats
from driftwise.envs.checked import Checked
from driftwise.maths.rates import step_discount

#: Training seeds its episodes below this, and `score` and `rollout` above it, so they never meet the same ones.
TRAINING_SEEDS = 2**31


@dataclass(slots=True)
class Episode:
    """An environment played on from `state` for at most `limit` steps, with what it has earned since."""

    env: Checked
    state: Floats
    discount_rate: float
    limit: int
    steps: int = 0
    time: float = 0.0
    total: float = 0.0
    discounted: float = 0.0
    rate_sum: float = 0.0
    terminated: bool = False
    truncated: bool = False
    running: bool = True

    def step(self, action: Floats) -> tuple[float, float]:
        """Take one step, and return its reward and its length. The reward counts as earned evenly over it."""
        self.state, reward, dt, self.terminated, self.truncated = self.env.step(action)
        self.discounted += reward * step_discount(self.discount_rate, self.time, dt) if self.discount_rate else reward
        self.total += reward
        self.rate_sum += reward / dt
        self.time += dt
        self.steps += 1
        self.running = not (self.terminated or self.truncated or self.steps == self.limit)
        return reward, dt


@dataclass(frozen=True)
class Score:
    """One entry per episode."""

    total: Floats  #: the reward earned, which is the integral of its rate over time
    discounted: Floats  #: the same, discounted to the episode's start
    rate_sum: Floats  #: the sum over steps of the reward rate, whatever their length: the paper's score
    episode_steps: Floats

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Score":
        return cls(*np.array([(one.total, one.discounted, one.rate_sum, one.steps) for one in episodes]).T)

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
    envs: Sequence[Checked], act: Callable[[Floats], Floats], seeds: Sequence[int], beta: float, limit: int
) -> list[Episode]:
    """One episode in each environment, side by side, so that one call of `act` serves a step of them all."""
    episodes = [Episode(env, env.reset(seed), beta, limit) for env, seed in zip(envs, seeds, strict=True)]
    x, live = np.array([episode.state for episode in episodes]), list(enumerate(episodes))
    while live := [(i, episode) for i, episode in live if episode.running]:
        actions = act(x)
        for i, episode in live:
            episode.step(actions[i])
            x[i] = episode.state
    return episodes


def episode_seeds(episodes: int, seed: int) -> list[int]:
    """A seed for each episode, of those that training never uses."""
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    return rng.integers(TRAINING_SEEDS, 2 * TRAINING_SEEDS, whole_number(episodes, "episodes", 1, 10**7)).tolist()
