"""The biases that an interval must cover beside chance, each as a share of how far the value lies from its mean."""

import numpy as np

from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.estimators.traces import retention
from driftwise.evaluation.tuning.trend import may_wander
from driftwise.logs.between.holding import is_even
from driftwise.logs.steps import LIVE
from driftwise.logs.summary import Summary

#: A state that is fitted to revert at rate κ over a time T reverts too fast, by about this over T (Kendall).
_KENDALL = 4.0
#: With this correlation over a step, order 2 errs by three parts in 100,000.
_FINE = 0.98
#: Rates of decay to look among, per usual step.
_RATES = np.geomspace(0.01, 100, 41)[:, None]


def coarse_step_bias(summary: Summary, estimate: Estimate) -> float:
    """The error of the rule within a step, for a reward that decays as fast as the fitted value does.

    Comparing two rules cannot show it once the state forgets itself between rows, as both are then wrong alike.
    """
    rule, kept, steps = estimate.rule, estimate.scores.correlation(), summary.steps_sampled
    z = steps.lengths[(steps.outcomes == LIVE) & (steps.lengths > 0)]
    z = z[z < rule.beta * rule.spacing.gap.max()]
    if (
        kept > _FINE
        or not len(z)
        or not (rule.spacing.kind == "sampled" or (rule.spacing.kind == "amount" and is_even(z)))
    ):
        return 0.0
    z = np.sort(z)[np.linspace(0, len(z) - 1, 33)[1::2].astype(int)]
    rates = _RATES / np.median(z)
    rate = np.exp(np.interp(-kept, -np.exp(-rates * z).mean(axis=1), np.log(rates[:, 0])))
    exact, flat = -np.expm1(-(1 + rate) * z) / (1 + rate), -np.expm1(-z)
    if rule.spacing.kind == "amount":
        used = -np.expm1(-rate * z) / rate * flat / z
    else:
        late = np.where(z > 1e-4, flat / z - np.exp(-z), z / 2)
        used = flat + np.expm1(-rate * z) * late
    bias = abs(1 - exact.sum() / used.sum())
    if rule.order > 2 and rule.spacing.kind == "sampled":
        bias = min(bias, 4 * bias**2)
    # With a memory, what is lost within a step is only the quick part of the value.
    return float(bias * (1 - retention(rule.memory) * max(kept, 0.0)))


def short_log_bias(estimate: Estimate) -> float:
    """It matters only where the state does not settle within the log, as a price does not."""
    if estimate.scores.is_noiseless:
        return 0.0
    relaxations = estimate.scores.relaxations()
    if may_wander(estimate.scores) and estimate.rule.proportion is not None:  # Then the reversion found is the bias.
        relaxations = min(relaxations, estimate.rule.beta * estimate.rule.spacing.duration)
    return min(_KENDALL / (relaxations + 1e-300), 1.0) * (1 - estimate.growing)
