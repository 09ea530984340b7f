"""Halve and double each tuned number of `solve` and the advantage, on random problems, and show what moves.

An argument keeps only the names that match it, such as "grid" or "_PENALTY".
"""

import re
import sys
import warnings
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from timing import header, row

import driftwise as dw
from driftwise import problems

PROBLEMS, LOGS = 24, 4
#: Budgets, limits on the input, numbers that follow from rounding and the manual's own promises are left alone.
SKIPPED = re.compile(
    "BATCH|WORK|MAX_(STATES|ACTIONS|ERROR)|WARN_ERROR|TOLERANCE|PLOT|TURN|BRACKET|NEGLIGIBLE|TYPE_CHECKING|"
    "BISECTIONS|RIDGE|ROUNDING|FLAT|SAME|SHORT_OF_LIMITS|PROBE|MEANINGLESS|MAX_GROWTH|MAX_FUNCTIONS|NORMALS|PATTERNS"
)


def random_problem(seed):
    """In turn: linear, scaling or saturating, smooth, saturating, walled, stopped, leaving its range, with a fee."""
    rng, kind = np.random.default_rng(seed), seed % 8
    beta, noise, width = 10 ** rng.uniform(-0.8, 0.3), rng.uniform(0.15, 0.8), 10 ** rng.uniform(-0.2, 0.4)
    d = (1, 2, 4)[seed // 8 % 3] if kind in (0, 2) else int(rng.choice([1, 1, 2]))
    if kind == 0:
        return problems.lqr(rng.normal(size=(d, d)), rng.normal(size=(d, min(d, 2))), noise=noise).problem, beta, 0
    if seed % 16 == 1:
        excess, volatility, aversion = rng.uniform([0.02, 0.2, 2], [0.07, 0.4, 4])
        return problems.merton(excess, volatility, aversion=aversion).problem, 0.1, 0
    shift, wave, growth = rng.normal(), rng.uniform(0.5, 2), rng.uniform(-1, 0.2)
    limit, width = 10 ** rng.uniform(-0.2, 0.7) * (10 if kind == 2 else 1), width if d < 4 else 0.6

    def reward(x, a):
        place = np.cos(wave * x[:, 0]) if kind == 6 else -((x - shift / 3) ** 2).sum(axis=1)
        return place - 0.3 * a[:, 0] ** 2 - 0.3 * (kind == 7) * np.abs(a[:, 0])

    def drift(x, a):
        free = shift * np.eye(d)[0] if kind == 6 else growth * x + 0.5 / d * np.sin(wave * x[:, ::-1])
        return free + a * np.eye(d)[0]

    stops = {"terminal": lambda x: np.abs(x[:, 0]) >= 0.8 * width, "terminal_value": lambda x: shift * x[:, 0]}
    settings = {"state_range": np.outer([-width, width], np.ones(d)), "action_range": (-limit, limit)}
    problem = dw.Diffusion(drift, lambda x, a: noise, reward, **settings | {4: {"walls": [0]}, 5: stops}.get(kind, {}))
    if d == 1 and rng.random() < 0.3:
        problem = problems.KnownControl(problem, beta).simulator()
    return problem, beta, 0.2 * (d == 1 and rng.random() < 0.3)


def solved(seed):
    """The values, and the number of sweeps."""
    problem, beta, temperature = random_problem(seed)
    tolerance = 3e-3 if problem.dimension > 1 else None
    best = dw.solve(problem, discount_rate=beta, temperature=temperature, tolerance=tolerance)
    return best.value(problem.random_states(200, np.random.default_rng(0))), best.diagnostics.sweeps


@cache
def log(seed):
    rng = np.random.default_rng(seed)
    problem = problems.manufactured(1 + seed % 2).problem
    data = dw.rollout(problem, lambda x: rng.uniform(-2.5, 2.5, x.shape) - x, episodes=100, duration=6, step=0.02)
    return data, *rng.uniform(-0.5, 0.5, (2, 200, problem.dimension))


def learned(seed):
    data, x, a = log(seed)
    if seed % 4 < 2:
        return dw.evaluate(data, discount_rate=1).advantage(x, a), 0
    return dw.solve(data, discount_rate=1).value(x), 0


def attempt(run):
    try:
        return run()
    except ValueError:
        return None, 0


def traced(run):
    """The result, and the (module, name) of every global that the functions it called could read."""
    called = set()
    sys.setprofile(lambda frame, *_: called.add((frame.f_globals.get("__name__"), frame.f_code)))
    result = attempt(run)
    sys.setprofile(None)
    return result, {(module, name) for module, code in called for name in code.co_names}


def scaled(value, factor):
    """For a number near 1, its distance from 1 is scaled."""
    if isinstance(value, dict):
        return {key: scaled(part, factor) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(scaled(part, factor) for part in value)
    if isinstance(value, int):
        return max(round(value * factor), min(value, 1))
    return 1 + (value - 1) * factor if 0.7 <= value < 2 else value * factor


def constants():
    modules = [module for name, module in sorted(sys.modules.items()) if re.match("driftwise.(control|effects)", name)]
    named = [(module, name, value) for module in modules for name, value in vars(module).items() if name.isupper()]
    return [one for one in named if isinstance(one[2], int | float | tuple | dict) and not SKIPPED.search(one[1])]


def trial(cases):
    """The largest change in a value, as a share of its size; how many refusals changed; and the ratio of sweeps."""
    change, refusals, sweeps = 0.0, 0, np.ones(2)
    for run, (before, work), _ in cases:
        after, new_work = attempt(run)
        refusals += (before is None) != (after is None)
        if before is not None and after is not None:
            change = max(change, np.abs(after - before).max() / np.abs(before).max())
            sweeps += np.array([work, new_work])
    return f"{change:.0e}, {refusals}, {sweeps[1] / sweeps[0]:.2f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    runs = [partial(solved, seed) for seed in range(PROBLEMS)] + [partial(learned, seed) for seed in range(LOGS)]
    baseline = [(run, *traced(run)) for run in runs]
    for *_, read in baseline[PROBLEMS:]:  # The models already try the solvers, and cost less.
        read -= {(module, name) for module, name in read if not re.search("effects|learned|logged", str(module))}
    header("Constant", "Problems", "Halved: change, refusals, sweeps", "Doubled")
    for module, name, value in constants():
        label = f"{module.__name__.removeprefix('driftwise.')}.{name}"
        cases, results = [case for case in baseline if (module.__name__, name) in case[2]], []
        if cases and re.search(sys.argv[1] if sys.argv[1:] else "", label):
            for factor in (0.5, 2):
                with patch.object(module, name, scaled(value, factor)):
                    results.append(trial(cases))
            row(label, len(cases), *results)
