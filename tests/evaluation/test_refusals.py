"""Logs that cannot be meant, and logs with wild cells."""

import numpy as np
import pandas as pd
import pytest
from log_families import ornstein_uhlenbeck

import driftwise as dw

T = np.arange(40_000) * 0.05
X, Z = (ornstein_uhlenbeck(np.random.default_rng(seed), T, 1) for seed in (0, 1))


def spoiled(values, rows, cell):
    return np.where(np.isin(np.arange(len(values)), rows), cell, values)


@pytest.mark.parametrize("money", [{"rewards": X}, {"rewards": X, "reward_kind": "amount"}, {"lumps": X}])
def test_a_horizon_far_shorter_than_a_step_is_refused(money):
    with pytest.raises(ValueError, match=r"far shorter than the usual step of 50,000.*microseconds"):
        dw.evaluate(dw.Trajectories(T * 1e6, X, **money), discount_rate=1)


@pytest.mark.parametrize("series", [2, 5, 200])
@pytest.mark.parametrize("shuffled", [False, True])
def test_several_series_on_one_clock_are_refused(series, shuffled):
    x = X.reshape(series, -1).T
    x = (np.random.default_rng(0).permuted(x, axis=1) if shuffled else x).ravel()
    with pytest.raises(ValueError, match=f"about {series} rows.*episode"):
        dw.evaluate(dw.Trajectories(np.repeat(T[: len(T) // series], series), x, x), discount_rate=1)


def test_series_that_miss_some_times_are_refused_too():
    kept, x = np.random.default_rng(0).random(40_000) < 0.9, X.reshape(4, -1).T.ravel()
    with pytest.raises(ValueError, match="different series"):
        dw.evaluate(dw.Trajectories(np.repeat(T[:10_000], 4)[kept], x[kept], x[kept]), discount_rate=1)


def test_lumps_that_could_never_count_are_refused():
    data = dw.Trajectories(0 * T, X, lumps=Z, episodes=np.arange(len(T)), terminal=Z > 0, ends=1 + Z**2)
    with pytest.raises(ValueError, match="add a terminal row"):
        dw.evaluate(data, discount_rate=1)


def test_ties_within_one_series_are_not_taken_for_several():
    on = np.arange(20_001) % 2
    twice = np.repeat(np.cumsum(np.random.default_rng(0).exponential(1, 20_000)), 2)  # The old value, then the new.
    for times, x in (
        (np.floor(T * 5) / 5, X),
        (np.floor(T * 5) / 5, X + 3 * Z[::-1] ** 3),
        (twice, np.repeat(on, 2)[1:-1]),
    ):
        assert np.isfinite(dw.evaluate(dw.Trajectories(times, x, x), discount_rate=0.1).value([0])).all()


@pytest.mark.parametrize("step", [0.7, 1.5, 3])
@pytest.mark.parametrize("clock", ["even", "jittered"])
def test_the_interval_covers_the_bias_of_coarse_steps(step, clock):
    fit = dw.evaluate(dw.problems.OrnsteinUhlenbeck().simulate(100_000, step, clock=clock), discount_rate=1)
    low, high = fit.interval([0, 2])
    assert (low < [2 / 3, 2]).all() and (high > [2 / 3, 2]).all()


@pytest.mark.parametrize("cell", [1e9, -2147483648, -9999, 3.4e38])
@pytest.mark.parametrize("rows", [[0], [99, 5000, 39_999], range(700, 730)], ids=["first", "three", "run"])
@pytest.mark.parametrize("mode", [{}, {"basis": dw.Spline(6), "order": 2}], ids=["default", "plain"])
def test_a_wild_cell_never_flattens_a_state(cell, rows, mode):
    with pytest.warns(dw.DriftwiseWarning, match=f"x1 has {len(rows)} wild.* at row {rows[0]}"):
        fit = dw.evaluate(
            dw.Trajectories(T, np.column_stack([X, spoiled(Z, rows, cell)]), X + Z), discount_rate=1, **mode
        )
    np.testing.assert_allclose(np.diff(fit.value([[0, -1], [0, 1]])), 1, rtol=0.1)


@pytest.mark.parametrize("column", ["rewards", "lumps"])
@pytest.mark.parametrize(
    ("cell", "rows"), [(1e9, [1234]), (-2147483648, range(1234, 9000, 500)), (-999, range(1234, 9000, 99))]
)
def test_a_wild_payment_that_decides_the_answer_is_named_with_its_row(column, cell, rows):
    with pytest.raises(ValueError, match=f"row 1234 has {cell:.0f}"):
        dw.evaluate(dw.Trajectories(T, X, **{column: spoiled(X, rows, cell)}), discount_rate=1)


def test_sentinels_are_known_however_many_there_are():
    rows = np.flatnonzero(np.random.default_rng(0).random(len(T)) < 0.03)
    fit = dw.evaluate(dw.Trajectories(T, spoiled(X, rows, -2147483648), X), discount_rate=1)
    assert np.diff(fit.value([-1, 1]))[0] == pytest.approx(1, rel=0.1)
    with pytest.raises(ValueError, match="would decide the answer"):
        dw.evaluate(dw.Trajectories(T, X, lumps=spoiled(9 + 0 * X, rows, -2147483648)), discount_rate=1)


def test_lumps_that_are_all_on_dropped_rows_are_refused():
    with pytest.raises(ValueError, match="no lump is left"):
        dw.evaluate(dw.Trajectories(T, X, np.where(Z > 2, np.nan, X), lumps=Z > 2), discount_rate=1)


def test_rare_and_heavy_payments_are_not_wild():
    rng = np.random.default_rng(0)
    for lumps in (
        1e6 * (rng.random(len(T)) < 1e-4),
        rng.pareto(1.2, len(T)),
        np.exp(3 * X),
        np.where(Z > 2.5, 999, 29),
    ):
        value = dw.evaluate(dw.Trajectories(T, 0 * X, lumps=lumps), discount_rate=1).value([0])
        assert value[0] == pytest.approx(lumps.mean() / np.expm1(0.05), rel=0.02)


def test_a_table_of_states_is_read_by_its_names():
    table = pd.DataFrame({"t": T, "a": X, "b": Z})
    fit = dw.evaluate(dw.read(table, time="t", state=["a", "2 * b"], reward="a + 5"), discount_rate=1)
    for asked in ({"b": [0.5], "a": [1.0], "other": [9.0]}, {"2 * b": [1.0], "a": [1.0]}):
        assert fit.value(pd.DataFrame(asked)) == fit.value([1, 1])
    with pytest.raises(ValueError, match="lacks the state 'a'"):
        fit.value(pd.DataFrame({"b": [1.0], "c": [1.0]}))
