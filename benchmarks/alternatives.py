"""What people do today, for one state and with time in horizons. Each method gives the value on a grid."""

from functools import partial
from itertools import product

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import lstsq
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import SplineTransformer

from driftwise.problems.scalar import truth_on_grid

SIZES = (4, 5, 6, 8, 11, 15, 20)


def splines(x, size, at):
    knots = np.pad(np.linspace(x.min(), x.max(), size - 2), 3, mode="edge")
    return BSpline.design_matrix(np.clip(at, x.min(), x.max()), knots, 3)


def solved(x, size, grid, matrix, vector):
    return splines(x, size, grid) @ lstsq(matrix.toarray(), vector)[0]


def discrete_lstd(t, x, r, grid, size):
    """One discount factor, from the mean step."""
    decay, features = np.exp(-np.diff(t).mean()), splines(x, size, x)
    left = features[:-1]
    return solved(x, size, grid, left.T @ (left - decay * features[1:]), left.T @ r[:-1] * (1 - decay))


def monte_carlo(t, x, r, grid, size):
    """Least squares on discounted trapezoid returns over the true clock, for rows with 6 horizons ahead."""
    returns, steps = [0.0], np.diff(t)
    for decay, gain in zip(
        np.exp(-steps)[::-1].tolist(), (-np.expm1(-steps) * (r[1:] + r[:-1]) / 2)[::-1].tolist(), strict=True
    ):
        returns.append(gain + decay * returns[-1])
    seen = t < t[-1] - 6
    features = splines(x, size, x[seen])
    return solved(x, size, grid, features.T @ features, features.T @ np.array(returns[::-1])[seen])


def fitted_iteration(t, x, r, grid, size):
    """V ← regression of (1 − γ)r + γV′, with each row's own γ. A size of None means boosted trees."""
    decay = np.exp(-np.diff(t))
    if size is None:
        model, inputs, at = (
            HistGradientBoostingRegressor(max_iter=8, learning_rate=0.7, max_depth=4, early_stopping=False),
            x[:, None],
            grid[:, None],
        )
    else:
        expand = SplineTransformer(n_knots=size - 2, extrapolation="linear").fit(x[:, None])
        model, inputs, at = Ridge(1e-3), expand.transform(x[:, None]), expand.transform(grid[:, None])
    value = np.full(len(x), r.mean())
    for _ in range(int(6 / np.diff(t).mean())):
        value = model.fit(inputs[:-1], (1 - decay) * r[:-1] + decay * value[1:]).predict(inputs)
    return model.predict(at)


def drift_and_diffusion(t, x, r, grid, degree, size):
    """Euler estimates of a polynomial drift and a quadratic variance, a spline for the reward, then the PDE."""
    steps, moves, polynomial = np.diff(t), np.diff(x), np.polynomial.Polynomial
    drift = polynomial.fit(x[:-1], moves / steps, degree, w=np.sqrt(steps))
    variance = polynomial.fit(x[:-1], (moves - drift(x[:-1]) * steps) ** 2 / steps, min(degree, 2))
    features, fine = splines(x, size, x), np.linspace(x.min(), x.max(), 2001)
    reward = solved(x, size, fine, features.T @ features, features.T @ r)
    pull = drift(fine)
    pull[0], pull[-1] = abs(pull[0]), -abs(pull[-1])
    return truth_on_grid(fine, pull, np.maximum(variance(fine), 1e-3), lambda _: reward, grid[:, None], 1.0)[0]


METHODS = {
    "Discrete LSTD": [partial(discrete_lstd, size=size) for size in SIZES],
    "Monte Carlo": [partial(monte_carlo, size=size) for size in SIZES],
    "Fitted iteration": [partial(fitted_iteration, size=size) for size in (4, 6, 8, 11, 15, None)],
    "Drift and PDE": [partial(drift_and_diffusion, degree=d, size=s) for d, s in product((1, 2, 3, 5), (4, 12, 30))],
}
