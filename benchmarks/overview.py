"""The picture in the README: one result of each verb."""

import numpy as np
from matplotlib.figure import Figure
from timing import IMAGES

import driftwise as dw

BLUE, ORANGE = "#1f5fa8", "#c8601a"
figure = Figure(figsize=(12, 3.4), layout="constrained")
first, second, third = figure.subplots(1, 3)

process, x = dw.problems.DoubleWell(), np.linspace(-1.6, 1.6, 200)
fit = dw.evaluate(process.simulate(10_000, 0.05, clock="bursty"), discount_rate=1)
first.fill_between(x, *fit.interval(x), color=BLUE, alpha=0.2, linewidth=0, label="95% interval")
first.plot(x, fit.value(x), color=BLUE, label="estimate")
first.plot(x, process.value(x, 1), "--", color=ORANGE, label="truth")
first.set(title="evaluate: 10,000 uneven rows", xlabel="state", ylabel="value")

known, angles, speeds = dw.problems.pendulum(), np.linspace(-np.pi, np.pi, 200), np.linspace(-3, 3, 200)
best = dw.solve(known.problem, discount_rate=known.discount_rate)
torques = best.act(np.stack(np.meshgrid(angles, speeds), axis=-1).reshape(-1, 2)).reshape(200, 200)
figure.colorbar(second.pcolormesh(angles, speeds, torques, cmap="coolwarm"), label="best torque")
second.set(title="solve: swinging up a pendulum", xlabel="angle", ylabel="speed")

history = dw.train("cheetah-run", discount_rate=2, seconds=60).history
third.plot(
    [entry["seconds"] for entry in history], [entry["rate_sum"] for entry in history], color=BLUE, label="CT-SAC"
)
third.axhline(934.76, linestyle="--", color=ORANGE, label="published (8+ hours)")
third.set(title="train: cheetah-run, uneven clock", xlabel="seconds on two cores", ylabel="score")

for axes in (first, third):
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left" if axes is first else "lower right")
figure.savefig(IMAGES / "overview.png", dpi=110, metadata={"Software": None})
