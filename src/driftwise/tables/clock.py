"""A time column as numbers in the user's unit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from driftwise.core.arrays import Array, Floats
from driftwise.core.units import SECONDS, unit_for_dates
from driftwise.tables.dates import parse_dates
from driftwise.tables.hours import ELAPSED, elapsed_hours, past_midnight
from driftwise.tables.numerals import Place
from driftwise.tables.table import first_row, is_text, text_cells

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DATE_NUMBERS = {8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
_NUMBER_LIKE = r"^[^/:A-DF-Za-df-z]*$"
_MONDAY = 4 * 86_400  # The first one after 1970-01-01, so that weekly cycles start on it.
#: Within this many seconds of 1970, which is 146 years, the difference of two stamps in nanoseconds fits in 64 bits.
_NANOSECOND_REACH = 2**62 / 1e9


def parse_stamps(
    cells: pl.Series, name: str, place: Place, time_format: str | None, numbers: Callable[[], Floats]
) -> pl.Series:
    """The column as datetimes, durations or numbers, losing no digit that tells two rows apart."""
    stamps = _stamps(cells, name, place, time_format, numbers)
    return _finest(stamps) if stamps.dtype.is_temporal() else stamps


def _finest(stamps: pl.Series) -> pl.Series:
    """In nanoseconds, because Polars joins files at the coarser of their resolutions.

    Stamps too far from 1970 for that are in microseconds, unless they have finer digits.
    """
    assert isinstance(stamps.dtype, pl.Datetime | pl.Duration)
    unit, ticks = stamps.dtype.time_unit, stamps.to_physical()
    near = _largest(ticks) / _TICKS_PER_SECOND[unit] < _NANOSECOND_REACH
    return stamps.dt.cast_time_unit("ns" if near or (unit == "ns" and (ticks % 1000 != 0).any()) else "us")


def _stamps(
    cells: pl.Series, name: str, place: Place, time_format: str | None, numbers: Callable[[], Floats]
) -> pl.Series:
    epoch = time_format is not None and time_format.startswith("epoch")
    if epoch and str(time_format).removeprefix("epoch-") not in _TICKS_PER_SECOND:
        raise ValueError(f"time_format must be epoch-s, epoch-ms, epoch-us or epoch-ns; got {time_format!r}")
    if cells.dtype == pl.Time:
        return cells.to_physical().cast(pl.Datetime("ns"))
    if cells.dtype.is_temporal():
        return cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells
    if time_format is not None and not epoch:
        text = text_cells(cells).str.replace(r"^(\d+)\.0$", "${1}")
        return parse_dates(text, name, place, time_format)
    if is_text(cells):
        sample = text_cells(cells.drop_nulls().head(200)).drop_nulls()
        dated = ~sample.str.contains(_NUMBER_LIKE) | sample.str.contains(r"\d-\d|^\d\d?\. ?\d\d?\.")
        if not epoch and 2 * dated.sum() > len(sample):
            text = text_cells(cells)
            elapsed = elapsed_hours(text) if sample.str.contains(ELAPSED).all() else None
            return parse_dates(text, name, place, None) if elapsed is None else elapsed
    stamps = _exact_numbers(cells, numbers)
    if epoch:
        largest = _largest(stamps)
        scale = 10**9 // _TICKS_PER_SECOND[str(time_format).removeprefix("epoch-")]
        if largest * scale > 9e18:
            raise ValueError(f"column {name!r} reaches {largest:.3g}, which is too large for {time_format}")
        if stamps.dtype.is_integer():
            return (stamps * scale).cast(pl.Datetime("ns", "UTC"))
        whole = stamps.floor()
        ticks = whole.cast(pl.Int64) * scale + ((stamps - whole) * scale).round().cast(pl.Int64)
        return ticks.cast(pl.Datetime("ns", "UTC"))
    _refuse_dates_as_numbers(stamps, name)
    return stamps


def _largest(stamps: pl.Series) -> float:
    return max(abs(float(end or 0)) for end in (stamps.min(), stamps.max()))  # type: ignore[arg-type]


def _exact_numbers(cells: pl.Series, numbers: Callable[[], Floats]) -> pl.Series:
    """Floats; or integers or decimals, where the cells are large enough for a float to lose their last digits."""
    if cells.dtype.is_integer() and 1e6 < _largest(cells) < 9e18:
        return cells.cast(pl.Int64)
    floats = numbers()
    stamps = pl.Series(floats, nan_to_null=bool(np.isnan(floats).any()))
    if cells.dtype.is_float() or not 1e6 < np.nanmax(np.abs(floats), initial=0) < 9e18:
        return stamps
    exact = (text_cells(cells) if is_text(cells) else cells).cast(pl.Decimal(38, 12), strict=False)
    alike = (
        exact.null_count() == stamps.null_count() and (exact.cast(pl.Float64) / stamps).is_between(0.999, 1.001).all()
    )
    return exact if alike else stamps


def _refuse_dates_as_numbers(stamps: pl.Series, name: str) -> None:
    """The first rows nearly always settle it."""
    if all(_date_pattern(part) for part in (stamps.drop_nulls().head(200), stamps)):
        raise ValueError(
            f"column {name!r} holds numbers such as {int(stamps.drop_nulls()[0])} that all spell dates. Give "
            f"time_format (--time-format): {_date_pattern(stamps)!r} if they are dates, or 'epoch-s' if seconds"
        )


def _date_pattern(stamps: pl.Series) -> str | None:
    values = stamps.drop_nulls().cast(pl.Float64)
    if (
        values.is_empty()
        or not 1e7 <= values[0] < 1e14
        or not values.is_between(1e6, 1e14).all()
        or (values != values.floor()).any()
    ):
        return None
    digits = values.cast(pl.Int64).cast(pl.String).str.zfill(8)
    for pattern in _DATE_NUMBERS.get(len(digits[0]), []):
        try:
            years = parse_dates(digits, "", str, pattern).dt.year()
        except ValueError:
            continue
        if years.is_between(1800, 2200).all():
            return pattern
    return None


def zoned(stamps: pl.Series, zone: str | None, episodes: Array | None, place: Place) -> pl.Series:
    """Dates in the user's zone, if there is one, and times of day carried past midnight."""
    if not isinstance(stamps.dtype, pl.Datetime):
        return stamps
    stamps = past_midnight(stamps, episodes, place)
    return stamps if zone is None else _localised(stamps, zone, episodes, place)


