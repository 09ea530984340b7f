"""Dates written as text. Each spelling in a column is recognised from its first cell."""

import re
from contextlib import suppress
from typing import Literal

import numpy as np
import polars as pl

from driftwise.tables.cells.column import Column, Readings, first_row, is_text

Resolution = Literal["us", "ns"]

#: Each spelling in a column costs a pass over it, so a column of junk is given up after this many.
_MAX_SPELLINGS = 12
#: An order of day, month and year is tried on the whole column only if it fits this many evenly spaced cells.
_TRIAL_CELLS = 500
#: A wrong reading of an ordered log keeps turning back on itself. One that does so this many times as often is out.
_MORE_TURNS = 2
#: An earlier year is two digits that were taken for a whole one.
_FIRST_YEAR = 1000
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
#: Matches a cell that is trying to be a time, as a title, a unit or a footnote is not.
LOOKS_LIKE_TIME = rf"(?i)^[\s'\"=+\-−(]*([.,]?\d|inf$|({_MONTH}|mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+(\d|{_MONTH}))"
_TIME = re.compile(
    r"(?P<joint>^|[ T_])\d{1,2}:\d{2}(?P<seconds>:\d{2}(\.\d+)?)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<zone> ?(Z|[+-]\d\d(:?\d\d)?))?$"
)
_OFFSET = r":\d\d[\d.,]* ?(?i:[ap]m)? ?(?:UTC|GMT)?(?<sign>[+-])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?\W*$"
#: No zone is 13 hours behind UTC, so this is the end of a meter's interval, as in 12:45-13:00.
_NO_OFFSET = r"-(1[3-9]|2[0-4]):[0-9]{2}$"
#: A year that a count of nanoseconds may not hold. Polars would wrap it round without a word.
_FAR_YEAR = r"(^|[^.,\d])(0\d|1[0-6]|2[2-9]|[3-9]\d)\d\d[-/. ]"
_ORDERS = {"day first": "dmy", "month first": "mdy", "year first": "ymd"}


def parse_dates(column: Column, text: pl.Series, pattern: str | None) -> pl.Series:
    """The column's trimmed `text` as datetimes, in UTC if it has offsets. Refuses one that reads well in two ways."""
    fine = text.str.contains(r":\d\d[.,]\d{7}").any() and not text.str.contains(_FAR_YEAR).any()
    unit: Resolution = "ns" if fine else "us"
    readings = _readings(text, unit) if pattern is None else {pattern: _with_pattern(text, pattern, unit)}
    remedy = f" or does not match {pattern!r}" if pattern else ". Correct it, or give time_format (--time-format)"
    valid = column.complete_readings(
        text, readings, "has {cell} at {place}, which is not a time like the others" + remedy
    )
    turns = {label: _turns(dates) for label, dates in valid.items()} if len(valid) > 1 else dict.fromkeys(valid, 0)
    (label, dates), *rivals = [item for item in valid.items() if turns[item[0]] <= _MORE_TURNS * min(turns.values())]
    if dates.dtype.time_zone and (row := first_row(text.str.contains(_NO_OFFSET))) is not None:  # type: ignore[attr-defined]
        column.refuse(row, "has {cell} at {place}, which is a span. Keep only its start")
    for other, rival in rivals:
        row = first_row(dates != rival)
        if row is not None and not (other == "year first" and min(turns.values()) == 0):
            remedy = "Give time_format (--time-format), such as '%d/%m/%Y' or '%m/%d/%Y'"
            column.refuse(row, f"is ambiguous: {{cell}} at {{place}} may be {label} or {other}. {remedy}")
    return dates


def utc_offsets(cells: pl.Series) -> pl.Series:
    """How many seconds the clock on which each time was written is ahead of UTC; 0 where the cell does not say."""
    if not is_text(cells):
        return pl.zeros(len(cells), pl.Int32, eager=True)
    words = cells.cast(pl.String).str.extract_groups(_OFFSET).struct.unnest()
    hours, minutes = (words[name].cast(pl.Int32).fill_null(0) for name in ("hours", "minutes"))
    return (60 * hours + minutes) * (words["sign"] + "60").cast(pl.Int32).fill_null(0)


def _readings(text: pl.Series, unit: Resolution) -> Readings:
    """The column under each order of day, month and year that a sample of it allows, tidied only if need be."""
    sample = text.gather_every(len(text) // _TRIAL_CELLS + 1)
    if sample.str.contains(r"^\d{4}-\d\d-\d\d").all():  # Of other dates, Polars would guess that the day is first.
        with suppress(pl.exceptions.PolarsError):
            dates = text.str.to_datetime(time_unit=unit, cache=False)
            if (
                dates.to_frame().min().to_series().dt.year() >= _FIRST_YEAR
            ).all():  # Polars takes 24-01-31 for the year 24.
                return {"ISO": dates}
    few = _tidy(sample)
    fitting = [
        label for label in _ORDERS if _with_spellings(few, _ORDERS[label], unit, {}).null_count() == few.null_count()
    ]
    for tidied in (False, True) if (few == sample).all() else (True,):
        cells, known = _tidy(text) if tidied else text, Readings()
        readings = {label: _with_spellings(cells, _ORDERS[label], unit, known) for label in fitting or _ORDERS}
        if any(dates.null_count() == text.null_count() for dates in readings.values()):
            break
    return readings


def _turns(dates: pl.Series) -> int:
    """How many steps go against the direction of most."""
    steps = np.diff(dates.drop_nulls().to_physical().to_numpy())
    return int(min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)))


