"""What a solver is given, and what it returns."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from driftwise.bases.function import Function
from driftwise.control.hamiltonian import Hamiltonian
from driftwise.core.arrays import Floats
from driftwise.report.progress import Progress


@dataclass(frozen=True)
class Task:
    """Find V with `hamiltonian(V, x)` = 0. States that scale have already been replaced by their logarithms."""

    hamiltonian: Hamiltonian
    #: (t, d): live states over the range, at which to measure the error.
    test_states: Floats
    tolerance: float
    seed: int
    progress: Progress


@dataclass(frozen=True)
class Outcome:
    """A solver's value function. `solve` derives the policy from it, and refuses it if the error is too large."""

    function: Function
    #: For the summary alone.
    method: str
    #: The estimated largest error at the test states, as a share of `checks.convergence.value_scale`.
    error: float
    #: How many times the Hamiltonian was evaluated over all the points.
    sweeps: int
    #: (2, d): the states over which it was solved.
    reach: Floats
    #: The size of H(V) at each sweep, if the solver keeps it.
    history: tuple[float, ...] = ()


@runtime_checkable
class Solver(Protocol):
    def solve(self, task: Task) -> Outcome | None:
        """The best answer that it can find, or None if it has none."""
