"""Lengthening the estimator's memory until it agrees with the rewards that really followed."""

from dataclasses import replace

import numpy as np

from driftwise.evaluation.checks.witness import MANY_RUNGS
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.training_log import TrainingLog
from driftwise.evaluation.tuning.penalty import smoothed_estimate
from driftwise.logs.between.spacing import find_spacing

#: Once the states are known to leave something out, the burden of proof turns round: a memory is long enough
#: only if no longer one differs by more than this.
_AGREES = 1.5
#: That test estimates a whole covariance, from this many groups of blocks. With fewer, chance passes for disagreement.
_GROUPS = 32
#: A memory this many times shorter than a recording has seen about half of what the whole of it shows.
_EARLY = 4


def with_enough_memory(log: TrainingLog, first: Estimate) -> tuple[Estimate, float]:
    """`first`, or the fit with the shortest memory whose answer agrees with every longer one; and its relative bias."""
    hausman = first.scores.hausman
    if hausman is None or not hausman.is_suspect:
        return first, 0.0
    if not hausman.is_contradicted:
        return first, hausman.distance(0, -1)
    last, memories = MANY_RUNGS - 1, hausman.witness.memories
    agree = (rung for rung in range(1, last) if hausman.disagreements(rung, _GROUPS).max() < _AGREES)
    rung = min(next(agree, last) + 1, last)  # The first to agree may be as far off as chance can hide.
    rule = first.rule.in_single_steps()
    spacing = rule.spacing if rule.spacing.censoring else find_spacing(log.data, log.summary, rule.beta, traced=True)
    rule = replace(rule, spacing=spacing, memory=float(memories[rung]))
    estimate = smoothed_estimate(log, first.space, rule, sparse=first.sparse)
    bias = hausman.distance(rung, min(rung + 2, last)) if rung < last else 0.0
    # No memory reaches past the end of a recording. What still changed over the last part that it saw may go on.
    summary = log.summary
    stops = summary.lost + summary.follow_ups - (summary.deaths - summary.terminals)
    unseen = stops / (rule.beta * spacing.duration + summary.deaths)
    early = min(int(np.searchsorted(memories, len(log.data) / max(stops, 1) / _EARLY)) - 1, last - 1)
    return estimate, min(bias + unseen * hausman.distance(max(early, 0), last), 1.0)
