"""Traces, which give the estimator a memory: zₖ = ψₖ + decayₖ₋₁ zₖ₋₁, with decay = λ · discount.

Then Σ zₖδₖ = Σ ψₖEₖ, where Eₖ = δₖ + decayₖ Eₖ₊₁. At λ = 0 that is one-step LSTD. At λ = 1, E is the realised return
less the value, and solving Σ ψE = 0 is regression on realised returns, which needs no Markov property.

A trace can reach further back than any chunk's context. So each leg of a chunk starts its trace at zero, and reports
what it would pass on and what a trace coming in would add. Joining those up afterwards is exact.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.bases.design import Design
from driftwise.core.arrays import Array, Floats, Ints
from driftwise.core.compiled import kernel
from driftwise.logs.chunks import Chunk

#: A product of decays is cut off here, below rounding error and long before the slow subnormal numbers.
NEGLIGIBLE = 1e-20


def retention(memory: float | Floats) -> Floats:
    """λ for a memory of that many rows."""
    return 1 - 1 / np.asarray(memory, float)


class Joints(NamedTuple):
    """The legs that a trace enters or leaves. The last axis of the arrays of floats runs over memories."""

    #: The position of each leg's first row in the sorted log, and of the row after its last.
    first: Ints
    after: Ints
    blocks: Ints
    #: [leg, memory]: the product of its decays.
    kept: Floats
    #: [leg, function, memory]: the trace that it passes on.
    trace: Floats
    #: [leg, term, memory]: the sum of its terms, each weighted by the decay from its first row.
    head: Floats

    @classmethod
    def joined(cls, parts: list["Joints"]) -> "Joints":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def add_to(self, sums: Floats) -> None:
        """Complete the sums that `add_traced_sums` began."""
        np.add.at(sums, self.blocks, self.incoming()[:, :, 0] * self.head[:, :, 0])

    def incoming(self) -> Floats:
        """[leg, function, memory]: the trace that enters each leg."""
        order = np.argsort(self.first)
        before = np.full(len(order), -1)
        before[order[1:]] = np.where(self.after[order[:-1]] == self.first[order[1:]], order[:-1], -1)
        return _passed_on(order, before, self.kept, self.trace)


@dataclass(frozen=True)
class Legs:
    """A chunk's own rows, cut where the block changes. Those legs that a trace can enter or leave are `open`."""

    edges: Ints
    blocks: Ints
    open: Ints
    first: Ints
    after: Ints

    @classmethod
    def of(cls, chunk: Chunk, edges: Ints, blocks: Ints, onward: Floats) -> "Legs":
        """`edges` and `blocks` are from `Chunk.blocks`. Within a leg, a decay of zero keeps runs apart."""
        starts, blocks = edges[:-1][edges[1:] > edges[:-1]], blocks[edges[1:] > edges[:-1]]
        new = np.append(True, blocks[1:] != blocks[:-1])
        edges = np.append(starts[new], edges[-1])
        loose = np.flatnonzero(((onward[edges[:-1] - 1] != 0) & (edges[:-1] > 0)) | (onward[edges[1:] - 1] != 0))
        return cls(edges, blocks[new], loose, chunk.positions(edges[loose]), chunk.positions(edges[loose + 1] - 1) + 1)

    @property
    def slots(self) -> Ints:
        """Each leg's place among the open ones. The others share a spare place after those."""
        slots = np.full(len(self.blocks), len(self.open))
        slots[self.open] = np.arange(len(self.open))
        return slots

    def joints(self, kept: Floats, trace: Floats, head: Floats) -> Joints:
        """From arrays with an entry for each slot."""
        count = len(self.open)
        return Joints(self.first, self.after, self.blocks[self.open], kept[:count], trace[:count], head[:count])


def add_traced_sums(design: Design, legs: Legs, decay: Floats, terms: Floats, out: Floats) -> Joints:
    """out[block] += Σ zₖ termsₖ, for traces that start afresh in each leg."""
    returns, reach = _backwards(terms, decay, legs.edges)
    design.add_sums(out, legs.edges, legs.blocks, returns)
    trace, starts = np.zeros((len(legs.open) + 1, out.shape[1])), legs.edges[legs.open]
    design.add_sums(trace, legs.edges, legs.slots, reach)
    return legs.joints(reach[starts, None], trace[:, :, None], returns[starts, None, None])


def returns_of(terms: Floats, decay: Floats) -> Floats:
    """Eₖ = termsₖ + decayₖ Eₖ₊₁, over a whole log."""
    return _backwards(terms, decay, np.array([0, len(terms)]))[0]


def with_differences(
    joints: Joints, design: Design, legs: Legs, decay: Floats, mass: Floats, discount: Floats
) -> Joints:
    """The joints of a single leg, whose head gains the terms massₖ ψₖ − discountₖ ψₖ₊₁."""
    head = np.zeros((len(legs.open), joints.trace.shape[1]))
    if len(head):
        weights, stop = _forwards(decay, mass, discount, *legs.edges), min(legs.edges[1] + 1, len(decay))
        design.add_sums(head, np.array([legs.edges[0], stop]), np.zeros(1, np.int64), weights)
    return joints._replace(head=np.concatenate([head[:, :, None], joints.head], axis=1))


@kernel
def _backwards(terms: Floats, decay: Floats, edges: Ints) -> tuple[Floats, Floats]:
    """For each row: the decayed sum of the terms from there to the end of its leg, and the decay past that end."""
    returns, reach = np.zeros(len(terms)), np.zeros(len(terms))
    for leg in range(len(edges) - 1):
        total, kept = 0.0, 1.0
        for k in range(edges[leg + 1] - 1, edges[leg] - 1, -1):
            total, kept = terms[k] + decay[k] * total, kept * decay[k] if kept > NEGLIGIBLE else 0.0
            returns[k], reach[k] = total, kept
    return returns, reach


@kernel
def _forwards(decay: Floats, mass: Floats, discount: Floats, start: int, stop: int) -> Floats:
    """The weight of each row's ψ in Σ (decay from `start` to k) (massₖ ψₖ − discountₖ ψₖ₊₁)."""
    weights, kept = np.zeros(len(decay) + 1), 1.0
    for k in range(start, stop):
        weights[k] += kept * mass[k]
        weights[k + 1] -= kept * discount[k]
        kept = kept * decay[k] if kept > NEGLIGIBLE else 0.0
    return weights


@kernel
def _passed_on(order: Array, before: Array, kept: Floats, trace: Floats) -> Floats:
    incoming = np.zeros(trace.shape)
    for leg in order:
        last = before[leg]
        for i in range(trace.shape[1] if last >= 0 else 0):
            for r in range(trace.shape[2]):
                incoming[leg, i, r] = trace[last, i, r] + kept[last, r] * incoming[last, i, r]
    return incoming
