"""`read`: from a table to `Trajectories`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from driftwise.data.checks import find_column
from driftwise.data.clock import parse_stamps, to_times
from driftwise.data.dates import LOOKS_LIKE_TIME
from driftwise.data.doubts import warn
from driftwise.data.formula import Formula
from driftwise.data.history import History
from driftwise.data.numerals import Place, parse_flags, parse_numbers
from driftwise.data.ordering import arrange, is_absent
from driftwise.data.sources import open_tables, reporting_unreadable
from driftwise.data.table import Table, is_text, text_cells
from driftwise.data.trajectories import Trajectories
from driftwise.maths.arrays import Array, Flags, Floats, Ints


@dataclass(frozen=True)
class _Request:
    """The columns and formulas that the user named, and how to read them."""

    time: str
    formulas: list[str]
    episode: str | None
    terminal: str | None
    time_format: str | None
    decimal: str | None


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
    states, actions = _listed(state), _listed(action)
    if not states:
        raise ValueError("state must name at least one column")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}")
    request = _Request(str(time), [str(reward), *states, *actions], episode, terminal, time_format, decimal)
    wanted = [request.time, *request.formulas, *_listed(episode), *_listed(terminal)]

    frames, places, formulas, names, skipped = [], [], [], [], 0
    for table in open_tables(source, wanted, sheet, encoding):
        try:
            with reporting_unreadable("the table"):
                frame, notes = _typed_columns(table, request, names)
        except ValueError as error:
            raise (ValueError(f"{error} (see {table.place(-1)})") if frames else error) from None
        formulas = formulas or [Formula.bind(text, names) for text in request.formulas]
        frames.append(frame.with_columns(table=len(places)))
        places.append(table.place)
        skipped += notes
        for note in table.notes:
            warn(note)
    if len({frame["time"].dtype.is_temporal() for frame in frames if len(frame)}) > 1:
        raise ValueError(f"column {time!r} holds dates in some files and plain numbers in others")
    with reporting_unreadable("the files as one table"):
        rows = pl.concat([frame for frame in frames if len(frame)] or frames, how="vertical_relaxed")
    if rows.is_empty():
        raise ValueError("the table has a header but no rows of data")

    def place(row: int) -> str:
        return places[rows["table"][row]](rows["row"][row])

    episodes = None if episode is None else _labels(rows["episode"])
    ends = None if terminal is None else rows["terminal"].to_numpy()
    times, calendar = to_times(rows["time"], time_unit, time_zone, episodes, place)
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
    data.dropped += skipped
    return data


def _listed(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def _typed_columns(table: Table, request: _Request, names: list[str]) -> tuple[pl.DataFrame, int]:
    """The needed columns of one table, parsed, and the number of rows of notes that were passed over.

    Number columns are named by their place in `names`, which the first table fills.
    """
    roles = {"time": request.time, "episode": request.episode, "terminal": request.terminal}
    positions = {role: find_column(str(name), table.header) for role, name in roles.items() if name is not None}
    if not names:
        used = frozenset().union(*(Formula.bind(text, table.header).columns for text in request.formulas))
        names.extend(table.header[column] for column in sorted(used))
    positions |= {str(i): find_column(name, table.header) for i, name in enumerate(names)}
    needed = sorted(set(positions.values()))
    loaded = dict(zip(needed, table.load(needed), strict=True))
    cells = pl.DataFrame({role: loaded[column] for role, column in positions.items()}).with_row_index("row")
    cells, notes = _without_notes(cells, table.header[positions["time"]])

    def place(row: int) -> str:
        return table.place(cells["row"][row])

    def numbers(role: str) -> Floats:
        return parse_numbers(cells[role], table.header[positions[role]], place, request.decimal, table.decimal)

    parsed: dict[str, Any] = {str(i): numbers(str(i)) for i in range(len(names))}
    parsed["time"] = parse_stamps(cells["time"], request.time, place, request.time_format, partial(numbers, "time"))
    if request.terminal is not None:
        parsed["terminal"] = parse_flags(cells["terminal"], request.terminal, place)
    return cells.with_columns(**{role: pl.Series(values) for role, values in parsed.items()}), notes


def _without_notes(cells: pl.DataFrame, time_name: str) -> tuple[pl.DataFrame, int]:
    """Remove what is not data, and count all but the blank rows among it.

    That is: comments, repeats of the header, and rows without a time above or below the data (units, totals).
    """
    if not is_text(cells["time"]):
        return cells, 0
    time = cells["time"].cast(pl.String)
    timed = time.str.contains(LOOKS_LIKE_TIME).fill_null(False)
    if timed.all() or not timed.any():
        return cells, 0
    odd = cells.filter(~timed)
    label = odd["time"].cast(pl.String).fill_null("").str.strip_chars()
    others = [
        pl.col(c).cast(pl.String).fill_null("").str.strip_chars() == "" for c in odd.columns if c not in ("row", "time")
    ]
    alone = odd.select(pl.all_horizontal(label.is_not_null(), *others)).to_series()
    first, last = timed.arg_true()[[0, -1]]
    comment = label.str.starts_with("#") | (label.str.to_lowercase() == time_name.lower())
    note = alone | ((comment | ~odd["row"].is_between(first, last)) & text_cells(label).is_not_null())
    return cells.filter(~pl.col("row").is_in(odd["row"].filter(note).implode())), int((note & (label != "")).sum())


def _labels(cells: pl.Series) -> Floats:
    """Episode labels as their ranks, NaN where missing. Labels that are whole numbers sort as numbers."""
    if is_text(cells):
        # Only an empty cell is missing here, because "NA" and "None" are fair names for episodes.
        cells = cells.cast(pl.String).str.strip_chars().replace("", None)
        whole = cells.cast(pl.Int64, strict=False)
        cells = whole if whole.null_count() == cells.null_count() and whole.n_unique() == cells.n_unique() else cells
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
