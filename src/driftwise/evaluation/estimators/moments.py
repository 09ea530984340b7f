"""Pass 2: the matrix A and the vector b of Mou's equation 14."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from driftwise.bases.layout import Layout
from driftwise.core.arrays import Floats
from driftwise.core.compiled import kernel
from driftwise.evaluation.estimators.traces import Joints, Legs, add_traced_sums, retention, with_differences
from driftwise.logs.between.windows import Rule, cut_windows
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep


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
