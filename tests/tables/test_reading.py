import gzip
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from truths import DATA, POWER, needs_data

import driftwise as dw

CLEAN = "Date,Price\n2024-01-12,1000.5\n2024-01-15,-2.25\n2024-01-16,3\n"
PRICES = [1000.5, -2.25, 3]


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return dw.read(
            tmp_path / name, **{"time": "Date", "state": "Price", "reward": "Price", "time_unit": "day"} | settings
        )

    return read


def assert_clean(data):
    assert (data.times.tolist(), data.states[:, 0].tolist()) == ([0, 3, 4], PRICES)


def table(times, prices=PRICES, separator=";"):
    return "\n".join(f"{a}{separator}{b}" for a, b in [("Date", "Price"), *zip(times, prices, strict=True)])


DATES = ["2024-01-12", "2024-01-15", "2024-01-16"]
SAVED = {
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in [";", "\t", "|", " ", "   ", ", ", " | "]},
    **{f"line end {e!r}": CLEAN.replace("\n", e) for e in ["\r\n", "\r", "\n\n", ",\n", ",,\n,,\n"]},
    **{encoding: ("Größe €\n" + CLEAN).encode(encoding) for encoding in ["utf-8-sig", "utf-16", "cp1252"]},
    "title": 'Oil prices, daily\n"Source: a, b"\n\n' + CLEAN,
    "title that names a column": "Date,2024-02-01\nPrice\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "hash header": "# note\n# " + CLEAN,
    "numpy header": "# " + CLEAN.replace(",", " "),
    "letter case": CLEAN.replace("Date,Price", " DATE , price "),
    "units row": CLEAN.replace("Price\n", "Price\nday,USD\n"),
    "units row without a time unit": CLEAN.replace("Price\n", "Price\n,$\n"),
    "wide digits": CLEAN.replace("1000", "１０００"),
    "footer": CLEAN + "\nTotal,1001.25\nSource: somebody, somewhere, 2024\n",
    "comment": CLEAN.replace("\n2024-01-15", "\n# holiday, closed, all day\n2024-01-15"),
    "repeated header": CLEAN.replace("\n2024-01-15", "\nDate,Price\n2024-01-15"),
    "newest first": table(DATES[::-1], PRICES[::-1]),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "stray quotes": CLEAN.replace("Price", "Price,Note").replace(".5", '.5,5" pipe').replace(".25", '.25,7" pipe'),
    "line break in a note": CLEAN.replace("Price", 'Price,"Long\nnote"').replace(".5", '.5,"two\nlines"'),
    **{f"missing {m!r}": CLEAN + f"2024-01-17,{m}\n" for m in ["", ".", "-", "ND", "NA", "#N/A", "null", "NaN"]},
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, way):
    assert_clean(read(SAVED[way]))


@pytest.mark.parametrize(
    "prices",
    [
        ["1.000,5", "-2,25", "3"],
        ["1,000.5", "−2.25", "+3"],
        ["1 000,50 €", "-2,25 €", "3,00 €"],
        ["$1,000.50", "($2.25)", "$3.00"],
        ["1'000.5", "2.25-", "3."],
        ["1,0005E+03", "-2,25E0", "3"],
        ["100050%", "-225%", "300%"],
    ],
)
def test_number_spellings(read, prices):
    assert_clean(read(table(DATES, prices)))


