import numpy as np
import pytest
from scipy.signal import lfilter
from truths import DATA, POWER, needs_data

import driftwise as dw
from driftwise.problems import CIR, DoubleWell, OrnsteinUhlenbeck, Oscillator, Reward, Torus

PROCESSES = {
    "smooth": OrnsteinUhlenbeck(),
    "wiggly": OrnsteinUhlenbeck(Reward(waves=[(1, 3, 0.4)])),
    "cir": CIR(Reward(0, 1)),
    "well": DoubleWell(),
    "torus": Torus(),
    "oscillator": Oscillator(),
}


@pytest.mark.parametrize("name", PROCESSES)
def test_error_is_close_to_the_best_spline_in_hindsight(name):
    process = PROCESSES[name]
    error, sizes = process.scorer(1, 1000), (4, 6, 8, 11, 16) if process.dimension == 1 else (4, 5, 6)
    modes = [{}, *({"basis": dw.Spline(size), "order": 2} for size in sizes)]
    logs = [process.simulate(8000, 0.04, seed=seed) for seed in range(30)]
    default, *fixed = [np.mean([error(dw.evaluate(log, discount_rate=1, **mode)) for log in logs]) for mode in modes]
    assert default < 1.3 * min(fixed)


@pytest.mark.parametrize(
    ("name", "clock", "episodes"),
    [
        ("smooth", "even", 1),
        ("wiggly", "bursty", 1),
        ("cir", "random", 200),
        ("well", "jittered", 20),
        ("oscillator", "even", 1),
    ],
)
def test_intervals_cover_the_truth_and_clean_logs_raise_no_doubt(name, clock, episodes):
    process, covered, doubts = PROCESSES[name], [], 0
    x = process.sample(40, np.random.default_rng(1))
    value, gradient = process.truth(x, 1)
    for seed in range(200):
        fit = dw.evaluate(process.simulate(10_000, 0.04, clock=clock, episodes=episodes, seed=seed), discount_rate=1)
        pairs = ((fit.interval(x), value), (fit.gradient_interval(x), gradient))
        covered.append([np.mean((low < truth) & (truth < high)) for (low, high), truth in pairs])
        doubts += bool(fit.diagnostics.warnings)
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)
    assert doubts <= 4


def test_plain_intervals_have_the_right_width_on_a_long_log():
    """Past a million rows they come from a sample of the log."""
    log = OrnsteinUhlenbeck(Reward(1)).simulate(3_000_000, 0.01)
    fit = dw.evaluate(log, discount_rate=1, basis=dw.Polynomial(1), order=2)
    # The slope is 1 / (β + κ), and κ is estimated with variance 2κ / T.
    assert np.ptp(fit.gradient_interval([0.0])) / 2 == pytest.approx(1.96 * (2 / 30_000) ** 0.5 / 4, rel=0.15)


@pytest.mark.parametrize(("clock", "order"), [("even", 5), ("random", 4), ("bursty", 4)])
def test_coarse_steps_raise_the_order_and_remove_most_of_the_bias(clock, order):
    process = OrnsteinUhlenbeck()
    log, error = process.simulate(1_000_000, 0.5 if clock == "even" else 0.15, clock=clock), process.scorer(1)
    fit = dw.evaluate(log, discount_rate=1)
    assert fit.diagnostics.order == order
    assert error(fit) < 0.1 * error(dw.evaluate(log, discount_rate=1, order=2))


@pytest.mark.parametrize(("step", "memory"), [(0.02, 0), (0.004, 0), (0.02, 0.5)])
def test_measurement_noise_is_found_and_its_bias_removed(step, memory):
    log = OrnsteinUhlenbeck(Reward(1)).simulate(400_000, step)
    noise = lfilter([0.15 * (1 - memory**2) ** 0.5], [1, -memory], np.random.default_rng(5).normal(size=len(log)))
    noisy = dw.Trajectories(log.times, log.states[:, 0] + noise, log.rewards)
    with pytest.warns(dw.DriftwiseWarning, match="measurement noise"):
        fit = dw.evaluate(noisy, discount_rate=1)
    assert fit.gradient([0.0])[0, 0] == pytest.approx(0.5, rel=0.06)
    assert dw.evaluate(noisy, discount_rate=1, basis=dw.Polynomial(1), order=2).gradient([0.0])[0, 0] < 0.42
    assert dw.evaluate(log, discount_rate=1).diagnostics.memory == 1


def test_tails_stay_near_what_the_rewards_allow():
    process = OrnsteinUhlenbeck(Reward(waves=[(1, np.array([3, 1]), 0)]), 2)
    fit = dw.evaluate(process.simulate(3000, 0.05), discount_rate=1)
    assert np.abs(fit.value(np.random.default_rng(0).uniform(-50, 50, (999, 2)))).max() < 1.6


def test_one_wild_row_does_not_spoil_the_rest():
    process = PROCESSES["wiggly"]
    log = process.simulate(50_000, 0.04)
    log.states[20_000] = 1e4
    assert process.scorer(1)(dw.evaluate(log, discount_rate=1)) < 0.02


