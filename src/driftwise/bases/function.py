"""`Function`: one member of a space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np
from scipy.linalg import solve_banded

from driftwise.bases.axes import SplineAxis
from driftwise.bases.design import Design
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.core.compiled import frozen


@dataclass(frozen=True, eq=False)
class Function:
    """V = coefficients·ψ. Methods take checked states (n, d), and work in batches so that memory stays small."""

    space: Space
    coefficients: Floats

    def value(self, x: Floats) -> Floats:
        return self._over(x, lambda design: design.combine(self.coefficients))

    def gradient(self, x: Floats) -> Floats:
        return self._along(x, lambda design: design.combine(self.coefficients))

    def hessian(self, x: Floats, steps: Floats, gradient: Floats | None = None) -> Floats:
        """∇²V, shape (n, d, d), by central differences of the gradient over `steps` (d,).

        Given the `gradient` at x, the differences are forward ones, at half the cost.
        """
        if gradient is None:
            rows = [(self.gradient(x + shift) - self.gradient(x - shift)) / 2 for shift in np.diag(steps)]
        else:
            rows = [self.gradient(x + shift) - gradient for shift in np.diag(steps)]
        return np.stack(rows, axis=1) / steps[:, None]

    def _batches(self, x: Floats) -> list[slice]:
        return batches(len(x), self.space.batch_rows)

    def _over(self, x: Floats, read: Callable[[Design], Floats]) -> Floats:
        out = np.empty(len(x))
        for rows in self._batches(x):
            out[rows] = read(self.space.design(x[rows]))
        return out

    def _along(self, x: Floats, read: Callable[[Design], Floats]) -> Floats:
        out = np.zeros(x.shape)
        for rows in self._batches(x):
            for column, design in self.space.slopes(x[rows]):
                out[rows, column] = read(design)
        return out


def batches(count: int, size: int) -> list[slice]:
    """Slices that cover `count` rows, `size` at a time."""
    return [slice(first, first + size) for first in range(0, count, size)]


def interpolant(nodes: Sequence[Floats], values: Floats) -> Function:
    """The tensor spline through `values` on a grid of `nodes`. Further axes of `values` follow in the coefficients."""
    axes = [SplineAxis(column, np.delete(points, [1, -2])) for column, points in enumerate(nodes)]
    for column, (axis, points) in enumerate(zip(axes, nodes, strict=True)):
        first, weights = axis.piecewise.evaluate(frozen(points[:, None]), 0)
        bands, functions = np.zeros((7, len(points))), first[:, None] + np.arange(4)
        bands[3 + np.arange(len(points))[:, None] - functions, functions] = weights
        front = np.moveaxis(values, column, 0)
        values = np.moveaxis(
            solve_banded((3, 3), bands, front.reshape(len(points), -1)).reshape(front.shape), 0, column
        )
    space = reduce(mul, map(Space.along, axes))
    return Function(space, np.ascontiguousarray(values.reshape(space.size, *values.shape[len(nodes) :])))
