"""Events, cohorts, lumps and ends, against values that are known in closed form."""

import numpy as np
import polars as pl
import pytest
from log_families import (
    FAMILIES,
    by_person,
    chain_value,
    cohorts,
    cohorts_with_ends,
    errors,
    events,
    one_path,
    ornstein_uhlenbeck,
)
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.signal import lfilter
from truths import DATA, controlled, needs_data

import driftwise as dw


def drawn(name, rows, count):
    return [errors(FAMILIES[name](np.random.default_rng([7, seed]), rows)) for seed in range(count)]


@pytest.fixture(scope="module")
def scores():
    """For each family, the errors of 60 logs, in standard errors."""
    return {name: [1.96 * misses for _, misses, _ in drawn(name, 8000, 60)] for name in FAMILIES}


@pytest.mark.parametrize("name", FAMILIES)
def test_intervals_cover_in_each_family(scores, name):
    """Sixty logs measure coverage to about 2.5 points, and the size of the errors to a tenth."""
    assert np.mean([np.mean(np.abs(z) < 1.96) for z in scores[name]]) > 0.87
    assert 0.6 < np.sqrt(np.mean([np.mean(z**2) for z in scores[name]])) < 1.3


def test_over_all_families_coverage_is_95_percent_and_hardly_any_answer_is_far_out(scores):
    logs = [z for family in scores.values() for z in family]
    assert np.mean([np.mean(np.abs(z) < 1.96) for z in logs]) == pytest.approx(0.95, abs=0.015)
    assert np.mean([np.abs(z).max() > 4 for z in logs]) <= 2 / 500


@pytest.mark.parametrize("name", FAMILIES)
def test_large_logs_are_unbiased(name):
    found = drawn(name, 150_000, 24 if name == "growing_prices" else 4)
    assert abs(np.mean([relative.mean() for relative, _, _ in found])) < 0.02


@pytest.mark.parametrize(
    ("name", "kind"),
    [("events", "held"), ("heartbeats", "held"), ("deadbands", "held")]
    + [(name, "sampled") for name in ("snapshots", "diffusions", "triggered_diffusions", "noisy_sensors", "cohorts")],
)
def test_the_summary_says_rightly_whether_a_rate_is_held(name, kind):
    for _, _, fit in drawn(name, 2000, 20):
        assert fit.diagnostics.between_rows == kind
        assert kind in str(fit.diagnostics)


def heater(rows=20_000):
    """On for 0.1 at a time and off for 3, so a usual step when off is thirty times one when on."""
    on = np.arange(rows) % 2
    return np.append(0, np.cumsum(np.random.default_rng(0).exponential(np.where(on, 0.1, 3)))[:-1]), on


def test_one_argument_overrules_the_guess_of_a_held_rate():
    times, on = heater()
    held, sampled = (
        dw.evaluate(dw.Trajectories(times, on, 2.0 * on, reward_kind=kind), discount_rate=0.05).value([0])[0]
        for kind in ("rate", "sampled")
    )
    assert (held, sampled) == pytest.approx((1.284, 20), rel=0.05)  # Interpolated, each step earns half.


def test_a_step_is_a_gap_only_if_it_is_far_too_long_for_its_own_state():
    times, on = heater()
    times = times + 12.0 * (np.arange(len(on)) > 1001) + 12.0 * (np.arange(len(on)) > 5000)  # Once on, and once off.
    assert dw.evaluate(dw.Trajectories(times, on, 2.0 * on), discount_rate=0.05).diagnostics.gaps == 1
    for gap in (np.inf, 11):
        fit = dw.evaluate(dw.Trajectories(times, on, 2.0 * on, gap=gap), discount_rate=0.05)
        assert fit.diagnostics.gaps == np.count_nonzero(np.diff(times) > gap)


@pytest.mark.parametrize("kind", ["rate", "amount"])
def test_a_rare_slow_state_is_not_cut_from_a_long_log(kind):
    """It is in one row in 4,000, so that a sample of the rows can miss it, and holds a third of the time."""
    rates = np.array([[0, 2, 0], [2, 0, 0.001], [0.001, 0, 0]])
    times, states = one_path(np.random.default_rng(0), rates, 400_000)
    broken = (states == 2) * (np.diff(times, append=times[-1]) if kind == "amount" else 1)
    fit = dw.evaluate(dw.Trajectories(times, states, broken, reward_kind=kind), discount_rate=1e-3)
    truth = np.linalg.solve(np.diag(1e-3 + rates.sum(axis=1)) - rates, [0, 0, 1])
    assert fit.diagnostics.gaps == 0
    np.testing.assert_allclose(fit.value([0, 2]), truth[[0, 2]], rtol=0.2)


