"""The columns that hold times: the clock, which may be in two columns, and the end of observation."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from driftwise.core.arrays import Floats
from driftwise.core.units import SECONDS, unit_for_dates
from driftwise.logs.inputs import DATE_NUMBERS, like_date_numbers
from driftwise.tables.clock import Clock, parse_stamps
from driftwise.tables.numerals import Place
from driftwise.tables.request import Request
from driftwise.tables.table import is_text, text_cells

#: The values of `time_format` that say what plain numbers are.
NUMBER_FORMATS = ("spreadsheet", "number")
#: Where a column's name speaks of dates, those from 1927 to 2119 are suspected.
_NAMED_DATE_NUMBERS = (10_000, 80_000)
_SPREADSHEET_1970 = 25_569
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}
_SHORT_UNITS = {"second": "s|sec", "minute": "min", "hour": "h|hr", "millisecond": "ms", "microsecond": "us|µs"}


def stamps_of(cells: pl.Series, name: str, place: Place, form: str | None, numbers: Callable[[], Floats]) -> pl.Series:
    """A column as dates, durations or numbers. `form` is the user's `time_format`."""
    if form == "spreadsheet" and not cells.dtype.is_temporal():
        # A date number holds nothing finer than a millisecond.
        ticks = pl.Series((numbers() - _SPREADSHEET_1970) * 86_400_000, nan_to_null=True).round()
        cells = ticks.cast(pl.Int64, strict=False).cast(pl.Datetime("ms")).dt.cast_time_unit("us")
    return parse_stamps(cells, name, place, None if form in NUMBER_FORMATS else form, numbers)


def dates_with_times(
    dates: pl.Series, times: pl.Series, request: Request, place: Place, numbers: Callable[[], Floats]
) -> pl.Series:
    """The stamps of a date column and a time-of-day column. A day may end at 24:00, as meters have it."""
    if times.dtype == pl.Duration:
        days = stamps_of(dates, request.time, place, request.time_format, numbers)
        if isinstance(days.dtype, pl.Datetime):
            return days + times.dt.cast_time_unit(days.dtype.time_unit)
        times = times.dt.to_string("iso")
    if request.time_format == "spreadsheet":
        dates = stamps_of(dates, request.time, place, "spreadsheet", numbers)
    days = dates.dt.to_string("%Y-%m-%d") if dates.dtype.is_temporal() else text_cells(dates)
    hours = times.dt.to_string("%H:%M:%S%.f") if times.dtype.is_temporal() else text_cells(times)
    midnight = hours.str.contains(r"^24(:00)*$").fill_null(False)
    hours = hours.str.replace(r"^24((:00)*)$", "00${1}")
    text = days.str.replace(r"[ T]00:00(:00)?$", "") + " " + hours
    form = None if request.time_format in NUMBER_FORMATS else request.time_format
    stamps = parse_stamps(text, f"{request.time} and {request.time_of_day}", place, form, numbers)
    if not isinstance(stamps.dtype, pl.Datetime):
        raise ValueError(
            f"columns {request.time!r} and {request.time_of_day!r} must hold a date and a time of day. "
            "Give time_format (--time-format) for the two with a space between, such as '%Y%m%d %H'"
        )
    return stamps.dt.offset_by("1d").zip_with(midnight, stamps) if midnight.any() else stamps


def refuse_date_numbers(request: Request, stamps: pl.Series) -> None:
    """Refuse times that look like a spreadsheet's date numbers, which are days, but are taken in another unit."""
    unit, name = request.time_unit, request.time.lower()
    if not stamps.dtype.is_numeric() or unit in (None, "day") or request.time_format == "number":
        return
    ends = np.array([stamps.min(), stamps.max()], float)
    unit_named = re.search(rf"(?<![a-z])({unit}|{_SHORT_UNITS.get(str(unit), unit)})s?(?![a-z])", name)
    if like_date_numbers(ends, _NAMED_DATE_NUMBERS if "dat" in name else DATE_NUMBERS) and not unit_named:
        raise ValueError(
            f"column {request.time!r} holds numbers such as {ends[0]:g}, which look like a spreadsheet's date numbers. "
            f"Those count days, and would be taken as {unit}s. Give time_format (--time-format): 'spreadsheet' if they "
            f"are dates, or 'number' if they do count {unit}s"
        )


