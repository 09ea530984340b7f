from itertools import permutations

import numpy as np
import polars as pl
import pytest

import driftwise as dw

T = np.arange(6.0)


def test_ordered_rows_are_not_copied():
    x = np.arange(12.0).reshape(6, 2)
    data = dw.Trajectories(T % 3, x, T, episodes=list("bbbaaa"))
    assert np.shares_memory(data.states, x)
    assert len(data) == 6


def test_newest_first_reverses_ties_too():
    data = dw.Trajectories([3, 2, 2, 1], [4, 3, 2, 1], [0, 0, 0, 0])
    assert data.states[:, 0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("column", ["times", "states", "rewards"])
@pytest.mark.parametrize(
    ("settings", "starts"), [({}, [0]), ({"reward_kind": "amount"}, [0, 2]), ({"actions": T}, [0, 2])]
)
def test_a_missing_value_drops_its_row_and_breaks_only_amounts_and_actions(column, settings, starts):
    data = dw.Trajectories(**{"times": T, "states": T, "rewards": T, column: np.where(T == 2, np.nan, T)}, **settings)
    assert (data.times.tolist(), data.dropped, data.run_starts.tolist()) == ([0, 1, 3, 4, 5], 1, starts)


def test_recordings_without_labels_are_not_woven_together():
    with pytest.raises(ValueError, match=r"starts again at row 50.*episode column"):
        dw.Trajectories(np.tile(np.arange(50), 3), np.arange(150), np.ones(150))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": [1], "states": [1], "rewards": [1]}, "at least two rows"),
        ({"times": [], "states": [], "rewards": []}, "at least two rows"),
        ({"states": T * np.nan}, "dropping 6"),
        ({"states": np.where(T == 4, np.inf, T)}, "states is infinite at row 4"),
        ({"times": np.where(T == 5, np.inf, T)}, "times is infinite at row 5"),
        ({"rewards": T[:5]}, "rewards must have shape"),
        ({"states": np.ones((2, 6))}, "states must have 6 rows"),
        ({"states": list("abcdef")}, "states must be an array of numbers"),
        ({"terminal": T}, "true or false"),
        ({"reward_kind": "total"}, "'rate' or 'amount'"),
        ({"times": T.astype(int).astype("M8[D]")}, "give time_unit"),
        ({"times": 0 * T}, "no time passes"),
        ({"episodes": T}, "no time passes"),
        ({"terminal": T > -1}, "every row of its episodes.*end"),
    ],
)
def test_bad_logs_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        dw.evaluate(dw.Trajectories(**{"times": T, "states": T, "rewards": T} | changes), discount_rate=1)


@pytest.mark.parametrize("rows", [2, 3, 5, 12, 40])
@pytest.mark.parametrize("width", [1, 2, 3, 6])
def test_a_tiny_log_gives_a_finite_answer_and_a_warning(rows, width):
    x = np.random.default_rng(rows).normal(size=(rows, width))
    fit = dw.evaluate(dw.Trajectories(np.arange(rows) * 0.1, x, x[:, 0]), discount_rate=1)
    assert np.isfinite([fit.value(x), *fit.interval(x)]).all()
    assert any("too short" in text for text in fit.diagnostics.warnings)


def test_equal_payments_are_kept_and_named():
    times, paid = [0, 1, 1, 1, 2, 2], [1, 5, 6, 5, 0, 0]
    with pytest.warns(dw.DriftwiseWarning, match="repeated exactly at row 3"):
        assert dw.Trajectories(times, 0 * T, lumps=paid).dropped == 0
    with pytest.warns(dw.DriftwiseWarning, match="repeated exactly at row 4 of the table"):
        data = dw.read({"t": times, "paid": paid}, time="t", state="cumsum(paid)", reward="paid", reward_kind="amount")
    assert data.rewards.tolist() == paid


