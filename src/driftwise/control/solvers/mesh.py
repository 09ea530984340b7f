"""Tensor grids that are even over the range and stretch beyond it, with each node's neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from driftwise.control.probing import Structure
from driftwise.control.problem import Problem
from driftwise.core.arrays import Flags, Floats, Ints

#: The coarsest grid has this many cells across the range. Half as many move values by 3e-3, and take more sweeps.
CELLS = 8
#: A margin gets as many cells as this share of the range has, and this share more for each doubling of its width.
#: Halving or doubling either moves values by 1e-4 at most.
_MARGIN_CELLS, _CELLS_PER_DOUBLING = 0.3, 0.15
#: A margin below this share of the range is left out, and a step to the terminal region is at least this share of a
#: cell. Shorter ones would make the system ill-conditioned.
_SLIVER = 1e-3
#: A bracket for the cells' growth rate that holds the thinnest and the widest margin.
_GROWTH_BRACKET = (-2e3, 200.1)


def stretched_axes(problem: Problem, margins: Floats, level: int) -> list[Floats]:
    """Nodes for each state, with `margins` (2, d) in widths of the range. Each level halves every cell."""

    def beyond(margin: float) -> Floats:
        """Distances from the range, in cells that start at the inner size and change geometrically."""
        if margin < _SLIVER:
            return np.zeros(0)
        share = min(margin, _MARGIN_CELLS + _CELLS_PER_DOUBLING * np.log2(1 + margin), 1)
        cells = int(np.ceil(CELLS * share))
        steps = np.arange(1, cells * 2**level + 1) / (CELLS * 2**level)
        growth = brentq(lambda c: np.expm1(c * steps[-1]) / c - margin, *_GROWTH_BRACKET)
        return np.expm1(growth * steps) / growth

    core = np.linspace(0, 1, CELLS * 2**level + 1)
    return [
        low + (high - low) * np.concatenate([-beyond(below)[::-1], core, 1 + beyond(above)])
        for (low, high), (below, above) in zip(problem.state_range.T, margins.T, strict=True)
    ]


def extent(axes: Sequence[Floats]) -> Floats:
    """The low and high ends of a grid, shape (2, d)."""
    return np.array([axis[[0, -1]] for axis in axes]).T


@dataclass(frozen=True)
class Mesh:
    """Live nodes, and for each side (down, up), node and state: the neighbour and the distance to it.

    Neighbours number the live nodes and then the `payoffs`. At the edge of the grid a node is its own neighbour.
    """

    axes: Sequence[Floats]
    #: For every node of the grid, its number among the live nodes and the payoffs.
    numbers: Ints
    points: Floats
    payoffs: Floats
    neighbours: Ints
    distances: Floats

    @classmethod
    def over(cls, problem: Problem, structure: Structure, axes: Sequence[Floats]) -> "Mesh":
        shape = tuple(map(len, axes))
        places = np.indices(shape).reshape(len(axes), -1)
        x = np.column_stack([axis[place] for axis, place in zip(axes, places, strict=True)])
        stopped: Flags = problem.stopped(x)
        for side, column in np.argwhere(structure.absorbing):
            stopped |= places[column] == side * (shape[column] - 1)
        numbers = np.argsort(np.argsort(stopped, kind="stable")).reshape(shape)
        live, payoffs = x[~stopped], [problem.payoffs(x[stopped])]
        neighbours, distances = np.empty((2, *live.shape), np.int64), np.empty((2, *live.shape))
        for side, column in np.ndindex(2, len(axes)):
            axis, own = axes[column], places[:, ~stopped]
            other, last = own.copy(), len(axis) - 1
            other[column] += 2 * side - 1
            gaps = np.diff(axis)[np.minimum(own[column], other[column]).clip(0, last - 1)]
            other[column] = other[column] % last if structure.periodic[column] else other[column].clip(0, last)
            found = numbers[tuple(other)]
            # Next to the terminal region, the neighbour is the point where it begins.
            near = np.flatnonzero(found >= len(live))
            beyond = live[near] + np.outer((2 * side - 1) * gaps[near], np.eye(len(axes))[column])
            edge = problem.crossing(live[near], beyond)
            found[near] = len(live) + sum(map(len, payoffs)) + np.arange(len(near))
            gaps[near] = np.maximum(np.abs(edge - live[near])[:, column], _SLIVER * gaps[near])
            payoffs.append(problem.payoffs(edge))
            neighbours[side, :, column], distances[side, :, column] = found, gaps
        return cls(axes, numbers, live, np.concatenate(payoffs), neighbours, distances)

    def within(self, box: Floats) -> Flags:
        """Which live nodes lie in `box`."""
        return ((self.points >= box[0]) & (self.points <= box[1])).all(axis=1)

    def corners(self, i: int, j: int) -> tuple[Ints, Floats]:
        """Nodes (4, n) and weights whose sum is ∂²V/∂xᵢ∂xⱼ. It is taken as zero beside the terminal region."""
        n = len(self.points)
        clear = (self.neighbours[:, :, i] < n).all(axis=0)
        nodes = np.array(
            [self.neighbours[b, np.minimum(self.neighbours[a, :, i], n - 1), j] for a in (0, 1) for b in (0, 1)]
        )
        spans = self.distances.sum(axis=0)
        return nodes, np.outer([1, -1, -1, 1], clear * (nodes < n).all(axis=0) / (spans[:, i] * spans[:, j]))
