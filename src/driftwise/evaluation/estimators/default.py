"""The default estimator, which chooses from the data whatever the user left open, and mends what its witness finds."""

from dataclasses import dataclass, replace

import numpy as np

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.families import Basis
from driftwise.evaluation.checks.bias import coarse_step_bias, short_log_bias
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.training_log import TrainingLog
from driftwise.evaluation.tuning.memory import with_enough_memory
from driftwise.evaluation.tuning.order import choose_order
from driftwise.evaluation.tuning.penalty import smoothed_estimate
from driftwise.evaluation.tuning.space import in_chosen_space
from driftwise.logs.between.growth import find_proportion


@dataclass(frozen=True)
class DefaultLSTD:
    basis: Basis | None
    order: int | None
    is_fixed = False

    def __call__(self, log: TrainingLog) -> tuple[EstimatedFunction, Estimate]:
        summary = log.summary
        rule, step_bias = choose_order(log, self.order)
        rule = replace(rule, proportion=find_proportion(summary.steps_sampled, summary.domain.low))
        if self.basis is None:
            estimate = in_chosen_space(log, rule)
        else:
            estimate = smoothed_estimate(log, self.basis.space(summary.domain), rule)
        estimate, memory_bias = with_enough_memory(log, estimate)
        estimate = replace(estimate, step_bias=max(step_bias, coarse_step_bias(summary, estimate)))
        function = estimate.function(log.fences, float(np.hypot(memory_bias, short_log_bias(estimate))))
        if self.basis is None:
            function = function.limited(summary.thinned(2 * function.space.size), summary.value_range(log.beta))
        return function.kept_possible(summary.possible_values(log.beta)), estimate
