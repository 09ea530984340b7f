"""Checks on the arrays that `Trajectories` is given."""

from typing import Any

import numpy as np

from driftwise.core.arguments import real_array
from driftwise.core.arrays import Array, Flags, Floats
from driftwise.core.units import SECONDS, unit_for_dates, unit_name

#: A spreadsheet's numbers for the days from 1954 to 2064.
DATE_NUMBERS = (20_000, 60_000)


def like_date_numbers(times: Array, span: tuple[int, int] = DATE_NUMBERS) -> bool:
    """Whether all the times lie within `span`."""
    return bool(len(times) and span[0] <= np.fmin.reduce(times) and np.fmax.reduce(times) <= span[1])


def numeric_times(times: Any, ends: Any, unit: str | None) -> tuple[Array, Floats | None]:
    """Numbers as they are; dates and durations as time since the earliest, subtracted before any rounding."""
    stamps = _stamps(times)
    dated = stamps.dtype.kind in "Mm"
    origin = np.fmin.reduce(stamps, axis=None) if dated and stamps.size else None

    def elapsed(values: Array) -> Floats:
        return np.empty(0) if origin is None else _in_unit(_since(origin, values), unit_for_dates(unit))

    times = column(elapsed(stamps) if dated else real_array(times, "times"), "times", None)
    # Arrays have no name to go by, and such numbers are common as seconds or hours, so only longer units are doubted.
    if not dated and unit is not None and SECONDS[unit_name(unit)] > SECONDS["day"] and like_date_numbers(times):
        raise ValueError(
            f"times holds numbers such as {np.nanmin(times):g}, which look like a spreadsheet's date numbers. Those "
            f"count days, and would be taken as {unit_name(unit)}s. If they are dates, give time_unit='day' or convert "
            "them to datetime64; if not, subtract the earliest"
        )
    if ends is None:
        return times, None
    last = _stamps(ends)
    if stamps.dtype.kind == "M" and last.dtype.kind == "U":
        try:
            last = _stamps(last.astype("M8"))
        except ValueError as error:
            raise ValueError(f"ends must be dates, like times: {error}") from None
    if (dated or last.dtype.kind in "Mm") and last.dtype.kind != stamps.dtype.kind:
        kind = {"M": "dates", "m": "durations"}.get(stamps.dtype.kind, "numbers")
        raise ValueError(f"ends must be {kind}, like times; got {last.dtype}")
    ends = elapsed(last) if dated else real_array(ends, "ends")
    ends = ends if ends.dtype.kind == "f" else ends.astype(float)
    ends = np.broadcast_to(ends, times.shape) if ends.ndim == 0 else column(ends, "ends", len(times))
    refuse_infinity(np.isinf(ends), "ends", 0, "if the end is not known")
    return times, ends


def _stamps(values: Any) -> Array:
    """Python's and pandas' dates and durations as NumPy's. Months and years, which vary in length, as seconds."""
    array = np.asarray(values)
    if array.dtype.kind == "O":
        known = next((value for value in array.flat if _present(value)), None)
        if hasattr(known, "toordinal") or hasattr(known, "total_seconds"):
            import polars as pl

            array = pl.Series([v if _present(v) else None for v in array.flat]).to_numpy().reshape(array.shape)
    if array.dtype.kind in "Mm" and np.datetime_data(array.dtype)[0] in ("Y", "M", "generic"):
        return array.astype(f"{array.dtype.kind}8[s]")
    return array


def _present(value: Any) -> bool:
    return value is not None and (value == value) is True


def _since(origin: Any, stamps: Array) -> Array:
    """In microseconds, if a coarse date such as 9999-12-31 would wrap round at the origin's finer resolution."""
    common = np.result_type(origin, stamps)
    if common != stamps.dtype and (stamps.astype(common).astype(stamps.dtype) != stamps)[~np.isnat(stamps)].any():
        origin = origin.astype(f"{stamps.dtype.kind}8[us]")
    return np.asarray(stamps - origin)


def _in_unit(durations: Array, unit: str) -> Floats:
    """Divisors are whole numbers, so that whole numbers of the unit come out exactly."""
    seconds = SECONDS[unit]
    if seconds >= 1:
        return np.asarray(durations / np.timedelta64(round(seconds), "s"))
    # NumPy would count the durations in the divisor's finer ticks, which may overflow.
    tick = np.ones((), np.int64).astype(durations.dtype)
    return np.asarray(durations / tick * float(tick / np.timedelta64(1, "ns")) / round(seconds * 1e9))


def column(array: Array, name: str, length: int | None) -> Array:
    """Shape (length,), from that or from (length, 1)."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or length not in (None, len(array)):
        shape = "(n,)" if length is None else f"({length},), the length of times"
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}")
    return array


def matrix(values: Any, name: str, length: int) -> Array:
    """Shape (length, k), from that or from (length,)."""
    array = real_array(values, name)
    if array.ndim not in (1, 2) or len(array) != length or array.shape[1:] == (0,):
        raise ValueError(f"{name} must have {length} rows, like times, and at least one column; got {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def flags(values: Array) -> Flags:
    """True where `terminal` is 1. NaN is false."""
    if values.dtype == bool:
        return values
    true = values == 1
    wrong = ~true & (values != 0) & (values == values)
    if wrong.any():
        row = int(np.argmax(wrong))
        raise ValueError(f"terminal must be true or false, but row {row} is {values[row]}")
    return true


def payments(values: Array, name: str, paid: Flags | bool = True) -> Array:
    """`values` with 0 for NaN in the rows that are `paid`. They are copied only if there is one."""
    if np.isfinite(values).all():
        return values
    refuse_infinity(np.isinf(values) & paid, name, 0, "if nothing was paid")
    empty = np.isnan(values) & paid
    return np.where(empty, 0, values) if empty.any() else values


def refuse_infinity(infinite: Flags, name: str, first: int, purpose: str = "to drop the row") -> None:
    if infinite.any():
        row = first + int(np.argmax(infinite))
        raise ValueError(f"{name} is infinite at row {row}. Correct it, or set it to NaN {purpose}")
