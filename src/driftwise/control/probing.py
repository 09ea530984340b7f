"""What probing a problem reveals: how fast it moves, how far it is defined, and which states are angles."""

from dataclasses import dataclass

import numpy as np

from driftwise.control.dynamics import Generator
from driftwise.control.lookahead import Lookahead
from driftwise.control.problem import NEGLIGIBLE, Diffusion, Problem, with_column
from driftwise.core.arrays import Flags, Floats
from driftwise.core.user_functions import NotFiniteError

#: A problem is tried this many widths beyond its range. No solver looks further than the last.
_DISTANCES = (0.5, 2, 10, 300.0)
#: Where it fails, the limit is found to 2⁻¹⁴ of that distance, and drawn in to this share, clear of a singularity.
_BISECTIONS, _SHORT_OF_FAILURE = 14, 0.98
#: The fastest rate is this quantile over the probes, so that a few extreme actions do not set it.
_FAST = 0.9
#: The lookahead, in fastest time scales. Matched noise allows a short one, which doubled moves values by 3e-5.
#: Unmatched noise has variance 1 / lookahead, so it needs a longer one.
_LOOKAHEAD, _NOISY_LOOKAHEAD = 0.01, 0.25
#: Without Richardson the bias is of first order, so the lookahead is cut to this share.
_PLAIN_SHARE = 0.1
#: A long lookahead understates the fastest rate, so it is measured again, until the result keeps this share.
_SETTLED, _MAX_SHORTENINGS = 0.7, 8
#: An angle must give the same problem after each of these many turns, near and far, to within this share.
_TURNS, _SAME = (1, -2, 5, -17, 60), 1e-6
#: Terminal states and their payoffs are compared at this many states, within a width of the range.
_TERMINAL_PROBES = 200
Dynamics = Generator | Lookahead


@dataclass(frozen=True)
class Structure:
    """What solvers need to know about a problem, beyond what its user stated."""

    #: The reciprocal of the fastest time scale.
    fastest_rate: float
    #: (2, d): walls, the ends of episodes, or just short of where the user's functions fail.
    limits: Floats
    #: (2, d): whether the process stops at that face of the range.
    absorbing: Flags
    #: (d,): whether the problem repeats with the width of the range.
    periodic: Flags
    #: Whether the action changes the noise.
    controls_noise: bool


def fastest_rate(dynamics: Dynamics, x: Floats, a: Floats) -> float:
    """How many times per unit of time the quickest state can drift or diffuse over half its range; at least β."""
    half, local = dynamics.problem.widths / 2, dynamics.local(x, a)
    rates = np.abs(local.drift) / half + np.abs(local.variances) / half**2
    return float(max(np.quantile(rates, _FAST, axis=(0, 1)).max(), dynamics.discount))


def choose_dynamics(
    problem: Problem, beta: float, lookahead: float | None, richardson: bool | None, seed: int
) -> Dynamics:
    """The generator for a model. For a simulator, Richardson over a lookahead well inside the fastest time scale."""
    if lookahead is not None:
        return Lookahead(problem, beta, lookahead, richardson is not False, seed)
    if isinstance(problem, Diffusion) and richardson is None:
        return Generator(problem, beta)
    x, a = problem.probes(seed)
    lookahead = _LOOKAHEAD / beta
    for _ in range(_MAX_SHORTENINGS):
        dynamics = Lookahead(problem, beta, lookahead, False, seed)
        if not np.any(dynamics.local(x, a).covariance):
            raise ValueError(
                f"step does not move the state over dt = {lookahead:.3g}. It must honour any dt; "
                "if it has a fixed inner step, give lookahead, as an even multiple of that"
            )
        share = (_LOOKAHEAD if dynamics.exact else _NOISY_LOOKAHEAD) * (_PLAIN_SHARE if richardson is False else 1)
        wanted = share / fastest_rate(dynamics, x, a)
        if wanted > _SETTLED * lookahead:
            break
        lookahead = wanted
    return Lookahead(problem, beta, wanted, richardson is not False, seed)


def probe(dynamics: Dynamics, seed: int) -> Structure:
    """Try a problem inside and around its range."""
    problem = dynamics.problem
    x, a = problem.probes(seed)
    covariance = dynamics.local(x, a).covariance
    controls_noise = np.abs(np.diff(covariance, axis=0)).max() > NEGLIGIBLE * np.abs(covariance).max()
    limits, absorbing = np.array(problem.outer_range), np.zeros((2, problem.dimension), bool)
    unbounded = absorbing.copy()
    for side, column in np.ndindex(limits.shape):
        face, outward = problem.state_range[side, column], (2 * side - 1) * problem.widths[column]
        if problem.stopped(with_column(x, column, face + NEGLIGIBLE * outward)).all():
            limits[side, column], absorbing[side, column] = face, True
        elif not np.isfinite(limits[side, column]):
            distance = _defined_distance(dynamics, with_column(x, column, face), a, column, outward)
            limits[side, column], unbounded[side, column] = face + distance * outward, distance == _DISTANCES[-1]
    periodic = [unbounded[:, i].all() and _repeats(dynamics, x, a, i, seed) for i in range(problem.dimension)]
    return Structure(fastest_rate(dynamics, x, a), limits, absorbing, np.array(periodic), bool(controls_noise))


def _defined_distance(dynamics: Dynamics, x: Floats, a: Floats, column: int, outward: float) -> float:
    """How many times `outward` the states x can move along a column before the user's functions fail."""

    def defined(distance: float) -> bool:
        try:
            dynamics.local(with_column(x, column, x[:, column] + distance * outward), a)
        except NotFiniteError:
            return False
        return True

    good, bad = 0.0, next((distance for distance in _DISTANCES if not defined(distance)), 0.0)
    if not bad:
        return _DISTANCES[-1]
    for _ in range(_BISECTIONS):
        middle = (good + bad) / 2
        good, bad = (middle, bad) if defined(middle) else (good, middle)
    return _SHORT_OF_FAILURE * good


def _repeats(dynamics: Dynamics, x: Floats, a: Floats, column: int, seed: int) -> bool:
    """Whether the dynamics, the terminal states and their payoffs all repeat with the width of a column's range."""
    problem = dynamics.problem
    turn = problem.widths * np.eye(problem.dimension)[column]
    units = np.random.default_rng(seed).uniform(-1, 2, (_TERMINAL_PROBES, problem.dimension))
    around = problem.state_range[0] + units * problem.widths

    def behaviour(turns: int) -> list[Floats]:
        stopped = problem.stopped(around + turns * turn)
        return [*dynamics.local(x + turns * turn, a), stopped * 1.0, problem.payoffs(around[stopped] + turns * turn)]

    try:
        here = behaviour(0)
        return all(
            p.shape == q.shape and np.abs(p - q).max(initial=0) <= _SAME * np.abs(p).max(initial=0)
            for turns in _TURNS
            for p, q in zip(here, behaviour(turns), strict=True)
        )
    except NotFiniteError:
        return False
