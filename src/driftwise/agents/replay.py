"""The store of transitions. Each row is complete in itself, so no sample can cross a reset or the write position."""

from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Floats


class Segment(NamedTuple):
    """From the start of a transition to some instant in it, in the environment's units."""

    duration: Floats
    amount: Floats  #: discounted to the start
    alive: Floats  #: 0 after termination, else 1
    states: Floats


class Rows(NamedTuple):
    """Transitions. States are measured from `Scales.offset`, so that large ones lose no digits in float32."""

    states: Floats
    actions: Floats
    middle: Segment
    end: Segment


class Replay:
    """A ring of rows: state, action, the segment to the end and, if `middles`, the segment to the middle."""

    def __init__(self, capacity: int, states: int, actions: int, middles: bool) -> None:
        self.states, self.actions, self.middles = states, actions, middles
        self.width = states + actions + (3 + states) * (1 + middles)
        self.capacity, self.added = capacity, 0
        self._table = np.empty((0, self.width), np.float32)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def table(self) -> Floats:
        return self._table[: len(self)]

    def add(self, rows: Floats) -> None:
        """Write over the oldest rows. The table grows as it fills, so a short run takes little memory."""
        needed = min(self.added + len(rows), self.capacity)
        if needed > len(self._table):
            larger = np.empty((min(2 * needed, self.capacity), self.width), np.float32)
            larger[: len(self)] = self.table
            self._table = larger
        self._table[(self.added + np.arange(len(rows))) % self.capacity] = rows
        self.added += len(rows)

    def restore(self, table: Floats, added: int) -> None:
        if table.shape != (min(added, self.capacity), self.width):
            raise ValueError("its replay has another shape")
        self._table, self.added = table, added

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Rows:
        return self.named(self._table.take(rng.integers(len(self), size=shape), axis=0))

    def named(self, table: Floats) -> Rows:
        """Views of the columns of some rows, (..., width)."""

        def segment(at: int) -> Segment:
            return Segment(table[..., at], table[..., at + 1], table[..., at + 2], table[..., at + 3 : at + 3 + d])

        d, first = self.states, self.states + self.actions
        end = segment(first)
        return Rows(table[..., :d], table[..., d:first], segment(first + 3 + d) if self.middles else end, end)