def end_cells(
    cells: pl.Series, name: str, place: Place, request: Request, numbers: Callable[[], Floats], alone: bool
) -> pl.Series:
    """A column that `end` uses. If it stands `alone` it is a time; in a formula it may be any number."""
    if (
        text_cells(cells) if is_text(cells) else cells.fill_nan(None) if cells.dtype.is_float() else cells
    ).count() == 0:
        return pl.Series([None]).new_from_index(0, len(cells))
    if not (alone or cells.dtype.is_temporal()):
        with suppress(ValueError):
            return pl.Series(numbers())
    # The end is often a plain date, where the rows have times of day too.
    with suppress(ValueError):
        return stamps_of(cells, name, place, request.time_format, numbers)
    return stamps_of(cells, name, place, None, numbers)


def one_end(request: Request) -> pl.Series:
    """The end that was given for all the episodes, as one stamp."""
    end: Any = request.end
    if isinstance(end, str) and re.match(r"\d{4}-\d\d-\d\d", end):
        with suppress(ValueError):
            end = datetime.fromisoformat(end)
    if isinstance(end, np.datetime64 | np.timedelta64):
        end = end.astype(f"{end.dtype.kind}8[us]").item()
    cell, refusal = (
        pl.Series([end]),
        f"end must be a column, a formula, or one finite time for all; got {request.end!r}",
    )
    if cell.dtype == pl.Object or end is None or end != end:
        raise ValueError(refusal)

    def number() -> Floats:
        value = cell.cast(pl.Float64, strict=False).to_numpy()
        if not np.isfinite(value).all():
            raise ValueError(refusal)
        return value

    return end_cells(cell, "end", lambda _: "the argument end", request, number, alone=True)


def end_times(ends: pl.Series, stamps: pl.Series, clock: Clock, request: Request) -> Floats:
    """Stamps of ends, as times on the clock of a log that has these `stamps`."""
    if ends.dtype == pl.Null:
        return np.full(len(ends), np.nan)
    if kind_of(ends.dtype, zone=False) != kind_of(stamps.dtype, zone=False):
        raise ValueError(
            f"end gives {kind_of(ends.dtype)}, but column {request.time!r} holds {kind_of(stamps.dtype)}. It must be a "
            "time on the same clock. For a duration in the unit of time, add it to a start, as in 'start + duration'"
        )
    if not ends.dtype.is_temporal():
        exact = ends.cast(pl.Decimal(38, 12), strict=False) - clock.origin if clock.origin else ends
        return exact.cast(pl.Float64).to_numpy()
    if isinstance(ends.dtype, pl.Datetime) and isinstance(stamps.dtype, pl.Datetime):
        if ends.dtype.time_zone and not stamps.dtype.time_zone:
            raise ValueError(f"end has a time zone, but column {request.time!r} has none. Give time_zone (--time-zone)")
        if stamps.dtype.time_zone and not ends.dtype.time_zone:
            ends = ends.dt.replace_time_zone(stamps.dtype.time_zone, ambiguous="latest", non_existent="null")
    return _in_unit(_split(ends) - _split(clock.earliest), request)


def lengths(durations: pl.Series, request: Request) -> Floats:
    return _in_unit(_split(durations), request)


def _split(stamps: pl.Series) -> Floats:
    """Whole seconds and nanoseconds, (2, n). Floats hold each exactly for any date, as a count of ticks would not."""
    assert isinstance(stamps.dtype, pl.Datetime | pl.Duration)
    ticks, tick = stamps.to_physical(), _NANOSECONDS[stamps.dtype.time_unit]
    return np.array([(ticks // (10**9 // tick)).to_numpy(), (ticks % (10**9 // tick) * tick).to_numpy()], float)


def _in_unit(split: Floats, request: Request) -> Floats:
    return (1e9 * split[0] + split[1]) / round(1e9 * SECONDS[unit_for_dates(request.time_unit)])


def kind_of(dtype: pl.DataType, zone: bool = True) -> str:
    """What a column of stamps holds, in words."""
    where = f" in the zone {dtype.time_zone}" if zone and isinstance(dtype, pl.Datetime) and dtype.time_zone else ""
    return "durations" if dtype == pl.Duration else f"dates{where}" if dtype.is_temporal() else "plain numbers"
