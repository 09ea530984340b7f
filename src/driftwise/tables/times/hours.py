"""Hours without a date: times of day, and a spreadsheet's [h]:mm:ss. Both are stamps that count from 1970-01-01."""

import polars as pl

from driftwise.core.arrays import Array
from driftwise.logs.ordering import Place
from driftwise.tables.cells.column import first_row

#: Past 24 hours the seconds must be there, since 45:10 may as well be minutes and seconds.
ELAPSED = r"^(?:[01]?[0-9]:[0-5][0-9]|2[0-3]:[0-5][0-9]|24:00|[0-9]{1,6}:[0-5][0-9]:[0-5][0-9](?:[.,][0-9]{1,9})?)$"

_HOUR, _DAY = 3600 * 10**9, 86_400 * 10**9
#: A step of this many hours between times of day is more likely a short one across midnight.
_SUSPECT_HOURS = 20
#: Rows are in order if they go against their direction for at most this share of the time, as late messages do.
_JITTER = 0.01


def elapsed_hours(text: pl.Series) -> pl.Series | None:
    """Cells such as 25:30:00, or None unless they are all of that form and some reach 24 hours."""
    if not (text.str.contains(r"^(2[4-9]|[3-9]\d|\d{3,}):").any() and text.str.contains(ELAPSED).all()):
        return None
    fields = text.str.replace(",", ".").str.split_exact(":", 2).struct.unnest().cast(pl.Float64)
    hours, minutes, seconds = fields.get_columns()
    whole = (60 * hours + minutes).cast(pl.Int64) * 60 * 10**9
    return (whole + (seconds.fill_null(0) * 1e9).round().cast(pl.Int64)).cast(pl.Datetime("ns"))


def undated(stamps: pl.Series) -> bool:
    """Whether these are times of day."""
    if not isinstance(stamps.dtype, pl.Datetime) or stamps.dtype.time_unit != "ns":
        return False
    ticks = stamps.to_physical()
    return ticks.null_count() < len(ticks) and (ticks[0] or 0) <= _DAY and ticks.is_between(0, _DAY).all()


def past_midnight(stamps: pl.Series, episodes: Array | None, place: Place) -> pl.Series:
    """Times of day, with a day added at each midnight that the order of an episode's rows shows."""
    if not undated(stamps):
        return stamps
    tick, step, days = pl.col("tick"), pl.col("step"), pl.col("days")
    rows = pl.select(tick=stamps.to_physical(), episode=0 if episodes is None else pl.Series(episodes))
    rows = rows.with_columns(step=tick.forward_fill().diff().fill_null(0).over("episode"))
    if rows.select(step.abs().max() <= _DAY // 2).item():
        return stamps
    rows = rows.with_columns(days=(step < -_DAY // 2).cast(pl.Int64) - (step > _DAY // 2))
    shortest = step + days * _DAY
    ordered = shortest.sum().abs() >= (1 - 2 * _JITTER) * shortest.abs().sum()
    # Stamps in a zone are no bare times of day, but epoch counts that happen to start at zero.
    carried = ordered & (step < 0).any() & (stamps.dtype.time_zone is None)  # type: ignore[attr-defined]
    unclear = ~carried & (step < 0).any() & (step.abs() >= _SUSPECT_HOURS * _HOUR)
    row = first_row(rows.select(unclear).to_series()) if episodes is None else None
    if row is not None:
        raise ValueError(f"the times of day pass midnight at {place(row)}, and are not in order; add the dates to them")
    added = pl.when(carried).then(days.cum_sum() - days.cum_sum().min()).otherwise(0)
    return rows.select(tick + added.over("episode") * _DAY).to_series().cast(stamps.dtype)
