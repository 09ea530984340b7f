from datetime import datetime

import numpy as np
import polars as pl
import pytest

import driftwise as dw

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
