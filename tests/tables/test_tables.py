"""Files as their makers write them, which `read` and `scan` must take alike."""

import gzip
import sys
import warnings
from datetime import datetime, time, timedelta
from itertools import chain

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import driftwise as dw
from driftwise.logs.passes import Plan
from driftwise.tables.streaming import partitions
from driftwise.tables.times.dates import utc_offsets

COLUMNS = {"time": "t", "state": "x", "reward": "x"}
NUMBERED = {"time": "column_1", "state": "column_2", "reward": "column_2", "header": False}


def scanned(source, **settings):
    """The times and rewards that a scan passes on, in the log's order."""

    def work(chunks):
        found = []
        for chunk in chunks:
            data, own = chunk.data, np.arange(chunk.low, chunk.high)[chunk.own]
            run = data.run_starts.searchsorted(own, "right") - 1
            positions = data.run_positions[run] + own - data.run_starts[run]
            found += zip(positions, data.times[own].tolist(), data.rewards[own].tolist(), strict=True)
        return found

    rows = sorted(chain.from_iterable(dw.scan(source, **settings).totals(work, Plan(1000, 1), 1)))
    return [[row[1] for row in rows], [row[2] for row in rows]]


def whole(source, **settings):
    data = dw.read(source, **settings)
    return [data.times.tolist(), data.rewards.tolist()]


@pytest.fixture(params=["read", "scan", "scan in small partitions"])
def rows(request, monkeypatch):
    if "small" in request.param:
        monkeypatch.setattr(partitions, "PARTITION_BYTES", 8)
        monkeypatch.setattr(partitions, "_FOOTER_BYTES", 16)
    return lambda source, **settings: (whole if request.param == "read" else scanned)(source, **COLUMNS | settings)


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="log.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return saved


FIRST, SECOND = "t,x,y\n0,5,50\n1,6,60\n", "y,x,t\n70,7,2\n80,8,3\n"
PLAIN = "t,x\n0,5\n1,6\n2,7\n3,8\n"
TEXTS = {
    "a name with its #": (PLAIN.replace("t,", "# t(s),"), {"time": "# t(s)"}),
    "a name without its #": (PLAIN.replace("t,", "# t(s),"), {"time": "t(s)"}),
    "a # that tells names apart": ("# x,x,t\n9,5,0\n9,6,1\n9,7,2\n9,8,3\n", {}),
    "a # in a formula": ("# sold,t\n5,0\n6,1\n7,2\n8,3\n", {"state": "t", "reward": "1 * `# sold`"}),
    "row names": ('"t","x"\n"1",0,5\n"2",1,6\n"7",2,7\n"9",3,8\n', {}),
    "row names and spaces": ('"t" "x"\n"a b" 0 5\n"c" 1 6\n"d" 2 7\n"e" 3 8\n', {}),
    "row names without quotes": ("t\tx\n1\t0\t5\n2\t1\t6\n3\t2\t7\n4\t3\t8\n", {}),
    **{
        f"named {e}": (("€\n" + PLAIN).encode(e), {"encoding": e})
        for e in ("utf-8-sig", "UTF-16", "utf-16-le", "cp1251")
    },
    "a mark that the encoding does not name": ("\ufeff" + PLAIN, {"encoding": "utf-8"}),
    "a second mark": ("\ufefft,x\n0,5\n1,6\n\ufefft,x\n2,7\n3,8\n", {}),
    "a second mark in UTF-16": (FIRST.encode("utf-16") + SECOND.encode("utf-16"), {}),
    "swapped columns": (FIRST + SECOND, {}),
    "swapped in capitals": (FIRST + "\ufeff" + SECOND.upper(), {}),
    "swapped below a title": (FIRST + "\nSecond export\n" + SECOND, {}),
    "swapped with CRLF": ((FIRST + SECOND).replace("\n", "\r\n"), {}),
    "swapped and back": (FIRST + "x,t,y\n7,2,70\nt,x,y\n3,8,80\n", {}),
    "swapped in Windows-1252": (
        (FIRST + SECOND).replace("x", "Größe").encode("cp1252"),
        {"state": "t", "reward": "Größe"},
    ),
    "a wider second export": (FIRST + "t,a,b,x,y\n2,0,0,7,70\n3,0,0,8,80\n", {}),
    "a second export with one more column": ("t,x\n0,5\n1,6\nt,x,y\n2,7,70\n3,8,80\n", {}),
    "exports with row names": ('"t","x"\n"1",0,5\n"2",1,6\n"t","x"\n"1",2,7\n"t","x"\n"1",3,8\n', {}),
    "names over units with digits": (PLAIN.replace("x\n", "x\n,m3\n"), {}),
    "names over meter codes": (PLAIN.replace("x\n", "x\n,1.8.0\n"), {}),
    "a comment that names the columns": ("t x\n0 5\n1 6\n# from here x and t are good\n2 7\n3 8\n", {}),
    "names over units": (PLAIN.replace("x\n", "x\ns,kWh\n"), {}),
    "names in either row": (PLAIN.replace("t,x", "t,Import\n,x"), {}),
    "names in both rows": (
        "t,Import,,Export,\n,kW,kWh,kW,kWh\n" + "".join(f"{k},1,2,3,{k + 5}\n" for k in range(4)),
        {"state": "Import kW", "reward": "Export kWh"},
    ),
    **{f"no header, {s!r}": (PLAIN[4:].replace(",", s), NUMBERED) for s in (",", ";", "\t", "|", " ", "   ", ", ")},
    "no header, run to failure": ("".join(f" {k} {k + 5}.00  -0.0007 100.0  \n" for k in range(4)), NUMBERED),
    "no header, decimal commas": ("0,0;5,0\n1,0;6,0\n2,0;7,0\n3,0;8,0\n", NUMBERED),
    "no header, decimal commas and spaces": ("0,0 5,0\n1,0 6,0\n2,0 7,0\n3,0 8,0\n", NUMBERED),
    "no header, but a title": ("# rig 4, run 2\nTest of 2024\n" + PLAIN[4:], NUMBERED),
    "no header, dates": ("".join(f"2024-01-01 0{k}:00,{k + 5}\n" for k in range(4)), NUMBERED | {"time_unit": "hour"}),
    **{f"failed formula {e}": (PLAIN + f"4,{e}\n", {}) for e in ("#DIV/0!", "#VALUE!", "#REF!", "#WERT!")},
}


