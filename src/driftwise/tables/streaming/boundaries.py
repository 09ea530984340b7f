"""What passes across the boundaries between partitions: rows on either side, breaks, endings and formulas' pasts."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from driftwise.core.arrays import Flags, Floats, Ints
from driftwise.logs.chunks import ROWS_AFTER, ROWS_BEFORE
from driftwise.logs.follow_up import TALLY, Flag, meaning_of_flag
from driftwise.logs.records import Columns
from driftwise.logs.runs import BORDERS
from driftwise.tables.rows import Carry, Context
from driftwise.tables.streaming.partitions import Partition
from driftwise.tables.streaming.reader import Patch, Task
from driftwise.tables.streaming.segments import Segments
from driftwise.tables.streaming.spill import Spill
from driftwise.tables.streaming.summaries import COUNTS, RowSummary


class Boundaries:
    """Gathers each partition's `RowSummary`. Arrays go by the segments' ranks, but `first_inputs` by their numbers."""

    def __init__(self, segments: Segments, first_inputs: Floats | None, meaning: Flag) -> None:
        self._segments, self._first_inputs, self._meaning = segments, first_inputs, meaning
        self._spill, count = Spill(), len(segments.order)
        self._ranks = np.argsort(segments.order)
        self._followed = np.append(segments.continues[1:], False)
        self._linked = segments.continues | self._followed
        self._edges, self._carries = np.full((2, count), -1)
        self.counts, self._borders, self._tallies = (np.zeros(count, dtype) for dtype in (COUNTS, BORDERS, TALLY))
        self.dropped = 0
        #: For each partition with rows that are paid again: its number, the first such row, and how many there are.
        self.repeats: list[tuple[int, int, int]] = []
        self._direct: dict[int, bool] = {}
        self.live: tuple[int, Columns] | None = None

    def ranks(self, partition: int) -> Ints:
        """Where each of its segments falls among those of the sorted log."""
        return self._ranks[self._segments.bounds[partition] : self._segments.bounds[partition + 1]]

    def needs(self, partition: int) -> tuple[Partition, Ints, Context]:
        """A partition, its `ranks`, and what its rows need from those that have been entered."""
        segments, ranks = self._segments, self.ranks(partition)
        keys = np.where(segments.continues[ranks], self._carries[ranks - 1], -1)
        linked = np.flatnonzero(self._linked[ranks]).tolist()
        carries = {i: Carry() if keys[i] < 0 else self._spill.get(keys[i]) for i in linked}
        inputs, followed = self._first_inputs, np.flatnonzero(self._followed[ranks]).tolist()
        next_inputs = {} if inputs is None else {i: inputs[segments.order[ranks[i] + 1]] for i in followed}
        unfinished = tuple(np.flatnonzero(segments.unfinished[ranks]).tolist())
        context = Context(self._meaning, segments.inferred_end, carries, unfinished, next_inputs)
        return segments.partitions[partition], ranks, context

    def enter(self, partition: int, summary: RowSummary) -> None:
        ranks = self.ranks(partition)
        self.counts[ranks], self._borders[ranks] = summary.counts, summary.borders
        if summary.tallies is not None:
            self._tallies[ranks] = summary.tallies
        self.dropped += summary.dropped
        self.repeats += [(partition, *summary.repeats)] if summary.repeats[1] else []
        for keys, values in ((self._edges, summary.edges), (self._carries, summary.carries)):
            keys[ranks[list(values)]] = [self._spill.put(value) for value in values.values()]
        for i, row in summary.live.items():
            self.live = self.live if self.live and self.live[0] < ranks[i] else (ranks[i], row)
        self._direct[partition] = summary.direct

    def meaning_found(self) -> Flag:
        """What the terminal flag means, going by all the partitions."""
        return meaning_of_flag(self._tallies, np.flatnonzero(~self._segments.continues))

    def joins(self) -> Flags:
        """For each segment with rows, whether its first run goes on from the last run of the one before."""
        breaks = np.cumsum(self._fresh | self._borders["break before"])
        return np.diff(breaks[self.counts["rows"] > 0], prepend=-1) == 0

    @property
    def _fresh(self) -> Flags:
        """Whether each segment starts an episode, or follows a break."""
        return ~self._segments.continues | np.roll(self._borders["break after"], 1)

    def _patches(self) -> dict[int, Patch]:
        """By rank, for the segments that follow rows which were dropped elsewhere, or that take over an ending."""
        borders, full = self._borders, np.flatnonzero(self.counts["rows"])
        gaps = np.cumsum(borders["skip before"] | np.roll(borders["skip after"], 1))
        skipped = full[self.joins() & (np.diff(gaps[full], prepend=0) > 0)]
        patches = dict.fromkeys(skipped.tolist(), Patch(True, np.nan, False))
        owing, stretch = np.flatnonzero(~np.isnan(borders["end"])), np.cumsum(self._fresh)
        for rank, at in zip(owing, full.searchsorted(owing) - 1, strict=True):
            if at >= 0 and stretch[full[at]] == stretch[rank]:
                patches[int(full[at])] = Patch(int(full[at]) in patches, borders["end"][rank], borders["fatal"][rank])
        return patches

    def tasks(self) -> Iterator[Task]:
        """One for each partition that has rows, once all have been entered."""
        counts, full, joins = self.counts, np.flatnonzero(self.counts["rows"]), np.append(self.joins(), False)
        positions, patches = np.cumsum(counts["rows"]) - counts["rows"], self._patches()

        @lru_cache(ROWS_BEFORE)  # No more segments than that make up the rows on one side.
        def edges(rank: int) -> tuple[Columns, Columns]:
            head, tail = self._spill.get(self._edges[rank])
            if rank not in patches:
                return head, tail
            patch, size = patches[rank], counts["rows"][rank]
            return (
                patch.applied(head, 0, size - 1 if len(head.times) == size else None),
                patch.applied(tail, 0 if len(tail.times) == size else None, len(tail.times) - 1),
            )

        def beside(at: int, step: int, rows: int) -> Columns | None:
            """Up to `rows` of the same run, going from the `at`th full segment in the direction of `step`."""
            found: list[Columns] = []
            while joins[at + (step > 0)] and sum(len(one.times) for one in found) < rows:
                at += step
                found.append(edges(full[at])[step < 0])
                if counts["runs"][full[at]] > 1:
                    break
            nearest = slice(rows) if step > 0 else slice(-rows, None)
            return Columns.joined(found[::step]).take(nearest) if found else None

        for number, partition in enumerate(self._segments.partitions):
            ranks = self.ranks(number)
            sizes = counts["rows"][ranks]
            linked = np.flatnonzero(self._linked[ranks] & (sizes > 0)).tolist()
            among_full = dict(zip(linked, full.searchsorted(ranks[linked]).tolist(), strict=True))
            neighbours = {i: (beside(at, -1, ROWS_BEFORE), beside(at, 1, ROWS_AFTER)) for i, at in among_full.items()}
            own = {i: patches[ranks[i]] for i in linked if ranks[i] in patches}
            if sizes.any():
                direct = self._direct[number] and not own
                yield Task(partition, positions[ranks], sizes, self.needs(number)[2], own, neighbours, direct)
