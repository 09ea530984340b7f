"""Processes whose true value is known, for trying driftwise and for testing it."""

from driftwise.problems.clocks import clock
from driftwise.problems.linear import OrnsteinUhlenbeck, Oscillator, Torus
from driftwise.problems.process import Process, Reward
from driftwise.problems.scalar import CIR, DoubleWell

__all__ = ["CIR", "DoubleWell", "OrnsteinUhlenbeck", "Oscillator", "Process", "Reward", "Torus", "clock"]
