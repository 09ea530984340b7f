"""A time column as numbers in the user's unit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from driftwise.data.dates import parse_dates
from driftwise.data.numerals import Place
from driftwise.data.table import first_row, is_text, text_cells
from driftwise.data.units import SECONDS, unit_for_dates
from driftwise.maths.arrays import Array, Floats

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DATE_NUMBERS = {8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
_NUMBER_LIKE = r"^[^/:A-DF-Za-df-z]*$"
_MONDAY = 4 * 86_400  # The first one after 1970-01-01, so that weekly cycles start on it.


def parse_stamps(
    cells: pl.Series, name: str, place: Place, time_format: str | None, numbers: Callable[[], Floats]
) -> pl.Series:
    """The column as datetimes, durations or numbers, losing no digit that tells two rows apart."""
    epoch = time_format is not None and time_format.startswith("epoch")
    if epoch and str(time_format).removeprefix("epoch-") not in _TICKS_PER_SECOND:
        raise ValueError(f"time_format must be epoch-s, epoch-ms, epoch-us or epoch-ns; got {time_format!r}")
    if cells.dtype.is_temporal():
        return (
            cells.cast(pl.Datetime("us"))
            if cells.dtype == pl.Date
            else cells.cast(pl.Duration("ns"))
            if cells.dtype == pl.Time
            else cells
        )
    if time_format is not None and not epoch:
        text = text_cells(cells).str.replace(r"^(\d+)\.0$", "${1}")
        return parse_dates(text, name, place, time_format)
    if is_text(cells):
        sample = text_cells(cells.drop_nulls().head(200)).drop_nulls()
        dated = ~sample.str.contains(_NUMBER_LIKE) | sample.str.contains(r"\d-\d|^\d\d?\. ?\d\d?\.")
        if not epoch and 2 * dated.sum() > len(sample):
            return parse_dates(text_cells(cells), name, place, None)
    stamps = pl.Series(numbers()).fill_nan(None)
    largest = np.nanmax(np.abs(stamps.to_numpy()), initial=0)
    if 1e6 < largest < 9e18 and not cells.dtype.is_float():
        exact = (text_cells(cells) if is_text(cells) else cells).cast(pl.Decimal(38, 12), strict=False)
        if (
            exact.null_count() == stamps.null_count()
            and (exact.cast(pl.Float64) / stamps).is_between(0.999, 1.001).all()
        ):
            stamps = exact
    if epoch:
        scale = 10**9 // _TICKS_PER_SECOND[str(time_format).removeprefix("epoch-")]
        if largest * scale > 9e18:
            raise ValueError(f"column {name!r} reaches {largest:.3g}, which is too large for {time_format}")
        whole = stamps.floor()
        ticks = whole.cast(pl.Int64) * scale + ((stamps - whole) * scale).round().cast(pl.Int64)
        return ticks.cast(pl.Datetime("ns", "UTC"))
    _refuse_dates_as_numbers(stamps, name)
    return stamps


def _refuse_dates_as_numbers(stamps: pl.Series, name: str) -> None:
    values = stamps.drop_nulls().cast(pl.Float64)
    if (
        values.is_empty()
        or not 1e7 <= values[0] < 1e14
        or not values.is_between(1e6, 1e14).all()
        or (values != values.floor()).any()
    ):
        return
    digits = values.cast(pl.Int64).cast(pl.String).str.zfill(8)
    for pattern in _DATE_NUMBERS.get(len(digits[0]), []):
        try:
            years = parse_dates(digits, name, str, pattern).dt.year()
        except ValueError:
            continue
        if years.is_between(1800, 2200).all():
            raise ValueError(
                f"column {name!r} holds numbers such as {digits[0]} that all spell dates. Give time_format "
                f"(--time-format): {pattern!r} if they are dates, or 'epoch-s' if they count seconds"
            )


def to_times(
    stamps: pl.Series, unit: str | None, zone: str | None, episodes: Array | None, place: Place
) -> tuple[Array, Any, Callable[[], Array]]:
    """Times in `unit`, NaN where missing; what they count from; and a function that gives the local calendar in that unit.

    Dates count from the earliest one. So do numbers with more digits than a float can hold.
    """
    if stamps.null_count() == len(stamps):
        return np.full(len(stamps), np.nan), 0, lambda: np.full(len(stamps), np.nan)
    if not stamps.dtype.is_temporal():
        floats = stamps.cast(pl.Float64)
        if stamps.dtype.is_decimal():
            if not stamps.has_nulls() and (stamps == stamps.floor()).all():
                return stamps.cast(pl.Int64).to_numpy(), 0, floats.to_numpy
            if (floats.cast(pl.String).cast(stamps.dtype) != stamps).any():
                origin = stamps.floor().min()
                return (stamps - origin).cast(pl.Float64).to_numpy(), origin, floats.to_numpy
        return floats.to_numpy(), 0, floats.to_numpy
    assert isinstance(stamps.dtype, pl.Datetime | pl.Duration)
    per_second = _TICKS_PER_SECOND[stamps.dtype.time_unit]
    per_unit = float(per_second * SECONDS[unit_for_dates(unit)])
    if isinstance(stamps.dtype, pl.Datetime):
        _refuse_midnight_without_dates(stamps, episodes, place)
        stamps = stamps if zone is None else _localised(stamps, zone, episodes, place)

    def calendar() -> Array:
        if stamps.dtype == pl.Duration:
            return stamps.to_physical().to_numpy() / per_unit
        return (stamps.dt.replace_time_zone(None).to_physical() - _MONDAY * per_second).to_numpy() / per_unit

    ticks = stamps.to_physical()
    return (ticks - ticks.min()).to_numpy() / per_unit, stamps.min(), calendar


def _refuse_midnight_without_dates(stamps: pl.Series, episodes: Array | None, place: Place) -> None:
    if episodes is None and str(stamps.min())[:10] == str(stamps.max())[:10] == "1970-01-01":
        row = first_row(stamps.diff().dt.total_hours().abs() >= 20)
        if row is not None:
            raise ValueError(f"the times of day pass midnight at {place(row)}; add the dates to them")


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
