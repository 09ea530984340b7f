"""Forward selection on sums of squares and products."""

import numpy as np

from driftwise.core.arrays import Floats

_MAX_PICKS = 120
#: The squared z score that a term needs.
_EVIDENCE = 10.0


def forward_selection(square: Floats, target: Floats, noise: Floats, left: float) -> Floats:
    """Least-squares coefficients for the terms that earn a place, given their Gram matrix with a unit diagonal.

    The covariance of `target` is `noise` times the sum of squares `left` to explain.
    """
    directions = np.zeros((len(target), 0))  # Orthonormal under `square`, and spanning what is picked.
    start = left
    while directions.shape[1] < _MAX_PICKS and left > 1e-9 * start:
        overlap = square @ directions
        length = np.diag(square) - np.sum(overlap**2, axis=1)
        score = target - overlap @ (target @ directions)
        spill = noise @ directions
        variance = np.diag(noise) - np.sum(overlap * (2 * spill - overlap @ (directions.T @ spill)), axis=1)
        usable = (length > 1e-8) & (score**2 > _EVIDENCE * variance * left)
        if not usable.any():
            break
        # Among nearly equal terms, the simpler one comes first.
        gain = np.where(usable, score**2 / np.maximum(length, 1e-8), 0)
        best = int(np.argmax(gain >= 0.97 * gain.max()))
        direction = np.eye(1, len(target), best)[0] - directions @ overlap[best]
        directions = np.column_stack([directions, direction / np.sqrt(length[best])])
        left -= gain[best]
    return directions @ (target @ directions)
