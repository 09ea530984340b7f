"""A column as timestamps: datetimes, durations or numbers, losing no digit that tells two rows apart."""

import re
from contextlib import suppress

import numpy as np
import polars as pl

from driftwise.logs.inputs import DATE_NUMBERS, like_date_numbers
from driftwise.tables.cells.column import SAMPLE_CELLS, Column, is_text, text_cells
from driftwise.tables.cells.numbers import EXACT_ABOVE, parse_numbers
from driftwise.tables.request import Request
from driftwise.tables.times.dates import parse_dates
from driftwise.tables.times.hours import ELAPSED, elapsed_hours

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
#: The values of `time_format` that say what plain numbers are.
NUMBER_FORMATS = ("spreadsheet", "number")
#: Holds any 64-bit whole number, with decimals down to a picosecond.
EXACT = pl.Decimal(38, 12)

#: A little less than 64 bits hold.
_MOST_TICKS = 9e18
#: Within this many seconds of 1970, which is 146 years, the difference of two stamps in nanoseconds fits in 64 bits.
_NANOSECOND_REACH = 2**62 / 1e9
#: Two readings of a number agree to within this factor unless one took a group mark for the decimal one.
_SAME_READING = 1.001
_NUMBER_LIKE = r"^[^/:A-DF-Za-df-z]*$"
#: The dates that numbers of each length may spell, and the years in which that is taken for more than chance.
_SPELLED = {8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
_SPELLED_YEARS = (1800, 2200)
_SPREADSHEET_1970 = 25_569
#: Where a column's name speaks of dates, a spreadsheet's numbers for 1927 to 2119 are suspected.
_NAMED_DATE_NUMBERS = (10_000, 80_000)
_SHORT_UNITS = {"second": "s|sec", "minute": "min", "hour": "h|hr", "millisecond": "ms", "microsecond": "us|µs"}


def parse_stamps(column: Column, time_format: str | None) -> pl.Series:
    """Datetimes and durations are in nanoseconds where they fit, as Polars joins files at the coarser resolution."""
    stamps = _stamps(column, time_format)
    if not isinstance(stamps.dtype, pl.Datetime | pl.Duration):
        return stamps
    unit, ticks = stamps.dtype.time_unit, stamps.to_physical()
    near = _largest(ticks) / TICKS_PER_SECOND[unit] < _NANOSECOND_REACH
    return stamps.dt.cast_time_unit("ns" if near or (unit == "ns" and (ticks % 1000 != 0).any()) else "us")


def _stamps(column: Column, form: str | None) -> pl.Series:
    cells = column.cells
    if cells.dtype == pl.Time:
        return cells.to_physical().cast(pl.Datetime("ns"))
    if cells.dtype.is_temporal():
        return cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells
    if form == "spreadsheet":  # A date number holds nothing finer than a millisecond.
        ticks = pl.Series((parse_numbers(column) - _SPREADSHEET_1970) * 86_400_000, nan_to_null=True).round()
        return ticks.cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
    if form is not None and form.startswith("epoch"):
        return _since_1970(_exact_numbers(column), column.name, form)
    if form not in (None, "number"):
        return parse_dates(column, text_cells(cells).str.replace(r"^(\d+)\.0$", "${1}"), form)
    if is_text(cells) and _looks_dated(sample := text_cells(cells.drop_nulls().head(SAMPLE_CELLS)).drop_nulls()):
        text = text_cells(cells)
        elapsed = elapsed_hours(text) if sample.str.contains(ELAPSED).all() else None
        return parse_dates(column, text, None) if elapsed is None else elapsed
    stamps = _exact_numbers(column)
    # The first rows nearly always show that they are not dates.
    if _spelled_pattern(column, stamps.drop_nulls().head(SAMPLE_CELLS)) and (
        pattern := _spelled_pattern(column, stamps)
    ):
        raise ValueError(
            f"column {column.name!r} holds numbers such as {int(stamps.drop_nulls()[0])} that all spell dates. Give "
            f"time_format (--time-format): {pattern!r} if they are dates, or 'epoch-s' if seconds"
        )
    return stamps


def _looks_dated(sample: pl.Series) -> bool:
    """Whether most cells are written as no number is."""
    return 2 * (~sample.str.contains(_NUMBER_LIKE) | sample.str.contains(r"\d-\d|^\d\d?\. ?\d\d?\.")).sum() > len(
        sample
    )


def _since_1970(counts: pl.Series, name: str, form: str) -> pl.Series:
    scale = 10**9 // TICKS_PER_SECOND[form.removeprefix("epoch-")]
    if _largest(counts) * scale > _MOST_TICKS:
        raise ValueError(f"column {name!r} reaches {_largest(counts):.3g}, which is too large for {form}")
    if counts.dtype.is_integer():
        return (counts * scale).cast(pl.Datetime("ns", "UTC"))
    whole = counts.floor()
    ticks = whole.cast(pl.Int64) * scale + ((counts - whole) * scale).round().cast(pl.Int64)
    return ticks.cast(pl.Datetime("ns", "UTC"))


def _largest(stamps: pl.Series) -> float:
    return max(abs(float(end or 0)) for end in (stamps.min(), stamps.max()))  # type: ignore[arg-type]


def _exact_numbers(column: Column) -> pl.Series:
    """Floats; or integers or decimals, where the cells are large enough for a float to lose their last digits."""
    cells = column.cells
    if cells.dtype.is_integer() and EXACT_ABOVE < _largest(cells) < _MOST_TICKS:
        return cells.cast(pl.Int64)
    floats = parse_numbers(column)
    stamps = pl.Series(floats, nan_to_null=bool(np.isnan(floats).any()))
    if cells.dtype.is_float() or not EXACT_ABOVE < _largest(stamps) < _MOST_TICKS:
        return stamps
    exact = (text_cells(cells) if is_text(cells) else cells).cast(EXACT, strict=False)
    alike = (exact.cast(pl.Float64) / stamps).is_between(1 / _SAME_READING, _SAME_READING).all()
    return exact if alike and exact.null_count() == stamps.null_count() else stamps


def _spelled_pattern(column: Column, stamps: pl.Series) -> str | None:
    """The strftime pattern of the dates that all these numbers spell, as 20240131 does."""
    values = stamps.drop_nulls().cast(pl.Float64)
    patterns = _SPELLED.get(len(str(int(values[0]))), []) if len(values) else []
    # A date that starts with a day or a month may have lost a leading zero.
    if not patterns or not (values.is_between(1e6, 1e14) & (values == values.floor())).all():
        return None
    digits = values.cast(pl.Int64).cast(pl.String).str.zfill(8)
    for pattern in patterns:
        with suppress(ValueError):
            if parse_dates(column._replace(place=str), digits, pattern).dt.year().is_between(*_SPELLED_YEARS).all():
                return pattern
    return None


def dates_with_times(dates: Column, times: Column, time_format: str | None) -> pl.Series:
    """The stamps of a date column and a time-of-day column. A day may end at 24:00, as meters have it."""
    days, hours = dates.cells, times.cells
    if hours.dtype == pl.Duration or time_format == "spreadsheet":
        days = parse_stamps(dates, time_format)
    if hours.dtype == pl.Duration and isinstance(days.dtype, pl.Datetime):
        return days + hours.dt.cast_time_unit(days.dtype.time_unit)
    days = days.dt.to_string("%Y-%m-%d") if days.dtype.is_temporal() else text_cells(days)
    clock = "iso" if hours.dtype == pl.Duration else "%H:%M:%S%.f"
    hours = hours.dt.to_string(clock) if hours.dtype.is_temporal() else text_cells(hours)
    midnight = hours.str.contains(r"^24(:00)*$").fill_null(False)
    text = days.str.replace(r"[ T]00:00(:00)?$", "") + " " + hours.str.replace(r"^24((:00)*)$", "00${1}")
    pattern = None if time_format in NUMBER_FORMATS else time_format
    if (pattern or "").startswith("epoch") or not (pattern or _looks_dated(text.drop_nulls().head(SAMPLE_CELLS))):
        raise ValueError(
            f"columns {dates.name!r} and {times.name!r} must hold a date and a time of day. "
            "Give time_format (--time-format) for the two with a space between, such as '%Y%m%d %H'"
        )
    stamps = parse_stamps(dates._replace(cells=text, name=f"{dates.name} and {times.name}"), pattern)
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


def kind_of(dtype: pl.DataType, zone: bool = True) -> str:
    """What a column of stamps holds, in words."""
    where = f" in the zone {dtype.time_zone}" if zone and isinstance(dtype, pl.Datetime) and dtype.time_zone else ""
    return "durations" if dtype == pl.Duration else f"dates{where}" if dtype.is_temporal() else "plain numbers"
