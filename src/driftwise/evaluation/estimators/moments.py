"""Pass 2: the matrix A and the vector b of Mou's equation 14, and their plain solution."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from driftwise.bases.layout import Layout
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.core.compiled import kernel
from driftwise.evaluation.estimators.traces import Joints, Legs, add_traced_sums, retention, with_differences
from driftwise.logs.between.windows import Rule, cut_windows
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep

_SINGULAR = 1e-13
_FILL = 1e-11


@dataclass(frozen=True)
class Moments:
    """A = Σ zₖ (massₖ ψₖ − discountₖ ψₖ₊span)ᵀ and b = Σ zₖ gainₖ, over `windows` windows. Without memory, z is ψ."""

    matrix: Floats
    vector: Floats
    windows: int
    #: Σ gain / Σ (mass − discount): the value, if it were the same in every state.
    centre: float
    #: The rows over which the discount, and the chance of going on, fall by a factor of e.
    horizon: float
    #: The mean size of a gain.
    unit: float


def gather_moments(data: Log, layout: Layout, rule: Rule, at_most: int | None = None) -> Moments:
    """Add up A and b over the log, or over about `at_most` of its rows."""
    work = partial(_sums, layout, rule)
    matrix, vector, totals, parts = sweep(data, work, rows=layout.batch_rows, at_most=at_most, workers=layout.workers)
    count, mass, fall, gain, size = totals
    if not fall > 0:
        raise ValueError(
            f"order {rule.order} needs runs of at least {rule.order} rows over which time passes, "
            "and the log has none; use a lower order"
        )
    if parts:
        joints = Joints.joined(parts)
        carried = joints.incoming()[:, :, 0].T @ joints.head[:, :, 0]
        matrix, vector = matrix[: layout.size, : layout.size].T + carried[:, :-1], vector + carried[:, -1]
    horizon = rule.length * mass / fall
    return Moments(layout.square(matrix), layout.rows(vector), int(count), gain / fall, horizon, size / count or 1.0)


def _sums(layout: Layout, rule: Rule, chunks: Iterator[Chunk]) -> tuple[Floats, Floats, Floats, list[Joints]]:
    """With a memory, the matrix is transposed, and lacks what the joints add."""
    matrix, vector, totals, joints = layout.blank(), np.zeros((1, layout.size)), np.zeros(5), []
    for chunk in chunks:
        windows, design, own = cut_windows(chunk, rule), layout.design(chunk.states), chunk.own
        edges, blocks = np.array([own.start, own.stop]), np.zeros(1, np.int64)
        if rule.memory == 1:
            design.add_moments(matrix, own, windows.span, windows.mass, windows.discount)
            design.add_sums(vector, edges, blocks, windows.gain)
        else:
            legs, decay = Legs.of(chunk, edges, blocks, windows.onward), retention(rule.memory) * windows.onward
            design.add_traced_moments(matrix, own, decay, windows.mass, windows.discount)
            ends = add_traced_sums(design, legs, decay, windows.gain, vector)
            joints.append(with_differences(ends, design, legs, decay, windows.mass, windows.discount))
        totals += _totals(windows.mass[own], windows.discount[own], windows.gain[own])
    return matrix, vector[0], totals, joints


@kernel
def _totals(mass: Floats, discount: Floats, gain: Floats) -> tuple[float, float, float, float, float]:
    count = weight = fall = earned = size = 0.0
    for k in range(len(mass)):
        count += 1.0 if mass[k] != 0.0 else 0.0
        weight += mass[k]
        fall += mass[k] - discount[k]
        earned += gain[k]
        size += abs(gain[k])
    return count, weight, fall, earned, size


def plain_solver(matrix: Floats, space: Space) -> Callable[[Floats], Floats]:
    """A function that gives A⁻¹B, for columns B.

    Where A is singular, as when a stretch of the range holds no data, it gives the solution that changes
    least between neighbouring splines. That is a faint penalty, whose pull on everything that the data does
    determine is removed by iterative refinement.
    """
    size = np.maximum(np.abs(np.diag(matrix)), 1e-8 * np.abs(matrix).max(axis=1))
    if size.min() > 0:
        solve, condition = _factor(matrix, size)
        if condition > _SINGULAR:
            return solve
    left, right = space.neighbours().T
    penalised, pull = matrix.copy(), _FILL * size.mean()
    np.add.at(
        penalised,
        (np.r_[left, right, left, right], np.r_[left, right, right, left]),
        np.repeat([pull, -pull], 2 * len(left)),
    )
    size = np.maximum(np.abs(np.diag(penalised)), size)
    size[size == 0] = 1.0
    rough = _factor(penalised + np.diag(_FILL * size), size)[0]

    def refined(columns: Floats) -> Floats:
        solution = rough(columns)
        for _ in range(2):
            solution += rough(columns - matrix @ solution)
        return solution

    return refined


def _factor(matrix: Floats, size: Floats) -> tuple[Callable[[Floats], Floats], float]:
    """An LU solver, and the reciprocal condition number once the functions are scaled alike."""
    scale = 1 / np.sqrt(size)[:, None]
    scaled = matrix * scale * scale.T
    factors, pivots, failed = lapack.dgetrf(scaled)
    condition = 0.0 if failed else lapack.dgecon(factors, np.abs(scaled).sum(axis=0).max())[0]
    return lambda columns: scale * lapack.dgetrs(factors, pivots, scale * columns)[0], condition
