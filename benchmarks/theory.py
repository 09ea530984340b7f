"""Experiments for the claims of Mou's paper, with measured slopes beside the predicted ones."""

import numpy as np
from matplotlib.figure import Figure
from timing import IMAGES, curve, header, panel

import driftwise as dw
from driftwise.problems import OrnsteinUhlenbeck, Reward, Torus

FIGURE = Figure(figsize=(13, 7.5), layout="constrained")
PANELS = iter(FIGURE.subplots(2, 3).flat)


def plain(log, basis, order=2):
    return dw.evaluate(log, discount_rate=1, basis=basis, order=order)


def mean_error(process, basis, duration, step, seeds):
    error = process.scorer(1, 1000)
    return np.mean(
        [error(plain(process.simulate(round(duration / step), step, seed=seed), basis)) for seed in range(seeds)]
    )


def bias_against_step():
    """On x′ = −x with reward x², the value x²/3 lies in the basis and there is no noise, so all error is bias."""
    axes, steps = panel(PANELS, "Bias against step", "step η", "error in value"), np.geomspace(0.02, 0.16, 4)
    for order in range(2, 7):
        logs = [dw.Trajectories(t, np.exp(-t), np.exp(-2 * t)) for t in (np.arange(0, 4, step) for step in steps)]
        curve(
            axes,
            f"order {order}",
            steps,
            [abs(plain(log, dw.Polynomial(2), order).value([1])[0] - 1 / 3) for log in logs],
            f"at least {order}",
        )


def error_against_duration():
    axes, durations = panel(PANELS, "Error against duration", "duration T", "squared H¹ error"), 200 * 4 ** np.arange(4)
    for label, process, basis in (("torus", Torus(), dw.Fourier(3)), ("OU", OrnsteinUhlenbeck(), dw.Polynomial(2))):
        curve(axes, label, durations, [mean_error(process, basis, duration, 0.02, 100) for duration in durations], "−1")


def error_as_the_step_shrinks():
    axes, steps = (
        panel(PANELS, "Error as the step shrinks, T = 200", "step η", "squared H¹ error"),
        0.05 / 4.0 ** np.arange(5),
    )
    for label, process, basis in (("torus", Torus(), dw.Fourier(3)), ("OU", OrnsteinUhlenbeck(), dw.Polynomial(2))):
        curve(axes, label, steps, [mean_error(process, basis, 200, step, 100) for step in steps], "0")
    axes.set_ylim(1e-3, 1e-1)


def growth_with_size():
    """The value is one wave, inside every basis, so all error is statistical."""
    errors = panel(PANELS, "Error against basis size", "functions m", "squared H¹ error")
    traces = panel(PANELS, "Effective dimension against size", "functions m", "Tr(H₁⁻¹H₀)")
    for width, degrees, predicted in (
        (1, (2, 4, 8, 16), "0"),
        (2, (2, 3, 5, 8), "0, as log m"),
        (3, (3, 4, 5, 6), "1/3"),
    ):
        process, label = Torus(dimension=width), f"{width} state{'s' * (width > 1)}"
        step = 0.02 / degrees[-1] ** 2 * 4
        facts = [plain(process.simulate(50_000, 0.1), dw.Fourier(degree)).diagnostics for degree in degrees]
        sizes = [fact.functions for fact in facts]
        found = [mean_error(process, dw.Fourier(degree), 400, step, 24 // width) for degree in degrees]
        curve(errors, label, sizes, found, predicted, last=3)
        curve(traces, label, sizes, [fact.effective_dimension for fact in facts], predicted, last=3)


def best_size_against_duration():
    """Rewards whose waves fall as 1/j give a value of smoothness k = 2.5, with squared H¹ bias m⁻³."""
    axes, durations = (
        panel(PANELS, "Best size against duration", "duration T", "best number of functions"),
        25 * 4 ** np.arange(5),
    )
    process = Torus(Reward(waves=[(1 / j, 2 * np.pi * j, j**2) for j in range(1, 60)]))
    error, degrees, best = process.scorer(1, 2000), np.unique(np.geomspace(1, 48, 16).round()).astype(int), []
    for duration in durations:
        logs = (process.simulate(duration * 1000, 0.001, seed=seed) for seed in range(12 if duration > 1000 else 40))
        errors = np.mean([[error(plain(log, dw.Fourier(degree))) for degree in degrees] for log in logs], axis=0)
        best.append(2 * degrees[np.argmax(errors < 1.05 * errors.min())] + 1)
    curve(axes, "smallest within 5% of the best", durations, best, "1/3")


if __name__ == "__main__":
    header("Experiment", "Curve", "Predicted slope", "Measured")
    for experiment in (
        bias_against_step,
        error_against_duration,
        error_as_the_step_shrinks,
        growth_with_size,
        best_size_against_duration,
    ):
        experiment()
    FIGURE.savefig(IMAGES / "theory.png", dpi=90)
