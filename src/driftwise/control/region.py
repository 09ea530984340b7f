"""What probing a problem reveals: how fast it moves, how far it is defined, and which states are angles."""

from dataclasses import dataclass

import numpy as np

from driftwise.control.dynamics import Dynamics, Generator, Lookahead
from driftwise.control.problem import Diffusion, Problem
from driftwise.core.arrays import Flags, Floats
from driftwise.core.user_functions import NotFiniteError

#: No solver looks further from the range than this many of its widths.
FURTHEST = 300.0


@dataclass(frozen=True)
class Region:
    #: The reciprocal of the fastest time scale.
    pace: float
    #: (2, d): walls, the ends of episodes, or just short of where the user's functions fail.
    limits: Floats
    #: (2, d): whether the process stops at that face of the range.
    ends: Flags
    #: (d,): whether the problem repeats with the width of the range.
    periodic: Flags
    #: Whether the action changes the noise.
    steers_noise: bool


def pace_of(dynamics: Dynamics, x: Floats, a: Floats) -> float:
    half = np.ptp(dynamics.problem.state_range, axis=0) / 2
    local = dynamics.local(x, a)
    return float(
        max(
            np.quantile(np.abs(local.drift) / half + np.abs(local.variances) / half**2, 0.9, axis=(0, 1)).max(),
            dynamics.discount,
        )
    )


def choose_dynamics(
    problem: Problem, beta: float, lookahead: float | None, richardson: bool | None, seed: int
) -> Dynamics:
    """The generator for a model. For a simulator, Richardson over a lookahead well inside the fastest time scale."""
    if lookahead is not None:
        return Lookahead(problem, beta, lookahead, richardson is not False, seed)
    if isinstance(problem, Diffusion) and richardson is None:
        return Generator(problem, beta)
    x, a = problem.probes(seed)
    lookahead = 0.01 / beta
    for _ in range(8):
        dynamics = Lookahead(problem, beta, lookahead, False, seed)
        if not np.any(dynamics.local(x, a).covariance):
            raise ValueError(
                f"step does not move the state over dt = {lookahead:.3g}. It must honour any dt; "
                "if it has a fixed inner step, give lookahead, as an even multiple of that"
            )
        # Unmatched noise has variance 1 / lookahead, so it needs a longer one.
        share = 0.01 if dynamics.exact else 0.25
        wanted = share * (0.1 if richardson is False else 1) / pace_of(dynamics, x, a)
        if wanted > 0.7 * lookahead:
            break
        lookahead = wanted
    return Lookahead(problem, beta, wanted, richardson is not False, seed)


def explore(dynamics: Dynamics, seed: int) -> Region:
    """Probe a problem inside and around its range."""
    problem = dynamics.problem
    x, a = problem.probes(seed)
    here, width = dynamics.local(x, a), np.ptp(problem.state_range, axis=0)
    limits, ends = np.array(problem.outer_range), np.zeros((2, len(width)), bool)

    def moved(column: int, value: Floats | float) -> Floats:
        return np.where(np.arange(len(width)) == column, np.reshape(value, (-1, 1)), x)

    def defined(column: int, value: float) -> bool:
        try:
            dynamics.local(moved(column, value), a)
        except NotFiniteError:
            return False
        return True

    for side, column in np.ndindex(limits.shape):
        face, outward = problem.state_range[side, column], (2 * side - 1) * width[column]
        ends[side, column] = problem.stopped(moved(column, face + 1e-9 * outward)).all()
        if ends[side, column]:
            limits[side, column] = face
        elif not np.isfinite(limits[side, column]):
            good, bad = (
                0.0,
                next((far for far in (0.5, 2, 10, FURTHEST) if not defined(column, face + far * outward)), None),
            )
            for _ in range(14 if bad else 0):
                middle = (good + bad) / 2  # type: ignore[operator]
                good, bad = (middle, bad) if defined(column, face + middle * outward) else (good, middle)
            limits[side, column] = face + (0.98 * good if bad else FURTHEST) * outward

    anywhere = problem.state_range[0] + np.random.default_rng(seed).uniform(-1, 2, (200, len(width))) * width

    def traits(shift: Floats) -> list[Floats]:
        stopped = problem.stopped(anywhere + shift)
        return [*dynamics.local(x + shift, a), stopped * 1.0, problem.payoffs((anywhere + shift)[stopped])]

    def repeats(column: int) -> bool:
        if np.abs(limits - problem.state_range)[:, column].min() < 0.9 * FURTHEST * width[column]:
            return False
        try:
            first, *others = (traits(turns * width * np.eye(len(width))[column]) for turns in (0, 1, -2, 5, -17, 60))
        except NotFiniteError:
            return False
        pairs = [pair for other in others for pair in zip(first, other, strict=True)]
        return all(
            p.shape == q.shape and np.abs(p - q).max(initial=0) <= 1e-6 * np.abs(p).max(initial=0) for p, q in pairs
        )

    pace = pace_of(dynamics, x, a)
    steers = np.abs(np.diff(here.covariance, axis=0)).max() > 1e-9 * np.abs(here.covariance).max()
    return Region(pace, limits, ends, np.array([repeats(column) for column in range(len(width))]), bool(steers))