def test_a_dropped_row_is_not_bridged_by_a_held_rate():
    times, on = heater(100_000)
    missing = np.where((np.random.default_rng(1).random(len(on)) < 0.05), np.nan, on)
    fit = dw.evaluate(dw.Trajectories(times, missing, 2.0 * on), discount_rate=0.05)
    np.testing.assert_allclose(fit.value([0, 1]), [1.284, 1.477], rtol=0.03)


@pytest.mark.parametrize("mode", [{}, {"basis": dw.Polynomial(2), "order": 2}, {"basis": dw.Polynomial(2), "order": 4}])
@pytest.mark.parametrize("paid", ["lumps", "amount"])
def test_the_value_at_a_row_is_what_comes_after_its_lump(paid, mode):
    time, episode = np.tile([0, 1, 2.0], 50), np.repeat(np.arange(50), 3)
    money = {"lumps": 1 + time} if paid == "lumps" else {"rewards": 3.0 * (time == 2), "reward_kind": "amount"}
    fit = dw.evaluate(
        dw.Trajectories(time, time, episodes=episode, terminal=time == 2, **money), discount_rate=1, **mode
    )
    np.testing.assert_allclose(fit.value([0, 1]), [3 / np.e**2 + 2 / np.e * (paid == "lumps"), 3 / np.e], rtol=1e-6)
    assert "lump" in str(fit.diagnostics)


@pytest.mark.parametrize("kind", ["rate", "amount"])
def test_a_risk_that_rises_with_age_needs_no_state_for_it(kind):
    """One row a person, so the wait for the next row is the whole Weibull life."""
    rng, people, t = np.random.default_rng(0), 40_000, np.arange(0.0005, 30, 0.001)
    life, end = 4 * rng.weibull(2.5, people), rng.uniform(0, 12, people)
    seen = np.minimum(life, end)
    data = dw.Trajectories(
        0 * life,
        0 * life,
        seen if kind == "amount" else 1 + 0 * life,
        episodes=np.arange(people),
        terminal=life < end,
        ends=seen,
        reward_kind=kind,
    )
    truth = 0.001 * np.exp(-0.1 * t - (t / 4) ** 2.5).sum()
    assert dw.evaluate(data, discount_rate=0.1).value([0])[0] == pytest.approx(truth, rel=0.01)


def test_dates_rounded_to_days_move_the_value_by_less_than_a_days_discount():
    case = events(np.random.default_rng(3), 50_000)
    day = 3 * np.median(np.diff(case.data.times))
    rounded = dw.Trajectories(np.floor(case.data.times / day) * day, case.data.states, case.data.rewards)
    exact, found = (dw.evaluate(data, discount_rate=0.01).value(case.x) for data in (case.data, rounded))
    np.testing.assert_allclose(found, exact, rtol=0.01 * day)


def test_a_tied_time_with_an_amount_changes_next_to_nothing():
    times = np.arange(20_000) * 0.05
    x = ornstein_uhlenbeck(np.random.default_rng(0), times, 1)
    clean, tied = (
        dw.evaluate(dw.Trajectories(t, x, 0.05 * x**2, reward_kind="amount"), discount_rate=1).value([0, 1])
        for t in (times, np.where(np.arange(20_000) == 500, times[501], times))
    )
    np.testing.assert_allclose(tied, clean, rtol=1e-3)


def test_missing_actions_leave_the_value_alone_and_the_advantage_nearly_so():
    times, x, a = controlled(100_000, 0.02, lambda x, draw: draw)
    whole, holed = (
        dw.evaluate(dw.Trajectories(times, x, x, actions=actions), discount_rate=1)
        for actions in (a, np.where(np.arange(len(a)) % 3 == 0, np.nan, a))
    )
    np.testing.assert_array_equal(holed.value([0, 1]), whole.value([0, 1]))
    assert holed.advantage([0], [1])[0] == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize("family", [cohorts, cohorts_with_ends])
def test_a_backtest_scores_survivors_too(family):
    """Those who died in time had short lives. With the rest, the outcomes average the true values."""
    case = family(np.random.default_rng(1), 60_000)
    test, live = dw.backtest(case.data, discount_rate=case.beta), np.count_nonzero(~case.data.terminal)
    assert len(test.rows) == pytest.approx(5 / 7 * live, abs=7)
    assert test.realised.mean() == pytest.approx(case.value[case.data.states[test.rows, 0]].mean(), rel=0.03)
    assert test.error < test.mean_reward_error < test.current_reward_error


