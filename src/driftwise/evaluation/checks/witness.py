"""The witness: the fit, held against the rewards that really followed.

A few functions of the state stand for the whole space. For each of a ladder of memories, from one step up to
regression on realised returns, it finds the correction to the fit that this memory calls for. If the states are
Markov, the corrections differ only by chance, and Hausman's test says whether they do.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from driftwise.bases.kernels.simd import load, spread, store, times, times_plus
from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.core.compiled import frozen, inlined, kernel
from driftwise.evaluation.estimators.traces import NEGLIGIBLE, Joints, Legs, retention
from driftwise.logs.between.windows import Windows

#: Four memories fill a register, and are enough to find a fault. Its cure is chosen among more.
FEW_RUNGS, MANY_RUNGS = 4, 8
#: The cost of a row grows as the square of the number of functions. These are states, beside 1, V and V².
_MOST_STATES = 8
#: The memories are spaced as if the whole return were this many horizons long.
_LONGEST = 6.0
#: A disagreement is never significant below this share of the value's spread, where the basis's own error lies.
_TOLERANCE = 1e-3
#: Nor, in the mean value, below this share of its standard error. All memories give nearly the same mean on a long
#: path, so that the little which differs is not normal.
_LEVEL_TOLERANCE = 0.3
#: The normal scores by which some longer memory differs from one step on one Markov log in ten, and in a hundred.
_SUSPECT, _CONTRADICTED = 2.0, 3.0
#: Near those, a two-sided score is as rare as a one-sided one that is lower by this.
_TWO_SIDED = 0.25
#: A kernel takes this many rows at a time, and keeps this many sums in registers.
_TILE, _TERMS = 128, 6
#: Few enough stretches for each to outlast the memories, and enough to spread over the log.
_STRETCHES = 16


@dataclass(frozen=True, eq=False)
class Witness:
    """The functions are 1, V, V² and some states. Each is held within its range in a sample, and scaled to ±1."""

    memories: Floats
    columns: Ints
    #: [middle or 1 / half-width, V and then each column].
    box: Floats
    #: The mean products of the functions over the sample.
    gram: Floats
    #: It hears one stretch of the log in this many.
    stride: int

    @classmethod
    def of(
        cls, states: Floats, values: Floats, columns: list[int], horizon: float, rungs: int, stride: int
    ) -> "Witness":
        """For a fit with these `values` at a sample of `states`, and a `horizon` in rows."""
        if len(columns) > _MOST_STATES:  # Those that the value leans on most.
            centred = states[:, columns] - states[:, columns].mean(axis=0)
            slopes = np.abs((values - values.mean()) @ centred) / (np.linalg.norm(centred, axis=0) + 1e-300)
            columns = [columns[i] for i in np.argsort(-slopes)[:_MOST_STATES]]
        low, high = np.array([(series.min(), series.max()) for series in (values, *states.T[columns])]).T
        varies = high - low > 1e-9 * np.abs(high)
        box = np.array([(low + high) / 2, 2 * varies / np.where(varies, high - low, 1)])
        memories = np.append(max(_LONGEST * horizon, rungs) ** (np.arange(rungs - 1) / (rungs - 1)), np.inf)
        functions = _functions(frozen(values), frozen(states), np.array(columns, np.int64), box)
        return cls(memories, np.array(columns, np.int64), box, functions @ functions.T / len(values), stride)

    def heard(self, blocks: int) -> Flags:
        """Which blocks it hears. Traces start afresh in each stretch of them."""
        return np.arange(blocks) * _STRETCHES // blocks % self.stride == 0

    def blank(self, blocks: int) -> Floats:
        """[block, function f, term, memory] for Σ z(f) · term. The terms are each function's fall, and then δ."""
        return np.zeros((blocks, len(self.gram), len(self.gram) + 1, len(self.memories)))

    def add(self, out: Floats, legs: Legs, states: Floats, value: Floats, windows: Windows, residual: Floats) -> Joints:
        size, slots, rungs = len(self.gram), len(legs.open) + 1, len(self.memories)
        kept, trace, head = np.empty((slots, rungs)), np.empty((slots, size, rungs)), np.empty((slots, size + 1, rungs))
        functions = _functions(frozen(value), states, self.columns, self.box)
        heard = self.heard(len(out))
        steps = windows.span, windows.mass, windows.discount, windows.onward, residual
        _add(
            functions,
            *steps,
            retention(self.memories),
            legs.edges,
            legs.blocks,
            legs.slots,
            heard,
            out,
            kept,
            trace,
            head,
        )
        return legs.joints(kept, trace, head)

    def testimony(self, sums: Floats, joints: Joints) -> "Testimony":
        """From what `add` left and returned."""
        _add_products(sums, joints.blocks, joints.incoming(), joints.head)
        sums = sums[self.heard(len(sums))]
        # Orthonormal functions, the constant first, without those that the others nearly span.
        rest = self.gram[1:, 1:] - np.outer(self.gram[0, 1:], self.gram[0, 1:])
        variances, directions = np.linalg.eigh(rest)
        frame = directions[:, variances > 1e-6] / np.sqrt(variances[variances > 1e-6])
        frame = np.block([[np.ones((1, 1)), -self.gram[:1, 1:] @ frame], [np.zeros((len(frame), 1)), frame]])
        scale = np.sqrt(max(rest[0, 0], 0.0)) / (self.box[1, 0] or 1.0)
        return Testimony(self, sums, frame, float(_TOLERANCE * scale + 1e-9 * abs(self.box[0, 0])))


