"""Lumps, the end of observation and survival tables."""

import math
import pickle
from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import driftwise as dw

NAN = np.nan
TIMES, LABELS = np.array([0.0, 1, 2, 0, 1]), np.array([0, 0, 0, 1, 1])
X, ONES = np.arange(5.0), np.ones(5)


def log(**changes):
    return dw.Trajectories(**{"times": TIMES, "states": X, "rewards": ONES, "episodes": LABELS} | changes)


def without(row):
    return np.where(row == X, NAN, X)


def test_follow_up_is_read_from_the_last_row():
    data = log(ends=[9, 9, 2.5, 7, NAN])
    assert_array_equal(data.follow_up, [NAN, NAN, 0.5, NAN, NAN])
    assert (data.end_kind, data.fatal, log().end_kind, log().follow_up) == ("given", None, None, None)
    assert np.shares_memory(data.states, X)


def test_a_terminal_row_is_never_moved_to_the_end():
    data = log(ends=4, terminal=[0, 0, 1, 0, 0])
    assert_array_equal(data.follow_up, [NAN, NAN, NAN, NAN, 3])
    assert (data.terminal.tolist(), data.fatal) == ([0, 0, 1, 0, 0], None)


@pytest.mark.parametrize(
    ("changes", "follow_up", "fatal", "starts"),
    [
        ({"ends": [3, 3, 3, 5, 5], "terminal": [1, 1, 1, 0, 0]}, [NAN, NAN, 1, NAN, 4], [2], [0, 3]),
        ({"ends": [1, 2, 3, 1, 5], "terminal": [1, 1, 1, 0, 0]}, [NAN, NAN, 1, NAN, 4], [2], [0, 3]),
        ({"ends": TIMES, "terminal": [1, 1, 1, 0, 0]}, [NAN, NAN, 0, NAN, 0], [2], [0, 3]),
        ({"ends": TIMES + X, "terminal": [0, 1, 0, 1, 0], "episodes": X}, X, [1, 3], X),
        ({"ends": [1, 2, 3, 1, 5], "terminal": [0, 0, 1, 0, 0]}, [NAN, NAN, 1, NAN, 4], [2], [0, 3]),
        ({"ends": [0.5, 2, 3, 1, 5], "terminal": [1, 0, 0, 0, 1]}, [0.5, NAN, 1, NAN, 4], [0, 4], [0, 1, 3]),
        ({"ends": [1, 2, 3, 1, 5], "terminal": [0, 0, 1, 0, 0], "states": without(2)}, [NAN, 2, NAN, 4], [1], [0, 2]),
        ({"ends": [1, 2, 3, 1, 5], "terminal": [0, 1, 0, 0, 0], "states": without(1)}, [2, 1, NAN, 4], [0], [0, 1, 2]),
    ],
)
def test_survival_tables(changes, follow_up, fatal, starts):
    data = log(**changes)
    assert data.terminal is None
    assert_array_equal(data.follow_up, follow_up)
    assert_array_equal(np.flatnonzero(data.fatal), fatal)
    assert_array_equal(data.run_starts, starts)


@pytest.mark.parametrize("settings", [{"lumps": ONES}, {"reward_kind": "held"}, {"reward_kind": "amount"}])
def test_nothing_is_followed_up_across_a_break(settings):
    assert_array_equal(log(ends=4, states=without(2), **settings).follow_up, [NAN, NAN, NAN, 3])
    assert log(states=without(1), **settings).run_starts.tolist() == [0, 1, 2]


def test_a_bridged_row_is_marked():
    assert log(states=without(1)).skips.tolist() == [False, True, False, False]
    assert log(states=without(2)).skips is log(states=without(1), lumps=ONES).skips is None


def test_empty_lumps_actions_and_terminal_amounts_drop_nothing():
    data = log(lumps=without(1), actions=without(3), rewards=without(2), terminal=X == 2, reward_kind="amount")
    assert (data.dropped, data.lumps.tolist(), data.rewards.tolist()) == (0, [0, 0, 2, 3, 4], [0, 1, 0, 3, 4])
    assert_array_equal(data.actions[:, 0], without(3))


def test_lumps_alone_on_one_clock_were_watched_until_the_last_time():
    data = log(times=[0, 1, 2, 1, 6], rewards=None, lumps=ONES)
    assert (data.reward_kind, data.end_kind, data.rewards.any()) == ("lump", "inferred", False)
    assert_array_equal(data.follow_up, [NAN, NAN, 4, NAN, 0])
    assert log(rewards=None, lumps=ONES).end_kind is log(times=[0, 1, 2, 1, 6], lumps=ONES).end_kind is None


@pytest.mark.parametrize(
    "end", [date(1970, 1, 5), "1970-01-05", np.datetime64("1970-01-05T00"), [date(1970, 1, 5)] * 5]
)
def test_ends_may_be_dates(end):
    data = log(times=TIMES.astype(int).astype("M8[D]"), ends=end, time_unit="hour")
    assert_array_equal(data.follow_up, [NAN, NAN, 48, NAN, 72])


@pytest.mark.parametrize("opener", [dw.read, dw.scan])
def test_an_inferred_end_does_not_make_a_survival_table(tmp_path, opener):
    (tmp_path / "log.csv").write_text("id,t,paid,dead\n1,0,5,1\n1,1,5,1\n2,2,5,0\n2,9,5,0\n")
    with pytest.raises(ValueError, match="every row of its episodes"):
        len(opener(tmp_path / "log.csv", time="t", state="t", lump="paid", episode="id", terminal="dead"))


def test_a_flag_may_stay_on_after_the_end():
    assert log(terminal=[0, 1, 1, 0, 0]).terminal.sum() == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terminal": [1, 1, 1, 0, 0]}, "every row of its episodes.*end"),
        ({"terminal": [1, 0, 1, 0, 0], "episodes": X}, "every row of its episodes.*end"),
        ({"ends": 1.5}, "before the time of row 2"),
        ({"ends": 1.5, "times": [2, 1, 0, 0, 1]}, "before the time of row 0"),
        ({"ends": X + 1, "times": 0 * X, "terminal": X == 1, "episodes": None}, "row 1.*own episode label"),
        ({"ends": [1, 2]}, "ends must have shape"),
        ({"ends": math.inf}, "ends is infinite"),
        ({"ends": date(2024, 1, 1)}, "ends must be numbers"),
        ({"lumps": X - np.inf}, "lumps is infinite at row 0"),
        ({"rewards": None}, "a reward, a lump, or both"),
        ({"gap": 0}, "gap must be"),
        ({"gap": NAN}, "gap must be"),
    ],
)
def test_what_cannot_be_meant_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        log(**changes)


@pytest.mark.parametrize("changes", [{}, {"episodes": 1 - LABELS}, {"times": -X}, {"episodes": X % 2, "times": X}])
@pytest.mark.parametrize("states", [X, without(1)])
def test_a_position_names_the_row_that_was_given(changes, states):
    data = pickle.loads(pickle.dumps(log(states=states, gap=math.inf, **changes)))
    in_sorted_order = data.states[np.argsort(data.episodes, kind="stable"), 0]
    assert [data.place(i) for i in range(len(data))] == [f"row {x:.0f}" for x in in_sorted_order]
