"""Reinforcement learning in continuous time, on the clock that the data really has."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftwise import envs as envs
    from driftwise import problems
    from driftwise.agents.agent import Agent
    from driftwise.agents.settings import CTSAC, CTTD3
    from driftwise.agents.train import train
    from driftwise.bases.families import Features, Fourier, Polynomial, Spline
    from driftwise.control.outcome import ConvergenceError
    from driftwise.control.problem import Diffusion, Simulator
    from driftwise.control.solution import Solution
    from driftwise.control.solve import solve
    from driftwise.core.warnings import DriftwiseWarning
    from driftwise.evaluation.backtest import backtest
    from driftwise.evaluation.compare import compare
    from driftwise.evaluation.evaluate import evaluate
    from driftwise.evaluation.fit import Fit
    from driftwise.loading import load
    from driftwise.logs.trajectories import Trajectories
    from driftwise.simulation import rollout
    from driftwise.tables.reading import read
    from driftwise.tables.streaming.scan import scan

__all__ = [
    "CTSAC",
    "CTTD3",
    "Agent",
    "ConvergenceError",
    "Diffusion",
    "DriftwiseWarning",
    "Features",
    "Fit",
    "Fourier",
    "Polynomial",
    "Simulator",
    "Solution",
    "Spline",
    "Trajectories",
    "backtest",
    "compare",
    "evaluate",
    "load",
    "problems",
    "read",
    "rollout",
    "scan",
    "solve",
    "train",
]

# Names are imported on first use, so that the command line starts at once.
_HOMES = {
    "Agent": "agents.agent",
    "CTSAC": "agents.settings",
    "CTTD3": "agents.settings",
    "ConvergenceError": "control.outcome",
    "Diffusion": "control.problem",
    "DriftwiseWarning": "core.warnings",
    "Features": "bases.families",
    "Fit": "evaluation.fit",
    "Fourier": "bases.families",
    "Polynomial": "bases.families",
    "Simulator": "control.problem",
    "Solution": "control.solution",
    "Spline": "bases.families",
    "Trajectories": "logs.trajectories",
    "backtest": "evaluation.backtest",
    "compare": "evaluation.compare",
    "evaluate": "evaluation.evaluate",
    "load": "loading",
    "read": "tables.reading",
    "rollout": "simulation",
    "scan": "tables.streaming.scan",
    "solve": "control.solve",
    "train": "agents.train",
}


def __getattr__(name: str) -> Any:
    if name in ("envs", "problems"):
        return import_module(f"driftwise.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'driftwise' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"driftwise.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
