"""The end of observation, clocks in two columns, and a spreadsheet's date numbers, from tables."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import driftwise as dw

VISITS = """id,day,x,stop,days,epoch,iso
a,2024-01-01,1,,10,1704067200,2024-01-01T00:00Z
a,2024-01-03,2,2024-01-11,8,1704240000,2024-01-03T00:00Z
b,2024-01-02,3,2024-01-11,9,1704153600,2024-01-02T00:00Z
"""


def follow_up(source, **settings):
    settings = {"time": "day", "state": "x", "reward": "x", "episode": "id", "time_unit": "day"} | settings
    return dw.read(source, **settings).follow_up[1:].tolist()


@pytest.fixture
def visits(tmp_path):
    (tmp_path / "log.csv").write_text(VISITS)
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    "end",
    [
        *(
            "stop",
            "day + days",
            "min(stop, day + 99)",
            "2024-01-11",
            "2024-01-11T00:00",
            "11 Jan 2024",
            "Jan 11th, 2024",
        ),
        *(date(2024, 1, 11), datetime(2024, 1, 11), np.datetime64("2024-01-11"), pd.Timestamp("2024-01-11")),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "clock",
    [{}, {"time_zone": "Asia/Tokyo"}, {"time_format": "%Y-%m-%d"}, {"typed": True}],
    ids=str,
)
def test_every_way_to_give_a_dated_end(visits, end, clock):
    source = pl.read_csv(visits, try_parse_dates=True) if "typed" in clock else visits
    assert follow_up(source, end=end, **({} if "typed" in clock else clock)) == [8, 9]


@pytest.mark.parametrize(
    "end", [1704931200, "1704931200", "2024-01-11", "epoch + days", datetime(2024, 1, 11, tzinfo=UTC)]
)
def test_ends_on_an_epoch_clock(visits, end):
    assert follow_up(visits, time="epoch", time_format="epoch-s", end=end) == [8, 9]


def test_durations_far_dates_and_long_numbers_as_ends(visits):
    frame = pl.read_csv(visits, try_parse_dates=True).with_columns(span=pl.duration(days="days"))
    assert follow_up(frame, end="day + span") == [8, 9]
    assert follow_up(frame, end=date(2500, 1, 1))[1] == (date(2500, 1, 1) - date(2024, 1, 2)).days
    stamps = [f"1700000000.00000000{i}" for i in (1, 3, 2, 9, 9, 9)]
    frame = frame.with_columns(day=pl.Series(stamps[:3]), stop=pl.Series(stamps[3:]))
    assert follow_up(frame, end="stop") == pytest.approx([6e-9, 7e-9], rel=1e-6)


def test_files_whose_ends_are_all_empty_join_the_others(tmp_path):
    header, first, *others = VISITS.splitlines(keepends=True)
    (tmp_path / "1.csv").write_text(header + first)
    (tmp_path / "2.csv").write_text(header + "".join(others))
    assert follow_up(tmp_path / "*", end="stop") == [8, 9]
    scan = dw.scan(tmp_path / "*", time="day", state="x", reward="x", episode="id", time_unit="day", end="stop")
    assert (len(scan), scan.end_kind) == (3, "given")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"end": "days"}, "end gives plain numbers.*start \\+ duration"),
        ({"end": 30}, "end gives plain numbers"),
        ({"end": "2 * days"}, "end gives plain numbers"),
        ({"end": "stop", "time": "x"}, "end gives dates"),
        ({"end": "2024-01-02"}, "before the time of line 3 of log.csv"),
        ({"end": "iso"}, "end has a time zone"),
        ({"end": "stopp"}, "Did you mean 'stop'"),
        ({"end": "day + lag(days)"}, "cannot use lag"),
        ({"end": "day + 1 / (days - 8)"}, "infinite at line 3"),
        ({"end": np.inf, "time": "x"}, "one finite time"),
        ({"end": np.nan, "time": "x"}, "one finite time"),
        ({"end": [1, 2, 3]}, "many ends in a column"),
        ({"terminal": 'id == "a"'}, "every row of its episodes.*--end"),
        ({"terminal": "x + 0"}, "true or false.*line 3"),
        ({"time": ["day", "x", "days"]}, "a date column and a time-of-day column"),
        ({"reward": None}, "a reward, a lump, or both"),
        ({"gap": -1}, "gap must be"),
    ],
)
def test_what_cannot_be_meant_is_refused(visits, settings, message):
    with pytest.raises(ValueError, match=message):
        follow_up(visits, **settings)


@pytest.mark.parametrize(
    ("days", "hours", "form"),
    [
        (["2024-01-30", "2024-01-30", "2024-01-31"], ["22:30", "24:00", "01:00"], None),
        (["30.01.2024", "31.01.2024", "31.01.2024"], ["10:30:00 PM", "12:00:00 AM", "1:00:00 AM"], None),
        ([date(2024, 1, 30), date(2024, 1, 31), date(2024, 1, 31)], [time(22, 30), time(0), time(1)], None),
        ([datetime(2024, 1, 30)] * 3, [timedelta(hours=hours) for hours in (22.5, 24, 25)], None),
        ([20240130, 20240131, 20240131], ["2230", "0000", "0100"], "%Y%m%d %H%M"),
        ([45321, 45322, 45322], ["22:30", "0:00", "1:00"], "spreadsheet"),
    ],
)
def test_a_date_column_and_a_time_of_day_column(tmp_path, days, hours, form):
    frame = pl.DataFrame({"Date": days, "Time": hours, "x": [1, 2, 3]})
    frame.write_parquet(tmp_path / "log.parquet")
    settings = {"time": ["Date", "Time"], "state": "x", "reward": "x", "time_unit": "hour", "time_format": form}
    data = dw.read(frame, end="2024-01-31 02:00", **settings)
    assert (data.times.tolist(), data.follow_up[-1]) == ([0, 1.5, 2.5], 1)
    assert len(dw.scan(tmp_path / "log.parquet", **settings)) == 3


def test_cycles_follow_the_clock_on_which_stamps_were_written():
    frame = {"t": ["2024-01-01T06:00+05:30", "2024-01-01T12:00+05:30"], "x": [1, 2]}
    assert dw.read(frame, time="t", time_unit="day", state="phase(1)", reward="x").states.tolist() == [[0.25], [0.5]]


@pytest.mark.parametrize("name", ["Date", "t", "when"])
@pytest.mark.parametrize("unit", ["year", "month", "hour", "second"])
@pytest.mark.parametrize("opener", [dw.read, dw.scan])
def test_date_numbers_are_not_taken_in_another_unit(tmp_path, name, unit, opener):
    (tmp_path / "log.csv").write_text(f"{name},x\n45292,1\n45293.5,2\n45299,3\n")
    settings = {"time": name, "state": "x", "reward": "x", "time_unit": unit}
    with pytest.raises(ValueError, match=r"date numbers.*'spreadsheet'.*'number'"):
        len(opener(tmp_path / "log.csv", **settings))
    for form in ("spreadsheet", "number"):
        assert len(opener(tmp_path / "log.csv", time_format=form, **settings)) == 3


def test_both_remedies_for_date_numbers_work():
    def read(name="t", **settings):
        return dw.read({name: [45292.0, 45293.5], "x": [1, 2]}, time=name, state="x", reward="x", **settings)

    dates = read(time_unit="hour", time_format="spreadsheet", end=45294)
    assert (dates.times.tolist(), dates.time_origin, dates.follow_up[-1]) == ([0, 36], datetime(2024, 1, 1), 12)
    plain = [read(), read(time_unit="day"), read(time_unit="hour", time_format="number")]
    for data in (*plain, read("engine_hours", time_unit="hour"), read("t (s)", time_unit="second")):
        assert data.times.tolist() == [45292, 45293.5]
    with pytest.raises(ValueError, match=r"date numbers.*time_unit='day'"):
        dw.Trajectories([45292, 45293], [1, 2], [1, 2], time_unit="year")
