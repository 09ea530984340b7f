"""Lengthening the estimator's memory until it agrees with the rewards that really followed."""

from collections.abc import Callable

from driftwise.evaluation.estimate import Estimate
from driftwise.evaluation.scores import TRACED_GROUPS
from driftwise.evaluation.witness import RUNGS

#: Once the states are known to leave something out, the burden of proof turns round: a memory is long enough
#: only if no longer one differs by more than this.
_AGREES = 0.5


def with_enough_memory(first: Estimate, refit: Callable[[float], Estimate]) -> tuple[Estimate, float]:
    """`first`, or the fit with the shortest memory whose answer agrees with every longer one; and its relative bias."""
    testimony = first.scores.testimony
    if testimony is None or not testimony.is_suspect:
        return first, 0.0
    if not testimony.is_contradicted:
        return first, testimony.distance(0)
    agree = (rung for rung in range(1, RUNGS - 1) if testimony.disagreements(rung, TRACED_GROUPS).max() < _AGREES)
    rung = next(agree, RUNGS - 1)
    return refit(float(testimony.witness.memories[rung])), testimony.distance(rung) if rung < RUNGS - 1 else 0.0
