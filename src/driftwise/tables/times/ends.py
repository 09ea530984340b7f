"""When observation stopped, as a time on the log's clock."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl

from driftwise.core.arrays import Floats
from driftwise.core.units import SECONDS, unit_for_dates
from driftwise.tables.cells.column import Column, is_text, text_cells
from driftwise.tables.cells.numbers import parse_numbers
from driftwise.tables.request import Request
from driftwise.tables.times.clock import Clock
from driftwise.tables.times.stamps import EXACT, TICKS_PER_SECOND, kind_of, parse_stamps


def parse_ends(column: Column, time_format: str | None, alone: bool) -> pl.Series:
    """A column that `end` uses. If it stands `alone` it is a time; in a formula it may be any number."""
    cells = text_cells(column.cells) if is_text(column.cells) else column.cells
    if not (cells.fill_nan(None) if cells.dtype.is_float() else cells).count():
        return pl.Series([None]).new_from_index(0, len(cells))
    if not (alone or cells.dtype.is_temporal()):
        with suppress(ValueError):
            return pl.Series(parse_numbers(column))
    # The end is often a plain date, where the rows have times of day too.
    with suppress(ValueError):
        return parse_stamps(column, time_format)
    return parse_stamps(column, None)


def one_end(request: Request) -> pl.Series:
    """The end that was given for all the episodes, as one stamp."""
    end = request.end
    if isinstance(end, str) and re.match(r"\d{4}-\d\d-\d\d", end):
        with suppress(ValueError):
            end = datetime.fromisoformat(end)
    if isinstance(end, np.datetime64 | np.timedelta64):
        end = end.astype(f"{end.dtype.kind}8[us]").item()
    cell = pl.Series([end])
    # One cell cannot show whether a comma in it is the decimal mark.
    if cell.dtype == pl.Object or end is None or end != end or re.fullmatch(r"-?inf|[-+\d. ]*,[\d., ]*", str(end)):
        raise ValueError(f"end must be a column, a formula, or one finite time for all; got {request.end!r}")
    return parse_ends(Column(cell, "end", lambda _: "the argument end", ".", lambda: "."), request.time_format, True)


def end_times(ends: pl.Series, clock: Clock, request: Request) -> Floats:
    """Stamps of ends, as times on the clock."""
    kind = clock.earliest.dtype
    if ends.dtype == pl.Null:
        return np.full(len(ends), np.nan)
    if kind_of(ends.dtype, zone=False) != kind_of(kind, zone=False):
        raise ValueError(
            f"end gives {kind_of(ends.dtype)}, but column {request.time!r} holds {kind_of(kind)}. It must be a "
            "time on the same clock. For a duration in the unit of time, add it to a start, as in 'start + duration'"
        )
    if not ends.dtype.is_temporal():
        return (ends.cast(EXACT, strict=False) - clock.origin if clock.origin else ends).cast(pl.Float64).to_numpy()
    if isinstance(ends.dtype, pl.Datetime) and isinstance(kind, pl.Datetime):
        if ends.dtype.time_zone and not kind.time_zone:
            raise ValueError(f"end has a time zone, but column {request.time!r} has none. Give time_zone (--time-zone)")
        if kind.time_zone and not ends.dtype.time_zone:
            ends = ends.dt.replace_time_zone(kind.time_zone, ambiguous="latest", non_existent="null")
    return in_unit(ends, request.time_unit, since=clock.earliest)


def in_unit(stamps: pl.Series, unit: str | None, since: pl.Series | None = None) -> Floats:
    """Durations, or the time to each stamp `since` another, however far apart they are."""
    seconds, nanoseconds = _split(stamps) - (0 if since is None else _split(since))
    return (1e9 * seconds + nanoseconds) / round(1e9 * SECONDS[unit_for_dates(unit)])


def _split(stamps: pl.Series) -> Floats:
    """Whole seconds and nanoseconds, (2, n). Floats hold each exactly for any date, as a count of ticks would not."""
    assert isinstance(stamps.dtype, pl.Datetime | pl.Duration)
    ticks, second = stamps.to_physical(), TICKS_PER_SECOND[stamps.dtype.time_unit]
    return np.array([(ticks // second).to_numpy(), (ticks % second * (10**9 // second)).to_numpy()], float)
