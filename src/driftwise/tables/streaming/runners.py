"""Running many tasks, on local threads or on a Dask cluster, with only a few results in memory at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from driftwise.core.threads import cores, pool

Result = TypeVar("Result")

#: Each local thread holds a piece, so this bounds the memory. Polars decodes a piece on all the cores.
_MOST_THREADS = 4
_MOST_IN_A_TASK = 64


@dataclass(frozen=True)
class Runner:
    """Tasks depend only on their arguments and the files, so Dask can repeat those of a worker that dies."""

    client: Any = None
    show: Callable[[str, float | None], None] = lambda *_: None

    @property
    def remote(self) -> bool:
        return self.client is not None and self.client.status == "running"

    def shares(self, items: Sequence[Any]) -> list[Sequence[Any]]:
        """Consecutive items in groups: enough of them to balance the threads, and few enough to cost little."""
        size = min(max(len(items) // (16 * self._threads()), 1), _MOST_IN_A_TASK)
        return [items[start : start + size] for start in range(0, len(items), size)]

    def each(self, stage: str, function: Callable[[Any], Result], items: Sequence[Any]) -> Iterator[Result]:
        """`function` of each item, in order."""
        shares = self.shares(items)
        with closing(self.run(stage, partial(_mapped, function), shares, len(shares))) as results:
            for result in results:
                yield from result

    def run(self, stage: str, task: Callable[[Any], Any], shares: Iterable[Any], count: int, workers: int = 16) -> Any:
        """`task` of each of `count` shares, in order."""
        submit = partial(self.client.submit, pure=False) if self.remote else pool().submit
        ahead = 4 * self._threads() if self.remote else min(self._threads(), workers)
        # A further task may wait in the pool's queue, as long as no idle thread would start it.
        ahead += not self.remote and ahead == cores()
        waiting, done, shares = deque[Any](), 0, iter(shares)
        try:
            while done < count:
                while len(waiting) < ahead and done + len(waiting) < count:
                    waiting.append(submit(task, next(shares)))
                self.show(stage, done / count)
                done += 1
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()

    def _threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1) if self.remote else min(cores(), _MOST_THREADS)


def _mapped(function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    return [function(item) for item in items]
