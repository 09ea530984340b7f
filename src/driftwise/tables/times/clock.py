"""Timestamps as numbers in the user's unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from driftwise.core.arrays import Array
from driftwise.core.units import SECONDS, unit_for_dates
from driftwise.logs.ordering import Place
from driftwise.tables.cells.column import first_row
from driftwise.tables.times.hours import past_midnight
from driftwise.tables.times.stamps import TICKS_PER_SECOND

#: The first Monday after 1970-01-01, in seconds, so that weekly cycles start on that day.
_MONDAY = 4 * 86_400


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
        return float(TICKS_PER_SECOND[self.earliest.dtype.time_unit] * SECONDS[unit_for_dates(unit)])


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
