from functools import cache

import numpy as np

import driftwise as dw
from cases.evaluating import bare_figure, saving
from cases.inputs import Reactor, log


@cache
def solution():
    return dw.solve(Reactor.diffusion(), discount_rate=0.8)


def from_model(make):
    """Against the calls that it makes to the model, repeated alone."""

    def prepare(digits, _):
        calls = []

        def noted(function):
            return lambda *arguments: (calls.append((function, arguments)), function(*arguments))[1]

        settings = {"discount_rate": 0.8, "tolerance": 10.0**-digits}
        dw.solve(make(noted), **settings)
        return lambda: dw.solve(make(lambda f: f), **settings), lambda: [len(f(*arguments)) for f, arguments in calls]

    return prepare


def diffusion(wrap):
    return dw.Diffusion(wrap(Reactor.drift), lambda x, a: 0.3, wrap(Reactor.reward), **Reactor.ranges)


def simulator(wrap):
    return dw.Simulator(wrap(Reactor.step), wrap(Reactor.reward), **Reactor.ranges)


def from_log(rows, _):
    return tuple(lambda verb=verb: verb(log(rows, 2), discount_rate=1.7) for verb in (dw.solve, dw.evaluate))


def act(count, _):
    x, grid = np.random.default_rng(0).uniform(-1, 1, (count, 2)), np.linspace(-2, 2, 101)[:, None]

    def searched():
        slopes, actions = solution().gradient(x), np.tile(grid, (count, 1))
        states = x.repeat(len(grid), axis=0)
        drifts = Reactor.drift(states, actions).reshape(count, -1, 2)
        return (Reactor.reward(states, actions).reshape(count, -1) + (drifts @ slopes[:, :, None])[..., 0]).argmax(1)

    return lambda: solution().act(x), searched


def rollout(episodes, _):
    def bare():
        x, rng, rows = np.zeros((episodes, 2)), np.random.default_rng(0), []
        for _ in range(1000):
            rows.append((x, Reactor.reward(x, -x[:, 1:])))
            x = Reactor.step(x, -x[:, 1:], 0.01, rng)

    return lambda: dw.rollout(Reactor.diffusion(), lambda x: -x[:, 1:], episodes=episodes, step=0.01), bare


def report(_, folder):
    return lambda: solution().report(folder / "best.html"), lambda: bare_figure(2)


CASES = [
    ("solve a Diffusion, by digits", (2, 3), "its calls to the model", from_model(diffusion)),
    ("solve a Simulator, by digits", (2, 3), "its calls to the model", from_model(simulator)),
    ("solve a log", (20_000, 200_000), "evaluate", from_log),
    ("act of a solution", (1, 100_000), "a search of 101 actions", act),
    ("rollout, by episodes", (100, 1000), "a bare Euler loop", rollout),
    ("report of a solution", (0,), "a bare figure", report),
    ("save and load a solution", (0,), "NumPy's savez and load", lambda _, folder: saving(solution(), folder)),
]
