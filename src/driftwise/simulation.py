"""`rollout`: record what a policy does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from driftwise.agents.agent import Agent
from driftwise.control.problem import Problem
from driftwise.control.solution import Solution
from driftwise.control.stepper import Stepper, natural_step
from driftwise.core.arguments import points, positive_number, whole_number
from driftwise.core.arrays import Floats
from driftwise.core.user_functions import checked
from driftwise.logs.trajectories import Trajectories

MAX_ROWS = 50_000_000
_HORIZONS, _STEPS, _ENDLESS = 8, 1000, 100_000


def rollout(
    problem: Any,
    policy: Solution | Agent | Callable[[Floats], Any],
    *,
    episodes: int | None = None,
    duration: float | None = None,
    step: float | None = None,
    start: Any = None,
    seed: int = 0,
) -> Trajectories:
    """Run a policy, and return a log of reward amounts that `evaluate` can score.

    Args:
        problem: a `Diffusion`, a `Simulator`, or an environment: a Gymnasium id, an instance, or its maker.
        policy: a result of `solve` or `train`, or a function from states (n, d) to actions (n, k). Actions are cut
            to their limits, and eased off where they would push through a wall.
        episodes: by default 100, or one for each of several `start` states. In an environment, 10.
        duration: of each episode. By default eight horizons of a learned policy, or else 1,000 steps.
            In an environment, until it ends the episode or 100,000 steps have passed.
        step: how long each action is held. By default, a twentieth of the problem's fastest time scale.
        start: one state, or one per episode. By default, random states in the range.
    """
    if not (isinstance(policy, Solution | Agent) or callable(policy)):
        raise ValueError(f"policy must come from solve or train, or be a function of the states; got {policy!r}")
    act: Any = getattr(policy, "greedy", policy)
    duration = None if duration is None else positive_number(duration, "duration")
    if not isinstance(problem, Problem):
        if step is not None or start is not None:
            raise ValueError("an environment has its own steps and starts, so leave out step and start")
        return _in_environment(problem, getattr(policy, "act", act), episodes, duration, seed)
    rng = np.random.default_rng(seed)
    x = _starts(problem, start, episodes, rng)
    if duration is None and isinstance(policy, Solution | Agent):
        duration = _HORIZONS / policy.discount_rate
    step = positive_number(natural_step(problem, duration, seed) if step is None else step, "step")
    count = _STEPS if duration is None else int(np.ceil(duration / step - 1e-9))
    if count * len(x) > MAX_ROWS:
        raise ValueError(
            f"that rollout has {count * len(x):,} rows, past the limit of {MAX_ROWS:,}; "
            "use a longer step or fewer episodes"
        )
    step, shape = step if duration is None else duration / count, problem.action_range.shape[1:]
    stepper = Stepper(problem, step, seed)

    rows, episode, stopped = [], np.arange(len(x)), np.zeros(len(x), bool)
    for k in range(count + 1):
        now, a, amount = x[~stopped], np.zeros((len(x), *shape)), np.zeros(len(x))
        if k < count and len(now):
            wanted = checked("policy", act, [(len(now), *shape)], now)
            a[~stopped], later, amount[~stopped], ends = stepper(now, wanted, rng)
        rows.append((np.full(len(x), k * step), x, amount, a, episode, stopped))
        if k == count or not len(now):
            break
        x, episode, stopped = later, episode[~stopped], ends
    times, states, amounts, actions, labels, terminal = map(np.concatenate, zip(*rows, strict=True))
    return Trajectories(
        times,
        states,
        amounts,
        actions=actions,
        episodes=labels,
        terminal=terminal if terminal.any() else None,
        reward_kind="amount",
    )


def _in_environment(source: Any, act: Any, episodes: int | None, duration: float | None, seed: int) -> Trajectories:
    from driftwise.envs.checked import episode_seeds, opened
    from driftwise.envs.recording import record

    seeds = episode_seeds(10 if episodes is None else episodes, seed)
    with opened(source, 1) as (env,):
        policy = partial(checked, "policy", act, [(1, env.action_range.shape[1])])
        return record(env, policy, seeds, duration or np.inf, MAX_ROWS // len(seeds) if duration else _ENDLESS)


def _starts(problem: Problem, start: Any, episodes: int | None, rng: np.random.Generator) -> Floats:
    given = None if start is None else points(start, problem.dimension, "start")
    count = whole_number(
        (100 if given is None or len(given) == 1 else len(given)) if episodes is None else episodes,
        "episodes",
        1,
        MAX_ROWS,
    )
    if given is None:
        given = problem.random_states(count + 1000, rng)
    elif len(given) not in (1, count):
        raise ValueError(f"start must hold one state, or one for each of the {count} episodes; got {len(given)}")
    if not len(given) or problem.stopped(given).any():
        raise ValueError("an episode cannot start in a terminal state")
    return np.resize(given.clip(*problem.wall_range), (count, problem.dimension))