@pytest.mark.parametrize(
    "pattern",
    [
        *["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y", "%d %b %Y"],
        *["%A, %B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+01:00", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M"],
        *["%Y%m%dT%H%M%S", "%Y-%m-%d %H:%M:%S UTC"],
    ],
)
def test_date_spellings(read, pattern):
    assert_clean(read(table([datetime.fromisoformat(day).strftime(pattern) for day in DATES])))


@pytest.mark.parametrize(
    ("times", "settings", "expected"),
    [
        (["2024-01-01", "2024-01-01 12:00", "2024-01-02T00:00:00.0"], {}, [0, 0.5, 1]),
        (["12/30/68", "1/2/69", "1/1/70"], {}, [0, 3, 367]),
        (["2023-01", "2023-02", "2023-03"], {}, [0, 31, 59]),
        (["2023Q1", "2023Q2", "2023Q3"], {}, [0, 90, 181]),
        (["9:00:00", "9:00:01.5", "9:01:00"], {"time_unit": "second"}, [0, 1.5, 60]),
        (["01/02/2024", "01/03/2024", "01/04/2024"], {"time_format": "%d/%m/%Y"}, [0, 29, 60]),
        ([2021120200, 2021120212, 2021120300], {"time_format": "%Y%m%d%H"}, [0, 0.5, 1]),
        ([1700000000000, 1700043200000, 1700086400000], {"time_format": "epoch-ms"}, [0, 0.5, 1]),
        (["0,5", "1", "2,25"], {}, [0.5, 1, 2.25]),
        ([1700000000.5, 1700000001, 1700000002], {}, [1700000000.5, 1700000001, 1700000002]),
        ([f"1700000000.00000000{i}" for i in (1, 2, 4)], {}, [1e-9, 2e-9, 4e-9]),
        ([f"2024-01-01 00:00:00.00000000{i}" for i in (1, 2, 4)], {"time_unit": "second"}, [0, 1e-9, 3e-9]),
        (["2023-10-29 01:30", "2023-10-29 02:30", "2023-10-29 02:30"], {"time_unit": "hour"}, [0, 1, 1]),
        (
            ["2023-10-29 01:30", "2023-10-29 02:30", "2023-10-29 02:30"],
            {"time_unit": "hour", "time_zone": "Europe/Berlin"},
            [0, 1, 2],
        ),
        (
            ["2023-10-29 02:00", "2023-10-29 02:30", "2023-10-29 02:00"],
            {"time_unit": "hour", "time_zone": "Europe/Berlin"},
            [0, 0.5, 1],
        ),
    ],
)
def test_clocks(read, times, settings, expected):
    data = read(table(times), **settings)
    np.testing.assert_allclose(data.times, expected, rtol=1e-14)
    assert data.states[:, 0].tolist() == PRICES


def test_whole_nanosecond_stamps_keep_their_differences(read):
    assert np.diff(read(table([1700000000123456789 + i for i in (0, 1, 3)])).times).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "is empty"),
        ("Date,Price\n", {}, "no rows"),
        ("Date,Price\n2024-01-01,1\n", {}, "at least two rows"),
        (CLEAN, {"state": "Prcie"}, "Did you mean 'Price'"),
        (CLEAN, {"time": "When", "state": "x", "reward": "x"}, "The columns are 'Date', 'Price'"),
        (CLEAN, {"time_unit": None}, "give time_unit"),
        (CLEAN, {"time_unit": "fortnight"}, "time_unit must be one of"),
        (CLEAN, {"time_zone": "Mars/Olympus"}, "time_zone must be"),
        (CLEAN, {"time_format": "%d/%m/%Y"}, "does not match"),
        (CLEAN.replace("-2.25", "cheap"), {}, "line 3 of log.csv has 'cheap'"),
        (CLEAN.replace("-2.25", "inf"), {}, "infinite at line 3"),
        (CLEAN.replace("-2.25", "1e999"), {}, "infinite at line 3"),
        (CLEAN.replace("2024-01-15", "soon"), {}, "'soon' at line 3"),
        (CLEAN.replace("2024-01-15", "2024-02-30"), {}, "'2024-02-30' at line 3"),
        (CLEAN.replace("1000.5", "1,000.5"), {}, "line 2 of log.csv has more fields"),
        (CLEAN.replace("1000.5", '"1000.5'), {}, "quote is never closed"),
        (CLEAN.replace("Price", "Price,Price"), {}, "ambiguous: columns 2 and 3"),
        (table(DATES, ["1,234", "987", "2,001"]), {}, "may be 1234 or 1.234"),
        (table(DATES, ["1.5", "2,5", "3"]), {}, "written one way"),
        (table(DATES, ["-", "-", "-"]), {}, "has no values"),
        (table(["01/02/2024", "01/03/2024", "01/04/2024"]), {}, "day first or month first"),
        (table([2021120200, 2021120201, 2021120202]), {}, "all spell dates"),
        (table([20211202, 20211203, 20211206]), {}, "all spell dates"),
        (table(["08:00", "22:00", "02:00"]), {}, "pass midnight"),
        (
            table(["2023-03-26 01:30", "2023-03-26 02:30", "2023-03-26 03:30"]),
            {"time_zone": "Europe/Berlin"},
            "does not exist",
        ),
        (CLEAN, {"name": "log.parquet"}, "cannot read"),
        (CLEAN, {"name": "log.xlsx"}, "cannot read"),
        (CLEAN, {"name": "log.csv.gz"}, "cannot read"),
    ],
)
def test_bad_or_ambiguous_files_are_refused_with_the_cause(read, content, settings, message):
    with pytest.raises(ValueError, match=message):
        read(content, **settings)