def test_a_heavy_tailed_state():
    """The same process seen through exp(1.5x) has the same values."""
    process, x = OrnsteinUhlenbeck(Reward(1)), np.linspace(-1.2, 1.5, 10)
    log = process.simulate(100_000, 0.05)
    fit = dw.evaluate(dw.Trajectories(log.times, np.exp(1.5 * log.states), log.rewards), discount_rate=1)
    np.testing.assert_allclose(fit.value(np.exp(1.5 * x)), x / 2, atol=0.06)


def test_a_state_with_two_levels():
    """A switch that flips at rate 1 and pays while it is on is worth 1/2 ± 1/6."""
    on = np.cumsum(np.random.default_rng(0).random(200_000) < 0.02) % 2
    fit = dw.evaluate(dw.Trajectories(np.arange(len(on)) * 0.02, on, on), discount_rate=1)
    np.testing.assert_allclose(fit.value([0, 1]), [1 / 3, 2 / 3], atol=0.02)


def test_a_path_without_noise_is_fitted_closely_and_without_doubt():
    times = np.arange(0, 200, 0.01)
    angle = times % (2 * np.pi)
    fit = dw.evaluate(dw.Trajectories(times, angle, np.cos(angle)), discount_rate=1)
    x = np.linspace(0.1, 6, 9)
    np.testing.assert_allclose(fit.value(x), (np.cos(x) - np.sin(x)) / 2, atol=1e-3)
    assert fit.diagnostics.warnings == ()


@pytest.mark.parametrize(
    "basis", [dw.Spline(25), dw.Fourier(12), dw.Polynomial(9), dw.Spline(9) + dw.Fourier(2)], ids=repr
)
def test_a_basis_without_an_order_is_smoothed(basis):
    process = Torus()
    logs, error = [process.simulate(2000, 0.05, seed=seed) for seed in range(10)], process.scorer(1)
    smoothed, plain = (
        np.mean([error(dw.evaluate(log, discount_rate=1, basis=basis, order=o)) for log in logs]) for o in (None, 2)
    )
    assert smoothed < min(plain, 0.03)


@pytest.mark.parametrize(("width", "rows", "limit"), [(3, 100_000, 0.08), (10, 400_000, 0.05), (30, 50_000, 0.15)])
def test_many_states(width, rows, limit):
    unit = np.eye(width)
    process = OrnsteinUhlenbeck(Reward(0.3, 0.5, [(2, unit[0] - unit[1], 0), (2, unit[2], 1)]), width)
    fit = dw.evaluate(process.simulate(rows, 0.05), discount_rate=1)
    assert process.scorer(1, 500)(fit) ** 0.5 < limit


def test_backtest_of_the_true_model_beats_both_naive_forecasts():
    """With reward x, V = x/2 and a return has variance 1/4 around it. Forecasts 0 and x are each off by x/2."""
    test = dw.backtest(OrnsteinUhlenbeck(Reward(1)).simulate(200_000, 0.05, clock="jittered"), discount_rate=1)
    np.testing.assert_allclose(list(test.errors().values()), [0.5, 0.5**0.5, 0.5**0.5], rtol=0.05)


def test_backtest_forecasts_cannot_see_ahead():
    log = OrnsteinUhlenbeck().simulate(7000, 0.05)
    before = dw.backtest(log, discount_rate=1)
    first_fold = len(before.rows) // 5
    log.rewards[before.rows[0] :] += 100
    np.testing.assert_array_equal(dw.backtest(log, discount_rate=1).forecast[:first_fold], before.forecast[:first_fold])
    with pytest.raises(ValueError, match="too short for a backtest"):
        dw.backtest(log, discount_rate=0.001)


@needs_data
@pytest.mark.parametrize("rate", ["1/year", "4/year", "1/day", "1/week"])
def test_walk_forward_error_on_real_prices_is_no_worse_than_plain_lstd(rate):
    if "year" in rate:
        data = dw.read(DATA / "wti-daily.csv", time="Date", state="Price", reward="Price", time_unit="year")
    else:
        data = dw.read(
            DATA / "smard-hourly-prices.csv",
            time="Datum von",
            state=POWER,
            reward=f"max(`{POWER}` - 60, 0)",
            time_unit="hour",
        )
    assert (
        dw.backtest(data, discount_rate=rate).error
        <= dw.backtest(data, discount_rate=rate, basis=dw.Spline(8), order=2).error
    )


def test_compare_covers_the_true_difference():
    calm, wild, x = OrnsteinUhlenbeck(volatility=1.2), OrnsteinUhlenbeck(), np.linspace(-1, 1, 9)
    truth, covered = np.mean(wild.value(x, 1) - calm.value(x, 1)), []
    for seed in range(200):
        fits = [
            dw.evaluate(p.simulate(10_000, 0.05, seed=2 * seed + i), discount_rate=1)
            for i, p in enumerate((wild, calm))
        ]
        result = dw.compare(*fits, at=x)
        covered.append(result.low < truth < result.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.035)
    with pytest.raises(ValueError, match="share a discount rate"):
        dw.compare(fits[0], dw.evaluate(calm.simulate(999, 0.05), discount_rate=2), at=x)
