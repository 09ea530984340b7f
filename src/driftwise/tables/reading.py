"""`read`: from a table to `Trajectories`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftwise.core.warnings import warn
from driftwise.logs.follow_up import inferred_end, outer_rows
from driftwise.logs.records import require_rows
from driftwise.logs.repeats import repeat_doubt
from driftwise.logs.trajectories import Trajectories
from driftwise.tables.columns import gather_columns, spelling_doubts
from driftwise.tables.labels import label_doubts
from driftwise.tables.places import lasting_place
from driftwise.tables.request import Request
from driftwise.tables.rows import Surroundings, cleaned, in_order
from driftwise.tables.sources import open_tables
from driftwise.tables.stamps import refuse_date_numbers


def read(
    source: Any,
    *,
    time: str | Sequence[str],
    state: str | Sequence[str],
    reward: str | None = None,
    lump: str | None = None,
    end: Any = None,
    action: str | Sequence[str] | None = None,
    episode: str | None = None,
    terminal: str | None = None,
    reward_kind: str = "rate",
    gap: float | None = None,
    time_unit: str | None = None,
    time_format: str | None = None,
    time_zone: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    header: bool = True,
) -> Trajectories:
    """Read a log from a path or glob (CSV and its kin, Parquet, xlsx), or from a pandas, Polars or Arrow table.

    `state`, `reward`, `lump`, `action`, `terminal` and `end` are column names or formulas, such as
    "max(Price - 60, 0)", with the meanings that `Trajectories` gives them. `end` may also be one time for all, and
    `time` a date column and a time-of-day column. Dates need `time_unit`. `time_format`, `decimal`, `sheet` and
    `encoding` settle what a file leaves ambiguous. Rows that lack a time, state or reward are dropped, as are the
    copies where exports overlap. Both are counted in the result's `dropped`.
    """
    request = Request(**{name: value for name, value in locals().items() if name != "source"})
    cells = gather_columns(open_tables(source, request), request)
    for doubt in [] if episode is None else label_doubts(cells.frame["episode"], episode):
        warn(doubt)
    for key in cells.inputs:
        if cells.frame[str(key)].is_nan().all():
            name = cells.names[key if isinstance(key, int) else key[0]]
            raise ValueError(f"column {name!r} has no values: every cell is empty or marked as missing")
    ordered = in_order(cells, request)
    refuse_date_numbers(request, ordered.stamps)
    inferred = None
    if request.infers_end:
        _, firsts, lasts = outer_rows(ordered.starts, len(ordered.times), ordered.placed)
        inferred = inferred_end(ordered.times[firsts], ordered.times[lasts])
    rows = cleaned(cells, request, ordered, Surroundings(inferred_end=inferred))
    for doubt in spelling_doubts(cells.texts_found()):
        warn(doubt)
    for row in rows.repeats[:1]:
        warn(repeat_doubt(len(rows.repeats), cells.place(int(row))))
    runs = rows.runs
    data = Trajectories.of_runs(runs.columns, runs.run_starts, runs.run_starts, request.reward_kind)
    data.time_unit, data.time_origin, data.state_names = request.time_unit, ordered.clock.origin, tuple(request.states)
    data.dropped, data.gap = rows.dropped, request.gap
    data.end_kind = "given" if end is not None else None if inferred is None else "inferred"
    data.sources = None if isinstance(rows.sources, slice) else rows.sources
    data.name_source = lasting_place(source, request, cells)
    if episode is not None or len(runs.starts) > 1:
        data.episodes = np.repeat(np.arange(len(runs.starts)), np.diff(runs.starts, append=len(data)))
    require_rows(len(data), data.dropped)
    return data
