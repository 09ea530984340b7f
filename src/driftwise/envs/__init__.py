"""Gymnasium environments whose steps report their length. Importing this module registers them."""

from driftwise.core.extras import requiring

with requiring("agents", "an environment"):
    import gymnasium

from driftwise.envs.clocks import UnevenClock
from driftwise.envs.locomotion import TASKS, Locomotion
from driftwise.envs.problem import ProblemEnv
from driftwise.envs.trading import Market, Trading

__all__ = ["Locomotion", "Market", "ProblemEnv", "Trading", "UnevenClock"]

gymnasium.register("driftwise/problem-v0", "driftwise.envs:ProblemEnv")
gymnasium.register("driftwise/trading-v0", "driftwise.envs:Trading")
for _task in TASKS:
    gymnasium.register(f"driftwise/{_task}-v0", "driftwise.envs:Locomotion", kwargs={"task": _task})
    gymnasium.register(f"driftwise/{_task}-even-v0", "driftwise.envs:Locomotion", kwargs={"task": _task, "even": True})
