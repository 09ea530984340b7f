"""Quadrature and sampling in the unit box, for a density that is concentrated around a known peak."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from driftwise.control.actions.base import Rate
from driftwise.control.actions.maximise import local_quadratic
from driftwise.core.arrays import Floats
from driftwise.maths.rates import soft_maximum

#: Gauss–Legendre nodes below, within and above the window round the peak, by the number of actions.
#: With one action, half as many move values by 2e-6.
_PANELS = {1: (12, 28, 12), 2: (3, 22, 3)}
#: Nodes with more actions than that, and proposals for each sample.
_DRAWS = 256
#: The window ends where the density has fallen by this many powers of e, to 3e-7.
_FALL = 15.0
#: This share of the proposals is uniform, so that no importance weight exceeds four times the density.
_UNIFORM_SHARE = 0.25
#: The step over which the log-density's curvature is measured.
_STEP = 2e-3
#: A normal with this precision is already nearly flat over the box.
_LEAST_PRECISION = 0.5
#: A peak this near a face of the box lies on it, but for rounding.
_ON_FACE = 1e-9


def quadrature(log_density: Rate, peak: Floats) -> tuple[Floats, Floats]:
    """Nodes (c, n, k) and their weights (c, n), for n densities with these peaks (n, k)."""
    k, (slope, precision) = peak.shape[1], _laplace(log_density, peak)
    if k in _PANELS:
        return _panels(peak, slope, precision)
    # Multiples of the powers of the root of xᵏ⁺¹ = x + 1 fill the box evenly, as the golden ratio's do a line.
    root = np.roots([1, *[0] * (k - 1), -1, -1]).real.max()
    uniforms = np.arange(0.5, _DRAWS)[:, None, None] * root ** -np.arange(1.0, k + 1) % 1
    return _truncated_normal(peak, slope, precision, np.broadcast_to(uniforms, (_DRAWS, *peak.shape)))


def draw(log_density: Rate, peak: Floats, rng: np.random.Generator) -> Floats:
    """One point (n, k) from each density, by importance resampling."""
    slope, precision = _laplace(log_density, peak)
    uniforms = rng.random((_DRAWS, *peak.shape))
    wide = np.arange(_DRAWS)[:, None, None] < _UNIFORM_SHARE * _DRAWS
    points = np.where(wide, uniforms, _truncated_normal(peak, slope, precision, uniforms)[0])
    normal = _truncated_normal(peak, slope, precision, uniforms, at=points)[1] * _DRAWS
    shares = soft_maximum(log_density(points), 1 / (_UNIFORM_SHARE + (1 - _UNIFORM_SHARE) / normal), 1.0)[1]
    chosen = (shares.cumsum(axis=0) < rng.random(len(peak))).sum(axis=0).clip(0, _DRAWS - 1)
    return points[chosen, np.arange(len(peak))]


def _laplace(log_density: Rate, peak: Floats) -> tuple[Floats, Floats]:
    """At the peak: the slope (n, k), which is zero but at a limit, and the negated Hessian, made positive definite."""
    points, _, slope, hessian = local_quadratic(log_density, peak, np.full((len(peak), 1), _STEP))
    sizes, directions = np.linalg.eigh(-hessian)
    precision = (directions * np.maximum(sizes, _LEAST_PRECISION)[:, None]) @ directions.transpose(0, 2, 1)
    at_limit = (peak < _ON_FACE) | (peak > 1 - _ON_FACE)
    return at_limit * (slope + np.einsum("nij,nj->ni", hessian, peak - points[0])), precision


def _panels(peak: Floats, slope: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """A tensor Gauss–Legendre rule, with three panels a side."""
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
