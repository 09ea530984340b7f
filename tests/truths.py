"""The mathematics in a few plain lines, for the tuned code to be compared with."""

from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.interpolate import BSpline

DATA = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real logs in ../shared/data are absent")
POWER = "Deutschland/Luxemburg [€/MWh] Originalauflösungen"


def weights(times, beta):
    """∫ exp(−βt) Wᵢ(t) dt over a window, by quadrature."""
    t = np.asarray(times) - times[0]

    def weight(i):
        others = np.delete(t, i)
        return quad(lambda s: np.exp(-beta * s) * np.prod((s - others) / (t[i] - others)), 0, t[-1], epsrel=1e-12)[0]

    return np.array([weight(i) for i in range(len(t))])


def equation_14(features, rewards, step, beta, order):
    """The coefficients, for a matrix of features with a row per state."""
    count = len(rewards) - order + 1
    left = features[:count]
    gains = np.lib.stride_tricks.sliding_window_view(rewards, order) @ weights(step * np.arange(order), beta)
    return np.linalg.solve(left.T @ (left - np.exp(-beta * step * (order - 1)) * features[order - 1 :]), left.T @ gains)


def splines(x, size):
    features = np.ones((len(x), 1))
    for column in x.T:
        knots = np.pad(np.linspace(column.min(), column.max(), size - 2), 3, mode="edge")
        features = products(features, BSpline.design_matrix(column, knots, 3).toarray())
    return features


def waves(x, degree, period=1.0):
    alphas = np.indices((2 * degree + 1,) * x.shape[1]).reshape(x.shape[1], -1).T - degree
    alphas = alphas[len(alphas) // 2 + 1 :]
    angles = 2 * np.pi * x @ alphas[np.abs(alphas).sum(axis=1) <= degree].T / period
    return np.column_stack([np.ones(len(x)), np.cos(angles), np.sin(angles)])


def monomials(x, degree):
    powers = np.indices((degree + 1,) * x.shape[1]).reshape(x.shape[1], -1).T
    return np.prod((x[:, None, :] - 0.5) ** powers[powers.sum(axis=1) <= degree], axis=2)


def products(left, right):
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def controlled(rows, step, policy, seed=0, volatility=lambda a: 1.0):
    """Euler steps of dX = (a − X) dt + volatility(a) dW, with a = policy(x, draw) for a standard normal draw."""
    rng = np.random.default_rng(seed)
    x, a, now = np.empty(rows), np.empty(rows), 0.0
    for k, (draw, shock) in enumerate(rng.normal(size=(rows, 2)).tolist()):
        action = policy(now, draw)
        x[k], a[k] = now, action
        now += (action - now) * step + volatility(action) * step**0.5 * shock
    return np.arange(rows) * step, x, a


SMALL_AGENT = {"hidden": (8, 8), "replay": 200, "warm_up": 200}


def answers(result):
    """Everything that a result with one state and one action can be asked, as lists."""
    x, names = [-0.5, 0.1, 0.7], ("value", "gradient", "interval", "gradient_interval", "act")
    found = {name: getattr(result, name)(x) for name in names if hasattr(result, name)}
    return {
        name: np.ravel(values).tolist() for name, values in (found | {"advantage": result.advantage(x, 0.3)}).items()
    }
