"""B-splines as one polynomial per cell, which is the form that evaluates fastest."""

from dataclasses import dataclass, replace

import numpy as np

from driftwise.bases.kernels.simd import load, spread, store, times_plus
from driftwise.core.arrays import Array, Floats, Ints
from driftwise.core.compiled import frozen, inlined, kernel

#: Uneven knots are found from a table with this many slots to a cell, so that few rows need a search.
_LOOKUPS_PER_CELL = 32
#: The scratch arrays for this many rows stay in the first-level cache.
_TILE = 512


def cell_polynomials(knots: Floats, width: int) -> Floats:
    """[cell, power, function]: the `width` B-splines alive in each cell, in the cell's own coordinate u ∈ [0, 1].

    This is the Cox–de Boor recurrence, applied to coefficients. `knots` has width − 1 extra at each end.
    """
    cell = np.arange(width - 1, len(knots) - width)[:, None, None]
    left, length = knots[cell], knots[cell + 1] - knots[cell]
    table = np.zeros((len(cell), width, width))
    table[:, 0, 0] = 1.0
    for degree in range(1, width):
        start = cell - degree + 1 + np.arange(degree)
        low, high = knots[start], knots[start + degree]
        old = table[:, :, :degree].copy()
        rising = (old * (left - low) + np.roll(old, 1, axis=1) * length) / (high - low)
        table[:, :, :degree] -= rising
        table[:, :, 1 : degree + 1] += rising
    return table


@dataclass(frozen=True)
class Piecewise:
    """Local polynomials over cells. Piece 0 lies below the first break, and the last piece above the last."""

    #: [piece, power, function], or a single piece that serves all.
    table: Floats
    #: [piece]: its origin, its 1 / length, and its upper end.
    cells: Floats
    #: From equal slots of the range to the first piece that each touches. Even breaks need none.
    lookup: Ints
    size: int
    #: Beyond these, the functions are constant.
    limits: Floats | None = None
    is_slope: bool = False

    @classmethod
    def over(cls, breaks: Floats, table: Floats) -> "Piecewise":
        count, scales = len(breaks) - 1, 1 / np.diff(breaks)
        inner = np.clip(np.arange(-1, count + 1), 0, count - 1)
        cells = np.column_stack([np.append(breaks[0], breaks), scales[inner], np.append(breaks, np.inf)])
        slots = np.linspace(breaks[0], breaks[-1], _LOOKUPS_PER_CELL * count + 1)
        lookup = np.append(0, np.searchsorted(breaks - 1e-12 * (slots[1] - slots[0]), slots, side="right"))
        even = np.ptp(scales) < 1e-12 * scales[0]
        return cls(table, cells, lookup[:0] if even else lookup, count + table.shape[2] - 1)

    @classmethod
    def cubic(cls, breaks: Floats) -> "Piecewise":
        """Cubic B-splines on `breaks`, continued as straight lines beyond them."""
        inner = cell_polynomials(np.pad(breaks, 3, mode="edge"), 4)
        below, above = np.zeros((2, 1, 4, 4))
        below[0, :2] = inner[0, :2]
        above[0, :2] = inner[-1].sum(axis=0), np.arange(4) @ inner[-1]
        return cls.over(breaks, np.concatenate([below, inner, above]))

    def derivative(self) -> "Piecewise":
        powers = np.arange(self.table.shape[1])[:, None]
        return replace(
            self, table=np.roll(self.table * powers, -1, axis=1) * self.cells[:, 1, None, None], is_slope=True
        )

    def evaluate(self, states: Floats, column: int) -> tuple[Array, Floats]:
        """The first live function at each row, and the values of all the live ones."""
        settings = self.table, self.cells, self.lookup, (0,) * self.table.shape[2]
        if self.limits is None:
            return _evaluate(states, column, *settings)
        held = states[:, [column]].clip(*self.limits)
        first, values = _evaluate(frozen(held), 0, *settings)
        return first, values * (held == states[:, [column]]) if self.is_slope else values


@kernel
def _evaluate(
    states: Floats, column: int, table: Floats, cells: Floats, lookup: Ints, shape: tuple[int, ...]
) -> tuple[Array, Floats]:
    width = len(shape)  # A tuple's length is known when compiling, so the loops over it unroll.
    first, values = np.empty(len(states), np.int32), np.empty((len(states), width))
    pieces, places = np.empty(_TILE, np.int32), np.empty(_TILE)
    stride, last = width * width if len(table) > 1 else 0, len(cells) - 3
    for start in range(0, len(states), _TILE):
        xs, firsts = states[start : start + _TILE, column], first[start:]
        _locate(xs, cells, lookup, pieces, places)
        for k in range(len(xs)):
            firsts[k] = min(max(pieces[k] - 1, 0), last)
        for k in range(len(xs)):
            u = spread(places[k])
            for lane in range(0, width, 4):
                at = pieces[k] * stride + lane
                value = load(table, at + (width - 1) * width)
                for power in range(width - 2, -1, -1):
                    value = times_plus(value, u, load(table, at + power * width))
                store(values, (start + k) * width + lane, value)
    return first, values


@inlined
def _locate(xs: Floats, cells: Floats, lookup: Ints, pieces: Array, places: Floats) -> None:
    """Each x's piece, and its coordinate there."""
    low, slots = cells[0, 0], max(len(lookup), len(cells)) - 1.0
    scale = (slots - 1) / (cells[-1, 0] - low)
    for k in range(len(xs)):
        place = (xs[k] - low) * scale + 1.0
        slot = place if place > 0.0 else 0.0
        pieces[k] = np.int32(slot if slot < slots else slots)
        places[k] = place - max(pieces[k], 1)
    if len(lookup):
        for k in range(len(xs)):
            piece = np.uintp(lookup[np.uint32(pieces[k])])
            while xs[k] >= cells[piece, 2]:
                piece += np.uintp(1)
            pieces[k], places[k] = piece, (xs[k] - cells[piece, 0]) * cells[piece, 1]
