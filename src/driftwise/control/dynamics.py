"""A problem's dynamics as the advantage rate needs them, and their exact form for a `Diffusion`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.control.problem import Diffusion
from driftwise.core.arrays import Floats
from driftwise.maths.generator import diffusion_matrix

#: The generator is applied by differences over this share of the fastest time scale. The bias is of this order, and
#: the rounding of order 1e-16 over it.
_INSTANT = 1e-6


class Local(NamedTuple):
    """A process's local characteristics, with which q = reward + drift·∇V + ½ Tr(covariance ∇²V) − βV.

    They are (..., n), (..., n, d), and (..., n, d, d) or its diagonal. Any leading axis runs over actions.
    """

    reward: Floats
    drift: Floats
    covariance: Floats

    @classmethod
    def joined(cls, parts: Sequence["Local"], axis: int) -> "Local":
        return cls(*(np.concatenate(part, axis) for part in zip(*parts, strict=True)))

    @property
    def variances(self) -> Floats:
        return self.covariance if self.covariance.ndim == self.drift.ndim else np.einsum("...ii->...i", self.covariance)

    def only(self) -> "Local":
        """Without the leading axis, which must hold one action."""
        return Local(*(part[0] for part in self))

    def mean(self, shares: Floats) -> "Local":
        """The average over the leading axis of actions."""
        return Local(*(np.einsum("cn,cn...->n...", shares, part) for part in self))


class Stencil(NamedTuple):
    """Σ weights · V(points), with points (s, n, d) and weights (s,), is q less the reward."""

    points: Floats
    weights: Floats


def covariance_roots(covariance: Floats) -> Floats:
    """A volatility (n, d, d) for each covariance, read from its lower triangle. Negative variances count as zero."""
    variances, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(variances.clip(0))[:, None]


def flattened(x: Floats, a: Floats) -> tuple[Floats, Floats]:
    """States (n, d) and actions (c, n, k) as c·n pairs."""
    return np.tile(x, (len(a), 1)), a.reshape(-1, a.shape[2])


@dataclass(frozen=True)
class Generator:
    """The dynamics of a `Diffusion`, with no bias. `lookahead.Lookahead` offers the same for a simulator."""

    problem: Diffusion
    discount: float
    #: Whether the rate is free of sampling noise, and whether the process is free of jumps.
    exact = diffusive = True
    #: `samples` is how many paths `local` takes for each state and action.
    lookahead, richardson, samples = None, False, 1

    def local(self, x: Floats, a: Floats, noise: bool = True) -> Local:
        """For states (n, d) and actions (c, n, k). Without `noise`, the covariance is left at zero."""
        flat, lead = flattened(x, a), a.shape[:2]
        covariance = (
            diffusion_matrix(self.problem.volatilities(*flat)) if noise else np.broadcast_to(0.0, flat[0].shape)
        )
        parts = self.problem.rewards(*flat), self.problem.drifts(*flat), covariance
        return Local(*(part.reshape(*lead, *part.shape[1:]) for part in parts))

    def stencil(self, x: Floats, action: Floats, local: Local, fastest_rate: float) -> Stencil:
        """One Euler step of a negligible length, with each noise pushed both ways, from states (n, d)."""
        h, width = _INSTANT / fastest_rate, x.shape[1]
        if local.covariance.ndim == 2:
            roots: Floats = np.sqrt(np.abs(local.covariance)) * np.eye(width)[:, None]
        else:
            roots = covariance_roots(local.covariance).transpose(2, 0, 1)
        roots = roots[roots.any(axis=(1, 2))]
        pushes = np.sqrt(h * len(roots)) * np.concatenate([roots, -roots]) if len(roots) else np.zeros((1, *x.shape))
        weights = np.append(-1 / h - self.discount, np.full(len(pushes), 1 / (h * len(pushes))))
        return Stencil(np.concatenate([x[None], x + h * local.drift + pushes]), weights)
