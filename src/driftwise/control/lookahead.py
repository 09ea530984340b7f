"""The advantage rate from a short look ahead through a simulator (Nguyen, sections 2 and 3)."""

from contextlib import suppress

import numpy as np

from driftwise.bases.function import batches
from driftwise.control.dynamics import Local, Stencil, flattened
from driftwise.control.noise import MatchedNoise
from driftwise.control.problem import NEGLIGIBLE, Diffusion, Problem, Simulator, with_column
from driftwise.core.arrays import Floats
from driftwise.core.user_functions import NotFiniteError
from driftwise.maths.rates import horizon_weights

#: Rows in one call to the simulator: 8 MB for each state.
_BATCH = 1 << 20
#: A model's step is second-order in the drift, so in four parts it has a sixteenth of the error.
_SUBSTEPS = 4
#: Samples of noise that cannot be matched: to choose an action, and to value it.
_NOISY_SAMPLES = (32, 256)
#: Samples of matched noise that value an action: with up to three states, and with more, where the basis is large.
_SAMPLES, _SAMPLES_OF_MANY_STATES = 64, 16
#: Jumps are looked for at this many states, as moves of this many deviations, which a normal makes once in 4e11.
_PROBED_STATES, _JUMP = 8, 7
#: Moves are measured this share of the range inside a wall.
_WALL_CLEARANCE = 0.03
#: Wrapping is looked for this far past the range, in widths: nowhere near a whole or a half turn.
_PAST_THE_RANGE = (0.37, 0.71, 1.13)
#: A jump within this of a whole number of turns is one. Noise over a negligible step is of order √1e-9 = 3e-5.
_WHOLE_TURN = 1e-3


class Lookahead:
    """The dynamics of any problem that can be stepped: the finite-horizon rate, averaged over matched noise."""

    def __init__(self, problem: Problem, beta: float, lookahead: float, richardson: bool, seed: int) -> None:
        self.problem, self.lookahead, self.richardson = problem, lookahead, richardson
        self._weights = horizon_weights(beta, lookahead, richardson)
        self.discount = -sum(weight for _, weight in self._weights)
        self._substeps = _SUBSTEPS if isinstance(problem, Diffusion) else 1
        self._few, self._many = (MatchedNoise(samples, seed) for samples in _NOISY_SAMPLES)
        x, a = problem.probes(seed)
        x, a = x[:_PROBED_STATES], a[:1, :_PROBED_STATES]
        self._periods = _wrapping(problem, x[:1], a[0, :1], lookahead) if isinstance(problem, Simulator) else {}
        moves = self._moves(x, a, lookahead, self._many)
        self.exact: bool = self._many.exact
        sizes = np.abs(moves - moves.mean(axis=0))
        self.diffusive = bool(self.exact or (sizes <= _JUMP * moves.std(axis=0) + 1e-12 * np.abs(x)).all())
        if self.exact:
            few = min(2 * self._many.used["normal"] + 2, _SAMPLES)
            many = max(few, _SAMPLES if problem.dimension <= 3 else _SAMPLES_OF_MANY_STATES)
            # Exact moments need no averaging over states, and one pattern keeps them smooth from state to state.
            self._few = MatchedNoise(few, seed, patterns=1)
            self._many = MatchedNoise(many, seed) if few > 2 else self._few
        self.samples = self._few.samples

    def local(self, x: Floats, a: Floats, noise: bool = True) -> Local:
        """The first two moments of the moves, which give the rate for a V that is quadratic near x."""
        size = max(_BATCH // (len(a) * self._few.samples), 1)
        if len(x) > size:
            return Local.joined([self.local(x[rows], a[:, rows]) for rows in batches(len(x), size)], axis=1)
        # A simulator may stop at a wall by itself, which would hide that an action pushes into it.
        inside = x.clip(*self.problem.wall_range + _WALL_CLEARANCE * self.problem.widths * [[1], [-1]])
        drift = covariance = np.zeros(())
        for time, weight in self._weights[1:]:
            moves = self._moves(inside, a, time, self._few)
            drift = drift + weight * moves.mean(axis=0)
            covariance = covariance + weight / len(moves) * (moves.transpose(1, 2, 3, 0) @ moves.transpose(1, 2, 0, 3))
        return Local(self.problem.rewards(*flattened(x, a)).reshape(a.shape[:2]), drift, covariance)

    def stencil(self, x: Floats, action: Floats, local: Local, fastest_rate: float) -> Stencil:
        points = [x + self._moves(x, action[None], time, self._many)[:, 0] for time, _ in self._weights[1:]]
        weights = np.repeat([weight / self._many.samples for _, weight in self._weights[1:]], self._many.samples)
        return Stencil(np.concatenate([x[None], *points]), np.append(self._weights[0][1], weights))

    def _moves(self, x: Floats, a: Floats, time: float, noise: MatchedNoise) -> Floats:
        """Changes of state, shape (samples, c, n, d)."""
        if len(a) > 1 and not self.exact:  # Only a fresh start gives each action the same unmatched draws.
            return np.concatenate([self._moves(x, one[None], time, noise) for one in a], axis=1)
        noise.rewind(*a.shape[:2])
        start, actions = flattened(x, np.tile(a, (noise.samples, 1, 1)))
        end = start
        for _ in range(self._substeps):
            end = self.problem.advance(end, actions, time / self._substeps, noise)
        moves = end - start
        for column, period in self._periods.items():
            moves[:, column] -= period * np.round(moves[:, column] / period)
        return moves.reshape(noise.samples, *a.shape[:2], -1)


def _wrapping(problem: Simulator, x: Floats, a: Floats, lookahead: float) -> dict[int, float]:
    """The period of each angle that a simulator wraps by itself: from past the range, it jumps back by whole turns."""
    periods, count = {}, len(_PAST_THE_RANGE)
    for column, (low, high) in enumerate(problem.state_range.T):
        outside = with_column(x, column, high + (high - low) * np.array(_PAST_THE_RANGE))
        with suppress(NotFiniteError):
            later = problem.advance(outside, a.repeat(count, 0), NEGLIGIBLE * lookahead, np.random.default_rng(0))
            for period in (high - low, 2 * np.pi, 360.0):
                turns = (outside - later)[:, column] / period
                if turns[-1] > 0.5 and np.allclose(turns, np.round(turns), atol=_WHOLE_TURN):
                    periods[column] = period
    return periods
