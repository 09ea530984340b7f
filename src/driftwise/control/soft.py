"""Quadrature over the action box for ∫ exp(q / α) da, concentrated around the best action."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from driftwise.control.maximise import Rate, local_quadratic
from driftwise.core.arrays import Floats
from driftwise.maths.rates import soft_maximum

#: Gauss–Legendre nodes below, within and above the window round the peak, by the number of actions.
_PANELS = {1: (12, 28, 12), 2: (3, 22, 3)}
_DRAWS = 256
#: The window ends where the density has fallen by this many powers of e.
_FALL = 15.0


def action_nodes(rate: Rate, limits: Floats, best: Floats, temperature: float) -> tuple[Floats, Floats]:
    """Actions (c, n, k) and their weights (c, n)."""
    low, width = limits[0], limits[1] - limits[0]
    k = best.shape[1]
    peak, slope, precision = _shape(rate, limits, best, temperature)
    if k in _PANELS:
        units, weights = _panels(peak, slope, precision)
    else:
        uniforms = (np.arange(0.5, _DRAWS)[:, None] * _golden_steps(k)) % 1
        units, weights = _truncated_normal(
            peak, slope, precision, np.broadcast_to(uniforms[:, None], (_DRAWS, *peak.shape))
        )
    return low + units * width, weights * width.prod(axis=1)


def draw_actions(rate: Rate, limits: Floats, best: Floats, temperature: float, rng: np.random.Generator) -> Floats:
    """One action per state from the density ∝ exp(q / α), by resampling many proposals. A quarter are uniform."""
    peak, slope, precision = _shape(rate, limits, best, temperature)
    uniforms = rng.random((_DRAWS, *peak.shape))
    wide = np.arange(_DRAWS)[:, None, None] < _DRAWS // 4
    units = np.where(wide, uniforms, _truncated_normal(peak, slope, precision, uniforms)[0])
    normal = _truncated_normal(peak, slope, precision, uniforms, at=units)[1] * _DRAWS
    actions = limits[0] + units * (limits[1] - limits[0])
    shares = soft_maximum(rate(actions), 1 / (0.25 + 0.75 / normal), temperature)[1]
    chosen = (shares.cumsum(axis=0) < rng.random(len(best))).sum(axis=0).clip(0, _DRAWS - 1)
    return actions[chosen, np.arange(len(best))]


def _shape(rate: Rate, limits: Floats, best: Floats, temperature: float) -> tuple[Floats, Floats, Floats]:
    """In the unit box: the peak, the log-density's slope there, and its negated Hessian, made positive definite."""
    low, width = limits[0], limits[1] - limits[0]
    peak = (best - low) / width
    points, _, slope, bend = local_quadratic(
        lambda u: rate(low + u * width) / temperature, peak, np.full((len(peak), 1), 2e-3)
    )
    sizes, directions = np.linalg.eigh(-bend)
    precision = (directions * np.maximum(sizes, 0.5)[:, None]) @ directions.transpose(0, 2, 1)
    at_limit = (peak < 1e-9) | (peak > 1 - 1e-9)
    return peak, at_limit * (slope + np.einsum("nij,nj->ni", bend, peak - points[0])), precision


def _panels(peak: Floats, slope: Floats, precision: Floats) -> tuple[Floats, Floats]:
    n, k = peak.shape
    bend, steep = 1 / np.einsum("nii->ni", np.linalg.inv(precision)), np.abs(slope)
    reach = 2 * _FALL / (steep + np.sqrt(steep**2 + 2 * _FALL * bend))
    edges = [np.zeros((n, k)), np.maximum(peak - reach, 0), np.minimum(peak + reach, 1), np.ones((n, k))]
    nodes, weights = [], []
    for count, left, right in zip(_PANELS[k], edges, edges[1:], strict=False):
        places, shares = np.polynomial.legendre.leggauss(count)
        nodes.append(left + (places[:, None, None] + 1) / 2 * (right - left))
        weights.append(shares[:, None, None] / 2 * (right - left))
    grid = np.indices((sum(_PANELS[k]),) * k).reshape(k, -1)
    units, shares = (
        np.stack([np.concatenate(part)[grid[i], :, i] for i in range(k)], axis=2) for part in (nodes, weights)
    )
    return units, shares.prod(axis=2)


def _truncated_normal(
    peak: Floats, slope: Floats, precision: Floats, uniforms: Floats, at: Floats | None = None
) -> tuple[Floats, Floats]:
    """Points of a normal cut to the unit box one column at a time (the GHK sampler), and their quadrature weights.

    With `at`, the weights are those of the given points instead.
    """
    covariance = np.linalg.inv(precision)
    mean, root = peak + np.einsum("nij,nj->ni", covariance, slope), np.linalg.cholesky(covariance)
    scores, logs = np.zeros(uniforms.shape), np.zeros(uniforms.shape[:2])
    for i in range(peak.shape[1]):
        centre, spread = mean[:, i] + np.einsum("nj,cnj->cn", root[:, i], scores), root[:, i, i]
        flip = np.where(centre < 0.5, -1.0, 1.0)  # Work in the lower tail, where the logarithms keep their digits.
        below, above = np.sort([log_ndtr(flip * (end - centre) / spread) for end in (0, 1)], axis=0)
        mass = above + np.log(-np.expm1(np.minimum(below - above, -1e-300)))
        drawn = flip * ndtri_exp(np.logaddexp(below, mass + np.log(uniforms[..., i] + 1e-300)))
        scores[..., i] = drawn if at is None else (at[..., i] - centre) / spread
        logs += mass + scores[..., i] ** 2 / 2 + np.log(spread * np.sqrt(2 * np.pi))
    units = (mean + np.einsum("nij,cnj->cni", root, scores)).clip(0, 1)
    return units, np.exp(logs.clip(-600, 600)) / len(uniforms)


def _golden_steps(k: int) -> Floats:
    """The steps of an evenly spread sequence in k dimensions: powers of the root of xᵏ⁺¹ = x + 1."""
    root = 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (k + 1))
    return root ** -np.arange(1.0, k + 1)
