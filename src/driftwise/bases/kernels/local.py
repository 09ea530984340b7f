"""The design of a basis in which few functions are alive at any state: tensor products of B-splines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftwise.bases.kernels.piecewise import Piecewise
from driftwise.bases.kernels.simd import load, spread, store, times, times_plus, total
from driftwise.core.arrays import Array, Floats, Ints
from driftwise.core.compiled import inlined, kernel

Runs = tuple[int, ...]
#: A trace is cut off here, since arithmetic on the subnormal numbers that it would decay into is slow.
_NEGLIGIBLE = 1e-100
_BAND = 30  # Not a power of two, which would put the diagonal in one set of the cache.


@dataclass(frozen=True)
class LocalDesign:
    """Row k's live functions come in runs of four: first[k] + runs[r] + (0, 1, 2, 3), with values[k]."""

    first: Array
    values: Floats
    runs: Runs

    @classmethod
    def at(cls, states: Floats, factors: Sequence[tuple[int, Piecewise]]) -> "LocalDesign":
        """The tensor product of (column, piecewise) factors. The last factor's functions are numbered fastest."""
        column, piecewise = factors[-1]
        first, values = piecewise.evaluate(states, column)
        runs, stride = tuple(range(0, values.shape[1], 4)), piecewise.size
        for column, piecewise in factors[-2::-1]:
            outer_first, outer = piecewise.evaluate(states, column)
            values = _widen(outer_first, outer, stride, first, values, runs)
            runs, stride = tuple(i * stride + run for i in range(4) for run in runs), stride * piecewise.size
        return cls(first, values, runs)

    def combine(self, coefficients: Floats) -> Floats:
        out = np.empty(len(self.first))
        _combine(self.first, self.values, self.runs, np.ascontiguousarray(coefficients), out)
        return out

    def quadratic(self, matrix: Floats) -> Floats:
        out = np.empty(len(self.first))
        _quadratic(self.first, self.values, self.runs, np.ascontiguousarray(matrix), out)
        return out

    def add_sums(self, out: Floats, edges: Ints, blocks: Ints, weight: Floats) -> None:
        _add_sums(self.first, self.values, self.runs, out, edges, blocks, weight)

    def add_gram(self, out: Floats, rows: slice, weight: Floats) -> None:
        _add_gram(self.first, self.values, self.runs, out, rows.start, rows.stop, weight)

    def add_moments(self, out: Floats, rows: slice, span: Array, mass: Floats, discount: Floats) -> None:
        _add_moments(self.first, self.values, self.runs, out, rows.start, rows.stop, span, mass, discount)

    def add_traced_moments(self, out: Floats, rows: slice, decay: Floats, mass: Floats, discount: Floats) -> None:
        _add_traced_moments(
            self.first, self.values, np.array(self.runs), out, rows.start, rows.stop, decay, mass, discount
        )


@kernel
def _widen(outer_first: Array, outer: Floats, stride: int, first: Array, inner: Floats, runs: Runs) -> Floats:
    """Multiply by one more factor. Moves `first` in place."""
    width = 4 * len(runs)
    out = np.empty((len(first), 4 * width))
    for k in range(len(first)):
        first[k] += outer_first[k] * stride
        for r in range(len(runs)):
            lanes = load(inner, k * width + 4 * r)
            for i in range(4):
                store(out, (4 * k + i) * width + 4 * r, times(spread(outer[k, i]), lanes))
    return out


@inlined
def _dot(values: Floats, k: int, runs: Runs, vector: Floats, at: int) -> float:
    lanes = spread(0.0)
    for r in range(len(runs)):
        lanes = times_plus(load(values, 4 * (k * len(runs) + r)), load(vector, at + runs[r]), lanes)
    return float(total(lanes))


@kernel
def _combine(first: Array, values: Floats, runs: Runs, coefficients: Floats, out: Floats) -> None:
    for k in range(len(first)):
        out[k] = _dot(values, k, runs, coefficients, first[k])


