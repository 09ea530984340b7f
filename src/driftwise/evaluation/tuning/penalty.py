"""The smoothed estimate on one space: a ladder of penalised fits, averaged by how well each explains the log."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from driftwise.bases.layout import Layout, layout_for
from driftwise.bases.modes import FREE_DEGREE, Modes, modes_of
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.evaluation.checks.witness import FEW_RUNGS, MANY_RUNGS, witness_for
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.estimators.moments import Moments, gather_moments
from driftwise.evaluation.estimators.scores import NoiseModel, Scores, gather_scores, noise_model
from driftwise.evaluation.training_log import TrainingLog
from driftwise.evaluation.tuning.ladder import Ladder, noise_root
from driftwise.evaluation.tuning.trend import Trend, find_trend, may_wander
from driftwise.logs.between.windows import Rule

#: The flexible pilot, whose residuals measure the noise, has this share of the space's freedom, if it has this many
#: rows for each degree. It then misses little of the value, and follows about a hundredth of the noise.
_PILOT_SHARE, _PILOT_ROWS = 0.6, 100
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
#: Squared z scores are held within these, so that the sparse ladder's penalties span no more than twelve digits.
_EVIDENCE_RANGE = (0.1, 1e5)


def smoothed_estimate(
    log: TrainingLog,
    space: Space,
    rule: Rule,
    *,
    sparse: bool = False,
    near: float | None = None,
    at_most: int | None = None,
) -> Estimate:
    """With `sparse`, a second ladder that drops the weakest terms first competes with the one that smooths.

    `near` is the freedom that a fit on a smaller space used. A fit to `at_most` some rows is a rough one, and has no
    witness.
    """
    layout, modes = layout_for(space, len(log.data)), modes_of(space)
    moments = gather_moments(log.data, layout, rule, at_most)
    score = _Scorer(log, space, layout, rule, moments, at_most)
    vector = moments.vector @ modes.rotation
    ladder = Ladder.climb(modes.square(moments.matrix), vector, modes, moments.windows, near)

    # The noise, from the residuals of pilots. With a memory, a rare state's rows share one outcome, and a flexible
    # pilot would hide all its noise.
    wanted = min(_PILOT_SHARE * ladder.freedom[-1] if near is None else 2 * near, moments.windows / _PILOT_ROWS)
    rigid, flexible = ladder.polynomials - 1, max(ladder.nearest(wanted), ladder.polynomials - 1)
    rescoring = len(log.data) < _RESCORE_BELOW or rule.memory > 1
    pilots = ladder.solutions[[rigid, flexible if rule.memory == 1 else rigid]] @ modes.rotation.T
    model = noise_model(log.data, layout, rule, pilots, moments.unit)
    scores = score(pilots[1], 0 if rescoring else FEW_RUNGS, model)
    noise = modes.square(scores.noise)
    if rule.memory > 1:
        noise = _inflated(noise, scores.centred(scores.blocks, min(len(scores.blocks), _NOISE_GROUPS)), modes)

    misfits = ladder.misfits(noise)
    weights = ladder.weights(misfits)
    smooth_freedom = float(weights @ ladder.freedom)
    choices = [(weights @ ladder.solutions, smooth_freedom)]
    if sparse:
        rival = Ladder.climb(ladder.matrix, vector, _by_evidence(modes, ladder, flexible, noise), moments.windows)
        costs = rival.misfits(noise)
        if (costs + _SPARSE_PRICE * rival.freedom).min() < (misfits + ladder.fees()).min():
            votes = rival.weights(costs, _SPARSE_PRICE)
            choices.insert(0, (votes @ rival.solutions, float(votes @ rival.freedom)))
    for solution, freedom in choices:  # noqa: B007
        coefficients = modes.rotation @ solution
        scores = score(coefficients, FEW_RUNGS) if rescoring else scores
        if scores.persistence()[0] < _PERSISTENT:
            break
    if scores.is_contradicted:  # Look closer, and at the fit itself: a pilot's own error can upset the witness.
        scores = score(coefficients, MANY_RUNGS)

    # The errors: chance, by the sandwich, and the penalty's bias, by the distance to rougher fits.
    rungs, solve = np.arange(len(weights)), partial(ladder.solve, ladder.nearest(smooth_freedom - 0.5))
    rougher = ladder.solutions[np.minimum(rungs + _BIAS_RUNGS * (rungs > rigid), rungs[-1])]
    chance, bias = solve((scores.errors() @ modes.rotation).T), (rougher - solution).T * np.sqrt(weights)
    spread = modes.rotation @ np.hstack([chance, bias])
    saturation = smooth_freedom / ladder.freedom[-1]
    estimate = Estimate(space, rule, coefficients, spread, scores, moments.centre, freedom, saturation, sparse)
    unsettled = rule.proportion is not None or may_wander(scores)
    trend = find_trend(log.summary, space, modes, rule, moments, score) if unsettled else None
    return estimate if trend is None else _averaged(estimate, trend)


@dataclass(frozen=True)
class _Scorer:
    """The residuals of any function in one space, with a witness of that many `rungs` if it needs one."""

    log: TrainingLog
    space: Space
    layout: Layout
    rule: Rule
    moments: Moments
    at_most: int | None

    def __call__(self, coefficients: Floats, rungs: int = 0, model: NoiseModel | None = None) -> Scores:
        heard = rungs and self.at_most is None and self.rule.memory == 1
        witness = witness_for(self.log.summary, self.space, coefficients, self.moments, rungs) if heard else None
        centre = self.moments.centre
        return gather_scores(self.log.data, self.layout, self.rule, coefficients, centre, model, self.at_most, witness)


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
    penalty = (np.abs(np.diag(ladder.matrix)) + 1e-12) / np.clip(squares, *_EVIDENCE_RANGE) ** 2
    return replace(modes, degree=varies * (FREE_DEGREE + 1), roughness=varies * penalty)
