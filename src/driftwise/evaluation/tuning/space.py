"""The default estimator's choice of space."""

import numpy as np

from driftwise.bases.defaults import TENSOR_SIZES, effect_terms, joined, tensor_space
from driftwise.bases.layout import layout_for
from driftwise.bases.space import Space
from driftwise.evaluation.estimators.estimate import Estimate, smoothed_estimate
from driftwise.evaluation.estimators.scores import gather_scores
from driftwise.logs.between.windows import Rule
from driftwise.logs.passes import Log
from driftwise.logs.summary import Summary
from driftwise.logs.support import Support

#: A fit that uses this share of the freedom along each state has outgrown its space.
_SATURATED = 0.63
_LONG_LOG = 200_000
_ROWS_PER_FUNCTION = 20
_MAX_ADDED_TERMS = 300
#: Screening reads rows until they cost about this many multiplications.
_SCREENING_WORK = 2e10


def default_estimate(data: Log, summary: Summary, support: Support, space: Space | None, rule: Rule) -> Estimate:
    """The smoothed estimate on `space`, or on a space chosen from the data."""
    columns = summary.domain.informative()
    if space is not None or not columns:
        return smoothed_estimate(data, summary, space or Space.constant(), rule)
    if len(columns) not in TENSOR_SIZES:
        screened = _screened_space(data, summary, support, columns, rule)
        return smoothed_estimate(data, summary, screened, rule, sparse=True)
    # A long log skips the smallest, because a second round of passes would cost more than the larger size.
    first, *larger = TENSOR_SIZES[len(columns)][len(data) > _LONG_LOG :]
    estimate = smoothed_estimate(data, summary, tensor_space(support, columns, first), rule)
    for size in larger:
        if estimate.saturation < _SATURATED ** len(columns):
            break
        finer = tensor_space(support, columns, size)
        if estimate.space.size < finer.size < summary.steps / _ROWS_PER_FUNCTION:
            near = estimate.freedom if size == larger[-1] and len(columns) > 1 else None
            estimate = smoothed_estimate(data, summary, finer, rule, near=near)
    return estimate


def _screened_space(data: Log, summary: Summary, support: Support, columns: list[int], rule: Rule) -> Space:
    """Main effects and simple products, plus the groups of interactions that their residuals correlate with."""
    base, groups = effect_terms(support, columns)
    rows = max(int(_SCREENING_WORK / base.size**2), 1 << 17)
    pilot = smoothed_estimate(data, summary, base, rule, sparse=True, at_most=rows, witnessed=False)
    everything = joined(base, groups)
    coefficients = np.pad(pilot.coefficients, (0, everything.size - base.size))
    blocks = gather_scores(
        data, layout_for(everything, len(data)), rule, coefficients, pilot.centre, at_most=rows
    ).blocks
    squares = (blocks.sum(axis=0) ** 2 / ((blocks**2).sum(axis=0) + 1e-300))[base.size :]
    sizes = np.array([group.size for group in groups])
    # Each square is near 1 for a useless term. This many standard deviations over, a group is not there by chance.
    excess = (np.add.reduceat(squares, np.cumsum(sizes) - sizes) - sizes - 4) / np.sqrt(2 * sizes)
    order = np.argsort(-excess)
    chosen = order[(excess[order] > 3) & (np.cumsum(sizes[order]) <= _MAX_ADDED_TERMS)]
    return joined(base, [groups[i] for i in np.sort(chosen)])
