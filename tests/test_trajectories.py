import numpy as np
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
    with pytest.raises(ValueError, match=r"starts again at data row 51.*episode column"):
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