@dataclass(frozen=True)
class Clock:
    """How stamps become times. Dates count from the earliest one. So do numbers with more digits than a float holds."""

    #: One stamp, of the type that they all take.
    earliest: pl.Series
    #: Whether the stamps are all whole numbers, and whether floats hold them exactly.
    whole: bool
    fits: bool

    @classmethod
    def of(cls, stamps: pl.Series) -> "Clock":
        earliest, whole, fits = stamps.to_frame().min().to_series(), False, True
        if stamps.dtype.is_integer():
            whole, fits = not stamps.has_nulls(), stamps.is_between(-(2**53), 2**53).all()
        elif stamps.dtype.is_decimal():
            whole = not stamps.has_nulls() and (stamps == stamps.floor()).all()
            fits = (stamps.cast(pl.Float64).cast(pl.String).cast(stamps.dtype) == stamps).all()
        return cls(earliest, bool(whole), bool(fits))

    @classmethod
    def shared(cls, clocks: Sequence["Clock"]) -> "Clock":
        """The clock that all their stamps would have together."""
        earliest = pl.concat([clock.earliest.to_frame() for clock in clocks], how="vertical_relaxed").min().to_series()
        return cls(earliest, all(clock.whole for clock in clocks), all(clock.fits for clock in clocks))

    @property
    def origin(self) -> Any:
        """The date or number that times count from."""
        if self.earliest.dtype.is_temporal():
            return self.earliest[0]
        return 0 if self.whole or self.fits or self.earliest.dtype.is_float() else self.earliest.floor()[0]

    def times(self, stamps: pl.Series, unit: str | None) -> Array:
        """In `unit`, with NaN where missing."""
        stamps = stamps.cast(self.earliest.dtype)
        if stamps.dtype.is_temporal():
            return (stamps.to_physical() - self.earliest.to_physical()).to_numpy() / self._ticks(unit)
        return (stamps - self.origin if self.origin else stamps).cast(pl.Int64 if self.whole else pl.Float64).to_numpy()

    def calendar(self, stamps: pl.Series, unit: str | None, offsets: pl.Series | None = None) -> Array:
        """The local clock, in `unit`. `offsets` are the `utc_offsets` of stamps that are in UTC."""
        stamps = stamps.cast(self.earliest.dtype)
        if not stamps.dtype.is_temporal():
            return stamps.cast(pl.Float64).to_numpy()
        if stamps.dtype == pl.Duration:
            return stamps.to_physical().to_numpy() / self._ticks(unit)
        shift = -_MONDAY if offsets is None else offsets.cast(pl.Int64) - _MONDAY
        local = stamps.dt.replace_time_zone(None).to_physical() + shift * int(self._ticks("second"))
        return local.to_numpy() / self._ticks(unit)

    def _ticks(self, unit: str | None) -> float:
        assert isinstance(self.earliest.dtype, pl.Datetime | pl.Duration)
        return float(_TICKS_PER_SECOND[self.earliest.dtype.time_unit] * SECONDS[unit_for_dates(unit)])


def _localised(stamps: pl.Series, zone: str, episodes: Array | None, place: Place) -> pl.Series:
    """Attach a zone. In the hour that repeats when clocks go back, the order of the rows tells the two apart."""
    try:
        if stamps.dtype.time_zone is not None:  # type: ignore[attr-defined]
            return stamps.dt.convert_time_zone(zone)
        early = stamps.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    except pl.exceptions.PolarsError:
        raise ValueError(f"time_zone must be a name such as 'Europe/Berlin' or 'UTC'; got {zone!r}") from None
    row = first_row(early.is_null() & stamps.is_not_null())
    if row is not None:
        raise ValueError(f"{stamps[row]} at {place(row)} does not exist in {zone}; check time_zone (--time-zone)")
    late = stamps.dt.replace_time_zone(zone, ambiguous="latest")
    rows = pl.DataFrame({"tick": stamps.to_physical(), "day": stamps.dt.date(), "twice": early != late})
    rows = rows.with_columns(episode=0 if episodes is None else pl.Series(episodes))
    newest_first = rows.select(pl.col("tick").diff().over("episode").sign().sum()).item() < 0
    step = pl.col("tick").diff() * (-1 if newest_first else 1)
    turned = ((step < 0) | ((step == 0) & ~(step < 0).any())).fill_null(False).cum_max()
    second = rows.select(turned.over("episode", "day", "twice")).to_series()
    return late.zip_with(second != newest_first, early)
