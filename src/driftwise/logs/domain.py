"""`Domain`: what a basis needs to know about the states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftwise.core.arguments import default_names, find_column, whole_number
from driftwise.core.arrays import Floats

Columns = int | str | Sequence[int | str] | None

#: A column is redundant if the others explain all but this share of its variance.
_REDUNDANT = 1e-11


@dataclass(frozen=True, eq=False)
class Domain:
    """The names, ranges, means and covariance of the states, and one state that occurs."""

    names: tuple[str, ...]
    low: Floats
    high: Floats
    mean: Floats
    covariance: Floats
    example: Floats

    @property
    def spread(self) -> Floats:
        """Standard deviations, with 1 for a constant column."""
        return np.where(self.high > self.low, np.sqrt(np.abs(np.diag(self.covariance))), 1.0)

    def positions(self, columns: Columns) -> list[int]:
        """Columns given by name or position, as positions. None means all."""
        if columns is None:
            return list(range(len(self.names)))
        listed = [columns] if isinstance(columns, str | int | np.integer) else columns
        return [
            find_column(c, self.names) if isinstance(c, str) else whole_number(c, "a column", 0, len(self.names) - 1)
            for c in listed
        ]

    def informative(self, columns: Columns = None) -> list[int]:
        """Those of `columns` that vary, and are not a linear combination of the ones before them."""
        left = self.covariance / np.outer(self.spread, self.spread)
        varies = self.high - self.low > 1e-15 * np.abs(self.mean)
        kept = []
        for column in self.positions(columns):
            if varies[column] and left[column, column] > _REDUNDANT:
                kept.append(column)
                left = left - np.outer(left[column], left[column]) / left[column, column]
        return kept


def box_domain(box: Floats) -> Domain:
    """States spread evenly between the rows (low, high) of `box`."""
    middle = box.mean(axis=0)
    return Domain(default_names(len(middle)), box[0], box[1], middle, np.diag(np.ptp(box, axis=0) ** 2 / 12), middle)
