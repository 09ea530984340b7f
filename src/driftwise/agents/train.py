"""`train`: a deep agent for a Gymnasium environment, within a budget of steps or seconds."""

import math
import os
import time
from typing import Any

from driftwise.agents.agent import Agent
from driftwise.agents.algorithms.algorithm import Algorithm
from driftwise.agents.algorithms.ct_sac import CTSAC
from driftwise.agents.algorithms.ct_td3 import CTTD3
from driftwise.core.arguments import positive_number, whole_number
from driftwise.core.extras import requiring
from driftwise.core.units import rate_per_unit
from driftwise.core.warnings import warn
from driftwise.report.progress import progress_line

ALGORITHMS: dict[str, type[Algorithm]] = {kind.name: kind for kind in (CTSAC, CTTD3)}
#: A short wait: cheetah-run takes 0.7M steps in a minute (docs/benchmarks.md).
DEFAULT_STEPS = 200_000


def train(
    env: Any,
    *,
    discount_rate: float | str,
    algorithm: str | Algorithm = "ct-sac",
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    directory: str | os.PathLike[str] | None = None,
) -> Agent:
    """Train an agent, and return the latest one that has not fallen behind the best in evaluation.

    Args:
        env: a Gymnasium id, a function that makes an environment, or a `Diffusion` or `Simulator`. A step reports its
            duration in `info["dt"]`, or the environment has a fixed `dt`. Rewards are amounts earned in the step.
        discount_rate: β, per unit of the environment's time.
        algorithm: "ct-sac", "ct-td3", or settings such as `CTSAC(target="richardson")`.
        steps: the total of environment steps to explore for, evaluations apart. 200,000 if there is no other limit.
        seconds: the total of wall time, compilation included. Training stops at the first limit that it reaches.
        seed: the same seed and `steps` give the same agent on the same machine.
        directory: where to keep a checkpoint, the agent and a CSV log. Calling again resumes from there.
    """
    began, algorithm, seed = time.monotonic(), choose_algorithm(algorithm), whole_number(seed, "seed", 0)
    most_seconds = math.inf if seconds is None else positive_number(seconds, "seconds")
    most_steps = math.inf if seconds else DEFAULT_STEPS
    most_steps = most_steps if steps is None else whole_number(steps, "steps", 1)
    with requiring("agents", "train"):
        from driftwise.agents.loop import TrainingLoop
        from driftwise.envs.checked import opened

    with opened(env, algorithm.environments + algorithm.test_episodes) as envs:
        loop = TrainingLoop(envs, algorithm, rate_per_unit(discount_rate, envs[0].time_unit), seed, directory, began)
        with progress_line("Training") as show:
            agent = loop.train(most_steps, most_seconds, show)
    for message in agent.diagnostics.warnings:
        warn(message)
    return agent


def choose_algorithm(algorithm: Any) -> Algorithm:
    """The algorithm that was given, or the one of that name with its default settings."""
    if isinstance(algorithm, Algorithm):
        return algorithm
    if isinstance(algorithm, str) and algorithm.lower() in ALGORITHMS:
        return ALGORITHMS[algorithm.lower()]()
    names = ", ".join(map(repr, ALGORITHMS))
    raise ValueError(f"algorithm must be {names}, or settings such as CTSAC(); got {algorithm!r}")