def test_the_decimal_mark_comes_from_other_columns_or_the_user(read):
    text = table(DATES, ["1.234", "987", "2.001"])
    assert read(text, decimal=",").rewards.tolist() == [1234, 987, 2001]
    assert read(text.replace("Price", "Price;Other").replace("987", "987;0,5")).rewards.tolist() == [1234, 987, 2001]


def test_dropped_rows_are_counted_but_blank_lines_are_not(read):
    assert read(CLEAN + "\n2024-01-17,ND\n,5\n\nTotal,7\n").dropped == 3


def test_a_row_is_named_by_its_line_after_the_file_is_gone(read, tmp_path):
    data = read(SAVED["comment"])
    (tmp_path / "log.csv").unlink()
    assert [data.place(row) for row in range(3)] == [f"line {line} of log.csv" for line in (2, 4, 5)]


def test_suspicious_but_legal_input_is_pointed_out(read):
    with pytest.raises(ValueError, match=r"date numbers. Those count days"):
        read(table([45303, 45306, 45307]), time_unit="year")
    with pytest.warns(dw.DriftwiseWarning, match="letter case"):
        read("Date,Price,id\n0,1,Oslo\n1,2,Oslo\n2,3,oslo", episode="id")


def test_episodes_terminals_and_actions(read):
    text = "t,id,x,u,done\n0,b,1,5,no\n0,NA,2,6,\n1,b,3,7,FALSE\n1,NA,,,TRUE\n2,b,4,8,0\n"
    data = read(text, time="t", state="x", reward="x*u", action="u", episode="id", terminal="done")
    np.testing.assert_array_equal(data.rewards, [12, np.nan, 5, 21, 32])
    assert (data.terminal.tolist(), data.run_starts.tolist(), data.dropped) == ([0, 1, 0, 0, 0], [0, 2], 0)


def test_other_sources(read, tmp_path):
    frame = pl.DataFrame({"Date": [datetime.fromisoformat(day) for day in DATES], "Price": PRICES})
    frame.write_parquet(tmp_path / "log.parquet")
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet("About").write("A1", "Nothing here")
        sheet = book.add_worksheet("Data")
        sheet.write("B2", "A title")
        sheet.write_row("B4", frame.columns)
        sheet.write_column("B5", frame["Date"], book.add_format({"num_format": "dd/mm/yyyy"}))
        sheet.write_column("C5", PRICES)
    (tmp_path / "part1.csv").write_text(table(DATES[:1], PRICES[:1]))
    (tmp_path / "part2.csv").write_text("Price,Date\n-2.25,2024-01-15\n3,2024-01-16")
    pandas = frame.to_pandas()
    tables = [frame, frame.lazy(), frame.to_arrow(), frame.cast({"Date": pl.Date}), pandas, pandas.astype(str)]
    tables += [
        pandas.set_index("Date").tz_localize("Asia/Tokyo"),
        pandas.convert_dtypes(),
        pd.DataFrame({"Date": DATES, "Price": PRICES}),
    ]
    for source in [*tables, *(tmp_path / name for name in ("log.parquet", "log.xlsx", "part*.csv"))]:
        assert_clean(dw.read(source, time="Date", state="Price", reward="Price", time_unit="day"))
    assert_clean(read(gzip.compress(CLEAN.encode()), "log.csv.gz"))
    assert_clean(read(CLEAN, "odd [name].csv"))


@needs_data
@pytest.mark.parametrize(
    ("name", "time", "state", "settings", "rows", "extreme"),
    [
        ("wti-daily.csv", "Date", "Price", {"time_unit": "year"}, 10226, 145.31),
        ("FRB_H15.csv", "Time Period", "RIFLGFCY10_N.B", {"time_unit": "year"}, 15505, 15.84),
        ("smard-hourly-prices.csv", "Datum von", POWER, {"time_unit": "hour"}, 17544, 936.28),
        ("acrobot_trajectory.csv", "time", "tau_con2", {}, 8416, 4.0),
    ],
)
def test_real_files_load_as_shipped(name, time, state, settings, rows, extreme):
    data = dw.read(DATA / name, time=time, state=state, reward=state, **settings)
    assert (len(data), data.states.max()) == (rows, extreme)


@needs_data
def test_a_time_zone_makes_the_hourly_prices_even():
    data = dw.read(
        DATA / "smard-hourly-prices.csv",
        time="Datum von",
        state=POWER,
        reward="1",
        time_unit="hour",
        time_zone="Europe/Berlin",
    )
    assert set(np.diff(data.times)) == {1.0}
