"""How kernels are compiled: cached on disk, and free of the interpreter lock so that threads can share a pass.

A kernel's machine code holds the constants and the other kernels that it uses, but Numba watches only its own file. So
the name of each cache file carries a digest of that file and of all that it imports from the package, however
indirectly. Code that was compiled from other sources has another name, and is never loaded.
"""

import hashlib
import inspect
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from driftwise.core.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
_PACKAGE = Path(__file__).parents[1]
#: A module of the package, and the names taken from it. Parsing the files in full would slow every start.
_IMPORT = re.compile(r" driftwise([\w.]*)(?: import (\([^)]*\)|.*))?")


def kernel(function: Function) -> Function:
    """Compile `function`. Sums may be reordered, which lets loops vectorise; NaN keeps its meaning."""
    name = function.__qualname__
    function.__qualname__ = f"{_digest(Path(inspect.getfile(function)))}.{name}"  # Numba names its files by this.
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the installation nor the user's cache folder can be written to.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))
    finally:
        function.__qualname__ = name


def inlined(function: Function) -> Function:
    """A step of a kernel's inner loop, compiled into each caller without reference counting."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))


def frozen(values: Any) -> Floats:
    """A read-only, contiguous float64 view, copied only if need be, so that a kernel sees one type."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view


@cache
def _digest(path: Path) -> str:
    """Changes whenever this file does, or one that it imports, however indirectly."""
    found, waiting = set(), {path}
    while waiting:
        found |= waiting
        waiting = {imported for one in waiting for imported in _source(one)[1]} - found
    return hashlib.sha256(b"".join(sorted(_source(one)[0] for one in found))).hexdigest()[:16]


@cache
def _source(path: Path) -> tuple[bytes, set[Path]]:
    """A file's own digest, and the files of the package that it imports."""
    text, imported = path.read_bytes() if path.is_file() else b"", set()
    for module, names in _IMPORT.findall(text.decode()):
        base = _PACKAGE.joinpath(*module.split("."))
        modules = [base, *(base / name for name in re.findall(r"\w+", names))] if base.is_dir() else [base]
        imported |= {one / "__init__.py" if one.is_dir() else one.with_suffix(".py") for one in modules}
    return hashlib.sha256(text).digest(), imported


def _remove_stale(cache_folder: Path, source_folder: Path) -> None:
    """Delete the cached code that was compiled from sources which have since changed or gone."""
    for file in cache_folder.glob("*.nb[ic]"):
        module, digest, *_ = file.name.split(".")
        if digest != _digest(source_folder / f"{module}.py"):
            with suppress(OSError):  # Another process may have been first.
                file.unlink()


class _Compiling(event.Listener):
    """Says, once in a process, why there is a wait, and clears out the code that is being replaced."""

    said = False

    def on_start(self, start: Any) -> None:
        dispatcher = start.data["dispatcher"]
        if not (dispatcher.py_func.__module__ or "").startswith("driftwise."):
            return
        if not self.said:
            self.said = True
            logging.getLogger("driftwise").warning("driftwise is compiling kernels for their first use.")
        if folder := dispatcher.stats.cache_path:
            _remove_stale(Path(folder), Path(inspect.getfile(dispatcher.py_func)).parent)

    def on_end(self, end: Any) -> None:
        pass


event.register("numba:compile", _Compiling())
