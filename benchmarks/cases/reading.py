import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook

import driftwise as dw
from cases.inputs import log, table

SIZES = (100_000, 1_000_000)
COLUMNS = {"time": "t", "state": "x", "reward": "r"}
DATED = COLUMNS | {"time": "when", "time_unit": "minute"}


def text(settings, columns=COLUMNS, **parsing):
    def prepare(rows, folder):
        table(rows).write_csv(path := folder / "log.csv", **settings)
        options = {key: value for key, value in settings.items() if key != "datetime_format"}
        frame = pl.scan_csv(path, **options).select(columns["time"], "x", "r")
        frame = frame.with_columns(pl.col("when").str.to_datetime(**parsing, cache=False)) if parsing else frame
        return lambda: dw.read(path, **columns), frame.collect

    return prepare


def parquet(rows, folder):
    table(rows).write_parquet(path := folder / "log.parquet")
    return lambda: dw.read(path, **DATED), lambda: pl.read_parquet(path, columns=["when", "x", "r"])


def workbook(rows, folder):
    table(rows).write_excel(path := folder / "log.xlsx")
    return lambda: dw.read(path, **COLUMNS), lambda: CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()


def pandas(rows, _):
    frame = table(rows).to_pandas()
    return lambda: dw.read(frame, **DATED), lambda: frame[["when", "x", "r"]].copy().notna().all()


def formulas(rows, _):
    frame, x = table(rows), pl.col("x")
    average = x.ewm_mean_by("when", half_life="30s")
    columns = {"time": "t", "state": ["x - lag(x, 2)", "ewma(x, 0.5)"], "reward": "max(x - 0.2, 0) - exp(-a^2)"}
    peer = frame.lazy().select(u=x - x.shift(2), v=average, r=(x - 0.2).clip(0) - (-(pl.col("a") ** 2)).exp())
    return lambda: dw.read(frame, **columns), peer.drop_nulls().collect


def episodes(rows, _):
    frame = table(rows).with_columns(e=pl.format("unit {}", pl.int_range(pl.len()) % 300))
    return lambda: dw.read(frame, episode="e", **COLUMNS), lambda: frame.select("e", "t", "x", "r").sort("e", "t")


def arrays(rows, _):
    data = log(rows, 3)
    columns = data.times, data.states, data.rewards
    return lambda: dw.Trajectories(*columns), lambda: [np.isfinite(column).all() for column in columns]


def scanned(rows, folder):
    table(rows).write_parquet(path := folder / "log.parquet")
    calls = [lambda kind=kind: dw.evaluate(kind(path, **COLUMNS), discount_rate=1.7) for kind in (dw.scan, dw.read)]
    return tuple(calls)


GERMAN = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M:%S%.3f"}
CASES = [
    ("read CSV", SIZES, "Polars", text({})),
    ("read CSV, ISO dates", SIZES, "Polars, told the format", text({}, DATED, format="%Y-%m-%dT%H:%M:%S%.f")),
    ("read CSV, German", SIZES, "Polars, told the format", text(GERMAN, DATED, format=GERMAN["datetime_format"])),
    ("read Parquet", SIZES, "Polars", parquet),
    ("read xlsx", (5000, 50_000), "calamine", workbook),
    ("read pandas", SIZES, "a copy and a test for NaN", pandas),
    ("read with formulas", SIZES, "Polars expressions", formulas),
    ("read interleaved episodes", SIZES, "Polars' sort", episodes),
    ("Trajectories", SIZES, "a test for NaN", arrays),
    ("scan and evaluate", (300_000, 3_000_000), "read and evaluate", scanned),
]
