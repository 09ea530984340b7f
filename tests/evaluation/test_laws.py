"""Laws that every estimate must obey, whatever the clock and the units."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftwise as dw
from driftwise.problems import OrnsteinUhlenbeck, Reward

PLAIN = {"basis": dw.Spline(7), "order": 3}
X = np.linspace(-1.5, 1.5, 7)
either = pytest.mark.parametrize("mode", [{}, PLAIN], ids=["default", "plain"])
LOG = OrnsteinUhlenbeck(Reward(1, 1, [(1, 2, 0)])).simulate(6000, 0.05, clock="bursty", episodes=12)


def values(mode, x=X, beta=1.0, **changes):
    parts = {"times": LOG.times, "states": LOG.states, "rewards": LOG.rewards, "episodes": LOG.episodes} | changes
    return dw.evaluate(dw.Trajectories(**parts), discount_rate=beta, **mode).value(x)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([0, 0.01, 0.013, 0.15, 1, 1000]), min_size=1, max_size=8).filter(any),
    st.sampled_from([None, 2, 3, 4, 5, 6]),
    st.sampled_from([1e-3, 1, 30]),
    st.booleans(),
)
def test_a_reward_rate_of_one_is_worth_the_horizon_on_every_clock(pattern, order, beta, amounts):
    steps = np.resize(pattern, 400).astype(float)
    times, x = np.cumsum(steps), np.random.default_rng(0).normal(size=400)
    data = dw.Trajectories(
        times, x, np.roll(steps, -1) if amounts else np.ones(400), reward_kind="amount" if amounts else "rate"
    )
    fit = dw.evaluate(data, discount_rate=beta, basis=order and dw.Spline(5), order=order)
    np.testing.assert_allclose(fit.value(X) * beta, 1, rtol=1e-5)


@either
def test_the_order_of_episodes_and_rows_changes_nothing(mode):
    rng, expected = np.random.default_rng(0), values(mode)
    blocks = np.arange(6000).reshape(12, -1)
    for rows in (rng.permutation(blocks).ravel(), blocks.T.ravel(), blocks.ravel()[::-1], rng.permutation(6000)):
        for labels in (LOG.episodes, np.array(list("qwertyuiopas"))[LOG.episodes]):
            found = values(
                mode, times=LOG.times[rows], states=LOG.states[rows], rewards=LOG.rewards[rows], episodes=labels[rows]
            )
            np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_intervals_do_not_depend_on_where_episodes_are_stored():
    rows = np.arange(6000).reshape(12, -1)[::-1].ravel()
    moved = dw.Trajectories(LOG.times[rows], LOG.states[rows], LOG.rewards[rows], episodes=LOG.episodes[rows])
    np.testing.assert_allclose(*(dw.evaluate(data, discount_rate=1).interval(X) for data in (LOG, moved)), rtol=1e-7)


@pytest.mark.parametrize("order", [2, 4])
def test_no_window_spans_two_episodes(order):
    """Each episode stays put, so V = r / β exactly, unless a window jumps between them."""
    level = np.repeat([0.0, 3, 1, 2], 10)
    data = dw.Trajectories(np.arange(40) * 0.1, level, level**2, episodes=level)
    fit = dw.evaluate(data, discount_rate=2, basis=dw.Polynomial(2), order=order)
    np.testing.assert_allclose(fit.value([0, 1, 2, 3]), [0, 0.5, 2, 4.5], atol=1e-10)


@either
def test_a_late_clock_changes_nothing(mode):
    np.testing.assert_allclose(values(mode, times=LOG.times + 1.7e9), values(mode), rtol=1e-5)
    ticks = np.round(LOG.times * 1000).astype(np.int64)
    np.testing.assert_allclose(
        values(mode, beta=1e-3, times=ticks + 1_700_000_000 * 10**9), values(mode, beta=1e-3, times=ticks * 1.0)
    )


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_every_datetime_resolution_gives_one_answer(unit):
    seconds = np.round(LOG.times * 3600).astype(np.int64)
    stamps = (np.datetime64("2024-03-01", "s") + seconds).astype(f"M8[{unit}]")
    np.testing.assert_allclose(values(PLAIN, times=stamps, time_unit="hour"), values(PLAIN, times=seconds / 3600))
    frame = pl.DataFrame(
        {"t": stamps.astype("M8[ms]") if unit == "s" else stamps, "x": LOG.states[:, 0], "e": LOG.episodes}
    )
    data = dw.read(frame, time="t", state="x", reward="x", episode="e", time_unit="hour")
    np.testing.assert_allclose(data.times, seconds / 3600)


@either
def test_units_only_rescale_the_answer(mode):
    expected = values(mode)
    for scale in (1e6, 1e-6, -3):
        np.testing.assert_allclose(
            values(mode, X * scale + 5 * scale, states=(LOG.states + 5) * scale), expected, rtol=1e-7
        )
        np.testing.assert_allclose(values(mode, rewards=LOG.rewards * scale) / scale, expected, rtol=1e-7)
    np.testing.assert_allclose(values(mode, beta=1 / 3600, times=LOG.times * 3600) / 3600, expected, rtol=1e-7)


def test_a_discount_rate_may_name_its_unit():
    np.testing.assert_allclose(values({}, beta="2400%/day", time_unit="hour"), values({}), rtol=1e-9)


@either
@pytest.mark.parametrize(
    "extra", [lambda x: 0 * x + 7, lambda x: x, lambda x: 1 - 2 * x], ids=["constant", "copy", "line"]
)
def test_a_redundant_column_does_no_harm(mode, extra):
    found = values(mode, np.column_stack([X, extra(X)]), states=np.hstack([LOG.states, extra(LOG.states)]))
    np.testing.assert_allclose(found, values(mode), rtol=1e-8)


@pytest.mark.parametrize("mode", [{}, {"basis": dw.Spline(40), "order": 2}], ids=["default", "plain"])
def test_a_hole_gives_a_sane_answer_and_a_warning_there(mode):
    shift = 20.0 * (LOG.episodes[:, None] % 2)
    fit = dw.evaluate(
        dw.Trajectories(LOG.times, LOG.states + shift, LOG.rewards, episodes=LOG.episodes), discount_rate=1, **mode
    )
    with pytest.warns(dw.DriftwiseWarning, match="Extrapolation: 1 of the 3 .* x = 10"):
        found = fit.value([0, 10, 20])
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[[0, 2]], values({}, [0, 0]), rtol=0.3)


def test_a_row_logged_twice_changes_nothing():
    rows, mode = np.sort(np.r_[:6000, 0:6000:7]), {"basis": dw.Spline(7), "order": 2}
    found = values(
        mode, times=LOG.times[rows], states=LOG.states[rows], rewards=LOG.rewards[rows], episodes=LOG.episodes[rows]
    )
    np.testing.assert_allclose(found, values(mode), rtol=1e-9)


@either
def test_a_long_gap_is_a_break_and_is_reported(mode):
    data = dw.Trajectories(LOG.times + 500.0 * LOG.episodes, LOG.states, LOG.rewards)
    with pytest.warns(dw.DriftwiseWarning, match="11 gap"):
        fit = dw.evaluate(data, discount_rate=1, **mode)
    np.testing.assert_allclose(fit.value(X), values(mode), rtol=1e-7)


@pytest.mark.parametrize("order", [None, 2, 3, 6])
@pytest.mark.parametrize("ending", [np.nan, 0.0, 999.0])
def test_a_terminal_row_is_worth_nothing_and_needs_only_its_time(order, ending):
    """A countdown that pays 1 until it ends is worth (1 − exp(−βx)) / β."""
    rng = np.random.default_rng(0)
    left = [np.r_[np.sort(rng.uniform(0, 2, 60))[::-1], 0] for _ in range(40)]
    x, terminal = np.concatenate(left), np.concatenate(left) == 0
    data = dw.Trajectories(-x, np.where(terminal, ending, x), np.where(terminal, ending, 1), terminal=terminal)
    fit = dw.evaluate(data, discount_rate=1, basis=order and dw.Spline(12), order=order)
    np.testing.assert_allclose(fit.value([0.1, 1, 1.9]), 1 - np.exp([-0.1, -1, -1.9]), atol=1e-3)


def test_a_recording_that_merely_stops_is_not_an_end():
    times, labels = np.tile(np.arange(5) * 0.1, 30), np.repeat(np.arange(30), 5)
    fit = dw.evaluate(dw.Trajectories(times, times, np.ones(150), episodes=labels), discount_rate=0.5)
    np.testing.assert_allclose(fit.value([0, 0.4]), 2)


def test_amounts_are_right_when_the_state_triggers_the_steps():
    fine = OrnsteinUhlenbeck(Reward(1)).simulate(2_000_000, 0.002)
    rows = np.flatnonzero(np.diff(np.floor(fine.states[:, 0] / 0.5), prepend=99))
    amounts = np.add.reduceat(fine.rewards * 0.002, rows)
    fit = dw.evaluate(
        dw.Trajectories(fine.times[rows], fine.states[rows], amounts, reward_kind="amount"), discount_rate=1
    )
    assert fit.gradient([0.0])[0, 0] == pytest.approx(0.5, rel=0.05)
