"""The compiled sums behind the witness: the traces of a few functions, at several memories at once."""

from typing import Any

import numpy as np

from driftwise.bases.kernels.simd import load, spread, store, times, times_plus
from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.core.compiled import inlined, kernel
from driftwise.evaluation.estimators.traces import NEGLIGIBLE

#: A kernel takes this many rows at a time, and keeps this many sums in registers.
_TILE, _TERMS = 128, 6


@kernel
def witness_functions(value: Floats, states: Floats, columns: Ints, box: Floats) -> Floats:
    """[function, row]: 1, V, V² and the states in `columns`, with V and the states scaled by `box`."""
    out = np.empty((3 + len(columns), len(value)))
    for i in range(len(columns)):
        row, column, middle, scale = out[3 + i], states[:, columns[i]], box[0, 1 + i], box[1, 1 + i]
        for k in range(len(value)):
            row[k] = _within_one((column[k] - middle) * scale)
    out[0], v, square, middle, scale = 1.0, out[1], out[2], box[0, 0], box[1, 0]
    for k in range(len(value)):
        v[k] = _within_one((value[k] - middle) * scale)
        square[k] = v[k] * v[k]
    return out


@inlined
def _within_one(x: float) -> float:
    return 1.0 if x > 1.0 else -1.0 if x < -1.0 else x


@kernel
def add_traces(
    functions: Floats,
    span: Array,
    mass: Floats,
    discount: Floats,
    onward: Floats,
    residual: Floats,
    retained: Floats,
    edges: Ints,
    blocks: Ints,
    slots: Ints,
    heard: Flags,
    out: Floats,
    kept: Floats,
    trace: Floats,
    head: Floats,
) -> None:
    """out[block, f, term, memory] += Σ z(f) · term over each `heard` leg, whose slot gets the arrays of `Joints`.

    Four memories share a register, and one function's trace runs through a tile of rows at a time.
    """
    size, rungs, one_step = len(functions), len(retained), span.max() <= 1
    terms, sums, none = np.zeros((-(-(size + 1) // _TERMS) * _TERMS, _TILE)), np.empty((_TERMS, 4)), np.zeros(_TILE)
    for leg in range(len(blocks)):
        slot = slots[leg]
        trace[slot], kept[slot], head[slot] = 0.0, 1.0 * heard[blocks[leg]], 0.0
        for start in range(edges[leg], edges[leg + 1] if heard[blocks[leg]] else 0, _TILE):
            count, decay = min(_TILE, edges[leg + 1] - start), onward[start:]
            own, later, spans, errors = mass[start:], discount[start:], span[start:], residual[start:]
            for i in range(size):
                now, after, term = functions[i, start:], functions[i, start + 1 :], terms[i]
                regular = min(count, len(after)) if one_step else 0
                for k in range(regular):  # This vectorises.
                    term[k] = own[k] * now[k] - later[k] * after[k]
                for k in range(regular, count):
                    term[k] = own[k] * now[k] - later[k] * now[k + spans[k]]
            for k in range(count):
                terms[size, k] = errors[k]
            for lane in range(0, rungs, 4):
                # The decay since the start of the leg is one more trace, which nothing is added to.
                for i in range(size + (kept[slot, lane + 3] > 0.0)):
                    state, target = (trace[slot, i], out[blocks[leg], i]) if i < size else (kept[slot], head[slot])
                    entering, added = load(state, lane), functions[i, start:] if i < size else none
                    for first in range(0, size + 1, _TERMS):
                        leaving = _run(entering, added, decay, load(retained, lane), terms[first:], count, sums)
                        store(state, lane, leaving)
                        for j in range(min(_TERMS, size + 1 - first)):
                            at = (first + j) * rungs + lane
                            store(target, at, times_plus(spread(1.0), load(sums, 4 * j), load(target, at)))
            for r in range(rungs):
                kept[slot, r] *= kept[slot, r] > NEGLIGIBLE


@inlined
def _run(trace: Any, added: Floats, decay: Floats, kept: Any, terms: Floats, count: int, out: Floats) -> Any:
    """Set `out` to Σ trace · term for the first _TERMS terms, and return the trace that the next row inherits."""
    a = b = c = d = e = f = spread(0.0)
    step = spread(1.0)
    for k in range(count):
        trace, step = times_plus(trace, step, spread(added[k])), times(spread(decay[k]), kept)
        a, b = times_plus(trace, spread(terms[0, k]), a), times_plus(trace, spread(terms[1, k]), b)
        c, d = times_plus(trace, spread(terms[2, k]), c), times_plus(trace, spread(terms[3, k]), d)
        e, f = times_plus(trace, spread(terms[4, k]), e), times_plus(trace, spread(terms[5, k]), f)
    for j, lanes in enumerate((a, b, c, d, e, f)):
        store(out, 4 * j, lanes)
    return times(trace, step)


@kernel
def add_incoming(sums: Floats, blocks: Ints, incoming: Floats, head: Floats) -> None:
    """Add what the trace that enters each leg makes of its terms."""
    for leg in range(len(blocks)):
        for i in range(incoming.shape[1]):
            for j in range(head.shape[1]):
                for r in range(head.shape[2]):
                    sums[blocks[leg], i, j, r] += incoming[leg, i, r] * head[leg, j, r]
