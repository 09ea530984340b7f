"""How kernels are compiled: cached on disk, and free of the interpreter lock so that threads can share a pass."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from driftwise.core.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


class _Announcer(event.Listener):
    """Says, once in a process, why there is a wait."""

    said = False

    def on_start(self, start: Any) -> None:
        if not self.said and start.data["dispatcher"].py_func.__module__.startswith("driftwise."):
            self.said = True
            logging.getLogger("driftwise").warning("driftwise is compiling kernels for their first use.")

    def on_end(self, end: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Function) -> Function:
    """Compile `function`. Sums may be reordered, which lets loops vectorise; NaN keeps its meaning."""
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the installation nor the user's cache folder can be written to.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A step of a kernel's inner loop, compiled into each caller without reference counting."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))


def frozen(values: Any) -> Floats:
    """A read-only, contiguous float64 view, copied only if need be, so that a kernel sees one type."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view
