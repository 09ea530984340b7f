"""`read`: from a table to `Trajectories`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftwise.data.columns import gather_columns
from driftwise.data.doubts import warn
from driftwise.data.labels import label_doubts
from driftwise.data.records import require_rows
from driftwise.data.request import Request
from driftwise.data.rows import cleaned, clock_doubts, in_order
from driftwise.data.sources import open_tables
from driftwise.data.trajectories import Trajectories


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
    header: bool = True,
) -> Trajectories:
    """Read a log from a path or glob (CSV and its kin, Parquet, xlsx), or from a pandas, Polars or Arrow table.

    `state`, `reward` and `action` are column names or formulas, such as "max(Price - 60, 0)". Dates need
    `time_unit`. `time_format`, `decimal`, `sheet` and `encoding` settle what a file leaves ambiguous.
    Rows with a missing value are dropped, and counted in the result's `dropped`.
    """
    request = Request(**{name: value for name, value in locals().items() if name != "source"})
    cells = gather_columns(open_tables(source, request), request)
    for doubt in [] if episode is None else label_doubts(cells.frame["episode"], episode):
        warn(doubt)
    for i, name in enumerate(cells.names):
        if cells.frame[str(i)].is_nan().all():
            raise ValueError(f"column {name!r} has no values: every cell is empty or marked as missing")
    ordered = in_order(cells, request)
    for doubt in clock_doubts(request, ordered.stamps):
        warn(doubt)
    rows = cleaned(cells, request, ordered)
    data = Trajectories.of_runs(rows.columns, rows.run_starts, rows.run_starts, reward_kind)
    data.time_unit, data.time_origin, data.state_names = request.time_unit, ordered.clock.origin, tuple(request.states)
    data.dropped = rows.dropped
    if episode is not None or len(rows.starts) > 1:
        data.episodes = np.repeat(np.arange(len(rows.starts)), np.diff(rows.starts, append=len(data)))
    require_rows(len(data), data.dropped)
    return data