@pytest.mark.parametrize("way", TEXTS)
def test_a_text_has_its_rows(rows, saved, way):
    content, settings = TEXTS[way]
    assert rows(saved(content), **settings) == [[0, 1, 2, 3], [5, 6, 7, 8]]


def test_joined_exports_may_be_compressed_and_keep_their_line_numbers(rows, saved):
    assert rows(saved(gzip.compress((FIRST + SECOND).encode()), "log.csv.gz"))[1] == [5, 6, 7, 8]
    with pytest.raises(ValueError, match=r"line 6 of log\.csv has 'oops'"):
        rows(saved(FIRST + SECOND.replace(",8,", ",oops,")))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (PLAIN[4:], {}, "seems to have no header.*header=False"),
        (PLAIN[4:].replace(",", " "), {"time": "column_1", "reward": "1"}, "seems to have no header"),
        ("pump,0,5\npump,1,6\n", {}, "seems to have no header"),
        (PLAIN[4:], NUMBERED | {"state": "column_3"}, "no column 'column_3'"),
        ("t,x\n0,1,000.5\n1,2,000.5\n", {}, "more fields"),
        ('"t","x"\n"2024-01-01",1,000.5\n"2024-01-02",2,000.5\n', {}, "more fields"),
        ("t,x\n2024-01-01 12:45-13:00,1\n2024-01-01 13:00-13:15,2\n", {}, "is a span"),
        ("t,x\n0001-01-01,1\n2024-01-01,2\n", {}, "not a time like the others"),
        (PLAIN, {"encoding": "klingon"}, "not text in klingon"),
        ("t,é\n".encode("cp1252"), {"encoding": "utf-8"}, "not text in utf-8"),
    ],
)
def test_a_text_is_refused_with_the_cause(rows, saved, content, settings, message):
    with pytest.raises(ValueError, match=message):
        rows(saved(content), **settings)


def text_of(numbers):
    return "t,x\n" + "".join(f"{k},{number}\n" for k, number in enumerate(numbers))


FIXED, FREE = text_of(f"{k / 7:.3f}" for k in range(1, 99)), text_of(k * np.pi % 1 + 1 for k in range(1, 99))
ENDINGS = [
    ([FIXED[:-1]], None),
    ([FREE[:-1]], None),
    ([PLAIN[:-1]], None),
    ([FIXED, FIXED[:-1]], None),
    ([FIXED.replace("\n", ",12.75\n").replace("x,12.75", "x,unused")[:-3]], None),
    ([FREE[:-9]], "warned"),
    ([text_of([1200, 1350, 1275])[:-2]], "warned"),
    ([FREE, FREE[:-1]], "warned"),
    ([FIXED[:-2]], "refused"),
    ([FIXED[:-5]], "refused"),
    ([FREE[:-9], FREE], "refused"),
]


