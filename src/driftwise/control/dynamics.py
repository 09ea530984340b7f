"""The two ways to get the advantage rate q: the exact generator, and a short look ahead through a simulator."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.control.noise import MatchedNoise
from driftwise.control.problem import Diffusion, Problem, Simulator
from driftwise.core.arrays import Floats
from driftwise.core.user_functions import NotFiniteError
from driftwise.maths.rates import horizon_weights

#: The generator is applied by differences over this share of the fastest time scale.
_INSTANT = 1e-6
_BATCH = 1 << 20


class Local(NamedTuple):
    """q = reward + drift·∇V + ½ Tr(covariance ∇²V) − discount · V. The covariance ends in (d,) or (d, d)."""

    reward: Floats
    drift: Floats
    covariance: Floats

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


def _flat(x: Floats, a: Floats) -> tuple[Floats, Floats]:
    return np.tile(x, (len(a), 1)), a.reshape(-1, a.shape[2])


@dataclass(frozen=True)
class Generator:
    """The dynamics of a `Diffusion`, with no bias."""

    problem: Diffusion
    discount: float
    exact = diffusive = True
    samples = 1

    def local(self, x: Floats, a: Floats, noise: bool = True) -> Local:
        """For states (n, d) and actions (c, n, k). Without `noise`, the covariance is left at zero."""
        flat, lead = _flat(x, a), a.shape[:2]
        root = self.problem.volatilities(*flat) if noise else np.broadcast_to(0.0, flat[0].shape)
        covariance = root if not noise else root**2 if root.ndim == 2 else root @ root.transpose(0, 2, 1)
        parts = self.problem.rewards(*flat), self.problem.drifts(*flat), covariance
        return Local(*(part.reshape(*lead, *part.shape[1:]) for part in parts))

    def stencil(self, x: Floats, action: Floats, local: Local, pace: float) -> Stencil:
        """One Euler step of a negligible length, with each noise pushed both ways."""
        h, width = _INSTANT / pace, x.shape[1]
        if local.covariance.ndim == 2:
            roots: Floats = np.sqrt(np.abs(local.covariance)) * np.eye(width)[:, None]
        else:
            roots = covariance_roots(local.covariance).transpose(2, 0, 1)
        roots = roots[roots.any(axis=(1, 2))]
        pushes = np.sqrt(h * len(roots)) * np.concatenate([roots, -roots]) if len(roots) else np.zeros((1, *x.shape))
        weights = np.append(-1 / h - self.discount, np.full(len(pushes), 1 / (h * len(pushes))))
        return Stencil(np.concatenate([x[None], x + h * local.drift + pushes]), weights)


class Lookahead:
    """The finite-horizon rate of any problem that can be stepped, averaged over matched noise."""

    def __init__(self, problem: Problem, beta: float, lookahead: float, richardson: bool, seed: int) -> None:
        self.problem, self.lookahead, self.richardson = problem, lookahead, richardson
        self._weights = horizon_weights(beta, lookahead, richardson)
        self.discount = -sum(weight for _, weight in self._weights)
        self._substeps = 4 if isinstance(problem, Diffusion) else 1
        probe, (x, a) = MatchedNoise(256, seed), problem.probes(seed)
        x = x[:8]
        self._periods = _wrapping(problem, x[:1], a[0, :1], lookahead)
        moves = self._moves(x, a[:1, :8], lookahead, probe)
        #: Whether the noise is all normal, and whether it is free of jumps.
        self.exact: bool = probe.exact
        centred = moves - moves.mean(axis=0)
        self.diffusive = bool(self.exact or (np.abs(centred) <= 7 * centred.std(axis=0) + 1e-12 * np.abs(x)).all())
        if self.exact:
            few = min(2 * probe.used["normal"] + 2, 64)
            # Exact moments need no averaging over states, and one pattern keeps them smooth from state to state.
            self._few = MatchedNoise(few, seed, patterns=1)
            self._many = MatchedNoise(max(few, 64 if problem.dimension <= 3 else 16), seed) if few > 2 else self._few
        else:
            self._few, self._many = MatchedNoise(32, seed), probe
        self.samples = self._few.samples

    def local(self, x: Floats, a: Floats, noise: bool = True) -> Local:
        """The rate for a V that is quadratic near x, from the first two moments of the moves."""
        size = max(_BATCH // (len(a) * self._few.samples), 1)
        if len(x) > size:
            parts = [self.local(x[i : i + size], a[:, i : i + size]) for i in range(0, len(x), size)]
            return Local(*(np.concatenate(part, axis=1) for part in zip(*parts, strict=True)))
        # A simulator may stop at a wall by itself, which would hide that an action pushes into it.
        inside = x.clip(*self.problem.wall_range + 0.03 * np.ptp(self.problem.state_range, axis=0) * [[1], [-1]])
        drift = covariance = np.zeros(())
        for time, weight in self._weights[1:]:
            moves = self._moves(inside, a, time, self._few)
            drift = drift + weight * moves.mean(axis=0)
            covariance = covariance + weight / len(moves) * (moves.transpose(1, 2, 3, 0) @ moves.transpose(1, 2, 0, 3))
        return Local(self.problem.rewards(*_flat(x, a)).reshape(a.shape[:2]), drift, covariance)

    def stencil(self, x: Floats, action: Floats, local: Local, pace: float) -> Stencil:
        points = [x + self._moves(x, action[None], time, self._many)[:, 0] for time, _ in self._weights[1:]]
        weights = np.repeat([weight / self._many.samples for _, weight in self._weights[1:]], self._many.samples)
        return Stencil(np.concatenate([x[None], *points]), np.append(self._weights[0][1], weights))

    def _moves(self, x: Floats, a: Floats, time: float, noise: MatchedNoise) -> Floats:
        """Changes of state, shape (samples, c, n, d)."""
        if len(a) > 1 and not self.exact:  # Only a fresh start gives each action the same unmatched draws.
            return np.concatenate([self._moves(x, one[None], time, noise) for one in a], axis=1)
        noise.rewind(*a.shape[:2])
        start, actions = _flat(x, np.tile(a, (noise.samples, 1, 1)))
        end = start
        for _ in range(self._substeps):
            end = self.problem.advance(end, actions, time / self._substeps, noise)
        moves = end - start
        for column, period in self._periods.items():
            moves[:, column] -= period * np.round(moves[:, column] / period)
        return moves.reshape(noise.samples, *a.shape[:2], -1)


def _wrapping(problem: Problem, x: Floats, a: Floats, lookahead: float) -> dict[int, float]:
    """The period of each angle that a simulator wraps by itself: from past the range, it jumps back by whole turns."""
    periods = {}
    for column, (low, high) in enumerate(problem.state_range.T if isinstance(problem, Simulator) else ()):
        outside = np.where(np.arange(x.shape[1]) == column, high + (high - low) * np.array([[0.37], [0.71], [1.13]]), x)
        with suppress(NotFiniteError):
            jumps = (outside - problem.advance(outside, a.repeat(3, 0), 1e-9 * lookahead, np.random.default_rng(0)))[
                :, column
            ]
            for period in (high - low, 2 * np.pi, 360.0):
                if jumps[-1] > period / 2 and np.allclose(jumps / period, np.round(jumps / period), atol=1e-3):
                    periods[column] = period
    return periods


Dynamics = Generator | Lookahead
