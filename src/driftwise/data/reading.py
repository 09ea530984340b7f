"""`read`: from a table to `Trajectories`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from driftwise.data.clock import to_times
from driftwise.data.columns import Request, gather_columns
from driftwise.data.doubts import warn
from driftwise.data.formula import Formula
from driftwise.data.history import History
from driftwise.data.numerals import Place
from driftwise.data.ordering import arrange, is_absent
from driftwise.data.sources import open_tables
from driftwise.data.table import is_text
from driftwise.data.trajectories import Trajectories
from driftwise.maths.arrays import Array, Flags, Floats, Ints


def read(
    source: Any,
    *,
    time: str,
    state: str | Sequence[str],
    reward: str,
    action: str | Sequence[str] | None = None,
    episode: str | None = None,
    terminal: str | None = None,
    reward_kind: str = "rate",
    time_unit: str | None = None,
    time_format: str | None = None,
    time_zone: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Trajectories:
    """Read a log from a path or glob (CSV and its kin, Parquet, xlsx), or from a pandas, Polars or Arrow table.

    `state`, `reward` and `action` are column names or formulas, such as "max(Price - 60, 0)". Dates need
    `time_unit`. `time_format`, `decimal`, `sheet` and `encoding` settle what a file leaves ambiguous.
    Rows with a missing value are dropped, and counted in the result's `dropped`.
    """
    states, actions = listed(state), listed(action)
    if not states:
        raise ValueError("state must name at least one column")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}")
    request = Request(str(time), [str(reward), *states, *actions], episode, terminal, time_format, decimal)
    wanted = [request.time, *request.formulas, *listed(episode), *listed(terminal)]

    rows, names, place, skipped = gather_columns(open_tables(source, wanted, sheet, encoding), request)
    formulas = [Formula.bind(text, names) for text in request.formulas]
    episodes = None if episode is None else _labels(rows["episode"], episode)
    ends = None if terminal is None else rows["terminal"].to_numpy()
    times, origin, calendar = to_times(rows["time"], time_unit, time_zone, episodes, place)
    serial = rows["time"].dtype.is_numeric() and "dat" in request.time.lower() and ((times > 1e4) & (times < 8e4)).all()
    if serial and time_unit not in (None, "day"):
        warn(f"Column {time!r} holds plain numbers, taken as {time_unit}s. A spreadsheet's date numbers count days.")
    columns = {i: rows[str(i)].to_numpy() for i in range(len(names))}
    placed = ~np.isnan(times) if episodes is None else ~np.isnan(times) & ~is_absent(episodes)
    order, number = arrange(times, episodes, ends, placed)
    usable = placed.copy() if ends is None else placed & ~ends
    for i, values in columns.items():
        if np.isnan(values).all():
            raise ValueError(f"column {names[i]!r} has no values: every cell is empty or marked as missing")
        usable &= ~np.isnan(values)
    run = number if ends is None else number + np.cumsum(ends[order]) - ends[order]
    kept = order[usable[order]]
    history = History(times[kept], calendar()[kept], _ages(run[usable[order]]))
    results = _computed(formulas, columns, kept, len(rows), history, place)[order]

    labelled = episodes is not None or number[-1] > 0
    data = Trajectories(
        np.where(placed, times, np.nan)[order] if not placed.all() else times[order],
        results[:, 1 : 1 + len(states)].copy(),
        results[:, 0].copy(),
        actions=results[:, 1 + len(states) :].copy() if actions else None,
        episodes=number if labelled else None,
        terminal=None if ends is None else ends[order],
        reward_kind=reward_kind,
        time_unit=time_unit,
        state_names=states,
    )
    data.dropped, data.time_origin = data.dropped + skipped, origin
    return data


def listed(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def _labels(cells: pl.Series, name: str) -> Floats:
    """Episode labels as their ranks, NaN where missing. Labels that are whole numbers sort as numbers."""
    if is_text(cells):
        # Only an empty cell is missing here, because "NA" and "None" are fair names for episodes.
        cells = cells.cast(pl.String).str.normalize("NFKC").str.strip_chars().replace("", None)
        labels = cells.unique().drop_nulls().sort()
        alike = labels.filter(labels.str.to_lowercase().str.strip_chars_end(".").is_duplicated())
        if len(alike):
            warn(
                f"Column {name!r} has labels that differ only in letter case or a final dot, such as "
                f"{alike.head(4).to_list()}. They were kept as separate episodes.",
                depth=2,
            )
        whole = cells.cast(pl.Int64, strict=False)
        cells = whole if whole.null_count() == cells.null_count() and whole.n_unique() == cells.n_unique() else cells
    if cells.null_count() == len(cells):
        raise ValueError(f"column {name!r} has no values: every cell is empty")
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).rank("dense").cast(pl.Float64).to_numpy()


def _ages(run: Ints) -> Ints:
    rows = np.arange(len(run))
    return rows - np.maximum.accumulate(np.where(np.diff(run, prepend=-1) != 0, rows, 0))


def _computed(
    formulas: list[Formula], columns: dict[int, Array], kept: Ints, n: int, history: History, place: Place
) -> Floats:
    """One column per formula, computed over the `kept` rows and NaN elsewhere."""
    values = {i: column[kept] for i, column in columns.items()}
    results = np.full((n, len(formulas)), np.nan)
    for i, formula in enumerate(formulas):
        history.warm_up = 0
        results[kept, i] = result = formula(values, history)
        undefined: Flags = ~np.isfinite(result) & (history.age >= history.warm_up)
        if undefined.any():
            raise ValueError(
                f"the formula {formula.text!r} is {result[np.argmax(undefined)]} at "
                f"{place(int(kept[np.argmax(undefined)]))}. Guard it, as in log(max(x, 0.01)), or remove the row"
            )
    return results