def verdict(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            action()
        except ValueError as error:
            assert "cut short" in str(error)
            return "refused"
    return "warned" if any("cut short" in str(one.message) for one in caught) else None


@pytest.mark.parametrize(("texts", "expected"), ENDINGS, ids=range(len(ENDINGS)))
def test_a_cut_shows_in_the_last_number_and_not_in_the_line_break_alone(saved, tmp_path, texts, expected):
    for i, text in enumerate(texts):
        saved(text, f"e={i}/log.csv")
    assert verdict(lambda: dw.read(tmp_path, episode="e", **COLUMNS)) == expected
    assert verdict(lambda: len(dw.scan(tmp_path, episode="e", **COLUMNS))) == expected


@pytest.mark.parametrize("source", ["", "*", "**", "*/*/*", "**/*.{}"])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_partition_keys_are_columns(rows, saved, tmp_path, suffix, source):
    for site, level in ("a", 1), ("a%20b", 2), ("__HIVE_DEFAULT_PARTITION__", 3):
        path = saved("", f"site={site}/level={level}/part-0.{suffix}")
        getattr(pl.DataFrame({"t": [0, 1], "x": [5, 6]}), f"write_{suffix}")(path)
    saved("", "_SUCCESS")
    saved("junk", f"site=a/level=1/.part-0.{suffix}.crc")
    found = rows(tmp_path / source.format(suffix), episode="site", reward="x * level")
    assert found == [[0, 1, 0, 1], [5, 6, 10, 12]]


def test_a_partitioned_log_is_evaluated_alike(tmp_path):
    log = dw.problems.OrnsteinUhlenbeck().simulate(6000, 0.05)
    frame = pl.DataFrame({"t": log.times % 100, "x": log.states[:, 0], "unit": log.times // 100})
    frame.write_parquet(tmp_path / "log", partition_by="unit")
    fits = [
        dw.evaluate(reader(source, episode="unit", **COLUMNS), discount_rate=1).value([0, 1])
        for reader, source in ((dw.read, frame), (dw.read, tmp_path / "log"), (dw.scan, tmp_path / "log"))
    ]
    np.testing.assert_allclose(fits[1:], [fits[0]] * 2, rtol=1e-6)


def test_other_folders_are_refused(saved, tmp_path):
    with pytest.raises(ValueError, match="is a folder"):
        dw.read(saved(PLAIN).parent, **COLUMNS)
    saved("{}", "_delta_log/0.json")
    with pytest.raises(ValueError, match="Delta table"):
        dw.read(tmp_path, **COLUMNS)


@pytest.mark.parametrize("kind", [pl.Datetime, pl.Duration])
def test_files_of_different_resolutions_keep_every_digit(rows, tmp_path, kind):
    for unit, ticks in ("ms", [0, 1]), ("us", [1001, 1002]), ("ns", [1002001, 1002002]):
        pl.DataFrame({"t": pl.Series(ticks).cast(kind(unit)), "x": 1}).write_parquet(tmp_path / f"{ticks[0]:09}.pq")
    assert rows(tmp_path / "*", time_unit="nanosecond")[0] == [0, 1e6, 1001e3, 1002e3, 1002001, 1002002]


@pytest.mark.parametrize("pattern", ["%F", "%F %T.0000000", None])
@pytest.mark.parametrize("year", [1500, 1700, 2250, 2500])
def test_dates_that_nanoseconds_cannot_hold(rows, tmp_path, year, pattern):
    days = sorted([datetime(year, 1, 1), datetime(1900, 1, 1), datetime(2050, 1, 1)])
    for name, some in ("a", days[:2]), ("b", days[2:]):
        stamps = pl.Series(some).dt.to_string(pattern) if pattern else some
        pl.DataFrame({"t": stamps, "x": 1}).write_parquet(tmp_path / f"{name}.parquet")
    assert rows(tmp_path, time_unit="day")[0] == [(day - days[0]).days for day in days]


@pytest.mark.parametrize(
    ("unit", "seconds"), [("nanoseconds", 1e-9), ("microsecond", 1e-6), ("Millisecond", 1e-3), ("month", 365.25 * 7200)]
)
def test_units_of_time(unit, seconds):
    data = dw.read(
        {"t": [datetime(2024, 1, 1, hour) for hour in range(9)], "x": range(9)},
        time_unit=unit,
        **COLUMNS | {"reward": "1"},
    )
    assert data.times[1] == pytest.approx(3600 / seconds)
    fit = dw.evaluate(data, discount_rate="50000%/month", basis=dw.Polynomial(0), order=2)
    assert fit.value([1])[0] * seconds == pytest.approx(365.25 * 7200 / 500)


HOURS = [
    (["22:00", "23:00", "00:00", "01:00"], [0, 1, 2, 3], [0, 1, 2, 3]),
    (["01:00", "00:00", "23:00", "22:00"], [0, 1, 2, 3], [3, 2, 1, 0]),
    (["23:00", "24:00", "01:00", "02:00"], [0, 1, 2, 3], [0, 1, 2, 3]),
    (["16:00", "02:00", "12:00", "22:00", "08:00"], [0, 10, 20, 30, 40], [0, 1, 2, 3, 4]),
    (["01:00", "22:00", "23:00"], [0, 21, 22], [0, 1, 2]),
    (["21:00", "07:00", "20:00", "08:00"], [0, 1, 13, 14], [1, 3, 2, 0]),
    (["0:00:00", "23:30:00", "25:30:00", "100:00:00.0"], [0, 23.5, 25.5, 100], [0, 1, 2, 3]),
]


@pytest.mark.parametrize(("cells", "times", "order"), HOURS)
def test_hours_without_dates(saved, cells, times, order):
    path = saved("t,x\n" + "".join(f"{cell},{k}\n" for k, cell in enumerate(cells)))
    assert whole(path, time_unit="hour", **COLUMNS) == scanned(path, time_unit="hour", **COLUMNS) == [times, order]


def test_each_episode_passes_its_own_midnight():
    frame = pl.DataFrame({"t": [time(hour) for hour in (22, 9, 23, 10, 1, 11)], "x": range(6), "e": [0, 1] * 3})
    assert whole(frame, time_unit="hour", episode="e", **COLUMNS) == [[13, 14, 16, 0, 1, 2], [0, 2, 4, 1, 3, 5]]


def test_offsets_are_read_in_every_spelling():
    endings = ["+05:30", " -0330", ".25+01", " UTC+05:45", "Z", ""]
    cells = pl.Series([*(f"2024-01-01 10:00:00{ending}" for ending in endings), "2024-01-01", None])
    assert (utc_offsets(cells) / 3600).to_list() == [5.5, -3.5, 1, 5.75, 0, 0, 0, 0]


def workbook(path, lines, merged=()):
    with xlsxwriter.Workbook(path) as book:
        sheet, elapsed = book.add_worksheet(), book.add_format({"num_format": "[h]:mm:ss"})
        for cells in merged:
            sheet.merge_range(cells, "")
        for row, line in enumerate(lines, 1):
            for column, cell in enumerate(line, 1):
                if str(cell).startswith("#"):
                    sheet.write_formula(row, column, "=1/0", None, cell)
                else:
                    sheet.write(row, column, cell, elapsed if isinstance(cell, timedelta) else None)
    return path


def test_a_workbook_without_a_header(tmp_path):
    path = workbook(tmp_path / "log.xlsx", [["A title"], [0, 5], [1, 6], [2, 7]])
    assert whole(path, **NUMBERED) == [[0, 1, 2], [5, 6, 7]]
    with pytest.raises(ValueError, match="seems to have no header"):
        dw.read(workbook(path, [[0, 5], [1, 6]]), **COLUMNS)


def test_durations_in_a_workbook(tmp_path):
    hours = [0, 0.25, 23, 25.5, 1000]
    path = workbook(tmp_path / "log.xlsx", [["t", "x"], *([timedelta(hours=hour), 1] for hour in hours)])
    assert whole(path, time_unit="hour", **COLUMNS)[0] == hours


def test_a_merged_cell_stands_in_each_of_its_rows(tmp_path):
    lines = [["e", "t", "Import"], [None, None, "x"], ["a", 0, 5], [None, 1], ["b", 0, 7], [None, 1, 8]]
    path = workbook(tmp_path / "log.xlsx", lines, ["B2:B3", "C2:C3", "B4:B5", "D4:D5", "B6:B7"])
    assert whole(path, episode="e", **COLUMNS) == [[0, 1, 0, 1], [5, 5, 7, 8]]
    with pytest.raises(ValueError, match="merged cell at row 4"):
        dw.read(path, episode="e", reward_kind="amount", **COLUMNS)


@pytest.mark.parametrize("column", range(3))
def test_a_failed_formula_is_missing_in_both_kinds_of_file(saved, tmp_path, column):
    lines = [["t", "x", "e"], *([k, k + 5, "a"] for k in range(4))]
    lines[2][column] = "#DIV/0!"
    for path in workbook(tmp_path / "log.xlsx", lines), saved("".join(f"{t},{x},{e}\n" for t, x, e in lines)):
        data = dw.read(path, episode="e", **COLUMNS)
        assert (data.rewards.tolist(), data.dropped) == ([5, 7, 8], 1)


@pytest.fixture(params=["with PyArrow", "without PyArrow"])
def _pyarrow_or_not(request, monkeypatch):
    if "without" in request.param:
        monkeypatch.setattr(sys.modules["polars._utils.construction.series"], "_PYARROW_AVAILABLE", False)


@pytest.mark.usefixtures("_pyarrow_or_not")
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Japan", "Europe/Berlin"])
def test_pandas_dates_in_any_resolution_and_zone(unit, zone):
    frame = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=3, freq="6h", unit=unit, tz=zone)})
    found = whole(frame, time="t", time_unit="hour", state="1", reward="phase(24)")
    assert found == [[0, 6, 12], [0, 0.25, 0.5]]
    assert whole(frame - frame["t"][0], time="t", time_unit="hour", state="1", reward="1")[0] == [0, 6, 12]