def _tidy(text: pl.Series) -> pl.Series:
    """Remove what carries no information: weekdays, ordinals, commas, and the long forms of names."""
    text = (
        text.str.replace_all(r"^['=]|\"", "")
        .str.replace(_WEEKDAY, "")
        .str.replace(r"(:\d\d),(\d)", "${1}.${2}")
        .str.replace_all(r"(?i)(\d)(st|nd|rd|th)\b", "${1}")
        .str.replace(rf"(?i)({_MONTH})[a-z]*\.?", "${1}")
        .str.replace_all(r"[,\s]+(at )?", " ")
        .str.replace(r" ?(UTC|GMT)([+-].*)$", "${2}")
        .str.replace(r" ?(UTC|GMT)$", "Z")
    )
    for quarter in range(4):
        text = text.str.replace(rf"^(\d{{4}})[- ]?[Qq]{quarter + 1}$", f"${{1}}-{3 * quarter + 1:02}")
    return text


def _with_spellings(text: pl.Series, order: str, unit: Resolution, known: Readings) -> pl.Series:
    """Datetimes, or null where no spelling fits. `known` keeps what each pattern gave, as orders may share one."""
    dates = pl.Series(dtype=pl.Datetime(unit)).extend_constant(None, len(text))
    for _ in range(_MAX_SPELLINGS):
        row = first_row(dates.is_null() & text.is_not_null())
        pattern = None if row is None else _spelling(text[row], order)
        if row is None or pattern is None:
            break
        more = known[pattern] = known[pattern] if pattern in known else _with_pattern(text, pattern, unit)
        fresh = dates.null_count() == len(dates)
        if more[row] is None or not (fresh or more.dtype == dates.dtype):
            break
        dates = more if fresh else dates.fill_null(more)
    return dates


def _spelling(cell: str, order: str) -> str | None:
    """The strftime pattern of one cell, given the order of day, month and year where the cell does not show it."""
    clock, date = "", cell
    if time := _TIME.search(cell):
        date = cell[: time.start()]
        clock = time["joint"] + ("%I" if time["half"] else "%H") + ":%M" + (":%S%.f" if time["seconds"] else "")
        clock += (" %p" if time["half"] else "") + ("%#z" if time["zone"] else "")
    if not date:
        return clock
    if re.fullmatch(r"\d{8}(T\d{6}Z?)?", date):
        return "%Y%m%d" + ("T%H%M%S" + date[15:] if "T" in date else "") + clock
    tokens = re.split(r"([-/. ]+)", date.removesuffix("."))
    words, joints = tokens[::2], tokens[1::2]
    if len(words) not in (2, 3):
        return None
    if len(words) == 2:
        if 4 not in map(len, words) or joints == ["."]:
            return None
        order = "ym" if len(words[0]) == 4 else "my"
    elif len(words[0]) == 4:
        order = "ymd"
    elif words[0].isalpha():
        order = "mdy"
    elif words[1].isalpha() or (joints[0].startswith(".") and order == "mdy"):
        order = "dmy"  # Dotted dates do not put the month first.
    fields = [
        {"d": "%d", "m": "%b" if word.isalpha() else "%m", "y": "%Y" if len(word) == 4 else "%y"}[role]
        for word, role in zip(words, order, strict=True)
    ]
    return "".join(f + j for f, j in zip(fields, [*joints, "." * date.endswith(".")], strict=True)) + clock


def _with_pattern(text: pl.Series, pattern: str, unit: Resolution) -> pl.Series:
    """Datetimes, or null where the pattern does not fit. Polars needs a year, a day and minutes, so any are added."""
    pattern = pattern.replace(".%f", "%.f")
    if "%H" in pattern and "%M" not in pattern:
        text, pattern = text + " 00", pattern + " %M"
    if not re.search("%[YyFDcsG+]", pattern):
        text, pattern = "1970 " + text, "%Y " + pattern
        if not re.search("%[dej]", pattern):
            text, pattern = "001 " + text, "%j " + pattern
    try:
        dates = text.str.to_datetime(pattern, time_unit=unit, strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"time_format is not a usable strftime pattern: {str(error).splitlines()[0]}") from None
    if "%y" in pattern:
        return _one_century(dates)
    return dates.zip_with(dates.dt.year() >= _FIRST_YEAR, dates.clear(len(dates)))  # %Y also swallows two-digit years.


def _one_century(dates: pl.Series) -> pl.Series:
    """Place two-digit years so that they span the least time: 62 to 24 is 1962 to 2024."""
    years = np.unique(dates.dt.year().drop_nulls().to_numpy())
    if len(years) < 2 or np.diff(years).max() <= years[0] + 100 - years[-1]:
        return dates
    return dates.zip_with(dates.dt.year() <= years[np.argmax(np.diff(years))], dates.dt.offset_by("-100y"))
