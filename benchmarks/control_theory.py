"""Experiments for the claims of Nguyen's paper, on dX = (X/2 + a) dt + dW/2 with reward −x² − a² unless stated."""

from contextlib import suppress

import numpy as np
from matplotlib.figure import Figure
from timing import IMAGES, curve, header, panel, row

import driftwise as dw
from driftwise import problems
from driftwise.maths.rates import horizon_weights

FIGURE = Figure(figsize=(13, 7.5), layout="constrained")
PANELS = iter(FIGURE.subplots(2, 3).flat)
LQR, X = problems.lqr(), np.linspace(-1, 1, 21)[:, None]
LOOKAHEADS, KINDS = 0.01 * 2.0 ** np.arange(4), {"plain": False, "Richardson": True}


def solve(known, lookahead, richardson, **settings):
    rate = {"lookahead": lookahead, "richardson": richardson}
    return dw.solve(known.simulator(), discount_rate=known.discount_rate, basis=dw.Polynomial(2), **rate, **settings)


def bias_of_the_rate():
    """Brownian motion at 0, with β = 1. |x|³ has a Lipschitz second derivative and no more, so it is the rough case."""
    axes = panel(PANELS, "Bias of the rate", "lookahead u", "error in q")
    nodes, weights = np.polynomial.hermite_e.hermegauss(200)
    for label, value, exact, richardson, predicted in [
        ("V = abs(x)³", lambda x: np.abs(x) ** 3, 0, False, "1/2"),
        ("V = cos x", np.cos, -1.5, False, "1"),
        ("V = cos x, Richardson", np.cos, -1.5, True, "2"),
    ]:
        rates = [
            sum(w * np.average(value(nodes * t**0.5), weights=weights) for t, w in horizon_weights(1, u, richardson))
            for u in LOOKAHEADS
        ]
        curve(axes, label, LOOKAHEADS, np.abs(np.array(rates) - exact), predicted)


def errors_against_lookahead():
    values, rates = (panel(PANELS, f"Error in {name}, τ = u/2", "lookahead u", "largest error") for name in "Vq")
    action = np.full((21, 1), 0.5)
    for label, richardson in KINDS.items():
        found = [solve(LQR, u, richardson, method="flow", flow_step=u / 2, tolerance=1e-6) for u in LOOKAHEADS]
        curve(values, label, LOOKAHEADS, [np.abs(best.value(X) - LQR.value(X)).max() for best in found], 1 + richardson)
        truth = -((action - LQR.act(X))[:, 0] ** 2)
        curve(
            rates,
            label,
            LOOKAHEADS,
            [np.abs(best.advantage(X, action) - truth).max() for best in found],
            1 + richardson,
        )


def geometric_convergence():
    axes = panel(PANELS, "Convergence of the flow, u = 0.02", "flow time kτ", "largest |H|")
    axes.set_xscale("linear")
    for step in (0.02, 0.005):
        history = np.array(solve(LQR, 0.02, True, method="flow", flow_step=step).diagnostics.history)
        times = step * np.arange(len(history))
        slope = np.polyfit(times[len(times) // 2 :], np.log(history[len(times) // 2 :]), 1)[0]
        axes.plot(times, history, "-" if step > 0.01 else "--", label=f"τ = {step}: {slope:.2f}")
        row(axes.get_title(), f"τ = {step}, {len(history):,} sweeps", "−β = −1", f"{slope:.2f}")
    axes.legend(title="rate", frameon=False)
    row(axes.get_title(), f"Newton, {solve(LQR, 0.02, True).diagnostics.sweeps} sweeps", "", "")


def stability():
    """On Fourier waves, which the lookahead damps or turns one by one. An uncontrolled state drifts round a circle."""
    for title, speed, noise in (("diffusion", 0.0, 0.4), ("lightly damped rotation", 1.0, 0.02)):
        axes = next(PANELS)
        problem = dw.Simulator(
            lambda x, a, dt, rng, speed=speed, noise=noise: x + speed * dt + noise * dt**0.5 * rng.normal(size=x.shape),
            lambda x, a: np.abs(np.sin(np.pi * x)) ** 5 - a**2,
            state_range=(0, 1),
            action_range=(-1, 1),
        )
        shares, u = np.geomspace(0.02, 2, 25), 0.05
        for label, richardson in KINDS.items():
            sweeps = np.full(len(shares), np.nan)
            for i, share in reversed(list(enumerate(shares))):
                with suppress(dw.ConvergenceError):
                    flow = {"method": "flow", "flow_step": share * u, "tolerance": 0.03}
                    best = dw.solve(
                        problem, discount_rate=2, lookahead=u, richardson=richardson, basis=dw.Fourier(6), **flow
                    )
                    sweeps[i] = best.diagnostics.sweeps
                if np.isfinite(sweeps).sum() == 4:
                    break
            limit = shares[np.isfinite(sweeps)].max()
            axes.plot(shares, sweeps, "o-", label=f"{label}: stable to {limit:.2f}")
            row(f"Longest stable τ/u, {title}", label, "none" if richardson else "at least 1", f"{limit:.2f}")
        axes.set(
            title=f"Stability: {title}",
            xlabel="τ/u",
            ylabel="sweeps to converge",
            xscale="log",
            yscale="log",
            xlim=(0.008, 2.5),
        )
        axes.legend(frameon=False)


if __name__ == "__main__":
    header("Experiment", "Curve", "Predicted", "Measured")
    for experiment in (bias_of_the_rate, errors_against_lookahead, geometric_convergence, stability):
        experiment()
    FIGURE.savefig(IMAGES / "control-theory.png", dpi=90)