@dataclass(frozen=True, eq=False)
class Testimony:
    """What the witness found."""

    witness: Witness
    sums: Floats
    #: Columns hold orthonormal combinations of the witness's functions.
    frame: Floats
    tolerance: float

    @cached_property
    def _solved(self) -> tuple[Floats, Floats]:
        """[memory, function, function f]: the map from Σ z(f) δ to a correction; and each memory's correction."""
        total = self.sums.sum(axis=0).transpose(2, 0, 1)
        inverses = np.linalg.pinv(self.frame.T @ total[..., :-1] @ self.frame, rcond=1e-10) @ self.frame.T
        return inverses, np.einsum("rif,rf->ri", inverses, total[..., -1])

    @cached_property
    def _score(self) -> float:
        return float(self.disagreements(0).max())

    @property
    def is_suspect(self) -> bool:
        return self._score > _SUSPECT

    @property
    def is_contradicted(self) -> bool:
        """Whether the realised rewards disagree significantly with the one-step fit."""
        return self._score > _CONTRADICTED

    def distance(self, rung: int) -> float:
        """How far the realised returns may lie from the answer of a memory, as a share of the value's spread."""
        difference, covariance = (part[-1] for part in self._differences(rung, None))
        size = max(np.sum(difference[1:] ** 2), np.trace(covariance[1:, 1:]))
        return float(min(np.sqrt(size) / (np.linalg.norm(self._shape(rung)) + 1e-300), 1.0))

    def disagreements(self, rung: int, groups: int | None = None) -> Floats:
        """For each longer memory, how far its answer is from this one's, as a normal score.

        Chance is measured over the blocks of the log, or over that many `groups` of them.
        """
        difference, covariance = self._differences(rung, groups)
        squares = np.einsum("ri,ri->r", difference, np.linalg.solve(covariance, difference[..., None])[..., 0])
        freedom = max(difference.shape[1] - 1, 1)  # Wilson and Hilferty's cube root makes a chi-squared normal.
        anywhere = (np.cbrt(squares / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(9 * freedom / 2)
        # Most often the value is only too flat or too steep, and a test of that alone is the stronger.
        shape = self._shape(rung)
        steepness = np.abs(difference @ shape) / np.sqrt(covariance @ shape @ shape + 1e-300)
        return np.maximum(anywhere, steepness - _TWO_SIDED)

    def _shape(self, rung: int) -> Floats:
        """The value as that memory would have it, less its mean."""
        shape = self.witness.gram[1] @ self.frame / (self.witness.box[1, 0] or 1.0) + self._solved[1][rung]
        return np.append(0.0, shape[1:])

    def _differences(self, rung: int, groups: int | None) -> tuple[Floats, Floats]:
        """Each longer memory's correction less this one's, and the covariance of that if this one is right."""
        inverses, corrections = self._solved
        scores = np.append(-self.frame @ corrections[rung], 1.0) @ self.sums
        if groups is not None and groups < len(scores):
            scores = np.add.reduceat(scores, np.arange(groups) * len(scores) // groups)
        moves = inverses[rung:] @ scores.T[rung:]
        apart, size = moves[1:] - moves[0], len(corrections[0])
        floor = np.full(size, self.tolerance**2 + 1e-300)
        floor[0] += _LEVEL_TOLERANCE**2 * moves[0, 0] @ moves[0, 0]
        covariance = apart @ apart.transpose(0, 2, 1)
        covariance += np.eye(size) * (floor + 1e-12 * np.einsum("rii->r", covariance)[:, None, None])
        return apart.sum(axis=2), covariance


@kernel
def _functions(value: Floats, states: Floats, columns: Ints, box: Floats) -> Floats:
    """[function, row]."""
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
def _add(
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
    """Four memories share a register, and one function's trace runs through a tile of rows at a time."""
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
def _add_products(sums: Floats, blocks: Ints, incoming: Floats, head: Floats) -> None:
    for leg in range(len(blocks)):
        for i in range(incoming.shape[1]):
            for j in range(head.shape[1]):
                for r in range(head.shape[2]):
                    sums[blocks[leg], i, j, r] += incoming[leg, i, r] * head[leg, j, r]
