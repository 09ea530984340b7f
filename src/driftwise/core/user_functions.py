"""Calling a user's function on a batch of states, and checking what it returns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from driftwise.core.arguments import real_array
from driftwise.core.arrays import Array, Floats


class NotFiniteError(ValueError):
    """A user's function returned NaN or infinity."""


def checked(
    name: str, function: Callable[..., Any], shapes: Sequence[tuple[int, ...]], x: Floats, *actions: Floats
) -> Floats:
    """The result, in the first of `shapes` that it fits. A −1 in a shape is any length.

    The function may return one number for all, and may add or leave out further axes of length 1.
    """
    with np.errstate(all="ignore"):
        result: Array = real_array(function(x, *actions), f"the result of {name}").astype(float, copy=False)
    if result.ndim == 0:
        result = np.broadcast_to(result, np.abs(shapes[0]))
    elif result.shape != shapes[0]:
        fitting = next((shape for shape in shapes if _fits(result, shape)), None)
        if fitting is None:
            wanted = " or ".join(str(shape).replace("-1", "any") for shape in shapes)
            raise ValueError(
                f"{name} must return shape {wanted} for states of shape {x.shape}, "
                f"such as {x[:1].ravel().tolist()}; got {result.shape}"
            )
        result = result.reshape(fitting)
    if not np.isfinite(result).all():
        row = np.argmin(np.isfinite(result.reshape(len(x), -1)).all(axis=1))
        doing = f" and action {actions[0][row].tolist()}" if actions else ""
        raise NotFiniteError(f"{name} returned NaN or infinity at the state {x[row].tolist()}{doing}")
    return result


def _fits(result: Array, shape: tuple[int, ...]) -> bool:
    if not result.size or shape[0] not in (1, len(result)):
        return False
    try:
        return result.reshape(shape).squeeze().shape == result.squeeze().shape
    except ValueError:
        return False
