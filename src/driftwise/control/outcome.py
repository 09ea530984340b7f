"""What a solver returns, and how it fails."""

from dataclasses import dataclass

import numpy as np

from driftwise.bases.function import Function
from driftwise.core.arrays import Floats

#: An estimated error above this is a failure, and one above a fifth of it deserves a warning.
MAX_ERROR = 0.05


class ConvergenceError(ValueError):
    """A solve did not reach an answer that can be trusted."""


@dataclass(frozen=True)
class Outcome:
    function: Function
    method: str
    #: The estimated largest error over the range, as a share of `value_scale`.
    error: float
    #: How many times the Hamiltonian was evaluated over all the points.
    sweeps: int
    #: (2, d): the states over which it was solved.
    reach: Floats


def value_scale(values: Floats) -> float:
    """What errors are measured against: the value's variation over the range, kept within a tenth of its size."""
    size = np.abs(values).max()
    return float(np.clip(np.ptp(values), 0.1 * size, size)) or 1.0