@kernel
def _quadratic(first: Array, values: Floats, runs: Runs, matrix: Floats, out: Floats) -> None:
    for k in range(len(first)):
        result = 0.0
        for i in range(4 * len(runs)):
            row = first[k] + runs[i // 4] + i % 4
            result += values[k, i] * _dot(values, k, runs, matrix, row * len(matrix) + first[k])
        out[k] = result


@kernel
def _add_sums(first: Array, values: Floats, runs: Runs, out: Floats, edges: Ints, blocks: Ints, weight: Floats) -> None:
    size = out.shape[1]
    cells = np.zeros((size, 2, 4))
    for leg in range(len(blocks)):
        start, stop, sums = edges[leg], edges[leg + 1], out[blocks[leg]]
        if len(runs) == 1 and stop - start > 8 * size:  # See `_band`. Odd and even rows need not wait on each other.
            for k in range(start, stop):
                at = 8 * first[np.uintp(k)] + 4 * (k & 1)
                store(cells, at, times_plus(spread(weight[np.uintp(k)]), load(values, 4 * k), load(cells, at)))
            for j in range(size - 3):
                for i in range(4):
                    sums[j + i] += cells[j, 0, i] + cells[j, 1, i]
            cells[:] = 0.0
            continue
        for k in range(start, stop):
            scale = spread(weight[np.uintp(k)])
            for r in range(len(runs)):
                at = first[np.uintp(k)] + runs[r]
                store(sums, at, times_plus(scale, load(values, 4 * (k * len(runs) + r)), load(sums, at)))


@kernel
def _band(out: Floats, runs: Runs) -> Floats:
    """With one state, separate 4-by-4 blocks for the entries near the diagonal of `out`.

    In `out` itself the blocks of neighbouring cells overlap, and the processor stalls on each such update.
    """
    return np.zeros((len(out) - 3 if len(runs) == 1 else 0, _BAND, 4, 4))


@kernel
def _add_band(out: Floats, band: Floats) -> None:
    for row in range(len(band)):
        for column in range(max(row - _BAND // 2, 0), min(row + _BAND // 2, len(band))):
            for i in range(4):
                at = (row + i) * len(out) + column
                block = 16 * (row * _BAND + column - row + _BAND // 2)
                store(out, at, times_plus(spread(1.0), load(band, block + 4 * i), load(out, at)))


@inlined
def _add_outer(
    out: Floats, band: Floats, row: int, column: int, values: Floats, left: int, runs: Runs, lanes: object
) -> None:
    """Add ψ(left) · lanes, where ψ's first live function is `row`, to the four columns from `column`."""
    if len(runs) == 1 and np.uintp(column - row + _BAND // 2) < _BAND:
        for i in range(4):
            at = 16 * (row * _BAND + column - row + _BAND // 2) + 4 * i
            store(band, at, times_plus(spread(values[np.uintp(left), i]), lanes, load(band, at)))
    else:
        for r in range(len(runs)):
            for i in range(4):
                at = (row + runs[r] + i) * len(out) + column
                store(out, at, times_plus(spread(values[np.uintp(left), 4 * r + i]), lanes, load(out, at)))


@kernel
def _add_gram(first: Array, values: Floats, runs: Runs, out: Floats, start: int, stop: int, weight: Floats) -> None:
    band = _band(out, runs)
    for k in range(start, stop):
        row = first[np.uintp(k)]
        for r in range(len(runs)):
            lanes = times(spread(weight[np.uintp(k)]), load(values, 4 * (k * len(runs) + r)))
            _add_outer(out, band, row, row + runs[r], values, k, runs, lanes)
    _add_band(out, band)


@kernel
def _add_moments(
    first: Array,
    values: Floats,
    runs: Runs,
    out: Floats,
    start: int,
    stop: int,
    span: Array,
    mass: Floats,
    discount: Floats,
) -> None:
    band = _band(out, runs)
    for k in range(start, stop):
        end = k + span[np.uintp(k)]
        here, there = first[np.uintp(k)], first[np.uintp(end)]
        plus, minus = spread(mass[np.uintp(k)]), spread(-discount[np.uintp(k)])
        for r in range(len(runs)):
            now, later = times(plus, load(values, 4 * (k * len(runs) + r))), load(values, 4 * (end * len(runs) + r))
            if len(runs) > 1 and here == there:  # With one run, the second update is cheaper than the branch.
                _add_outer(out, band, here, here + runs[r], values, k, runs, times_plus(minus, later, now))
            else:
                _add_outer(out, band, here, here + runs[r], values, k, runs, now)
                _add_outer(out, band, here, there + runs[r], values, k, runs, times(minus, later))
    _add_band(out, band)


@kernel
def _add_traced_moments(
    first: Array,
    values: Floats,
    runs: Ints,
    out: Floats,
    start: int,
    stop: int,
    decay: Floats,
    mass: Floats,
    discount: Floats,
) -> None:
    """The trace is dense, so each row's ψ is used once, with both of the terms in which it stands."""
    trace, factor = np.zeros(len(out)), np.empty(len(out))
    for k in range(start, min(stop + 1, len(first))):
        kept, paid = (decay[k - 1], discount[k - 1]) if k > start else (0.0, 0.0)
        own = mass[k] if k < stop else 0.0
        for j in range(len(trace)):
            factor[j] = (own * kept - paid) * trace[j]
            trace[j] = kept * trace[j] if abs(trace[j]) > _NEGLIGIBLE else 0.0
        for i in range(4 * len(runs)):
            at = first[k] + runs[i // 4] + i % 4
            trace[at] += values[k, i]
            factor[at] += own * values[k, i]
        for i in range(4 * len(runs)):
            row, value = out[first[k] + runs[i // 4] + i % 4], values[k, i]
            for j in range(len(row)):
                row[j] += value * factor[j]