def test_a_noisy_wear_reading_never_gives_an_impossible_life():
    rng = np.random.default_rng(0)
    lives = rng.integers(80, 160, 60)
    unit, time = by_person(np.repeat(np.arange(60), lives), np.concatenate([np.arange(n) for n in lives]))
    wear = (time / (lives[unit] - 1)) ** 3
    data = dw.Trajectories(
        time, wear + 0.05 * rng.normal(size=len(time)), 1 + 0 * wear, episodes=unit, terminal=wear == 1
    )
    fit, x = dw.evaluate(data, discount_rate=0.001), np.linspace(-5, 5, 201)
    assert 0 <= np.min(fit.interval(x)) <= np.max(fit.interval(x)) <= 1000
    left = -np.expm1(-0.001 * (lives[unit] - 1 - time)) / 0.001
    near = (np.abs(data.states[:, 0] - 0.4) < 0.1) & (wear < 1)
    assert fit.value(data.states[near]).mean() == pytest.approx(left[near].mean(), rel=0.05)


@pytest.mark.parametrize("paid", ["lumps", "amount"])
def test_cells_that_are_missing_at_random_bias_nothing(paid):
    rng = np.random.default_rng(0)
    pace, starts = rng.choice([0.5, 2], 3000), rng.uniform(0, 30, 3000)
    people = np.repeat(np.arange(3000), rng.poisson(pace * (48 - starts)))
    people, times = by_person(np.append(np.arange(3000), people), np.append(starts, rng.uniform(starts[people], 48)))
    x = np.where(rng.random(len(times)) < 0.2, np.nan, pace[people])
    earned = {"rewards": 10 * pace[people] * np.diff(times, append=0).clip(0), "reward_kind": "amount"}
    money = {"lumps": 10 + 0 * times, "ends": 48} if paid == "lumps" else earned
    fit = dw.evaluate(dw.Trajectories(times, x, episodes=people, **money), discount_rate=0.1)
    np.testing.assert_allclose(fit.value([0.5, 2]), [50, 200], rtol=0.025)


def test_pauses_between_bursts_are_not_interpolated():
    times = np.cumsum(np.where(np.arange(400_000) % 10 == 9, 3, 0.02))
    x = ornstein_uhlenbeck(np.random.default_rng(0), times, 1)
    fit = dw.evaluate(dw.Trajectories(times, x, x), discount_rate=0.5)
    assert fit.diagnostics.gaps == 40_000
    assert np.diff(fit.value([-1, 1]))[0] / 2 == pytest.approx(1 / 1.5, rel=0.05)


def test_rows_that_come_sooner_when_the_path_rises_do_not_bias_the_value():
    """Interpolating would value the middle at about 0.1."""
    rng, times = np.random.default_rng(0), np.arange(4_000_000) * 0.005
    x = ornstein_uhlenbeck(rng, times, 1)
    seen = rng.random(len(x)) < 0.08 * 2 ** x.clip(-2, 2)
    fit = dw.evaluate(dw.Trajectories(times[seen], x[seen], x[seen]), discount_rate=0.5)
    assert fit.value([0])[0] == pytest.approx(0, abs=0.03)


def test_snapshots_with_a_row_at_each_jump_are_not_held():
    """Jumps of 2 come at rate 0.3 and decay at rate 1, so the mean is 0.6."""
    rng, fine = np.random.default_rng(0), np.arange(2_000_000)
    jumps = 2.0 * (rng.random(len(fine)) < 0.003)
    x = 0.2 * ornstein_uhlenbeck(rng, 0.01 * fine, 1) + lfilter([1], [1, -np.exp(-0.01)], jumps)
    seen, at = (fine % 25 == 0) | (jumps > 0), np.array([0, 1, 2])
    fit = dw.evaluate(dw.Trajectories(0.01 * fine[seen], x[seen], x[seen]), discount_rate=0.3)
    np.testing.assert_allclose(fit.value(at), 0.6 / 0.3 + (at - 0.6) / 1.3, rtol=0.04)


def test_ends_that_are_left_empty_are_taken_to_be_like_the_others():
    rng = np.random.default_rng(0)
    ends = rng.uniform(5, 15, 4000)
    people = np.repeat(np.arange(4000), rng.poisson(ends))
    people, times = by_person(np.append(np.arange(4000), people), np.append(0 * ends, rng.uniform(0, ends[people])))
    given = np.where(people % 2, ends[people], np.nan)
    data = dw.Trajectories(times, 0 * times, lumps=1 + 0 * times, episodes=people, ends=given)
    assert dw.evaluate(data, discount_rate=0.2).value([0])[0] == pytest.approx(5, rel=0.02)


