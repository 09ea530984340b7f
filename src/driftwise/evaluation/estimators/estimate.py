"""What an estimator is, and what it returns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.evaluation.estimators.scores import Scores
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.between.windows import Rule
from driftwise.logs.chunks import Fences


@dataclass(frozen=True)
class Estimate:
    """Coefficients for a space, with their errors and the residuals that they leave."""

    space: Space
    rule: Rule
    coefficients: Floats
    #: [function, error]: the covariance of the coefficients is spread · spreadᵀ.
    spread: Floats
    scores: Scores
    #: The value, if it were the same in every state.
    centre: float
    #: Effective degrees of freedom, and their share of all that the space has.
    freedom: float
    saturation: float = 1.0
    #: Whether dropping terms competed with smoothing them.
    sparse: bool = False
    #: The weight given to a `Trend`.
    growing: float = 0.0
    #: The bias of the time step, as a share of how far the value lies from `centre`.
    step_bias: float = 0.0

    def function(self, fences: Fences | None, other_bias: float = 0.0) -> EstimatedFunction:
        covariance = self.spread @ self.spread.T
        if not (np.isfinite(self.coefficients).all() and np.isfinite(covariance).all()):
            raise ValueError("the equations overflowed: check the scales of the rewards, the times and discount_rate")
        bias, limits = float(np.hypot(self.step_bias, other_bias)), None if fences is None else fences.limits
        return EstimatedFunction(self.space, self.coefficients, covariance, bias, self.centre, fences=limits)


class Estimator(Protocol):
    """A way to get the value from a log."""

    @property
    def is_fixed(self) -> bool:
        """Whether the user fixed the whole method. Its faults are then reported, and neither mended nor refused."""

    def __call__(self, log: TrainingLog) -> tuple[EstimatedFunction, Estimate]:
        """The value, and how it was reached."""
