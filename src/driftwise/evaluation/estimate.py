"""From moments to an estimate with its covariance: the plain estimator, and the smoothed one."""

from dataclasses import dataclass, replace

import numpy as np

from driftwise.bases.layout import layout_for
from driftwise.bases.modes import FREE_DEGREE, Modes, modes_of
from driftwise.bases.space import Space
from driftwise.data.passes import Log
from driftwise.evaluation.moments import gather_moments, plain_solver
from driftwise.evaluation.scores import Scores, gather_scores, noise_model
from driftwise.evaluation.smoothing import Ladder
from driftwise.evaluation.summary import Summary
from driftwise.evaluation.windows import Rule
from driftwise.maths.arrays import Floats

#: The plain estimator's error bars come from about this many rows.
PLAIN_SCORE_ROWS = 500_000
#: On shorter logs the residuals depend enough on the fit to be worth taking again from the final one.
_RESCORE_BELOW = 1 << 18
#: A penalised fit's bias is read off the fit this many rungs further up the ladder. With a lag, those fits are wild.
_BIAS_RUNGS = 3
#: Picking single terms by their own size finds more false ones, so each must earn more.
_SPARSE_PRICE = 6.0
#: A sparse fit whose residuals correlate more than this with earlier ones has dropped something real.
_PERSISTENT = 0.3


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


def plain_estimate(data: Log, space: Space, rule: Rule) -> Estimate:
    """Equation 14, with a sandwich covariance over blocks of the log."""
    layout = layout_for(space, len(data))
    moments = gather_moments(data, layout, rule)
    solve = plain_solver(moments.matrix, space)
    coefficients = solve(moments.vector[:, None])[:, 0]
    scores = gather_scores(data, layout, rule, coefficients, moments.centre, at_most=PLAIN_SCORE_ROWS)
    spread = solve(_centred(scores).T) * np.sqrt(moments.windows / max(scores.total("windows"), 1))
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
) -> Estimate:
    """The average of a ladder of penalised fits, weighted by how well each explains the log.

    With `sparse`, a second ladder that drops the weakest terms first competes with the one that smooths.
    `near` is the freedom that a fit on a smaller space used.
    """
    layout, modes = layout_for(space, len(data)), modes_of(space)
    moments = gather_moments(data, layout, rule, at_most)
    vector = moments.vector @ modes.rotation
    ladder = Ladder.climb(modes.square(moments.matrix), vector, modes, moments.windows, near)
    rigid = ladder.polynomials - 1
    flexible = max(
        ladder.nearest(min(0.6 * ladder.freedom[-1] if near is None else 2 * near, moments.windows / 100)), rigid
    )
    unit = (np.abs(summary.reward_range).max() or 1.0) * summary.duration / summary.steps

    def judged(pilot: int) -> tuple[Scores, Floats, Floats]:
        """The residuals of one candidate, the noise that they imply, and every candidate's misfit under it."""
        pilots = ladder.solutions[[rigid, pilot]] @ modes.rotation.T
        model = noise_model(data, layout, rule, pilots, unit)
        scores = gather_scores(data, layout, rule, pilots[1], moments.centre, model, at_most)
        noise = modes.square(scores.noise)
        return scores, noise, ladder.misfits(noise)

    if rule.lag:  # An earlier row says little about fine wiggles, so a flexible pilot is wild. Work upwards instead.
        flexible = rigid
        for _ in range(2):
            flexible = max(ladder.nearest(float(ladder.weights(judged(flexible)[2]) @ ladder.freedom) - 0.5), rigid)
    scores, noise, misfits = judged(flexible)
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
        coefficients = modes.rotation @ solution
        if len(data) < _RESCORE_BELOW:
            scores = gather_scores(data, layout, rule, coefficients, moments.centre, at_most=at_most)
        if scores.probe_tests()[0][-1] < _PERSISTENT:
            break

    rungs = np.arange(len(weights))
    rougher = ladder.solutions[np.minimum(rungs + (1 if rule.lag else _BIAS_RUNGS) * (rungs > rigid), rungs[-1])]
    chance = ladder.solve(ladder.nearest(float(weights @ ladder.freedom) - 0.5), (_centred(scores) @ modes.rotation).T)
    spread = modes.rotation @ np.hstack([chance, (rougher - solution).T * np.sqrt(weights)])
    return Estimate(space, rule, coefficients, spread, scores, moments.centre, freedom, saturation)


def _centred(scores: Scores) -> Floats:
    """Block scores that add up to zero, scaled so that their products estimate the covariance of b − Aθ."""
    count = len(scores.blocks)
    share = scores.tallies["windows"] / scores.total("windows")
    return (scores.blocks - np.outer(share, scores.blocks.sum(axis=0))) * np.sqrt(count / max(count - 1, 1))


def _by_evidence(modes: Modes, ladder: Ladder, rung: int, noise: Floats) -> Modes:
    """Modes whose penalty falls with the fourth power of their z score in one fit (an adaptive ridge)."""
    inverse = ladder.solve(rung, np.eye(len(noise)))
    squares = ladder.solutions[rung] ** 2 / (np.einsum("ij,ij->i", inverse @ noise, inverse) + 1e-300)
    varies = modes.degree > 0
    penalty = (np.abs(np.diag(ladder.matrix)) + 1e-12) / np.clip(squares, 0.1, 1e5) ** 2
    return replace(modes, degree=varies * (FREE_DEGREE + 1), roughness=varies * penalty)
