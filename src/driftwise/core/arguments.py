"""Checks on what users pass in, each with a message that names the argument and the remedy."""

import difflib
import numbers
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from driftwise.core.arrays import Array

#: A message offers this many names that share at least this much with the wanted one, or else lists this many.
_SUGGESTED, _LIKENESS, _LISTED = 5, 0.5, 20
#: A message quotes this many characters of a name, a cell or a line, which fill a terminal's width.
QUOTED = 80


def real_array(values: Any, name: str) -> Array:
    """`values` as an array of real numbers, uncopied if it is one already. Masked entries become NaN."""
    try:
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
        if array.dtype.kind in "OUS":
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def points(values: Any, width: int, name: str = "x") -> Array:
    """Finite points of shape (n, width). A flat array is one column or, with several columns, one point."""
    array = real_array(values, name).astype(float, copy=False)
    if array.ndim < 2 and (width == 1 or array.size == width):
        array = array.reshape(-1, width)
    if array.ndim != 2 or array.shape[1] != width:
        raise ValueError(f"{name} must have shape (n, {width}), one column per variable; got {array.shape}")
    if not np.isfinite(array).all():
        row = int(np.flatnonzero(~np.isfinite(array).all(axis=1))[0])
        raise ValueError(f"{name} must be finite, but row {row} is {array[row].tolist()}")
    return array


def whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    """`value` as an int within its limits."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        limits = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {limits}; got {value!r}")
    return int(value)


def positive_number(value: Any, name: str, *, or_zero: bool = False) -> float:
    """`value` as a finite float above zero."""
    if not isinstance(value, numbers.Real) or not (0 < float(value) < np.inf or (or_zero and value == 0)):
        raise ValueError(f"{name} must be {'zero or ' * or_zero}a positive, finite number; got {value!r}")
    return float(value)


def paired(x: Array, a: Array) -> tuple[Array, Array]:
    """One action for each state. A single state or action is repeated."""
    if len(x) != len(a) and 1 not in (len(x), len(a)):
        raise ValueError(
            f"x and a must have the same number of rows, or one of them a single row; got {len(x)} and {len(a)}"
        )
    n = len(x) if len(a) == 1 else len(a)
    return np.broadcast_to(x, (n, x.shape[1])).copy(), np.broadcast_to(a, (n, a.shape[1])).copy()


def default_names(width: int, letter: str = "x") -> tuple[str, ...]:
    return (letter,) if width == 1 else tuple(f"{letter}{i}" for i in range(width))


def column_names(names: Sequence[str] | None, width: int) -> tuple[str, ...]:
    """One name for each state."""
    if names is not None and len(names) != width:
        raise ValueError(f"state_names must have one name for each of the {width} states; got {len(names)}")
    return default_names(width) if names is None else tuple(map(str, names))


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def matching_columns(wanted: str, names: Sequence[str]) -> list[int]:
    """Positions of the exact name or, failing that, of names that differ only in case or spacing."""
    exact = [i for i, name in enumerate(names) if name == wanted.strip()]
    folded = _folded(wanted)
    return exact or [i for i, name in enumerate(names) if name and _folded(name) == folded]


def find_column(wanted: str, names: Sequence[str]) -> int:
    """The position of one column, or an error that lists the near matches."""
    found = matching_columns(wanted, names)
    if len(found) == 1:
        return found[0]
    if found:
        numbered = " and ".join(str(i + 1) for i in found)
        raise ValueError(f"column {wanted!r} is ambiguous: columns {numbered} have that name. Rename one")
    known = {_folded(name): name for name in names if name}
    near = [key for key in known if _folded(wanted) in key]
    near += difflib.get_close_matches(_folded(wanted), known, cutoff=_LIKENESS)
    if near:
        hint = "Did you mean " + " or ".join(repr(known[key]) for key in list(dict.fromkeys(near))[:_SUGGESTED]) + "?"
    else:
        hint = "The columns are " + ", ".join(repr(name[:QUOTED]) for name in list(known.values())[:_LISTED])
    raise ValueError(f"there is no column {wanted!r}. {hint}")