@pytest.mark.parametrize("order", ["by day", "by customer", "shuffled"])
@pytest.mark.parametrize("seed", range(5))
def test_many_equal_purchases_are_no_overlap(order, seed):
    rng = np.random.default_rng(seed)
    days, customers, paid = rng.integers(0, 60, 3000), rng.integers(0, 20, 3000), rng.integers(1, 3, 3000)
    rows = np.argsort({"by day": days, "by customer": 100 * customers + days, "shuffled": 0 * days}[order], stable=True)
    assert dw.Trajectories(days[rows], np.ones(3000), lumps=paid[rows], episodes=customers[rows]).dropped == 0


def test_real_repeats_within_an_overlap_count_once_each():
    times = np.array([0, 1, 1, 2, 2, 2, 3, 4])
    rows = np.r_[0:6, 1:8, 3:8]
    assert dw.Trajectories(times[rows], times[rows], lumps=np.ones(len(rows))).times.tolist() == times.tolist()


def test_a_day_that_two_exports_share_counts_once(tmp_path):
    table = pl.DataFrame({"t": np.repeat([0, 1, 2], 10), "id": np.tile(np.arange(10), 3), "paid": np.arange(30)})
    table[:20].write_csv(tmp_path / "a.csv")
    table[10:].write_csv(tmp_path / "b.csv")
    settings = {"time": "t", "state": "t", "lump": "paid", "episode": "id"}
    assert dw.read(tmp_path / "*", **settings).lumps.sum() == table["paid"].sum()
    with pytest.raises(ValueError, match=r"a.csv and .*b.csv hold the same rows twice"):
        len(dw.scan(tmp_path / "*", **settings))


def test_recordings_that_often_agree_are_not_taken_for_exports():
    states = np.random.default_rng(0).integers(0, 2, 600)
    with pytest.raises(ValueError, match="starts again"):
        dw.Trajectories(np.tile(np.arange(200), 3), states, states)


@pytest.mark.parametrize("rows", list(permutations(range(3))))
def test_a_death_tied_with_a_live_row_comes_after_it(rows):
    times, dead = np.array([[0, 1, 1], [0, 0, 1]])[:, rows]
    data = dw.Trajectories(times, times, times, terminal=dead, episodes=[7, 7, 7])
    assert data.terminal.tolist() == [0, 0, 1]


def test_a_new_life_may_begin_at_the_instant_of_a_death():
    assert dw.Trajectories([0, 1, 1, 2], T[:4], T[:4], terminal=[0, 1, 0, 0]).terminal.tolist() == [0, 1, 0, 0]


def test_a_rollout_pays_nothing_on_its_terminal_rows():
    problem = dw.Diffusion(
        lambda x, a: 1 + 0 * x,
        lambda x, a: 0.0,
        lambda x, a: 1 + 0 * x,
        state_range=(0, 2),
        action_range=(-1, 1),
        terminal=lambda x: x[:, 0] > 0.995,
    )
    log = dw.rollout(problem, lambda x: 0 * x, start=[0.0, 0.5], step=0.01, duration=3)
    assert log.rewards[log.terminal].tolist() == [0, 0]
    assert log.rewards.sum() == pytest.approx(1.5, abs=0.02)


def test_a_busy_instant_of_few_episodes_is_no_overlap():
    labels = np.random.default_rng(0).integers(0, 3, 50_000)
    assert dw.Trajectories(0 * labels, 0 * labels, lumps=0 * labels + 1, episodes=labels).dropped == 0


def test_far_dates_and_fine_units_do_not_wrap_round():
    days = np.array(["1700-01-01", "2024-01-01"], "M8[D]")
    span = float(np.diff(days)[0].astype(int))
    assert dw.Trajectories(days, T[:2], T[:2], time_unit="nanosecond").times[1] == pytest.approx(span * 86_400e9)
    data = dw.Trajectories(np.array([0, 5000], "M8[ns]"), T[:2], T[:2], ends="9999-12-31", time_unit="microsecond")
    assert data.times.tolist() == [0, 5] and data.follow_up[1] == pytest.approx(2_932_896 * 86_400e6)
