"""Playing a problem forward, with its rewards, walls and terminal states."""

import numpy as np

from driftwise.control.lookahead import Lookahead
from driftwise.control.probing import choose_dynamics, fastest_rate
from driftwise.control.problem import NEGLIGIBLE, Problem
from driftwise.core.arrays import Flags, Floats

#: The manual's default step, in fastest time scales.
_STEP = 0.05
#: The duration assumed where none is given. It sets the step only for a problem that is slower still.
_LONG_TIME = 1e3
#: The drift at a wall is measured over this share of a step; and an action must change it by this share to be eased.
_LOOKAHEAD_SHARE, _LEAST_RELIEF = 0.02, 1e-6


def natural_step(problem: Problem, duration: float | None, seed: int) -> float:
    """A twentieth of the problem's fastest time scale."""
    dynamics = choose_dynamics(problem, 1 / (duration or _LONG_TIME), None, None, seed)
    return _STEP / fastest_rate(dynamics, *problem.probes(seed))


class Stepper:
    """Steps of one length, from states (n, d) under actions (n, k)."""

    def __init__(self, problem: Problem, step: float, seed: int) -> None:
        self.problem, self.step = problem, step
        self._lookahead = Lookahead(problem, 0.0, _LOOKAHEAD_SHARE * step, False, seed) if problem.walls else None

    def __call__(self, x: Floats, a: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats, Flags]:
        """The actions as they could be taken, the later states, the amounts earned, and which have stopped."""
        problem = self.problem
        a = problem.actions(x).nearest(a)
        a = a if self._lookahead is None else self._short_of_walls(self._lookahead, x, a)
        later = problem.advance(x, a, self.step, rng).clip(*problem.wall_range)
        beyond = later + NEGLIGIBLE * (later - x)
        ends, earned = problem.stopped(beyond), problem.rewards(x, a) * self.step
        if not ends.all():
            earned[~ends] = (earned[~ends] + problem.rewards(later[~ends], a[~ends]) * self.step) / 2
        if ends.any():
            later[ends] = problem.crossing(x[ends], beyond[ends])
            earned[ends] += problem.payoffs(later[ends])
        return a, later, earned, ends

    def _short_of_walls(self, lookahead: Lookahead, x: Floats, a: Floats) -> Floats:
        """Move each action towards the one that best avoids a wall, just far enough to stop at it."""
        problem = self.problem
        low, high = problem.actions(x).limits
        one = np.eye(a.shape[1], dtype=bool)[:, None]
        options = np.concatenate([a[None], np.where(one, low, a), np.where(one, high, a)])
        later = x + self.step * lookahead.local(x, options).drift
        side = np.sign(later[0] - later[0].clip(*problem.wall_range))
        beyond = np.sum(side * (later - later[0].clip(*problem.wall_range)), axis=2)
        best, rows = beyond.argmin(axis=0), np.arange(len(x))
        relief = beyond[0] - beyond[best, rows]
        share = np.where(relief > _LEAST_RELIEF * beyond[0], beyond[0] / np.maximum(relief, 1e-300), 0).clip(0, 1)
        return a + share[:, None] * (options[best, rows] - a)
