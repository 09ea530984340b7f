"""The threads that share a pass."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Total = TypeVar("Total")


def in_threads(function: Callable[[Any], Total], items: Sequence[Any]) -> list[Total]:
    """`function` of each item, for work that releases the interpreter lock."""
    return list(pool().map(function, items))


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Stop BLAS from starting threads of its own, which would fight a pass for the cores."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def pool() -> ThreadPoolExecutor:
    return _pool(os.getpid())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process id, because threads do not survive a fork."""
    # Freeing one large block makes glibc keep smaller ones for reuse. Otherwise every chunk's scratch arrays
    # go back to the system and are faulted in again, which can double the time of a pass.
    np.empty(1 << 21)
    return ThreadPoolExecutor(cores(), thread_name_prefix="driftwise")


def cores() -> int:
    import numba

    return int(numba.config.NUMBA_NUM_THREADS)
