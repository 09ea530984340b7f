import io
import os

import numpy as np
from matplotlib.figure import Figure
from scipy.interpolate import NdBSpline

import driftwise as dw
from cases.inputs import fit, log

POINTS = (1, 1_000_000)


def default(states):
    def prepare(rows, _):
        block = np.random.default_rng(0).random((2000, fit(states, rows).diagnostics.functions))
        other = block.copy()
        return (
            lambda: dw.evaluate(log(rows, states), discount_rate=1.7),
            lambda: sum(block.T @ other for _ in range(rows // len(block))),
        )

    return prepare


def asked(name, states):
    def prepare(count, _):
        x, side = (
            np.resize(log(100_000, states).states, (count, states)),
            round(fit(states).function.space.size ** (1 / states)),
        )
        spline = NdBSpline((np.linspace(-9, 9, side + 4),) * states, np.ones((side,) * states), 3)
        orders = np.eye(states, dtype=int) if "gradient" in name else [None]
        return lambda: getattr(fit(states), name)(x), lambda: [spline(x, nu=order) for order in orders]

    return prepare


def learning_advantage(rows, _):
    def evaluated():
        return dw.evaluate(log(rows, 2), discount_rate=1.7)

    return lambda: evaluated().advantage([0, 0], 0.5), evaluated


def advantage(count, _):
    x = np.resize(log(100_000, 2).states, (count, 2))
    return lambda: fit(2).advantage(x, 0.5), lambda: (fit(2).value(x), fit(2).gradient(x))


def backtest(rows, _):
    return lambda: dw.backtest(log(rows), discount_rate=1.7), lambda: dw.evaluate(log(rows), discount_rate=1.7)


def compare(count, _):
    x, fits = log(100_000, 2).states[:count], (fit(2), fit(2, 20_000))
    return lambda: dw.compare(*fits, at=x), lambda: [one.value(x) for one in fits]


def bare_figure(panels):
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes in figure.subplots(1, panels):
        axes.plot(np.arange(200) ** 0.5)
    figure.savefig(io.BytesIO(), dpi=120)


def report(rows, folder):
    return lambda: fit(1, rows).report(folder / "fit.html"), lambda: bare_figure(3)


def saving(result, folder):
    """Saving and loading, against NumPy with as many bytes."""
    result.save(path := folder / "result.dw")
    content = np.zeros(path.stat().st_size, np.uint8)

    def bare():
        with (folder / "bare.npz").open("wb") as file:
            np.savez(file, content)
            os.fsync(file.fileno())
        return np.load(folder / "bare.npz")["arr_0"]

    return lambda: (result.save(path), dw.load(path)), bare


PRODUCT, SPLINE = "the product in a dense LSTD", "SciPy's spline"
CASES = [
    *((f"evaluate, {d} state{'s' * (d > 1)}", (20_000, 200_000), PRODUCT, default(d)) for d in (1, 2, 3, 5, 10, 30)),
    *(
        (f"{name}, {d} state{'s' * (d > 1)}", POINTS, SPLINE, asked(name, d))
        for d in (1, 3)
        for name in ("value", "gradient")
    ),
    *(
        (f"{name}, 2 states", POINTS, f"{SPLINE}, no interval", asked(name, 2))
        for name in ("interval", "gradient_interval")
    ),
    ("evaluate and first advantage", (20_000, 200_000), "evaluate", learning_advantage),
    ("advantage", POINTS, "value and gradient", advantage),
    ("backtest", (100_000, 1_000_000), "one fit, of its five", backtest),
    ("compare", (10, 100_000), "both values", compare),
    ("report of a fit", (20_000, 200_000), "a bare figure", report),
    ("save and load a fit, by states", (1, 3), "NumPy's savez and load", lambda d, folder: saving(fit(d), folder)),
]
