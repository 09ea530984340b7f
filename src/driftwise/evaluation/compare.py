"""`compare`: which of two fits has the higher value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftwise.bases.estimated import student_interval
from driftwise.core.units import SECONDS
from driftwise.evaluation.fit import Fit


@dataclass(frozen=True)
class Comparison:
    """The mean of the first value minus the second, and its confidence interval."""

    difference: float
    low: float
    high: float
    level: float

    def __str__(self) -> str:
        verdict = (
            "The first is higher"
            if self.low > 0
            else "The second is higher"
            if self.high < 0
            else "The logs cannot tell them apart"
        )
        ends = f"{self.level:.0%} interval {self.low:.4g} to {self.high:.4g}"
        return f"First minus second: {self.difference:.4g} ({ends}). {verdict}."


def compare(fit_a: Fit, fit_b: Fit, *, at: Any, level: float = 0.95) -> Comparison:
    """The mean of V_a − V_b over the states `at`, for fits to two independent logs.

    For two rewards on one log, evaluate their difference instead: the value is linear in the reward.
    """
    if not (isinstance(fit_a, Fit) and isinstance(fit_b, Fit)):
        raise ValueError("compare takes two results of evaluate")
    names_a, names_b = fit_a.state_names, fit_b.state_names
    if len(names_a) != len(names_b) or (names_a != names_b and set(names_a) == set(names_b)):
        raise ValueError(f"the fits must have the same states, in the same order; they have {names_a} and {names_b}")
    units = [fit.diagnostics.time_unit for fit in (fit_a, fit_b)]
    if (
        None not in units
        and units[0] != units[1]
        and "rate" in (fit_a.diagnostics.reward_kind, fit_b.diagnostics.reward_kind)
    ):
        raise ValueError(f"the fits must share a time unit, which the reward rates are per; they have {units}")
    horizons = [
        fit.diagnostics.horizon * (1 if None in units else SECONDS[str(fit.diagnostics.time_unit)])
        for fit in (fit_a, fit_b)
    ]
    if not np.isclose(horizons[0], horizons[1], rtol=1e-6, atol=0):
        raise ValueError(
            f"the fits must share a discount rate; they have {fit_a.discount_rate:g} and {fit_b.discount_rate:g}"
        )
    x = fit_b.checked(fit_a.checked(at))
    if not len(x):
        raise ValueError("at must hold at least one state")
    difference = float(np.mean(fit_a.function.value(x) - fit_b.function.value(x)))
    a, b = fit_a.function.mean_error(x) ** 2, fit_b.function.mean_error(x) ** 2
    share = a / (a + b) if a + b else 0.5
    freedom = 1 / (share**2 / fit_a.certainty + (1 - share) ** 2 / fit_b.certainty)  # Welch.
    low, high = student_interval(difference, np.sqrt(a + b), level, freedom)
    return Comparison(difference, float(low), float(high), level)
