"""The witness: the fit, held against the rewards that really followed.

A few functions of the state stand for the whole space. For each of a ladder of memories, from one step up to
regression on realised returns, it finds the correction to the fit that this memory calls for. If the states are
Markov, the corrections differ only by chance, and Hausman's test says whether they do.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftwise.bases.function import Function
from driftwise.bases.space import Space
from driftwise.core.arrays import Flags, Floats, Ints
from driftwise.core.compiled import frozen
from driftwise.evaluation.checks.witness_sums import add_incoming, add_traces, witness_functions
from driftwise.evaluation.estimators.moments import Moments
from driftwise.evaluation.estimators.traces import Joints, Legs, retention
from driftwise.logs.between.windows import Windows
from driftwise.logs.summary import Summary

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
#: Few enough stretches for each to outlast the memories, and enough to spread over the log.
_STRETCHES = 16
#: A first look at the witness takes half the log past the first of these sizes, and a third past the second, which
#: keeps its cost under a tenth of the fit's.
_THINNED_ABOVE = (1 << 18, 1 << 21)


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
        functions = witness_functions(frozen(values), frozen(states), np.array(columns, np.int64), box)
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
        functions = witness_functions(frozen(value), states, self.columns, self.box)
        heard = self.heard(len(out))
        steps = windows.span, windows.mass, windows.discount, windows.onward, residual
        add_traces(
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

    def hausman(self, sums: Floats, joints: Joints) -> "HausmanTest":
        """From what `add` left and returned."""
        add_incoming(sums, joints.blocks, joints.incoming(), joints.head)
        sums = sums[self.heard(len(sums))]
        # Orthonormal functions, the constant first, without those that the others nearly span.
        rest = self.gram[1:, 1:] - np.outer(self.gram[0, 1:], self.gram[0, 1:])
        variances, directions = np.linalg.eigh(rest)
        frame = directions[:, variances > 1e-6] / np.sqrt(variances[variances > 1e-6])
        frame = np.block([[np.ones((1, 1)), -self.gram[:1, 1:] @ frame], [np.zeros((len(frame), 1)), frame]])
        scale = np.sqrt(max(rest[0, 0], 0.0)) / (self.box[1, 0] or 1.0)
        return HausmanTest(self, sums, frame, float(_TOLERANCE * scale + 1e-9 * abs(self.box[0, 0])))


def witness_for(summary: Summary, space: Space, coefficients: Floats, moments: Moments, rungs: int) -> Witness:
    """A witness with that many memories, for the fit with these coefficients."""
    stride = 1 if rungs > FEW_RUNGS else int(np.searchsorted(_THINNED_ABOVE, moments.windows)) + 1
    states = summary.thinned()
    values = Function(space, coefficients).value(states)
    return Witness.of(states, values, summary.domain.informative(), moments.horizon, rungs, stride)


@dataclass(frozen=True, eq=False)
class HausmanTest:
    """Whether the corrections that the memories call for differ by more than chance."""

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

    def distance(self, rung: int, longer: int) -> float:
        """How far a longer memory's answer may lie from this one's, as a share of the value's spread."""
        difference, covariance = (
            part[longer - rung - 1 if longer > 0 else longer] for part in self._differences(rung, None)
        )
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
