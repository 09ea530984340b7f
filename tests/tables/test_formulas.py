from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from truths import DATA, needs_data

import driftwise as dw
from driftwise.tables.lookup import states_from_table

X = np.array([1.0, -2, 3, 4])
FRAME = pl.DataFrame({"t": [0, 1, 3, 4], "x": X, "yield": 2 * X, "a b": 3 * X, "x-1": 7 * X, "p.q": 5 * X})


def computed(formula, frame=FRAME, **settings):
    return dw.read(frame, time="t", state="x", reward=formula, **settings).rewards


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("max(x - 2, 0)", [0, 0, 1, 2]),
        ("-x^2 - 0.1*x**2", -1.1 * X**2),
        ("2^3^2 + 1e1", [522] * 4),
        ("yield / 2 + `a b` + p.q", 9 * X),
        ("x-1", 7 * X),
        ("x - 1", X - 1),
        ("where(0 < x <= 3 and not x == 1, cos(pi), MIN(x, 1, 0.5))", [0.5, -2, -1, 0.5]),
        ("(x > 0) - (x > 3)", [1, 0, 1, 0]),
        ("lag(x)", X[:-1]),
        ("x - lag(lag(x))", X[2:] - X[:2]),
        ("ewma(x, 1)", [1, -0.5, 2.125, 3.0625]),
        ("cumsum(x)", np.cumsum(X)),
        ("diff(x)", np.diff(X)),
        ("cumsum(diff(x))", X[1:] - X[0]),
        ("age() + 10 * last()", [0, 1, 3, 14]),
        ("phase(4)", [0, 0.25, 0.75, 0]),
    ],
)
def test_formulas(formula, expected):
    np.testing.assert_allclose(computed(formula), expected)


def test_history_stays_within_an_episode_and_follows_time():
    frame = pl.DataFrame({"t": [1, 1, 0, 0], "x": [2, 20, 1, 10], "id": ["a", "b", "a", "b"]})
    assert computed("lag(x)", frame, episode="id").tolist() == [1, 10]
    assert computed("ewma(x, 1)", frame, episode="id").tolist() == [1, 1.5, 10, 15]


