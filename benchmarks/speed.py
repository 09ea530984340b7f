"""The plain estimator against the best plain SciPy and NumPy for the same answer, and the default against it."""

import numpy as np
from scipy.interpolate import BSpline, NdBSpline
from scipy.linalg import lstsq
from timing import fastest, header, row

import driftwise as dw
from driftwise.problems import OrnsteinUhlenbeck, Oscillator, Reward, Torus

STEP = 0.02


def spline_rows(size):
    def build(x, low, high):
        knots = [np.pad(np.linspace(a, b, size - 2), 3, mode="edge") for a, b in zip(low, high, strict=True)]
        if len(knots) == 1:
            return BSpline.design_matrix(x[:, 0], knots[0], 3, extrapolate=True)  # Skips a slow bounds check.
        matrix = NdBSpline.design_matrix(x, tuple(knots), 3)
        matrix.resize(len(x), size ** len(knots))
        return matrix

    return build


def fourier_rows(degree, width, recurrence):
    alphas = np.indices((2 * degree + 1,) * width).reshape(width, -1).T - degree
    alphas = alphas[len(alphas) // 2 + 1 :]
    alphas = alphas[np.abs(alphas).sum(axis=1) <= degree]

    def by_angles(x, *_):
        angles = 2 * np.pi * x @ alphas.T
        return np.hstack([np.ones((len(x), 1)), np.cos(angles), np.sin(angles)])

    def by_powers(x, *_):
        waves = powers = np.cumprod(np.broadcast_to(np.exp(2j * np.pi * x.T), (degree, *x.T.shape)), axis=0)
        if width == 2:
            powers = np.concatenate([powers[::-1].conj(), np.ones((1, *x.T.shape)), powers])
            waves = powers[alphas[:, 0] + degree, 0] * powers[alphas[:, 1] + degree, 1]
        waves = waves.reshape(len(alphas), -1)
        return np.vstack([np.ones(len(x)), waves.real, waves.imag]).T

    return by_powers if recurrence else by_angles


def peer(log, build, chunk, at):
    """Equation 14 at order 2 with β = 1, in chunks."""
    x, decay = log.states, np.exp(-STEP)
    late = (1 - decay) / STEP - decay
    gains, (low, high) = (
        (1 - decay - late) * log.rewards[:-1] + late * log.rewards[1:],
        np.array([(c.min(), c.max()) for c in x.T]).T,
    )
    matrix = vector = 0
    for first in range(0, len(gains), chunk):
        features = build(x[first : first + chunk + 1], low, high)
        left = features[:-1]
        matrix = matrix + left.T @ (left - decay * features[1:])
        vector = vector + left.T @ gains[first : first + chunk]
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    return build(at, low, high) @ lstsq(matrix, vector, lapack_driver="gelsy")[0]


def ours(log, **settings):
    return lambda: dw.evaluate(dw.Trajectories(log.times, log.states, log.rewards), discount_rate=1, **settings)


def against_peers():
    header(
        "Basis",
        "States",
        "Functions",
        "Rows",
        "Peer",
        "Peer (s)",
        "driftwise (s)",
        "Ratio",
        "Uneven ÷ even",
        "Difference",
    )
    sparse, dense = (16_384, 65_536), (1024, 4096)
    for basis, process, rows, peers, chunks in [
        (dw.Spline(30), OrnsteinUhlenbeck(), 5_000_000, {"SciPy sparse": spline_rows(30)}, sparse),
        (dw.Spline(14), OrnsteinUhlenbeck(dimension=2), 1_000_000, {"SciPy sparse": spline_rows(14)}, sparse),
        *(
            (
                dw.Fourier(degree),
                Torus(dimension=width),
                500_000,
                {
                    name: fourier_rows(degree, width, i)
                    for i, name in enumerate(["NumPy, sin and cos", "NumPy, complex powers"])
                },
                dense,
            )
            for degree, width in ((10, 2), (64, 1))
        ),
    ]:
        log, at = process.simulate(rows, STEP), process.sample(5, np.random.default_rng(0))
        fit, seconds = fastest(ours(log, basis=basis, order=2))
        uneven = fastest(ours(process.simulate(rows, STEP, clock="bursty"), basis=basis, order=2))[1]
        for name, build in peers.items():
            runs = [fastest(lambda log=log, b=build, c=chunk, at=at: peer(log, b, c, at), 2) for chunk in chunks]
            values, slow = min(runs, key=lambda run: run[1])
            sizes = process.dimension, fit.diagnostics.functions, f"{rows:,}"
            difference = f"{np.abs(values - fit.value(at)).max():.0e}"
            row(type(basis).__name__, *sizes, name, slow, seconds, slow / seconds, uneven / seconds, difference)


def cost_of_the_default():
    header("Process", "Rows", "Functions", "Order", "Default (s)", "Plain, same size (s)", "Ratio")
    wiggly = Reward(waves=[(1, 3, 0)])
    for name, process, rows, step in [
        ("OU, x²", OrnsteinUhlenbeck(), 1_000_000, 0.02),
        ("OU, x²", OrnsteinUhlenbeck(), 10_000_000, 0.02),
        ("OU, cos 3x, coarse", OrnsteinUhlenbeck(wiggly), 1_000_000, 0.1),
        ("oscillator, quadratic", Oscillator(), 1_000_000, 0.02),
        ("oscillator, cos 3(x + v)", Oscillator(wiggly), 1_000_000, 0.02),
    ]:
        log = process.simulate(rows, step)
        fit, seconds = fastest(ours(log))
        facts = fit.diagnostics
        plain = fastest(ours(log, basis=dw.Spline(round(facts.functions ** (1 / process.dimension))), order=2))[1]
        row(name, f"{rows:,}", facts.functions, facts.order, seconds, plain, seconds / plain)


if __name__ == "__main__":
    against_peers()
    cost_of_the_default()
