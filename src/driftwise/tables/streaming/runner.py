"""Running many tasks, on local threads or on a Dask cluster, with only a few results in memory at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from driftwise.core.threads import cores, pool

Result = TypeVar("Result")
Load = Callable[[Any], Any]

#: Each local thread holds a partition, so this bounds the memory. Polars decodes a partition on all the cores.
_MOST_THREADS = 4
#: Each thread gets this many tasks, so that the last one delays little, unless they would then be longer than this.
_TASKS_PER_THREAD, _MOST_IN_A_TASK = 16, 64
#: Dask has this many tasks waiting for each thread, so that a worker does not idle while the next is sent.
_QUEUED_PER_THREAD = 4


@dataclass(frozen=True)
class Runner:
    """Tasks depend only on their arguments and the files, so Dask can repeat those of a worker that dies."""

    client: Any = None
    show: Callable[[str, float | None], None] = lambda *_: None

    def __reduce__(self) -> tuple[Any, ...]:
        """A client and a progress line belong to one process."""
        return Runner, ()

    def each(
        self, stage: str, function: Callable[[Any], Result], items: list[Any], load: Load = lambda item: item
    ) -> Iterator[Result]:
        """`function` of each item, in order."""
        return chain.from_iterable(self.run(stage, partial(_mapped, function), items, load, _MOST_THREADS))

    def run(
        self, stage: str, task: Callable[..., Result], items: list[Any], load: Load, workers: int
    ) -> Iterator[Result]:
        """`task` of each of some lists of consecutive items, in order. They pass through `load` as they are sent."""
        if self.client is not None and self.client.status == "running":
            threads = max(sum(self.client.nthreads().values()), 1)
            submit, ahead = partial(self.client.submit, pure=False), _QUEUED_PER_THREAD * threads
        else:
            threads = min(cores(), _MOST_THREADS)
            submit, ahead = partial(pool().submit), min(threads, workers)
            # A further task may wait in the pool's queue, as long as no idle thread would start it.
            ahead += ahead == cores()
        size = min(max(len(items) // (_TASKS_PER_THREAD * threads), 1), _MOST_IN_A_TASK)
        starts = range(0, len(items), size)
        futures = (submit(task, [load(item) for item in items[start : start + size]]) for start in starts)
        waiting = deque[Any]()
        try:
            for done in range(len(starts)):
                waiting.extend(islice(futures, ahead - len(waiting)))
                self.show(stage, done / len(starts))
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


def _mapped(function: Callable[[Any], Result], items: list[Any]) -> list[Result]:
    return [function(item) for item in items]
