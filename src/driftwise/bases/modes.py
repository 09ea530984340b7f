"""A space rewritten in modes, from the constant up to the most wiggly, so that smoothing is a diagonal penalty."""

from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from scipy.linalg import block_diag

from driftwise.bases.axes import Axis, FeatureAxis, FourierAxis, SplineAxis
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats, Ints
from driftwise.core.compiled import frozen

#: Polynomials up to this total degree are not rough at all.
FREE_DEGREE = 3


@dataclass(frozen=True)
class Modes:
    """Column j of `rotation` holds the coefficients of mode j, which has about `degree[j]` zero crossings."""

    rotation: Floats
    #: For a tensor product, the small matrices whose Kronecker product is the rotation.
    factors: tuple[Floats, ...]
    degree: Ints
    #: Like the squared norm of a fourth derivative.
    roughness: Floats

    def square(self, matrix: Floats) -> Floats:
        """A matrix of sums of ψψᵀ, in terms of the modes."""
        if len(self.factors) < 2:
            return self.rotation.T @ matrix @ self.rotation
        for factor in self.factors * 2:  # Each step turns the leading axis and moves it to the end.
            matrix = matrix.reshape(len(factor), -1).T @ factor
        return matrix.reshape(self.rotation.shape)


def modes_of(space: Space) -> Modes:
    """The modes of a space are products of the modes of its axes."""
    blocks, degrees, frequencies = zip((np.eye(1), [0], [0]), *map(_axis_modes, space.axes), strict=True)
    factors, table = blocks[1:] if space.splines else (), block_diag(*blocks)
    rotation = reduce(np.kron, factors) if factors else reduce(np.multiply, (table[i][:, i] for i in space.index.T))
    degree = np.concatenate(degrees)[space.index].sum(axis=1)
    roughness = (np.concatenate(frequencies)[space.index] ** 2).sum(axis=1) ** 4.0
    return Modes(rotation, factors, degree, np.where(degree > FREE_DEGREE, roughness, 0.0))


def _axis_modes(axis: Axis) -> tuple[Floats, Ints, Floats]:
    count = np.arange(axis.size)
    if isinstance(axis, SplineAxis) and axis.mixing is None:
        rotation, frequency = _cell_modes(axis) if len(axis.piecewise.lookup) else _even_modes(axis.size)
        return rotation, count, frequency
    degree = (
        0 * count
        if isinstance(axis, FeatureAxis)
        else 2 + count // 2 * 2
        if isinstance(axis, FourierAxis)
        else count + 1
    )
    return np.eye(axis.size), degree, degree.astype(float)


def _cell_modes(axis: SplineAxis) -> tuple[Floats, Floats]:
    """Modes for which every cell weighs the same."""
    nodes = np.interp(np.arange(0.125, axis.size - 3, 0.25), np.arange(axis.size - 2), axis.breaks)
    return spline_modes(axis, nodes, np.full(len(nodes), 1 / len(nodes)))


@lru_cache(16)
def _even_modes(size: int) -> tuple[Floats, Floats]:
    """On even knots, the modes do not depend on the range."""
    return _cell_modes(SplineAxis(0, np.linspace(0, 1, size - 2)))


def spline_modes(axis: SplineAxis, nodes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Modes that are orthonormal over weighted `nodes`, and their frequencies.

    The first four are polynomials of degree 0 to 3. The rest are ordered by the jumps in their third
    derivative at the knots, each in units of its own cells: the fourth differences of P-splines. Detail is then as
    cheap where the knots are close as where they are far apart.
    """
    table = axis.table(frozen(np.broadcast_to(nodes[:, None], (len(nodes), axis.column + 1))))
    root = np.linalg.cholesky((table * weights) @ table.T)
    lengths = np.diff(axis.breaks) / np.ptp(axis.breaks)
    third, cells = np.zeros((len(lengths), axis.size)), np.arange(len(lengths))[:, None]
    third[cells, cells + np.arange(4)] = axis.piecewise.table[1:-1, 3] / lengths[:, None] ** 3
    jumps = np.diff(third, axis=0) * (lengths[1:] + lengths[:-1])[:, None] ** 3

    # A polynomial's B-spline coefficients are symmetric functions of three neighbouring knots (Marsden).
    knots = np.pad(axis.breaks - weights @ nodes, 2, mode="edge") / np.ptp(axis.breaks)
    a, b, c = knots[:-2], knots[1:-1], knots[2:]
    powers = np.column_stack([np.ones(axis.size), (a + b + c) / 3, (a * b + b * c + a * c) / 3, a * b * c])
    frame, triangle = np.linalg.qr(root.T @ powers, mode="complete")
    rest = np.linalg.solve(root.T, frame[:, 4:])
    _, sizes, directions = np.linalg.svd(jumps @ rest)
    rotation = np.hstack([powers @ np.linalg.inv(triangle[:4]), rest @ directions[::-1].T])
    return rotation, np.concatenate([np.arange(4.0), 4 * (sizes[::-1] / sizes[-1:]) ** 0.25])
