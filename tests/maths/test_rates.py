import numpy as np
import pytest

from driftwise.maths.generator import advantage_rate, diffusion_matrix, generator
from driftwise.maths.rates import horizon_weights, soft_maximum


@pytest.mark.parametrize("shape", [(5, 3), (5, 3, 2)], ids=["independent", "correlated"])
def test_the_generator_is_the_rate_of_change_of_an_expectation(shape):
    """For V = xᵀPx, a short step has E V = V(x + drift·h) + h Σ σᵀPσ over the noises."""
    rng, h = np.random.default_rng(0), 1e-7
    (x, drift), volatility, p = rng.normal(size=(2, 5, 3)), rng.normal(size=shape), np.cov(rng.normal(size=(3, 9)))
    noises = volatility if len(shape) == 3 else volatility[:, :, None] * np.eye(3)
    later = x + h * drift
    expected = np.sum(later @ p * later - x @ p * x, axis=1) / h + np.einsum("niw,ij,njw->n", noises, p, noises)
    found = generator(drift, diffusion_matrix(volatility), 2 * x @ p, np.tile(2 * p, (5, 1, 1)))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_action_that_adds_to_the_drift_gives_equation_13():
    rng = np.random.default_rng(0)
    (free, gradient, a), draws = rng.normal(size=(3, 5, 2)), rng.normal(size=(7, 5, 2))
    found = advantage_rate(*(generator(free + action, 0 * action, gradient, None) for action in (a, draws)))
    np.testing.assert_allclose(found, np.sum(gradient * (a - draws.mean(axis=0)), axis=1))


@pytest.mark.parametrize(("richardson", "order"), [(False, 1), (True, 2)])
def test_the_finite_horizon_rate_has_its_order(richardson, order):
    """Brownian motion from 0 has E cos Xₜ = exp(−t/2), so with β = 1 the rate is −3/2."""
    errors = [sum(w * np.exp(-t / 2) for t, w in horizon_weights(1, u, richardson)) + 1.5 for u in (0.02, 0.01)]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.02)


def test_the_soft_maximum_of_a_parabola_is_a_gaussian_integral():
    a = np.linspace(-5, 5, 1001)[:, None]
    value, shares = soft_maximum(1e4 - a**2, np.full(a.shape, 0.01), 0.5)
    assert value[0] - 1e4 == pytest.approx(0.25 * np.log(np.pi / 2))
    assert np.sum(shares * a**2) == pytest.approx(0.25)
