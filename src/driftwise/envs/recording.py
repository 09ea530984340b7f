"""Recording a policy's episodes in an environment as a log."""

from collections.abc import Callable

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.envs.checked import Checked
from driftwise.logs.trajectories import Trajectories


def record(
    env: Checked, act: Callable[[Floats], Floats], seeds: list[int], duration: float, limit: int
) -> Trajectories:
    """One episode for each seed, cut off after `duration` or `limit` steps."""
    episodes, idle = [], np.zeros(env.action_range.shape[1])
    for seed in seeds:
        x, time, terminated, truncated = env.reset(seed), 0.0, False, False
        rows: list[Floats] = []
        while not (terminated or truncated or time >= duration * (1 - 1e-9) or len(rows) == limit):
            a = act(x[None])[0].clip(*env.action_range)
            later, reward, dt, terminated, truncated = env.step(a)
            rows.append(np.concatenate(((time, reward, False), x, a)))
            x, time = later, time + dt
        episodes.append(np.array([*rows, np.concatenate(((time, 0.0, terminated), x, idle))]))
    table = np.concatenate(episodes)
    return Trajectories(
        table[:, 0],
        table[:, 3 : 3 + env.width],
        table[:, 1],
        actions=table[:, 3 + env.width :],
        episodes=np.repeat(np.arange(len(seeds)), [len(episode) for episode in episodes]),
        terminal=table[:, 2] if table[:, 2].any() else None,
        reward_kind="amount",
        time_unit=env.time_unit,
    )
