"""Lengthening the estimator's memory until it agrees with the rewards that really followed."""

from dataclasses import replace

from driftwise.evaluation.checks.witness import MANY_RUNGS
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.estimators.scores import TRACED_GROUPS
from driftwise.evaluation.training_log import TrainingLog
from driftwise.evaluation.tuning.penalty import smoothed_estimate
from driftwise.logs.between.spacing import find_spacing

#: Once the states are known to leave something out, the burden of proof turns round: a memory is long enough
#: only if no longer one differs by more than this.
_AGREES = 0.5


def with_enough_memory(log: TrainingLog, first: Estimate) -> tuple[Estimate, float]:
    """`first`, or the fit with the shortest memory whose answer agrees with every longer one; and its relative bias."""
    testimony = first.scores.testimony
    if testimony is None or not testimony.is_suspect:
        return first, 0.0
    if not testimony.is_contradicted:
        return first, testimony.distance(0)
    agree = (rung for rung in range(1, MANY_RUNGS - 1) if testimony.disagreements(rung, TRACED_GROUPS).max() < _AGREES)
    rung = next(agree, MANY_RUNGS - 1)
    rule = first.rule.in_single_steps()
    spacing = rule.spacing if rule.spacing.censoring else find_spacing(log.data, log.summary, rule.beta, traced=True)
    rule = replace(rule, spacing=spacing, memory=float(testimony.witness.memories[rung]))
    # Where rows are few, a long memory has fewer outcomes still, and the one-step fit's shape is the steadier guide.
    guide = None if first.sparse else first
    estimate = smoothed_estimate(log, first.space, rule, sparse=first.sparse, guide=guide)
    return estimate, testimony.distance(rung) if rung < MANY_RUNGS - 1 else 0.0
