"""`read`: from a table to `Trajectories`."""

from collections.abc import Sequence
from typing import Any

from driftwise.core.warnings import warn
from driftwise.logs.follow_up import inferred_end
from driftwise.logs.ordering import episode_numbers
from driftwise.logs.records import require_rows
from driftwise.logs.repeats import repeat_warning
from driftwise.logs.trajectories import Trajectories
from driftwise.tables.cells.labels import label_warnings
from driftwise.tables.columns import Cells, joined_cells, parse_table, spelling_warnings
from driftwise.tables.formulas.quantities import Quantities
from driftwise.tables.request import Request
from driftwise.tables.rows import Context, clean, sort_cells
from driftwise.tables.sources.opening import open_tables
from driftwise.tables.times.stamps import refuse_date_numbers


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
    cells = _cells(source, request)
    table = sort_cells(cells)
    refuse_date_numbers(request, table.stamps)
    inferred = inferred_end(*table.rows.extents()) if request.infers_end else None
    runs, dropped, *_ = clean(table, Context(inferred_end=inferred))
    for text in spelling_warnings([cells.texts_found()]):
        warn(text)
    for row in runs.paid_again[:1].tolist():
        warn(repeat_warning(len(runs.paid_again), cells.place(row)))
    data = Trajectories.of_runs(runs.columns, runs.run_starts, runs.run_starts, request.reward_kind)
    data.time_unit, data.time_origin, data.state_names = request.time_unit, table.clock.origin, tuple(request.states)
    data.dropped, data.breaks, data.gap = dropped, runs.breaks, request.gap
    data.end_kind = "given" if end is not None else None if inferred is None else "inferred"
    data.sources, data.name_source = None if isinstance(runs.sources, slice) else runs.sources, cells.place
    if episode is not None or len(runs.starts) > 1:
        data.episodes = episode_numbers(runs.starts, len(data))
    require_rows(len(data), dropped)
    return data


def _cells(source: Any, request: Request) -> Cells:
    """The parsed cells of all the tables. A column without any value is refused."""
    parsed: list[Cells] = []
    for table in open_tables(source, request):
        formulas = parsed[0].formulas if parsed else Quantities(request, table.header)
        parsed.append(parse_table(table, formulas, named=bool(parsed)))
        for text in table.warnings:
            warn(text, depth=2)
    cells = joined_cells(parsed)
    for text in [] if request.episode is None else label_warnings(cells.frame["episode"], request.episode):
        warn(text, depth=2)
    for key in formulas.inputs:
        if cells.frame[str(key)].is_nan().all():
            name = formulas.names[key if isinstance(key, int) else key[0]]
            raise ValueError(f"column {name!r} has no values: every cell is empty or marked as missing")
    return cells