def test_phase_follows_the_local_calendar():
    frame = pl.DataFrame({"t": [datetime(2024, 3, 25, 6), datetime(2024, 4, 1, 6)], "x": [1, 2]})
    for formula, expected in (("phase(1)", 0.25), ("phase(7)", 0.25 / 7)):
        np.testing.assert_allclose(computed(formula, frame, time_unit="day", time_zone="Europe/Berlin"), expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("__import__('os').getcwd()", "not valid"),
        ("x.real", "no column"),
        ("[x for x in t]", "not valid"),
        ("x # 2", "not valid"),
        ("x +", "not valid"),
        ("open(x)", "no function 'open'"),
        ("max(x)", "max takes 2 or more"),
        ("yeild + 1", "Did you mean 'yield'"),
        ("log(x)", "is nan at row 2"),
        ("9^9^9^9", "is inf at row 1"),
        ("cumsum(log(x))", "is nan at row 2"),
        ("age(x)", "age takes 0"),
        ('x + "a"', "not valid"),
        ('x > "a"', "not valid"),
        ('x == "a', "not valid"),
        ("lag(x, -1)", "positive"),
        ("ewma(x, x)", "one positive number"),
        ("(" * 900 + "x" + ")" * 900, "nested at most"),
        ("-" * 3000 + "x", "nested at most"),
        ("x+" * 10**5 + "x", "at most 4000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_formulas_are_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        computed(formula)


def test_sums_and_ages_count_dropped_rows_and_start_again_after_a_terminal_row():
    frame = {
        "t": [1, 2, 4, 5, 7, 8],
        "x": [None, 1, 1, None, 1, 1],
        "paid": [5, None, 2, 3, 4, 1],
        "over": [0, 0, 0, 1, 0, 0],
    }
    data = dw.read(frame, time="t", state=["x", "cumsum(2 * paid)", "age()"], lump="paid / 2", terminal="over")
    assert data.states[~data.terminal, 1:].tolist() == [[10, 1], [14, 3], [8, 0], [10, 1]]
    assert data.lumps.tolist() == [0, 1, 1.5, 2, 0.5]


def test_a_meter_pays_each_change_once_and_never_before_it_is_counted():
    frame = {"t": [0, 1, 2, 3], "x": [1, 2, 3, None], "kwh": [100, 103, 108, 115], "over": [0, 0, 0, 1]}
    settings = {"time": "t", "state": "x", "terminal": "over"}
    assert dw.read(frame, reward="x * diff(kwh)", reward_kind="amount", **settings).rewards.tolist() == [3, 10, 21, 0]
    assert dw.read(frame, lump="diff(kwh)", **settings).lumps.tolist() == [0, 3, 5, 7]
    assert dw.read(frame | {"kwh": [100, None, 108, 115]}, lump="diff(kwh)", **settings).lumps.tolist() == [0, 0, 8, 7]
    for more in ({"reward": "diff(lag(kwh))"}, {"reward": "diff(kwh)", "end": 9}):
        with pytest.raises(ValueError, match="as lump"):
            dw.read(frame, reward_kind="amount", **settings, **more)


@pytest.mark.parametrize(
    ("formula", "paid"),
    [("a - b", [3, 5, -2, 0]), ("a * b", [4, 0, 0, 0]), ("a - 1", [3, 4, 0, 0]), ("log(b)", [0, 0, np.log(2), 0])],
)
def test_empty_cells_in_a_payment_count_as_zero(formula, paid):
    frame = {"t": [0, 1, 2, 3], "a": [4, 5, None, None], "b": [1, None, 2, None]}
    np.testing.assert_allclose(dw.read(frame, time="t", state="t", lump=formula).lumps, paid)
    amounts = dw.read(frame, time="t", state="t", reward=formula, reward_kind="amount", terminal="t > 0")
    np.testing.assert_allclose(amounts.rewards, paid)


WORDS = pl.DataFrame({"t": range(6), "x": range(6), "w": ["ill", " ill ", "none", "it's #1^2", "NA", None]})


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ('w == "ill"', [1, 1, 0, 0]),
        ("'none' != `w`", [1, 1, 0, 1]),
        ("""2 * (w == "it's #1^2") + (w == 'none' and x > 0)""", [0, 0, 1, 2]),
        ('w == "NA"', [0, 0, 0, 0, 1]),
        ('w == ""', [0, 0, 0, 0, 1]),
        ('x * (x == "2")', [0, 0, 2, 0, 0, 0]),
    ],
)
def test_text_in_quotes(formula, expected):
    assert computed(formula, WORDS).tolist() == expected


def test_text_that_no_cell_holds_is_pointed_out():
    with pytest.warns(dw.DriftwiseWarning, match="'w' never holds 'Ill'"):
        computed('w == "Ill"', WORDS)


@needs_data
@pytest.mark.parametrize("opener", [dw.read, dw.scan])
def test_visits_with_named_states(opener):
    path, states = DATA / "transplant-visits.csv", ['state == "mild"', 'state == "severe"']
    data = opener(path, time="years", state=states, reward="1", terminal='state == "dead"', episode="patient")
    assert (len(data), data.runs, data.dropped) == (len(pl.read_csv(path)), 622, 0)


class Arrow:
    """A table that offers only Arrow's interface."""

    def __init__(self, columns):
        self.__arrow_c_stream__ = pl.DataFrame(columns).__arrow_c_stream__


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, Arrow, dict])
def test_a_table_of_states_is_read_by_its_names(kind):
    table = kind({"b": [2.0, 3], "lag(a)": [7, 8], "a": [1, 0], "w": ["ill", "well"], "a + 1": [5, 6]})
    states = states_from_table(table, ["a", "b^2", "lag(a)", 'w == "ill"', "a + 1"])
    assert states.tolist() == [[1, 4, 7, 1, 5], [0, 9, 8, 0, 6]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("c", "lacks the state 'c'"),
        ("0", "lacks the state '0'"),
        ("a + c", "no column 'c'"),
        ("ewma(a, 2)", "uses ewma.*column of that name"),
        ("log(a)", "no finite value at row 2"),
        ("w", "must hold numbers"),
    ],
)
def test_a_state_that_a_table_cannot_give_is_named(name, message):
    with pytest.raises(ValueError, match=message):
        states_from_table(pd.DataFrame({"a": [1, 0], "w": ["ill", "well"]}), [name])
