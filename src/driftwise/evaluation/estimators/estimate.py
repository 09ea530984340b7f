"""From moments to an estimate with its covariance: the plain estimator, and the smoothed one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from driftwise.bases.function import Function
from driftwise.bases.layout import layout_for
from driftwise.bases.modes import FREE_DEGREE, Modes, modes_of
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.evaluation.checks.witness import FEW_RUNGS, MANY_RUNGS, Witness
from driftwise.evaluation.estimators.moments import Moments, gather_moments, plain_solver
from driftwise.evaluation.estimators.scores import NoiseModel, Scores, gather_scores, noise_model
from driftwise.evaluation.estimators.trend import Trend, find_trend, may_wander
from driftwise.evaluation.tuning.smoothing import Ladder, noise_root
from driftwise.logs.between.windows import Rule
from driftwise.logs.passes import Log
from driftwise.logs.summary import Summary

#: The plain estimator's error bars come from about this many rows.
PLAIN_SCORE_ROWS = 500_000
#: On shorter logs the residuals depend enough on the fit to be worth taking again from the final one.
_RESCORE_BELOW = 1 << 18
#: A penalised fit's bias is read off the fit this many rungs further up the ladder.
_BIAS_RUNGS = 3
#: Picking single terms by their own size finds more false ones, so each must earn more.
_SPARSE_PRICE = 6.0
#: A sparse fit whose residuals correlate more than this with earlier ones has dropped something real.
_PERSISTENT = 0.3
#: With a memory, each mode's variance comes from this many groups of blocks, and so is good to a fifth.
_NOISE_GROUPS = 64
#: A guide that is nearly a cubic has no scale of its own, and a larger one would only magnify its wiggles.
_MOST_SCALE = 2.0
#: A first look at the witness takes half the log past the first of these sizes, and a third past the second, which
#: keeps its cost under a tenth of the fit's.
_THINNED_ABOVE = (1 << 18, 1 << 21)


@dataclass(frozen=True)
class Estimate:
    """Coefficients for a space, with what is needed to judge them."""

    space: Space
    rule: Rule
    coefficients: Floats
    #: The covariance of the error in the coefficients is spread · spreadᵀ.
    spread: Floats
    scores: Scores
    centre: float
    freedom: float
    #: The share of the space's freedom that the fit uses.
    saturation: float = 1.0
    #: Whether dropping terms competed with smoothing them.
    sparse: bool = False
    #: The weight given to a `Trend`.
    growing: float = 0.0


def plain_estimate(data: Log, summary: Summary, space: Space, rule: Rule) -> Estimate:
    """Equation 14, with a sandwich covariance over blocks of the log."""
    layout = layout_for(space, len(data))
    moments = gather_moments(data, layout, rule)
    solve = plain_solver(moments.matrix, space)
    coefficients = solve(moments.vector[:, None])[:, 0]
    witness = _witness(summary, space, coefficients, moments, FEW_RUNGS)
    scores = gather_scores(data, layout, rule, coefficients, moments.centre, None, PLAIN_SCORE_ROWS, witness)
    spread = solve(scores.errors().T)
    spread *= np.sqrt(moments.windows / max(scores.total("windows"), 1))
    return Estimate(space, rule, coefficients, spread, scores, moments.centre, space.size)


def smoothed_estimate(
    data: Log,
    summary: Summary,
    space: Space,
    rule: Rule,
    *,
    sparse: bool = False,
    near: float | None = None,
    at_most: int | None = None,
    witnessed: bool = True,
    guide: Estimate | None = None,
) -> Estimate:
    """The average of a ladder of penalised fits, weighted by how well each explains the log.

    With `sparse`, a second ladder that drops the weakest terms first competes with the one that smooths.
    `near` is the freedom that a fit on a smaller space used. With a `guide` on the same space, the ladder only
    corrects a multiple of that.
    """
    layout, modes = layout_for(space, len(data)), modes_of(space)
    moments = gather_moments(data, layout, rule, at_most)
    scale = 0.0 if guide is None else _scale_of(guide.coefficients, modes, moments)
    start = np.zeros(space.size) if guide is None else scale * guide.coefficients
    vector = (moments.vector - moments.matrix @ start) @ modes.rotation
    ladder = Ladder.climb(modes.square(moments.matrix), vector, modes, moments.windows, near)
    rigid = ladder.polynomials - 1
    flexible = max(
        ladder.nearest(min(0.6 * ladder.freedom[-1] if near is None else 2 * near, moments.windows / 100)), rigid
    )
    rescoring = len(data) < _RESCORE_BELOW or rule.memory > 1

    def scored(coefficients: Floats, model: NoiseModel | None, rungs: int = 0) -> Scores:
        heard = rungs and witnessed and rule.memory == 1
        witness = _witness(summary, space, coefficients, moments, rungs) if heard else None
        return gather_scores(data, layout, rule, coefficients, moments.centre, model, at_most, witness)

    # With a memory, a rare state's rows share one outcome, and a flexible pilot would hide all its noise.
    pilots = start + ladder.solutions[[rigid, flexible if rule.memory == 1 else rigid]] @ modes.rotation.T
    scores = scored(pilots[1], noise_model(data, layout, rule, pilots, moments.unit), FEW_RUNGS * (not rescoring))
    noise = modes.square(scores.noise)
    if rule.memory > 1:
        noise = _inflated(noise, scores.centred(scores.blocks, min(len(scores.blocks), _NOISE_GROUPS)), modes)
    misfits = ladder.misfits(noise)
    weights = ladder.weights(misfits)
    choices = [(weights @ ladder.solutions, float(weights @ ladder.freedom))]
    saturation = choices[0][1] / ladder.freedom[-1]
    if sparse:
        rival = Ladder.climb(ladder.matrix, vector, _by_evidence(modes, ladder, flexible, noise), moments.windows)
        costs = rival.misfits(noise)
        if (costs + _SPARSE_PRICE * rival.freedom).min() < (misfits + ladder.fees()).min():
            votes = rival.weights(costs, _SPARSE_PRICE)
            choices.insert(0, (votes @ rival.solutions, float(votes @ rival.freedom)))
    for solution, freedom in choices:  # noqa: B007
        coefficients = start + modes.rotation @ solution
        scores = scored(coefficients, None, FEW_RUNGS) if rescoring else scores
        if scores.persistence()[0] < _PERSISTENT:
            break
    if scores.is_contradicted:  # Look closer, and at the fit itself: a pilot's own error can upset the witness.
        scores = scored(coefficients, None, MANY_RUNGS)

    rungs = np.arange(len(weights))
    rougher = ladder.solutions[np.minimum(rungs + _BIAS_RUNGS * (rungs > rigid), rungs[-1])]
    sums = scores.errors() @ modes.rotation
    solve = partial(ladder.solve, ladder.nearest(float(weights @ ladder.freedom) - 0.5))
    spread = modes.rotation @ np.hstack([solve(sums.T), (rougher - solution).T * np.sqrt(weights)])
    if guide is not None:  # What the correction is too smooth to mend of the guide's own errors.
        mended = modes.rotation @ solve(modes.rotation.T @ (moments.matrix @ guide.spread))
        spread, freedom = np.hstack([spread, scale * (guide.spread - mended)]), max(freedom, scale and guide.freedom)
    estimate = Estimate(space, rule, coefficients, spread, scores, moments.centre, freedom, saturation, sparse)
    if rule.proportion is None and not may_wander(scores):
        return estimate
    trend = find_trend(summary, space, modes, rule, moments, lambda fit: scored(fit, None))
    return estimate if trend is None else _averaged(estimate, trend)


def _scale_of(shape: Floats, modes: Modes, moments: Moments) -> float:
    """The multiple of a shape that, with a cubic beside it, solves the equations."""
    both = np.column_stack([shape, modes.rotation[:, modes.degree <= FREE_DEGREE]])
    scale = np.linalg.lstsq(both.T @ moments.matrix @ both, both.T @ moments.vector, rcond=None)[0][0]
    return float(np.clip(scale, 0, _MOST_SCALE))


def _averaged(estimate: Estimate, trend: Trend) -> Estimate:
    """The two share their noise, so their errors are added with the same sign, block by block."""
    weight, apart = trend.weight, trend.coefficients - estimate.coefficients
    spread = np.pad((1 - weight) * estimate.spread, ((0, 0), (0, trend.spread.shape[1])))
    spread[:, : trend.spread.shape[1]] += weight * trend.spread
    return replace(
        estimate,
        coefficients=estimate.coefficients + weight * apart,
        spread=np.column_stack([spread, np.sqrt(weight * (1 - weight)) * apart]),
        freedom=weight + (1 - weight) * estimate.freedom,
        growing=weight,
    )


def _witness(summary: Summary, space: Space, coefficients: Floats, moments: Moments, rungs: int) -> Witness:
    stride = 1 if rungs > FEW_RUNGS else int(np.searchsorted(_THINNED_ABOVE, moments.windows)) + 1
    states = summary.thinned()
    values = Function(space, coefficients).value(states)
    return Witness.of(states, values, summary.domain.informative(), moments.horizon, rungs, stride)


def _inflated(noise: Floats, sums: Floats, modes: Modes) -> Floats:
    """The covariance of Σzδ for a trace z, from the `noise` of Σψδ and the `sums` of zδ over groups of blocks.

    There are too few groups for a whole covariance. So the modes are made independent under `noise`, smoothest first,
    and the groups give only the variance of each.
    """
    order = np.lexsort((modes.roughness, np.minimum(modes.degree, FREE_DEGREE + 1)))
    root = noise_root(noise[np.ix_(order, order)])
    variances = np.sum(solve_triangular(root, (sums @ modes.rotation)[:, order].T, lower=True) ** 2, axis=1)
    # A mode that lives where the log has hardly been shows almost no variance by chance.
    factor = (root * np.sqrt(np.maximum(variances, np.median(variances))))[np.argsort(order)]
    return factor @ factor.T


def _by_evidence(modes: Modes, ladder: Ladder, rung: int, noise: Floats) -> Modes:
    """Modes whose penalty falls with the fourth power of their z score in one fit (an adaptive ridge)."""
    inverse = ladder.solve(rung, np.eye(len(noise)))
    squares = ladder.solutions[rung] ** 2 / (np.einsum("ij,ij->i", inverse @ noise, inverse) + 1e-300)
    varies = modes.degree > 0
    penalty = (np.abs(np.diag(ladder.matrix)) + 1e-12) / np.clip(squares, 0.1, 1e5) ** 2
    return replace(modes, degree=varies * (FREE_DEGREE + 1), roughness=varies * penalty)
