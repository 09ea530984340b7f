"""Time for `solve` to reach 1e-3, against finite differences with the grid that proves fastest in hindsight."""

from functools import partial
from itertools import product

import numpy as np
from finite_differences import solved
from scipy.interpolate import RegularGridInterpolator
from timing import fastest, header, row, timed

import driftwise as dw
from driftwise import problems


def error(found, truth):
    return np.abs(found - truth).max() / np.abs(truth).max()


def damped_pendulum():
    """It swings out of its range. The truth is a wide grid of central differences, extrapolated."""
    problem = dw.Diffusion(
        lambda x, a: np.column_stack([x[:, 1], a[:, 0] - np.sin(x[:, 0]) - 0.3 * x[:, 1]]),
        lambda x, a: 0.3,
        lambda x, a: -(x**2).sum(axis=1) - a[:, 0] ** 2,
        state_range=([-2, -2], [2, 2]),
        action_range=(-20, 20),
    )
    x, value = solved(problem, 1, pendulum_action, 41, 1, upwind=False, direct=True, extrapolate=True)
    nodes = np.unique(x[:, 0])
    truth = RegularGridInterpolator(
        (nodes, nodes), value.reshape(len(nodes), -1), "cubic", bounds_error=False, fill_value=None
    )
    return problems.KnownControl(problem, 1, truth)


def two_pendulums(one):
    """Side by side, so that the truth is a sum. Neither solver is told so."""
    single, halves = one.problem, (slice(0, 2), slice(2, 4))
    problem = dw.Diffusion(
        lambda x, a: np.hstack([single.drift(x[:, half], a[:, [i]]) for i, half in enumerate(halves)]),
        single.volatility,
        lambda x, a: -(x**2).sum(axis=1) - (a**2).sum(axis=1),
        state_range=np.tile(single.state_range, 2),
        action_range=np.tile(single.action_range, 2),
    )
    return problems.KnownControl(problem, 1, lambda x: sum(one.value(x[:, half]) for half in halves))


def pendulum_action(gradient):
    return gradient[:, 1::2] / 2


def best_grid(known, best_action, upwind, counts, margins):
    """The least time in which some grid of this kind reaches 1e-3. It must have 5 nodes a side in the range."""
    least, closest, small = np.inf, (np.inf, 0.0), known.problem.dimension == 2
    for margin, direct, extrapolate in product(margins, (True, False) if small else (False,), (False, True)):
        for count in counts:
            if (count - 1) / (1 + margin) < 4 or (count * (1 + extrapolate)) ** known.problem.dimension > 1.3e6:
                continue
            run = partial(
                solved, known.problem, known.discount_rate, best_action, count, margin, upwind, direct, extrapolate
            )
            (x, value), seconds = timed(run)
            closest = min(closest, (error(value, known.value(x)), seconds))
            if error(value, known.value(x)) < 1e-3:
                least = min(least, fastest(run, 3)[1] if seconds < 1 else seconds)
                break
            if seconds > least:
                break
    return least if least < np.inf else "only {:.0e}, in {:.3g}".format(*closest)


def ours(known, problem):
    x = np.random.default_rng(0).uniform(*problem.state_range, (2000, problem.dimension))
    best, seconds = fastest(lambda: dw.solve(problem, discount_rate=known.discount_rate), 3)
    return seconds, f"{error(best.value(x), known.value(x)):.0e}"


if __name__ == "__main__":
    header("Problem", "driftwise (s)", "Its error", "Upwind (s)", "Central (s)")
    one, sides = damped_pendulum(), (9, 13, 17, 21, 25, 33, 41, 49, 65, 81, 97)
    grids = [best_grid(one, pendulum_action, upwind, sides, (0, 0.25, 0.5, 1)) for upwind in (True, False)]
    row("damped pendulum, 2 states", *ours(one, one.problem), *grids)
    # Upwind grids that fit in memory are far from 1e-3 at four states. The margins are those that suit two states.
    for name, known, best_action, counts, margins in [
        ("two damped pendulums, 4 states", two_pendulums(one), pendulum_action, (17, 25, 33), (1,)),
        ("manufactured, 4 states", problems.manufactured(4), lambda gradient: gradient, (5, 7, 9, 11), (0, 0.25)),
    ]:
        row(name, *ours(known, known.problem), "", best_grid(known, best_action, False, counts, margins))
    rng, six = np.random.default_rng(0), problems.manufactured(6)
    ten = problems.lqr(0.3 * rng.normal(size=(10, 10)), rng.normal(size=(10, 4)))
    row("manufactured, 6 states", *ours(six, six.problem), "", "")
    row("LQR as a simulator, 10 states", *ours(ten, ten.simulator()), "", "")
