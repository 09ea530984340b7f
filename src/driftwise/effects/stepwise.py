"""Forward selection on sums of squares and products."""

import numpy as np

from driftwise.core.arrays import Floats

#: A budget: each pick costs two products with the Gram matrix.
_MAX_PICKS = 120
#: The squared z score that a term needs: a two-sided test at 0.16%, so about one false term in 600.
_EVIDENCE = 10.0
#: A term within this share of the best gain is taken in its place, if it is simpler.
_NEAR_TIE = 0.03
#: A squared length below this is rounding in the Gram matrix: about the root of the machine's precision.
_COLLINEAR = 1e-8
#: With this share of the sum of squares left, the fit is exact but for rounding.
_EXACT = 1e-9


def forward_selection(square: Floats, target: Floats, noise: Floats, left: float) -> Floats:
    """Least-squares coefficients (m,), zero but for the terms that earn a place. Terms come simplest first.

    `square` (m, m) is their Gram matrix, with a unit diagonal, and `target` (m,) their products with the response.
    The covariance of `target` is `noise` times the sum of squares `left` to explain.
    """
    directions = np.zeros((len(target), 0))  # Orthonormal under `square`, and spanning what is picked.
    start = left
    while directions.shape[1] < _MAX_PICKS and left > _EXACT * start:
        overlap = square @ directions
        length = np.diag(square) - np.sum(overlap**2, axis=1)
        score = target - overlap @ (target @ directions)
        spill = noise @ directions
        variance = np.diag(noise) - np.sum(overlap * (2 * spill - overlap @ (directions.T @ spill)), axis=1)
        usable = (length > _COLLINEAR) & (score**2 > _EVIDENCE * variance * left)
        if not usable.any():
            break
        gain = np.where(usable, score**2 / np.maximum(length, _COLLINEAR), 0)
        best = int(np.argmax(gain >= (1 - _NEAR_TIE) * gain.max()))
        direction = np.eye(1, len(target), best)[0] - directions @ overlap[best]
        directions = np.column_stack([directions, direction / np.sqrt(length[best])])
        left -= gain[best]
    return directions @ (target @ directions)
