"""What the Hamiltonian asks of a set of actions."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from driftwise.core.arrays import Floats

#: From c candidate actions at each of n states, (c, n, k), to their rates (c, n).
Rate = Callable[[Floats], Floats]


class ActionSet(Protocol):
    """The actions allowed at each of n states. `Problem.actions` chooses the kind."""

    @property
    def limits(self) -> Floats:
        """The lowest and highest action in each column, shape (2, n, k)."""

    def nearest(self, a: Floats) -> Floats:
        """The allowed actions nearest to a (..., n, k)."""

    def best(self, rate: Rate, start: Floats | None = None, rounds: int | None = None) -> Floats:
        """The maximiser (n, k). A search may begin at `start`, and may be cut short after some `rounds`."""

    def quadrature(self, rate: Rate, best: Floats, temperature: float) -> tuple[Floats, Floats]:
        """Actions (c, n, k) and weights (c, n) for ∫ exp(rate / temperature) da, given the maximiser."""

    def sample(self, rate: Rate, temperature: float, rng: np.random.Generator) -> Floats:
        """Actions (n, k) drawn from the density ∝ exp(rate / temperature)."""
