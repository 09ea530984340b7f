"""The default against today's alternatives, each with the setting that proves best in hindsight."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from alternatives import METHODS
from matplotlib.figure import Figure
from timing import IMAGES, header, row, timed

import driftwise as dw
from driftwise.problems import CIR, DoubleWell, OrnsteinUhlenbeck, Reward

ROWS, SEEDS = 30_000, 12
PROCESSES = {
    "OU, x²": OrnsteinUhlenbeck(),
    "OU, cos 2x": OrnsteinUhlenbeck(Reward(waves=[(1, 2, 0.7)])),
    "CIR, x": CIR(),
    "double well, x": DoubleWell(),
}
CLOCKS = {
    "even 0.05, β = 1": ("even", 0.05, 1),
    "even 0.3, β = 1": ("even", 0.3, 1),
    "bursty 0.1, β = 1": ("bursty", 0.1, 1),
    "even 0.3, β = 0.2": ("even", 0.3, 0.2),
    "random 0.2, β = 0.2": ("random", 0.2, 0.2),
}


def on_grid(grid, value):
    slope = np.gradient(value, grid)
    return SimpleNamespace(
        value=lambda x: np.interp(x[:, 0], grid, value), gradient=lambda x: np.interp(x, grid, slope)
    )


def contest(process, clock, step, beta):
    """Each method's mean squared H¹ error and seconds."""
    error = process.scorer(beta)
    logs = [process.simulate(ROWS, step, clock=clock, seed=seed) for seed in range(SEEDS)]

    def scored(fit_to, logs):
        runs = (timed(partial(fit_to, log)) for log in logs)
        return np.mean([(error(fit), seconds) for fit, seconds in runs], axis=0)

    def rival(method, log):
        grid = np.linspace(log.states.min(), log.states.max(), 400)
        return on_grid(grid, method(log.times * beta, log.states[:, 0], log.rewards / beta, grid))

    def tuned(settings):
        """Settings that do far worse than the others on the first log are not run on the rest."""
        trials = [scored(partial(rival, method), logs[:1])[0] for method in settings]
        hopeful = [method for method, trial in zip(settings, trials, strict=True) if trial < 4 * min(trials)]
        return min((scored(partial(rival, method), logs) for method in hopeful), key=lambda result: result[0])

    ours = partial(dw.evaluate, discount_rate=beta)
    ours(logs[0])
    return {"driftwise": scored(ours, logs)} | {name: tuned(settings) for name, settings in METHODS.items()}


if __name__ == "__main__":
    names, cases = ["driftwise", *METHODS], {}
    header("Process and reward", "Clock, β", *names, "driftwise ÷ best other")
    for name, process in PROCESSES.items():
        for label, settings in CLOCKS.items():
            cases[f"{name}; {label}"] = results = contest(process, *settings)
            errors = [100 * result[0] ** 0.5 for result in results.values()]
            row(name, label, *(f"{error:.1f}%" for error in errors), f"{errors[0] / min(errors[1:]):.2f}")
    row(
        "Median time",
        "",
        *(f"{1e3 * np.median([case[name][1] for case in cases.values()]):.1f} ms" for name in names),
        "",
    )
    figure = Figure(figsize=(9, 7), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="relative H¹ error")
    for name, marker in zip(names, "ox+^s", strict=True):
        axes.plot([case[name][0] ** 0.5 for case in cases.values()], list(cases), marker, label=name)
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(IMAGES / "rivals.png", dpi=90)
