"""The threads that share a pass."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Total = TypeVar("Total")
#: Freeing one block of this many bytes makes glibc keep smaller ones for reuse. Otherwise every chunk's scratch arrays
#: go back to the system and are faulted in again, which can double the time of a pass.
_LARGE_BLOCK = 1 << 24


class _Callers:
    """Those within `single_threaded_blas`, and the limits that the first of them found."""

    def __init__(self) -> None:
        self.lock, self.count, self.overlapped, self.before = Lock(), 0, False, list[Any]()


#: By process id, because a fork may copy a lock that another thread holds.
_CALLERS: dict[int, _Callers] = {}


def in_threads(function: Callable[[Any], Total], items: Sequence[Any]) -> list[Total]:
    """`function` of each item, for work that releases the interpreter lock."""
    return list(pool().map(function, items))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Stop BLAS from starting threads of its own, which would fight a pass for the cores.

    OpenBLAS has one limit for the whole process, so a caller that came second would put back the first one's 1.
    """
    callers = _CALLERS.setdefault(os.getpid(), _Callers())
    with callers.lock:
        if not callers.count:
            callers.before = _libraries().select(user_api="blas").info()
        callers.count, callers.overlapped = callers.count + 1, callers.count > 0
        limit = ExitStack()
        limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with callers.lock:
            limit.close()
            callers.count -= 1
            if callers.overlapped:
                # threadpoolctl lets no other thread change a limit while the one that set it lives.
                with ThreadPoolExecutor(1) as brief:
                    brief.submit(_libraries().limit, limits={"blas": 1} if callers.count else callers.before).result()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def pool() -> ThreadPoolExecutor:
    return _pool(os.getpid())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process id, because threads do not survive a fork."""
    np.empty(_LARGE_BLOCK, np.uint8)
    return ThreadPoolExecutor(cores(), thread_name_prefix="driftwise")


def cores() -> int:
    import numba

    return int(numba.config.NUMBA_NUM_THREADS)
