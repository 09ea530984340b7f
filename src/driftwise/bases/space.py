"""`Space`: a basis fitted to the range of some data, ready to evaluate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftwise.bases.axes import Axis, SplineAxis
from driftwise.bases.design import Design
from driftwise.bases.kernels.dense import DenseDesign, add_products, multiply_rows
from driftwise.bases.kernels.local import LocalDesign
from driftwise.core.arrays import Floats, Ints
from driftwise.core.compiled import frozen

#: A matrix over this many functions takes half a gigabyte.
MAX_FUNCTIONS = 8000
#: A row touches 4ᵈ splines. Past three axes, that is no better than a dense product.
_MAX_LOCAL_AXES = 3
#: Two megabytes of a design, which fit in the processor's cache.
_BATCH_NUMBERS = 1 << 18


@dataclass(frozen=True, eq=False)
class Space:
    """Functions that are products of entries from the tables of `axes`.

    Stack a row of ones and then each axis's table. Function j is the product of the rows `index[j]`.
    Each row of `index` is in descending order, has at least two entries, and is padded with zeros.
    """

    axes: tuple[Axis, ...]
    index: Ints

    @classmethod
    def of(cls, axes: Sequence[Axis], index: Ints) -> "Space":
        index = np.sort(np.pad(index, ((0, 0), (0, 2))), axis=1)[:, ::-1]
        return cls(tuple(axes), np.ascontiguousarray(index[:, : max(2, index.any(axis=0).sum())], np.int64))

    @classmethod
    def constant(cls) -> "Space":
        return cls((), np.zeros((1, 2), np.int64))

    @classmethod
    def along(cls, axis: Axis) -> "Space":
        return cls.of([axis], np.arange(1, axis.size + 1)[:, None])

    @property
    def size(self) -> int:
        return len(self.index)

    @cached_property
    def offsets(self) -> Ints:
        """Where each axis starts in the stacked table, and then the table's height."""
        return np.cumsum([1, *(axis.size for axis in self.axes)])

    def needed_by(self, functions: Ints) -> "Space":
        """Only these functions, without the modes and axes that none of them uses. The axes must all have modes."""
        index, axes, rows = self.index[functions], [], [0]
        for axis, low, high in zip(self.axes, self.offsets, self.offsets[1:], strict=False):
            assert isinstance(axis, SplineAxis) and axis.mixing is not None
            used = np.unique(index[(index >= low) & (index < high)])
            axes += [replace(axis, mixing=axis.mixing[:, used - low].copy())] * bool(len(used))
            rows += used.tolist()
        return Space.of(axes, np.searchsorted(rows, index))

    def __add__(self, other: "Space") -> "Space":
        theirs = self._renumbered(other)
        theirs = theirs if self.index.any(axis=1).all() else theirs[theirs.any(axis=1)]  # One constant will do.
        depth = max(self.index.shape[1], theirs.shape[1])
        rows = [np.pad(index, ((0, 0), (0, depth - index.shape[1]))) for index in (self.index, theirs)]
        return Space.of(self.axes + other.axes, np.vstack(rows))

    def __mul__(self, other: "Space") -> "Space":
        pairs = [np.repeat(self.index, other.size, axis=0), np.tile(self._renumbered(other), (self.size, 1))]
        return Space.of(self.axes + other.axes, np.hstack(pairs))

    def _renumbered(self, other: "Space") -> Ints:
        return np.where(other.index > 0, other.index + self.offsets[-1] - 1, 0)

    @cached_property
    def splines(self) -> list[SplineAxis]:
        """The axes, if this is a whole tensor product of a few B-spline axes, which has a faster design."""
        splines = [axis for axis in self.axes if isinstance(axis, SplineAxis) and axis.mixing is None]
        if not 0 < len({axis.column for axis in splines}) == len(self.axes) <= _MAX_LOCAL_AXES:
            return []
        grid = np.indices([axis.size for axis in splines]).reshape(len(splines), -1).T + self.offsets[:-1]
        return splines if np.array_equal(self.index[:, : len(splines)], grid[:, ::-1]) else []

    @property
    def batch_rows(self) -> int:
        """How many rows a design may hold and still fit in the processor's cache."""
        width = 4 ** len(self.splines) if self.splines else max(self.size, int(self.offsets[-1]), 4)
        return max(_BATCH_NUMBERS // width, 1024)

    def design(self, states: Floats) -> Design:
        """The functions at a batch of states."""
        if self.splines:
            return LocalDesign.at(frozen(states), [(axis.column, axis.piecewise) for axis in self.splines])
        return DenseDesign(self.matrix(states))

    def matrix(self, states: Floats) -> Floats:
        """The functions at a batch of states, shape (size, n)."""
        return multiply_rows(self._table(frozen(states)), self.index)

    def add_matrix(self, out: Floats, states: Floats, weights: Floats) -> None:
        """out[:, :n] += weights · matrix(states), without holding that matrix."""
        add_products(self._table(frozen(states)), self.index, frozen(weights), out)

    def slopes(self, states: Floats) -> Iterator[tuple[int, Design]]:
        """For each column that the functions depend on, their derivatives along it."""
        states = frozen(states)
        if self.splines:
            for spline in self.splines:
                factors = [(a.column, a.slopes if a is spline else a.piecewise) for a in self.splines]
                yield spline.column, LocalDesign.at(states, factors)
            return
        table = self._table(states)
        for column in sorted({column for axis in self.axes for column in axis.columns}):
            parts, functions = [], []
            for axis, low, high in zip(self.axes, self.offsets, self.offsets[1:], strict=False):
                if column in axis.columns:  # The product rule: differentiate one axis at a time.
                    functions.append(np.flatnonzero(((self.index >= low) & (self.index < high)).any(axis=1)))
                    kept, table[low:high] = table[low:high].copy(), axis.table(states, column)
                    parts.append(multiply_rows(table, self.index[functions[-1]]))
                    table[low:high] = kept
            yield column, DenseDesign(np.concatenate(parts), np.concatenate(functions))

    def _table(self, states: Floats) -> Floats:
        return np.concatenate([np.ones((1, len(states))), *(axis.table(states) for axis in self.axes)])

    def neighbours(self) -> Ints:
        """Pairs of functions that differ only by one step along a B-spline axis."""
        steps = np.zeros(self.offsets[-1], bool)
        for axis, low in zip(self.axes, self.offsets, strict=False):
            steps[low : low + axis.size - 1] = isinstance(axis, SplineAxis) and axis.mixing is None
        place = {tuple(row): j for j, row in enumerate(self.index.tolist())}
        pairs = [
            (j, place.get((*row[:i], entry + 1, *row[i + 1 :]), j))
            for row, j in place.items()
            for i, entry in enumerate(row)
            if steps[entry]
        ]
        return np.array(pairs, np.int64).reshape(-1, 2)
