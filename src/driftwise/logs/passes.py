"""Passes over a log. Arrays, streamed files and Dask differ only in who supplies the chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from driftwise.core.arrays import Array, Flags, Ints
from driftwise.core.threads import cores, pool
from driftwise.logs.chunks import ROWS_AFTER, ROWS_BEFORE, Chunk, spread_out
from driftwise.logs.records import Columns
from driftwise.logs.trajectories import Trajectories

Total = TypeVar("Total")
Work = Callable[[Iterator[Chunk]], Total]

#: Enough rows to outweigh the cost of a call, in half a megabyte for each column.
CHUNK_ROWS = 1 << 16
#: Each range of a sample costs a call, so more than this many are copied together first.
_MOST_RANGES = 64
#: Each thread holds its own totals, so this bounds their memory on a machine with many cores.
_MOST_WORKERS = 16


@dataclass(frozen=True)
class Plan:
    """The log, sorted by episode and time, is cut into stretches of `rows`. A pass visits one in `stride`."""

    rows: int
    stride: int
    #: "states" or "actions", if the pass looks at nothing else, nor at any context.
    only: str | None = None

    def span(self, low: int, high: int) -> tuple[int, int]:
        """The first position that it visits in a range, and the one after the last."""
        period = self.rows * self.stride
        first = low if low % period < self.rows else -(-low // period) * period
        return first, min((high - 1) // period * period + self.rows, high)

    def visits(self, lows: Ints, highs: Ints) -> Flags:
        """Which of these ranges of positions it enters."""
        period = self.rows * self.stride
        return (highs > lows) & ((highs - 1) // period * period + self.rows > lows)

    def chunks(self, whole: Chunk) -> Iterator[Chunk]:
        """The chunks that hold the visited rows among those that `whole` owns."""
        whole, ranges = (whole, [(whole.own.start, whole.own.stop)]) if self.stride == 1 else self._sampled(whole)
        if not ranges or whole.data.columns.first_live() is None:
            return
        for start, stop in ranges:
            size = -(-(stop - start) // -(-(stop - start) // self.rows))
            for first in range(whole.low + start, whole.low + stop, size):
                low, last = max(first - ROWS_BEFORE, whole.low), min(first + size, whole.low + stop)
                yield replace(
                    whole, low=low, high=min(last + ROWS_AFTER, whole.high), own=slice(first - low, last - low)
                )

    def _sampled(self, whole: Chunk) -> tuple[Chunk, list[tuple[int, int]]]:
        """The ranges of own rows that the pass visits, and the chunk that they are rows of."""
        edges, blocks = whole.stretches(self.rows)
        chosen = (blocks % self.stride == 0) & (edges[1:] > edges[:-1])
        lows, highs = edges[:-1][chosen], edges[1:][chosen]
        if np.count_nonzero(lows[1:] > highs[:-1]) > _MOST_RANGES:
            whole, lows, highs = _copied_together(whole, whole.low + lows, whole.low + highs)
        apart = np.flatnonzero(np.append(-1, highs) != np.append(lows, -2))
        return whole, list(zip(lows[apart[:-1]].tolist(), highs[apart[1:] - 1].tolist(), strict=True))


def _copied_together(whole: Chunk, lows: Ints, highs: Ints) -> tuple[Chunk, Ints, Ints]:
    """Ranges of rows, each within one run, side by side in a new log with their context."""
    data = whole.data
    run = data.run_starts.searchsorted(lows, "right") - 1
    firsts = np.maximum(lows - ROWS_BEFORE, data.run_starts[run])
    lasts = np.minimum(highs + ROWS_AFTER, np.append(data.run_starts, len(data))[run + 1])
    starts, positions = (
        np.cumsum(lasts - firsts) - (lasts - firsts),
        data.run_positions[run] + firsts - data.run_starts[run],
    )
    copy = Trajectories.of_runs(data.columns.take(spread_out(firsts, lasts)[1]), starts, positions, data.reward_kind)
    return Chunk(copy, 0, len(copy), slice(0, len(copy)), whole.total), starts + lows - firsts, starts + highs - firsts


class Stream(ABC):
    """A log that is read a partition at a time."""

    state_names: tuple[str, ...]
    reward_kind: str
    time_unit: str | None
    gap: float | None

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def dropped(self) -> int: ...

    @property
    @abstractmethod
    def runs(self) -> int: ...

    @property
    @abstractmethod
    def breaks(self) -> int: ...

    @property
    @abstractmethod
    def end_kind(self) -> str | None: ...

    @abstractmethod
    def place(self, position: int) -> str:
        """The row at a position of the sorted log, as the user would look for it in their files."""

    @abstractmethod
    def first_live(self) -> Columns | None: ...

    @abstractmethod
    def running_on(self, client: Any, show: Any) -> "Stream":
        """The same log, with its passes run by a Dask client if there is one, and their progress shown."""

    @abstractmethod
    def totals(self, work: Work[Total], plan: Plan, workers: int) -> Iterable[Total]:
        """`work` on each of some shares of the chunks, in an order that does not depend on timing."""


Log = Trajectories | Stream


def require_log(data: Any) -> Log:
    if not isinstance(data, Trajectories | Stream):
        raise ValueError(f"data must come from driftwise.Trajectories, read or scan; got {type(data).__name__}")
    return data


def added(first: Any, second: Any) -> Any:
    """The sum of two arrays, or of two tuples of them."""
    return tuple(map(added, first, second)) if isinstance(first, tuple) else first + second


def stride_for(rows: int, at_most: int | None) -> int:
    """A pass over about `at_most` of that many rows visits one stretch in this many."""
    return 1 if at_most is None else max(1, rows // at_most)


def sweep(
    data: Log,
    work: Work[Total],
    *,
    merge: Callable[[Total, Total], Total] = added,
    rows: int = CHUNK_ROWS,
    at_most: int | None = None,
    workers: int = _MOST_WORKERS,
    only: str | None = None,
) -> Total:
    """One pass: `work` runs on each share of the chunks, and the results are merged.

    With `at_most`, only evenly spaced stretches that hold about that many rows are visited. A Dask worker imports
    `work` by name, so it should be a module's own function or a `partial` of one.
    """
    return reduce(merge, totals_of(data, work, Plan(rows, stride_for(len(data), at_most), only), workers))


def totals_of(data: Log, work: Work[Total], plan: Plan, workers: int) -> Iterable[Total]:
    """`work` on each share of the chunks."""
    if isinstance(data, Stream):
        return data.totals(work, plan, workers)
    n = len(data)
    count = -(-n // (plan.rows * plan.stride))
    threads = min(count, workers, cores())
    if plan.stride == 1:  # Equal shares for the threads.
        plan = Plan(-(-n // (-(-count // threads) * threads)), 1)
    chunks = list(plan.chunks(Chunk(data, 0, n, slice(0, n), n)))
    # Each share takes fresh copies, so that the arrays which a chunk caches are freed as the pass goes.
    shares = [map(replace, chunks[thread::threads]) for thread in range(threads)]
    others = [pool().submit(work, share) for share in shares[1:]]
    return [work(shares[0]), *(other.result() for other in others)]


def sample_of(data: Log, count: int, pick: Callable[[Chunk, Ints], Array]) -> Array:
    """`pick` of the live rows among `count` that are evenly spaced over the sorted log, in that order."""
    return joined_sample(sweep(data, partial(_picked, count, pick)))


def _picked(count: int, pick: Callable[[Chunk, Ints], Array], chunks: Iterator[Chunk]) -> list[tuple[Ints, Array]]:
    samples = ((chunk, *chunk.sample(count)) for chunk in chunks)
    return [(numbers, pick(chunk, rows)) for chunk, rows, numbers in samples if len(rows)]


def joined_sample(picked: list[tuple[Ints, Array]]) -> Array:
    """Sampled values, from pairs that each hold some rows' numbers and values."""
    numbers, values = map(np.concatenate, zip(*picked, strict=True))
    return values[np.argsort(numbers)]
