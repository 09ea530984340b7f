"""`rollout`: record what a policy does."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from driftwise.agents.agent import Agent
from driftwise.control.problem import Problem
from driftwise.control.solution import Solution
from driftwise.control.stepper import Stepper, natural_step
from driftwise.core.arguments import points, positive_number, whole_number
from driftwise.core.arrays import Array, Floats
from driftwise.core.user_functions import checked
from driftwise.logs.trajectories import Trajectories

if TYPE_CHECKING:
    from driftwise.envs.episodes import Episode

#: About 2 GB of rows for one state and one action.
MAX_ROWS = 50_000_000
#: The default length of an episode, in horizons. What comes later is discounted by e⁻⁸, or to 0.03%.
_HORIZONS = 8
#: Its length in steps where there is no horizon: 50 of the problem's fastest time scales, at the default step.
_STEPS = 1000
#: The most steps in an environment's episode, which may never end by itself. `Agent.score` has the same limit.
_ENVIRONMENT_STEPS = 100_000
#: Further random starts that are drawn, to stand in for those that are terminal.
_SPARE_STARTS = 1000
#: Rounding must not add a step to an episode.
_ROUNDING = 1e-9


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
    count = _STEPS if duration is None else int(np.ceil(duration / step - _ROUNDING))
    if count * len(x) > MAX_ROWS:
        raise ValueError(
            f"that rollout has {count * len(x):,} rows, past the limit of {MAX_ROWS:,}; "
            "use a longer step or fewer episodes"
        )
    return _in_problem(Stepper(problem, step if duration is None else duration / count, seed), act, x, count, rng)


def _in_problem(stepper: Stepper, act: Any, x: Floats, count: int, rng: np.random.Generator) -> Trajectories:
    """Episodes of at most `count` steps from the states x, (episodes, d), all stepped at once."""
    k = stepper.problem.action_range.shape[1]
    rows, episode, stopped = [], np.arange(len(x)), np.zeros(len(x), bool)
    for taken in range(count + 1):
        now, a, amount = x[~stopped], np.zeros((len(x), k)), np.zeros(len(x))
        if taken < count and len(now):
            wanted = checked("policy", act, [(len(now), k)], now)
            a[~stopped], later, amount[~stopped], ends = stepper(now, wanted, rng)
        rows.append((np.full(len(x), taken * stepper.step), x, amount, a, stopped, episode))
        if taken == count or not len(now):
            break
        x, episode, stopped = later, episode[~stopped], ends
    return _log(rows)


def _in_environment(source: Any, act: Any, episodes: int | None, duration: float | None, seed: int) -> Trajectories:
    from driftwise.envs.checked import opened
    from driftwise.envs.episodes import Episode, episode_seeds

    seeds = episode_seeds(10 if episodes is None else episodes, seed)
    limit = MAX_ROWS // len(seeds) if duration else _ENVIRONMENT_STEPS
    with opened(source, 1) as (env,):
        played = (Episode(env, env.reset(one), 0.0, limit) for one in seeds)
        return _log([_record(one, act, duration or np.inf, label) for label, one in enumerate(played)], env.time_unit)


def _record(episode: "Episode", act: Any, duration: float, label: int) -> tuple[Array, ...]:
    """Play an episode for at most `duration`, and return its columns for `_log`."""
    (low, high), rows = episode.env.action_range, []
    while episode.running and episode.time < duration * (1 - _ROUNDING):
        time, x = episode.time, episode.state
        a = checked("policy", act, [(1, len(low))], x[None])[0].clip(low, high)
        rows.append((time, x, episode.step(a)[0], a, False, label))
    rows.append((episode.time, episode.state, 0.0, np.zeros(len(low)), episode.terminated, label))
    return tuple(map(np.array, zip(*rows, strict=True)))


def _log(blocks: Sequence[tuple[Array, ...]], time_unit: str | None = None) -> Trajectories:
    """A log from blocks of rows, each with times, states, reward amounts, actions, terminal flags and episodes."""
    times, states, amounts, actions, terminal, episodes = map(np.concatenate, zip(*blocks, strict=True))
    return Trajectories(
        times,
        states,
        amounts,
        actions=actions,
        episodes=episodes,
        terminal=terminal if terminal.any() else None,
        reward_kind="amount",
        time_unit=time_unit,
    )


def _starts(problem: Problem, start: Any, episodes: int | None, rng: np.random.Generator) -> Floats:
    """The first state of each episode, (episodes, d)."""
    given = None if start is None else points(start, problem.dimension, "start")
    if episodes is None:
        episodes = 100 if given is None or len(given) == 1 else len(given)
    count = whole_number(episodes, "episodes", 1, MAX_ROWS)
    if given is None:
        given = problem.random_states(count + _SPARE_STARTS, rng)
    elif len(given) not in (1, count):
        raise ValueError(f"start must hold one state, or one for each of the {count} episodes; got {len(given)}")
    if not len(given) or problem.stopped(given).any():
        raise ValueError("an episode cannot start in a terminal state")
    return np.resize(given.clip(*problem.wall_range), (count, problem.dimension))
