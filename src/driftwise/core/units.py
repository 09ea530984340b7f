"""Units of time, and discount rates that name one."""

import math

#: A year is 365.25 days, and a month a twelfth of that, so that neither depends on the date.
SECONDS: dict[str, float] = {
    "nanosecond": 1e-9,
    "microsecond": 1e-6,
    "millisecond": 1e-3,
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": 86_400,
    "week": 604_800,
    "month": 2_629_800,
    "year": 31_557_600,
}


def unit_name(unit: str) -> str:
    """The unit's own name, from any letter case or its plural."""
    name = str(unit).strip().lower().removesuffix("s")
    if name not in SECONDS:
        raise ValueError(f"time_unit must be one of {', '.join(SECONDS)}; got {unit!r}")
    return name


def unit_for_dates(unit: str | None) -> str:
    """The unit that dates are measured in, which has no default."""
    if unit is None:
        raise ValueError(
            "the times are dates or durations, so give time_unit (--time-unit), the unit that the reward rate "
            f"and the discount rate are per: {', '.join(SECONDS)}"
        )
    return unit_name(unit)


def rate_per_unit(discount_rate: float | str, time_unit: str | None) -> float:
    """β per unit of the data's time, from a number or from text such as "0.08/year" or "8%/year"."""
    text, slash, own_unit = str(discount_rate).partition("/")
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise ValueError(
            f"discount_rate must be a number, or a rate such as '0.08/year'; got {discount_rate!r}"
        ) from None
    if not 0 < rate < math.inf:
        raise ValueError(
            f"discount_rate must be positive and finite; got {discount_rate}. "
            "It is a rate per unit of time, and one over it is the horizon"
        )
    if not slash:
        return rate
    if time_unit is None:
        raise ValueError(
            f"discount_rate {discount_rate!r} names a unit, but the data has none: "
            "give time_unit (--time-unit), or a plain number"
        )
    try:
        return rate * SECONDS[time_unit] / SECONDS[unit_name(own_unit)]
    except ValueError:
        raise ValueError(f"discount_rate {discount_rate!r} must be per one of {', '.join(SECONDS)}") from None


def duration_text(duration: float, unit: str | None) -> str:
    """A length of time in words, such as "12.5 years"."""
    number = f"{duration:,.0f}" if 1000 <= duration < 1e12 else f"{duration:.3g}"
    return f"{number} {unit or 'time unit'}{'' if number == '1' else 's'}"
