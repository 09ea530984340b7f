"""`rollout`: record what a policy does."""

from collections.abc import Callable
from typing import Any

import numpy as np

from driftwise.control.dynamics import Lookahead
from driftwise.control.problem import Problem, checked
from driftwise.control.region import choose_dynamics, pace_of
from driftwise.control.solution import Solution
from driftwise.data.checks import points, positive_number, whole_number
from driftwise.data.trajectories import Trajectories
from driftwise.maths.arrays import Floats

MAX_ROWS = 50_000_000
_HORIZONS, _STEPS = 8, 1000


def rollout(
    problem: Problem,
    policy: Solution | Callable[[Floats], Any],
    *,
    episodes: int | None = None,
    duration: float | None = None,
    step: float | None = None,
    start: Any = None,
    seed: int = 0,
) -> Trajectories:
    """Run a policy, and return a log of reward amounts that `evaluate` can score.

    Args:
        problem: a `Diffusion` or a `Simulator`.
        policy: a result of `solve`, or a function from states (n, d) to actions (n, k). Actions are cut to their
            limits, and eased off where they would push through a wall.
        episodes: by default 100, or one for each of several `start` states.
        duration: of each episode. By default eight horizons of a solution, or else 1,000 steps.
        step: how long each action is held. By default, a twentieth of the problem's fastest time scale.
        start: one state, or one per episode. By default, random states in the range.
    """
    if not isinstance(problem, Problem) or not (isinstance(policy, Solution) or callable(policy)):
        raise ValueError(
            "rollout takes a Diffusion or a Simulator, and then a result of solve or a function of the states"
        )
    rng, act = np.random.default_rng(seed), policy.greedy if isinstance(policy, Solution) else policy
    x = _starts(problem, start, episodes, rng)
    if duration is None and isinstance(policy, Solution):
        duration = _HORIZONS / policy.discount_rate
    duration = None if duration is None else positive_number(duration, "duration")
    if step is None:
        step = 0.05 / pace_of(choose_dynamics(problem, 1 / (duration or 1e3), None, None, seed), *problem.probes(seed))
    step = positive_number(step, "step")
    count = _STEPS if duration is None else int(np.ceil(duration / step - 1e-9))
    if count * len(x) > MAX_ROWS:
        raise ValueError(
            f"that rollout has {count * len(x):,} rows, past the limit of {MAX_ROWS:,}; "
            "use a longer step or fewer episodes"
        )
    step, shape = step if duration is None else duration / count, problem.action_range.shape[1:]
    gauge = Lookahead(problem, 0.0, step / 50, False, seed) if problem.walls else None

    rows, episode, stopped = [], np.arange(len(x)), np.zeros(len(x), bool)
    for k in range(count + 1):
        now, a, amount = x[~stopped], np.zeros((len(x), *shape)), np.zeros(len(x))
        if k < count and len(now):
            held = checked("policy", act, [(len(now), *shape)], now).clip(*problem.action_limits(now))
            held = held if gauge is None else _short_of_walls(gauge, now, held, step)
            later = problem.advance(now, held, step, rng).clip(*problem.wall_range)
            ends = problem.stopped(later + 1e-9 * (later - now))
            edge = problem.crossing(now[ends], (later + 1e-9 * (later - now))[ends])
            later[ends], earned = edge, problem.rewards(now, held) * step
            earned[~ends] = (
                (earned[~ends] + problem.rewards(later[~ends], held[~ends]) * step) / 2 if not ends.all() else 0
            )
            earned[ends] += problem.payoffs(edge)
            a[~stopped], amount[~stopped] = held, earned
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


def _short_of_walls(gauge: Lookahead, x: Floats, a: Floats, step: float) -> Floats:
    """Move each action towards the one that best avoids a wall, just far enough to stop at it."""
    problem = gauge.problem
    low, high = problem.action_limits(x)
    one = np.eye(a.shape[1], dtype=bool)[:, None]
    options = np.concatenate([a[None], np.where(one, low, a), np.where(one, high, a)])
    later = x + step * gauge.local(x, options).drift
    side = np.sign(later[0] - later[0].clip(*problem.wall_range))
    beyond = np.sum(side * (later - later[0].clip(*problem.wall_range)), axis=2)
    best, rows = beyond.argmin(axis=0), np.arange(len(x))
    relief = beyond[0] - beyond[best, rows]
    share = np.where(relief > 1e-6 * beyond[0], beyond[0] / np.maximum(relief, 1e-300), 0).clip(0, 1)
    return a + share[:, None] * (options[best, rows] - a)
