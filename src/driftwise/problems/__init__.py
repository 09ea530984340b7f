"""Processes and control problems whose answers are known, for trying driftwise and for testing it."""

from driftwise.problems.clocks import clock
from driftwise.problems.control import KnownControl, battery, liquidation, lqr, manufactured, merton, pendulum, spring
from driftwise.problems.linear import OrnsteinUhlenbeck, Oscillator, Torus
from driftwise.problems.process import Process, Reward
from driftwise.problems.scalar import CIR, DoubleWell

__all__ = [
    "CIR",
    "DoubleWell",
    "KnownControl",
    "OrnsteinUhlenbeck",
    "Oscillator",
    "Process",
    "Reward",
    "Torus",
    "battery",
    "clock",
    "liquidation",
    "lqr",
    "manufactured",
    "merton",
    "pendulum",
    "spring",
]
