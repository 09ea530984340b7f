"""What a fresh fit was made from, for the work that is done only on demand."""

from typing import NamedTuple

from driftwise.bases.estimated import EstimatedFunction
from driftwise.effects.action_effects import ActionEffects, learn_effects
from driftwise.evaluation.estimators.estimate import Estimator
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.between.windows import Rule


class Provenance(NamedTuple):
    log: TrainingLog
    estimator: Estimator
    #: How the log was cut into equations in the end.
    rule: Rule

    def effects(self, function: EstimatedFunction) -> ActionEffects | str:
        """What the logged actions do to a fitted value, or why the log cannot tell."""
        return learn_effects(self.log.unchanged().data, self.rule, function, self.log.support)
