import tracemalloc

import numpy as np
import pytest
from truths import equation_14, monomials, products, splines, waves

import driftwise as dw
from driftwise.problems import OrnsteinUhlenbeck, Torus

CASES = {
    "spline": (1, dw.Spline(12), lambda x: splines(x, 12)),
    "fine spline": (1, dw.Spline(90), lambda x: splines(x, 90)),
    "2 splines": (2, dw.Spline(6), lambda x: splines(x, 6)),
    "3 splines": (3, dw.Spline(5), lambda x: splines(x, 5)),
    "fourier": (1, dw.Fourier(3), lambda x: waves(x, 3)),
    "gridded fourier": (1, dw.Fourier(40, period=0.5), lambda x: waves(x, 40, 0.5)),
    "2 fouriers": (2, dw.Fourier(4), lambda x: waves(x, 4)),
    "polynomial": (3, dw.Polynomial(3), lambda x: monomials(x, 3)),
    "features": (2, dw.Features(lambda x: monomials(x, 2)), lambda x: monomials(x, 2)),
    "product": (
        2,
        dw.Fourier(2, columns=1) * dw.Spline(6, columns="x0"),
        lambda x: products(waves(x[:, 1:], 2), splines(x[:, :1], 6)),
    ),
    "sum": (
        3,
        sum(dw.Spline(6, columns=i) for i in range(3)),
        lambda x: np.hstack([splines(x[:, [i]], 6)[:, i > 0 :] for i in range(3)]),
    ),
}


@pytest.mark.parametrize("order", range(2, 7))
@pytest.mark.parametrize("case", CASES)
def test_equals_equation_14_on_even_steps(case, order):
    width, basis, features = CASES[case]
    data = Torus(dimension=width, volatility=0.6).simulate(9000, 0.05, seed=order)
    fit = dw.evaluate(data, discount_rate=0.7, basis=basis, order=order)
    matrix = features(data.states)
    expected = matrix @ equation_14(matrix, data.rewards, 0.05, 0.7, order)
    np.testing.assert_allclose(fit.value(data.states), expected, rtol=0, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("case", ["spline", "fourier"])
def test_chunks_and_threads_lose_no_window(case):
    _, basis, features = CASES[case]
    data = Torus().simulate(200_001, 0.01)
    matrix = features(data.states)
    expected = matrix[:99] @ equation_14(matrix, data.rewards, 0.01, 1, 6)
    found = dw.evaluate(data, discount_rate=1, basis=basis, order=6).value(data.states[:99])
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("case", CASES)
def test_gradient_is_the_derivative_of_the_value(case):
    width, basis, _ = CASES[case]
    fit = dw.evaluate(Torus(dimension=width).simulate(9000, 0.1), discount_rate=1, basis=basis, order=2)
    x = np.random.default_rng(0).uniform(-0.2, 1.2, (50, width))
    differences = [(fit.value(x + h) - fit.value(x - h)) / 2e-6 for h in 1e-6 * np.eye(width)]
    np.testing.assert_allclose(fit.gradient(x), np.transpose(differences), atol=1e-6, rtol=1e-5)


def decay_error(times, order, **settings):
    """x' = −x with reward x² has V = x² / (β + 2)."""
    x = np.exp(-times)
    fit = dw.evaluate(dw.Trajectories(times, x, x**2), discount_rate=1, order=order, **settings)
    return abs(fit.value([0.8])[0] * 3 / 0.64 - 1)


@pytest.mark.parametrize(("order", "expected"), [(2, 2), (3, 4), (4, 4), (5, 6), (6, 6)])
def test_bias_falls_at_the_known_order(order, expected):
    coarse, fine = (decay_error(np.arange(0, 3, step), order, basis=dw.Polynomial(2)) for step in (0.05, 0.025))
    assert np.log2(coarse / fine) == pytest.approx(expected, abs=0.2)


def test_higher_orders_pay_on_a_jittered_clock():
    times = np.cumsum(np.random.default_rng(0).uniform(0.035, 0.065, 60))
    errors = [decay_error(times, order, basis=dw.Polynomial(2)) for order in (2, 3, 5)]
    assert errors[0] > 30 * errors[1] > 900 * errors[2]


def test_bursty_clocks_do_not_amplify_reward_noise():
    clean = OrnsteinUhlenbeck().simulate(20_000, 0.02, clock="bursty")
    noise = dw.Trajectories(clean.times, clean.states, np.random.default_rng(1).normal(0, 1, len(clean)))
    sizes = [
        np.abs(dw.evaluate(noise, discount_rate=1, basis=dw.Polynomial(2), order=o).value([-1, 0, 1])).max()
        for o in (2, 6)
    ]
    assert sizes[1] < 2.5 * sizes[0] < 0.2


def test_memory_does_not_grow_with_rows():
    def peak(rows):
        times, x = np.arange(rows), np.sin(np.arange(rows, dtype=np.float32))
        tracemalloc.start()
        dw.evaluate(dw.Trajectories(times, x, x, episodes=None), discount_rate=0.1, basis=dw.Spline(8), order=3)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(1000)
    assert peak(8_000_000) < peak(1_000_000) + 5e6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount_rate": 0}, "discount_rate must be positive"),
        ({"discount_rate": float("nan")}, "discount_rate must be positive"),
        ({"discount_rate": "fast"}, "discount_rate must be a number"),
        ({"discount_rate": "1/year"}, "the data has none"),
        ({"order": 7}, "order must be a whole number from 2 to 6"),
        ({"basis": "spline"}, "basis must be"),
        ({"basis": dw.Spline(10**6)}, "too large for memory"),
        ({"basis": dw.Fourier(10**9)}, "too large for memory"),
        ({"basis": dw.Polynomial(10**9)}, "too large for memory"),
        ({"basis": dw.Spline(5, columns="x2")}, "Did you mean"),
        ({"basis": dw.Features(lambda x: x.T[:1])}, "must return shape"),
        ({"basis": dw.Features(lambda x: np.where(x > 1, np.nan, x))}, "NaN or infinity at the state"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        dw.evaluate(OrnsteinUhlenbeck(dimension=2).simulate(500, 0.1), **{"discount_rate": 1} | settings)