@pytest.mark.usefixtures("_pyarrow_or_not")
@pytest.mark.parametrize("dtype", ["Int64", "UInt64", object, "category"])
def test_long_pandas_labels_stay_apart_beside_a_blank(dtype):
    labels = pd.Series([2**60, 2**60, 2**60 + 1, 2**60 + 1, None], dtype="Int64").astype(dtype)
    frame = pd.DataFrame({"e": labels, "t": [0, 2, 1, 3, 4], "x": [1, 2, 3, 4, 5]})
    assert whole(frame, episode="e", **COLUMNS)[1] == [1, 2, 3, 4]


@pytest.mark.usefixtures("_pyarrow_or_not")
@pytest.mark.parametrize("cells", [[1, "2.5", None, 4], ["1", 2.5, np.nan, 4], pd.array([1, 2.5, None, 4], "Float64")])
def test_pandas_columns_of_mixed_cells_and_periods(cells):
    frame = pd.DataFrame({"# t": pd.period_range("2023-01", periods=4, freq="M"), "x": cells})
    assert whole(frame, time="# t", state="x", reward="x", time_unit="day") == [[0, 31, 90], [1, 2.5, 4]]


def test_a_pandas_column_of_dates_and_times_keeps_its_hours():
    frame = pd.DataFrame({"t": [datetime(2024, 1, 1).date(), datetime(2024, 1, 1, 12)], "x": [1, 2]})
    assert whole(frame, time_unit="hour", **COLUMNS)[0] == [0, 12]


