"""The states that a result is asked about, as an array or a table."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from driftwise.core.arguments import default_names, points
from driftwise.core.arrays import Array


def states_of(x: Any, names: Sequence[str]) -> Array:
    """`points` for named states. A table is read by its names, unless the states were given none."""
    if isinstance(x, np.ndarray | list | tuple | numbers.Number):
        return points(x, len(names))
    from driftwise.tables.lookup import is_table, states_from_table  # Polars is slow to import.

    unnamed = tuple(names) == default_names(len(names))
    by_name = is_table(x) and not (unnamed and not set(names) <= set(map(str, getattr(x, "columns", names))))
    return points(states_from_table(x, names) if by_name else x, len(names))
