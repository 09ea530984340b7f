"""The fastest way to pass a space over many rows.

For most spaces that is their own design. Sines of one state are instead written as combinations of high-order
B-splines on a fine grid, as a non-uniform FFT does: a row then touches 12 functions, whatever the degree.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driftwise.bases.axes import FourierAxis
from driftwise.bases.design import Design
from driftwise.bases.kernels.local import LocalDesign
from driftwise.bases.kernels.piecewise import Piecewise, cell_polynomials
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.core.compiled import frozen

#: The B-splines alive at a row: three registers of them.
_WIDTH = 12
# The highest frequency is off by 1 / (this − 1)^_WIDTH = 4e-12 of its size, and the others by far less.
_CELLS_PER_WAVE = 10
#: Below this range a dense row is no dearer, and above it the grid's matrix would pass 100 MB.
_DEGREES = range(12, 400)
#: The grid is worth setting up for more rows than this to a degree.
_ROWS_PER_DEGREE = 200


@dataclass(frozen=True)
class Layout:
    """Working functions φ, with ψ = mixing · φ. No mixing means that they are the space's own."""

    design: Callable[[Floats], Design]
    size: int
    batch_rows: int
    local: bool
    mixing: Floats | None = None

    @property
    def workers(self) -> int:
        """As many threads as can each hold a size-by-size matrix within 1 GB in all."""
        return max(1, (1 << 27) // self.size**2)

    def blank(self) -> Floats:
        """A matrix to add φφᵀ into. Local designs get a padded one: a power of two would thrash the cache."""
        return np.zeros((self.size + self.local * (4 - self.size) % 8,) * 2)

    def working(self, coefficients: Floats) -> Floats:
        """The same function, as coefficients of φ."""
        return coefficients if self.mixing is None else coefficients @ self.mixing

    def rows(self, sums: Floats) -> Floats:
        """Sums of ψ from sums of φ, along the last axis."""
        return sums if self.mixing is None else sums @ self.mixing.T

    def square(self, matrix: Floats) -> Floats:
        """Sums of ψψᵀ from sums of φφᵀ."""
        return self.rows(self.rows(matrix[: self.size, : self.size]).T).T


def layout_for(space: Space, rows: int) -> Layout:
    """The layout for a pass over that many rows."""
    axis = space.axes[0] if len(space.axes) == 1 else None
    if not (isinstance(axis, FourierAxis) and axis.degree in _DEGREES and rows > _ROWS_PER_DEGREE * axis.degree):
        return Layout(space.design, space.size, space.batch_rows, bool(space.splines))
    cells = _CELLS_PER_WAVE * axis.degree
    piecewise = Piecewise.over(np.linspace(0, 1, cells + 1), cell_polynomials(np.arange(2.0 * _WIDTH), _WIDTH))
    centres = np.zeros((piecewise.size, axis.column + 1))
    centres[:, -1] = (np.arange(piecewise.size) + 1 - _WIDTH / 2) / cells * axis.period
    frequency = (space.index[:, :1] + 1) // 2

    def design(states: Floats) -> Design:
        turns = np.minimum(axis.turns(states), 1 - 1e-15)
        return LocalDesign.at(frozen(turns[:, None]), [(0, piecewise)])

    return Layout(design, piecewise.size, 1 << 15, True, space.matrix(centres) / np.sinc(frequency / cells) ** _WIDTH)
