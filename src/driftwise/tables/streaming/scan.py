"""`scan`: `read`, for a log that does not fit in memory."""

import copy
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from driftwise.core.warnings import warn
from driftwise.logs.passes import Plan, Stream, Total, Work
from driftwise.logs.records import Columns
from driftwise.tables.request import Request
from driftwise.tables.sources.folders import PARQUET, find_files
from driftwise.tables.sources.table import reporting_unreadable
from driftwise.tables.streaming.index import Index
from driftwise.tables.streaming.runner import Runner

#: Reading more than this many rows of Parquet, or bytes of text, could take a gigabyte.
_LARGE_ROWS, _LARGE_BYTES = 4_000_000, 100_000_000


def scan(
    source: str | os.PathLike[str], *, time: str | Sequence[str], state: str | Sequence[str], **settings: Any
) -> "Scan":
    """Name a log in Parquet or CSV files, by a path or a glob, for `evaluate` to read a partition at a time.

    The arguments are those of `read`, and so is the answer. The files may come in any order, and episodes may span
    them, but two files must not cover the same times of one episode. Nothing is read until it is needed.
    """
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"scan takes a path or a glob; got {type(source).__name__}. For a table in memory, use read")
    return Scan(source, Request(time=time, state=state, **settings))


def bulk(source: str) -> float:
    """The size of the files, as a multiple of the most that is better read whole."""

    def one(path: Path) -> float:
        with reporting_unreadable(path):
            if path.suffix.lower() in PARQUET:
                return float(pl.scan_parquet(path, glob=False).select(pl.len()).collect().item() / _LARGE_ROWS)
            return path.stat().st_size / _LARGE_BYTES

    return sum(map(one, find_files(source)))


class Scan(Stream):
    """What `scan` returns. Its first use also orders and counts the rows, which later ones need not do."""

    def __init__(self, source: str | os.PathLike[str], request: Request) -> None:
        self._paths, self._request = [path.absolute() for path in find_files(source)], request
        self.state_names, self.reward_kind = tuple(request.states), request.reward_kind
        self.time_unit, self.gap = request.time_unit, request.gap
        self._runner, self._passes = Runner(), 0
        self._built: list[Index] = []  # A list, so that copies share it.

    def __repr__(self) -> str:
        return f"Scan({len(self._paths):,} files, states {list(self.state_names)})"

    def __len__(self) -> int:
        return self._index.rows

    @property
    def dropped(self) -> int:
        return self._index.dropped

    @property
    def runs(self) -> int:
        return self._index.runs

    @property
    def breaks(self) -> int:
        return self._index.breaks

    @property
    def end_kind(self) -> str | None:
        return self._index.end_kind

    def place(self, position: int) -> str:
        index = self._index
        return next(filter(None, (index.reader.place(index.spill.get(key), position) for key in index.keys)))

    def first_live(self) -> Columns | None:
        return self._index.first_live

    def running_on(self, client: Any, show: Any) -> "Scan":
        view = copy.copy(self)
        view._runner, view._passes = Runner(client, show), 0
        return view

    def totals(self, work: Work[Total], plan: Plan, workers: int) -> Iterable[Total]:
        index, self._passes = self._index, self._passes + 1
        keys = index.keys
        if plan.stride > 1:
            tasks = ((key, index.spill.get(key)) for key in keys)
            keys = [key for key, task in tasks if plan.visits(task.positions, task.positions + task.sizes).any()]
        stage, total = (
            f"pass {self._passes} over {index.rows:,} rows",
            partial(index.reader.total, work, plan, index.rows),
        )
        return self._runner.run(stage, total, keys, index.spill.get, workers)

    @property
    def _index(self) -> Index:
        if not self._built:
            self._built.append(Index(self._paths, self._request, self._runner))
            for text in self._built[0].warnings:
                warn(text, depth=2)
        return self._built[0]
