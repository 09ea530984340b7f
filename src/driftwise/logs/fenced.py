"""A view of a log in which wild states are tamed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from driftwise.logs.chunks import Chunk, Fences
from driftwise.logs.passes import Log, Plan, Stream, Total, Work, totals_of
from driftwise.logs.records import Columns


class Fenced(Stream):
    """`log`, whose chunks keep their states within `fences`. No row is copied."""

    def __init__(self, log: Log, fences: Fences) -> None:
        self.log, self.fences = log, fences
        self.state_names, self.reward_kind = log.state_names, log.reward_kind
        self.time_unit, self.gap = log.time_unit, log.gap

    def __len__(self) -> int:
        return len(self.log)

    @property
    def dropped(self) -> int:
        return self.log.dropped

    @property
    def runs(self) -> int:
        return self.log.runs

    @property
    def breaks(self) -> int:
        return self.log.breaks

    @property
    def end_kind(self) -> str | None:
        return self.log.end_kind

    def place(self, position: int) -> str:
        return self.log.place(position)

    def first_live(self) -> Columns | None:
        first = self.log.first_live()
        return first and first._replace(states=first.states.clip(*self.fences.limits))

    def running_on(self, client: Any, show: Any) -> "Fenced":
        return Fenced(self.log.running_on(client, show), self.fences) if isinstance(self.log, Stream) else self

    def totals(self, work: Work[Total], plan: Plan, workers: int) -> Iterable[Total]:
        # Taming a cell takes its neighbours, so no pass can do without context.
        return totals_of(self.log, partial(_fenced, self.fences, work), replace(plan, only=None), workers)


def _fenced(fences: Fences, work: Work[Total], chunks: Iterator[Chunk]) -> Total:
    return work(replace(chunk, fences=fences) for chunk in chunks)
