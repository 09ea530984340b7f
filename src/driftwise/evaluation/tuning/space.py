"""The default estimator's choice of space."""

from dataclasses import replace

import numpy as np

from driftwise.bases.defaults import TENSOR_SIZES, effect_terms, joined, tensor_space
from driftwise.bases.layout import layout_for
from driftwise.bases.space import Space
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.estimators.scores import gather_scores
from driftwise.evaluation.training_log import TrainingLog
from driftwise.evaluation.tuning.penalty import smoothed_estimate
from driftwise.logs.between.windows import Rule
from driftwise.logs.support import Support

#: A fit that uses this share of the freedom along each state has outgrown its space: the pilot that measures the
#: noise is then no more flexible than the fit.
_SATURATED = 0.63
#: A longer log skips the smallest space, because a second round of passes would cost more than the larger size.
_LONG_LOG = 200_000
#: With fewer rows to a function, a larger space would add only noise.
_ROWS_PER_FUNCTION = 20
#: A row costs the square of the number of terms, and this many more keep that within a few times the pilot's.
_MAX_ADDED_TERMS = 300
#: Screening reads rows until they cost about this many multiplications, a second's worth, but at least that many rows.
_SCREENING_WORK, _SCREENING_ROWS = 2e10, 1 << 17
#: A group of terms is kept if its chi-squared passes its mean by this margin and these standard deviations. The
#: margin allows for the long tail of a group with few terms.
_MARGIN, _DEVIATIONS = 4, 3


def in_chosen_space(log: TrainingLog, rule: Rule) -> Estimate:
    """The smoothed estimate: on tensor splines that grow while they are used up or, for many states, on effects."""
    columns = log.summary.domain.informative()
    if not columns:
        return smoothed_estimate(log, Space.constant(), rule)
    support = replace(log.support, sample=log.summary.sample)
    if len(columns) not in TENSOR_SIZES:
        return smoothed_estimate(log, _screened_space(log, support, columns, rule), rule, sparse=True)
    first, *larger = TENSOR_SIZES[len(columns)][len(log.data) > _LONG_LOG :]
    estimate = smoothed_estimate(log, tensor_space(support, columns, first), rule)
    for size in larger:
        if estimate.saturation < _SATURATED ** len(columns):
            break
        finer = tensor_space(support, columns, size)
        if estimate.space.size < finer.size < log.summary.steps / _ROWS_PER_FUNCTION:
            near = estimate.freedom if size == larger[-1] and len(columns) > 1 else None
            estimate = smoothed_estimate(log, finer, rule, near=near)
    return estimate


def _screened_space(log: TrainingLog, support: Support, columns: list[int], rule: Rule) -> Space:
    """Main effects and simple products, plus the groups of interactions that their residuals correlate with."""
    base, groups = effect_terms(support, columns)
    rows = max(int(_SCREENING_WORK / base.size**2), _SCREENING_ROWS)
    pilot = smoothed_estimate(log, base, rule, sparse=True, at_most=rows)
    everything = joined(base, groups)
    layout = layout_for(everything, len(log.data))
    coefficients = np.pad(pilot.coefficients, (0, everything.size - base.size))
    blocks = gather_scores(log.data, layout, rule, coefficients, pilot.centre, at_most=rows).blocks
    squares = (blocks.sum(axis=0) ** 2 / ((blocks**2).sum(axis=0) + 1e-300))[base.size :]  # Near 1 for a useless term.
    sizes = np.array([group.size for group in groups])
    excess = (np.add.reduceat(squares, np.cumsum(sizes) - sizes) - sizes - _MARGIN) / np.sqrt(2 * sizes)
    order = np.argsort(-excess)
    chosen = order[(excess[order] > _DEVIATIONS) & (np.cumsum(sizes[order]) <= _MAX_ADDED_TERMS)]
    return joined(base, [groups[i] for i in np.sort(chosen)])
