"""Warnings about a solution that was learned from a log."""

from collections.abc import Callable, Iterator

import numpy as np

from driftwise.control.problem import Diffusion, with_column
from driftwise.core.arrays import Floats

#: The manual promises a warning when chance moves the value by more than this.
_MAX_CHANCE = 0.1
#: A policy that leaves through only part of a face may be circling, as an oscillator does through half of it.
_NEARLY_ALWAYS = 0.9


def log_warnings(
    model: Diffusion, policy: Callable[[Floats], Floats], x: Floats, names: tuple[str, ...], chance: float
) -> Iterator[str]:
    """One for each face of the logged range that the policy leaves through, and one if `chance` is large."""
    for side, column in np.ndindex(model.state_range.shape):
        face = with_column(x, column, model.state_range[side, column])
        if np.mean((2 * side - 1) * model.drifts(face, policy(face))[:, column] > 0) > _NEARLY_ALWAYS:
            yield (
                f"The best policy drives {names[column]} {('below', 'above')[side]} its logged range, so the value "
                "rests on extrapolation. Record there, and solve again."
            )
    if chance > _MAX_CHANCE:
        yield f"The log is short for this: chance moves the value by about {chance:.0%}. Record more."
