"""Refusing to use Polars in a forked process, where it would wait for ever on threads that stayed with the parent."""

import multiprocessing
import os
from functools import cache
from threading import Thread

import polars as pl

_IMPORTED_IN = os.getpid()
#: A live Polars answers in milliseconds. The rest is room for a busy machine.
_PATIENCE_SECONDS = 2


def require_live_polars() -> None:
    """A fork is harmless if it came before Polars started its threads, and only trying can tell whether it did."""
    worker = multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) == "fork"
    if (worker or os.getpid() != _IMPORTED_IN) and _trial(os.getpid()).is_alive():
        raise ValueError(
            "tables cannot be read in a process that was forked after its parent used Polars. Start workers with "
            "multiprocessing.get_context('spawn'), or read in the parent and hand the log to them"
        )


@cache
def _trial(process: int) -> Thread:
    """Reading and then mapping columns wakes each of Polars' pools."""
    trial = Thread(target=lambda: pl.read_csv(b"a,b\n1,2\n").select(pl.all().sort()), daemon=True)
    trial.start()
    trial.join(_PATIENCE_SECONDS)
    return trial
