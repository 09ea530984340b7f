"""Passes over a log in chunks of rows, shared between threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from driftwise.data.trajectories import Trajectories
from driftwise.maths.arrays import Array, Flags, Floats, Ints
from driftwise.maths.compiled import frozen

Total = TypeVar("Total")

CHUNK_ROWS = 1 << 16
#: Rows of context: before a chunk for instruments and residual tests, after it for the longest window.
ROWS_BEFORE, ROWS_AFTER = 64, 8


@dataclass(frozen=True)
class Chunk:
    """Rows `low` to `high` of a log, of which a pass counts only `own`; the rest are context.

    A terminal row shows the state and reward of the row before it, so that every entry is finite.
    """

    data: Trajectories
    low: int
    high: int
    own: slice

    def __len__(self) -> int:
        return self.high - self.low

    @cached_property
    def times(self) -> Floats:
        times = self.data.times[self.low : self.high]
        # Whole-number stamps can be too large for a float, but their differences are not.
        return frozen(times if times.dtype.kind == "f" else times.astype(np.int64) - int(times[0]))

    @cached_property
    def states(self) -> Floats:
        return self._filled(self.data.states)

    @cached_property
    def rewards(self) -> Floats:
        return self._filled(self.data.rewards)

    @cached_property
    def actions(self) -> Floats:
        assert self.data.actions is not None
        return self._filled(self.data.actions)

    @cached_property
    def terminal(self) -> Flags:
        if self.data.terminal is None:
            return np.zeros(len(self), bool)
        return self.data.terminal[self.low : self.high] == 1

    @cached_property
    def joined(self) -> Flags:
        """Whether the next row continues this one's run."""
        joined = ~self.terminal
        joined[self.data.run_starts[self._runs][1:] - self.low - 1] = False
        joined[-1] = False
        return joined

    def live(self, values: Floats) -> Floats:
        """The own rows of `values` that are not terminal."""
        return values[self.own] if self.data.terminal is None else frozen(values[self.own][~self.terminal[self.own]])

    def blocks(self, count: int) -> tuple[Ints, Ints]:
        """Cut the own rows where they pass between `count` equal blocks of the log, sorted by episode and time.

        Returns the edges of the pieces, as rows of this chunk, and each piece's block.
        """
        starts, positions = self.data.run_starts[self._runs] - self.low, self.data.run_positions[self._runs]
        ends = np.append(starts[1:], len(self))
        size = -(-len(self.data) // count)
        first = (positions + np.maximum(-starts, 0)) // size
        pieces = (positions + ends - starts - 1) // size - first + 1
        run = np.repeat(np.arange(len(starts)), pieces)
        block = first[run] + np.arange(len(run)) - (np.cumsum(pieces) - pieces)[run]
        edges = np.append(starts[run] + np.maximum(block * size - positions[run], 0), len(self))
        return np.minimum(np.maximum(edges, self.own.start), self.own.stop), block

    @cached_property
    def _runs(self) -> slice:
        first, last = self.data.run_starts.searchsorted((self.low + 1, self.high))
        return slice(first - 1, last)

    def _filled(self, values: Array) -> Floats:
        part = values[self.low : self.high]
        if self.data.terminal is None or not self.terminal.any():
            return frozen(part)
        if self.terminal.all():
            return frozen(np.broadcast_to(values[np.argmax(self.data.terminal != 1)], part.shape))
        live = np.where(self.terminal, np.argmin(self.terminal), np.arange(len(self)))
        return frozen(part[np.maximum.accumulate(live)])


def sweep(
    data: Trajectories,
    work: Callable[[Iterator[Chunk]], Total],
    *,
    rows: int = CHUNK_ROWS,
    at_most: int | None = None,
    workers: int = 16,
) -> list[Total]:
    """One pass: each thread runs `work` on its share of the chunks. The caller adds up what they return.

    With `at_most`, only evenly spaced chunks that hold about that many rows are visited.
    """
    n = len(data)
    count = -(-n // rows)
    threads = min(count, workers, _cores())
    size = -(-n // (-(-count // threads) * threads))  # Equal shares for the threads.
    firsts = range(0, n, size * (1 if at_most is None else max(1, n // at_most)))

    def share(thread: int) -> Iterator[Chunk]:
        for first in firsts[thread::threads]:
            low, last = max(first - ROWS_BEFORE, 0), min(first + size, n)
            yield Chunk(data, low, min(last + ROWS_AFTER, n), slice(first - low, last - low))

    pool = _pool(os.getpid())
    others = [pool.submit(work, share(thread)) for thread in range(1, min(threads, len(firsts)))]
    return [work(share(0)), *(other.result() for other in others)]


def added_up(parts: Sequence[tuple[Array, ...]]) -> list[Array]:
    """The totals of what the threads of a pass returned, entry by entry."""
    return [sum(entry[1:], entry[0]) for entry in zip(*parts, strict=True)]


def in_threads(function: Callable[[Any], Total], items: Sequence[Any]) -> list[Total]:
    """`function` of each item, for work that releases the interpreter lock."""
    return list(_pool(os.getpid()).map(function, items))


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Stop BLAS from starting threads of its own, which would fight a pass for the cores."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process id, because threads do not survive a fork."""
    # Freeing one large block makes glibc keep smaller ones for reuse. Otherwise every chunk's scratch arrays
    # go back to the system and are faulted in again, which can double the time of a pass.
    np.empty(1 << 21)
    return ThreadPoolExecutor(_cores(), thread_name_prefix="driftwise")


def _cores() -> int:
    import numba

    return int(numba.config.NUMBA_NUM_THREADS)