@pytest.mark.parametrize(("zone", "hours"), [(None, [0, 6, 12]), ("UTC", [18.5, 0.5, 5.5])])
def test_the_phase_is_that_of_the_clock_as_written(rows, saved, zone, hours):
    path = saved("t,x\n2024-01-01T00:00+05:30,1\n2024-01-01T06:00+05:30,1\n2024-01-01T12:00+06:30,1\n")
    found = rows(path, time_unit="hour", time_zone=zone, reward="24 * phase(24)")
    assert found == [[0, 6, 11], pytest.approx(hours)]


def test_the_phase_of_pandas_dates_at_an_offset():
    frame = pd.DataFrame({"t": pd.to_datetime(["2024-01-01T00:00+05:30", "2024-01-01T06:00+05:30"])})
    assert whole(frame, time="t", time_unit="hour", state="1", reward="phase(24)")[1] == [0, 0.25]


def test_scan_does_not_sort_files_across_midnight(saved, tmp_path):
    saved("t,x\n22:00,5\n23:00,6\n", "a.csv"), saved("t,x\n00:00,7\n01:00,8\n", "b.csv")
    assert whole(tmp_path / "*", time_unit="hour", **COLUMNS) == [[0, 1, 2, 3], [5, 6, 7, 8]]
    with pytest.raises(ValueError, match="pass midnight"):
        len(dw.scan(tmp_path / "*", time_unit="hour", **COLUMNS))