def test_a_well_followed_cohort_draws_no_warning():
    for seed in range(5):
        assert errors(cohorts_with_ends(np.random.default_rng(seed), 8000))[2].diagnostics.warnings == ()


def test_missed_heartbeats_are_an_outage():
    jumps, on = heater(4000)
    times = np.union1d(jumps, np.arange(0, jumps[-1], 0.2))
    times = times[times % 40 < 38]
    on = on[jumps.searchsorted(times, "right") - 1]
    assert dw.evaluate(dw.Trajectories(times, on, on), discount_rate=1).diagnostics.gaps == jumps[-1] // 40


def test_a_hazard_that_is_still_rising_when_follow_up_stops_widens_the_interval():
    rng, t = np.random.default_rng(0), np.arange(0.0005, 40, 0.001)
    life, end = 10 * rng.weibull(3, 50_000), rng.uniform(0, 9, 50_000)
    ids, seen = np.arange(len(life)), np.minimum(life, end)
    data = dw.Trajectories(0 * life, 0 * life, 1 + 0 * life, episodes=ids, terminal=life < end, ends=seen)
    with pytest.warns(dw.DriftwiseWarning, match="follow-up is too short"):
        low, high = dw.evaluate(data, discount_rate=0.05).interval([0])
    assert low < 0.001 * np.exp(-0.05 * t - (t / 10) ** 3).sum() < high


@pytest.mark.parametrize("codes", [[0, 1, 2, 99], [0, 1, 2, 1e6], [101, 102, 350, 351]])
def test_a_state_keeps_its_value_whatever_its_codes(codes):
    """The last state is in one row in 200."""
    rates, reward = np.array([[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0.02], [0.2, 0, 0, 0]]), np.array([0, 5, 10, -20])
    times, states = one_path(np.random.default_rng(0), rates, 200_000)
    fit = dw.evaluate(dw.Trajectories(times, np.array(codes)[states], reward[states]), discount_rate=0.2)
    np.testing.assert_allclose(fit.value(codes), chain_value(rates, 0.2, reward), rtol=0.06)


def test_a_state_that_spans_many_orders_of_magnitude_is_resolved_at_its_low_end():
    times, at = np.arange(100_000) * 0.05, np.array([-2.0, -1, 0, 1, 2])
    x = ornstein_uhlenbeck(np.random.default_rng(0), times, 1)
    fit = dw.evaluate(dw.Trajectories(times, np.exp(3 * x), x + 3), discount_rate=0.5)
    np.testing.assert_allclose(fit.value(np.exp(3 * at)), 6 + at / 1.5, rtol=0.025)


@needs_data
def test_transplant_life_years_agree_with_a_multi_state_model():
    """The model is a Markov chain fitted by likelihood, in which a survivor lived on for half a usual interval."""
    table = pl.read_csv(DATA / "transplant-visits.csv")
    state = table["state"].replace_strict(["well", "mild", "severe", "dead"], range(4)).to_numpy()
    same, steps = np.diff(table["patient"].to_numpy()) == 0, np.diff(table["years"].to_numpy())
    before, after, steps = state[:-1][same], state[1:][same], steps[same]
    survivors = state[np.append(~same, True) & (state < 3)]
    wait = np.sum(steps[after < 3] ** 2) / (2 * np.sum(steps[after < 3]))

    def generator(logs):
        rates = np.zeros((4, 4))
        rates[[0, 0, 1, 1, 1, 2, 2], [1, 3, 0, 2, 3, 1, 3]] = np.exp(logs)
        return rates - np.diag(rates.sum(axis=1))

    def deviance(logs):
        rates = generator(logs)
        roots, vectors = np.linalg.eig(rates)
        moves = ((vectors[before] * np.exp(steps[:, None] * roots)) @ np.linalg.inv(vectors)).real
        chances = np.where(after == 3, moves[:, :3] @ rates[:3, 3], moves[np.arange(len(after)), after])
        return -np.log(chances).sum() - np.log(1 - expm(wait * rates)[survivors, 3]).sum()

    rates = generator(minimize(deviance, np.linspace(-2.5, -1.5, 7), bounds=[(-6, 1)] * 7).x)[:3, :3]
    truth = np.linalg.solve(0.035 * np.eye(3) - rates, np.ones(3))[0]
    data = dw.read(
        DATA / "transplant-visits.csv",
        time="years",
        state=['state == "mild"', 'state == "severe"'],
        reward="1",
        episode="patient",
        terminal='state == "dead"',
    )
    fit = dw.evaluate(data, discount_rate=0.035)
    assert fit.value([0, 0])[0] == pytest.approx(truth, rel=0.03)
