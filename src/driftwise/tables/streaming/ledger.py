"""What the surveys of all the pieces found, and what each piece needs from the others."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from driftwise.core.arrays import Flags, Floats, Ints
from driftwise.logs.chunks import ROWS_AFTER, ROWS_BEFORE
from driftwise.logs.follow_up import TALLY, Flag, meaning_of_flag
from driftwise.logs.records import Columns
from driftwise.logs.runs import BORDERS
from driftwise.tables.rows import Carry, Surroundings
from driftwise.tables.streaming.parts import Mend, Part
from driftwise.tables.streaming.pieces import Piece
from driftwise.tables.streaming.segments import Segments
from driftwise.tables.streaming.spool import Spool
from driftwise.tables.streaming.survey import COUNTS, Survey


class Ledger:
    """Entries go by the rank of each segment in the sorted log. `heads` go by its number, as in `Outline`."""

    def __init__(self, segments: Segments, heads: Floats | None, meaning: Flag) -> None:
        self._segments, self._heads, self.meaning = segments, heads, meaning
        self._spool, count = Spool(), len(segments.order)
        self._ranks = np.argsort(segments.order)
        self._followed = np.append(segments.continues[1:], False)
        self._linked = segments.continues | self._followed
        self._edges, self._carries = np.full((2, count), -1)
        self.counts, self._borders, self._tallies = (np.zeros(count, dtype) for dtype in (COUNTS, BORDERS, TALLY))
        self.dropped = 0
        #: For each piece with rows that are paid again: its number, the first such row, and how many there are.
        self.repeats: list[tuple[int, int, int]] = []
        self._direct: dict[int, bool] = {}
        self.live: tuple[int, Columns] | None = None

    def ranks(self, piece: int) -> Ints:
        return self._ranks[self._segments.bounds[piece] : self._segments.bounds[piece + 1]]

    def surroundings(self, piece: int) -> Surroundings:
        segments, ranks = self._segments, self.ranks(piece)
        keys = np.where(segments.continues[ranks], self._carries[ranks - 1], -1)
        linked = np.flatnonzero(self._linked[ranks]).tolist()
        carries = {i: Carry() if keys[i] < 0 else self._spool.get(keys[i]) for i in linked}
        beyond = {}
        if self._heads is not None:
            beyond = {i: self._heads[segments.order[ranks[i] + 1]] for i in linked if self._followed[ranks[i]]}
        unfinished = tuple(np.flatnonzero(segments.unfinished[ranks]).tolist())
        return Surroundings(self.meaning, segments.inferred_end, carries, unfinished, beyond)

    def enter(self, piece: int, survey: Survey) -> None:
        ranks = self.ranks(piece)
        self.counts[ranks], self._borders[ranks] = survey.counts, survey.borders
        if survey.tallies is not None:
            self._tallies[ranks] = survey.tallies
        self.dropped += survey.dropped
        count, first = survey.repeats
        self.repeats += [(piece, first, count)] if count else []
        for keys, values in ((self._edges, survey.edges), (self._carries, survey.carries)):
            keys[ranks[list(values)]] = [self._spool.put(value) for value in values.values()]
        for i, row in survey.live.items():
            self.live = self.live if self.live and self.live[0] < ranks[i] else (ranks[i], row)
        self._direct[piece] = survey.direct

    def meaning_found(self) -> Flag:
        return meaning_of_flag(self._tallies, np.flatnonzero(~self._segments.continues))

    def joins(self) -> Flags:
        """For each segment with rows, whether its first run goes on from the last run of the one before."""
        breaks = np.cumsum(self._fresh | self._borders["opens"])
        return np.diff(breaks[self.counts["rows"] > 0], prepend=-1) == 0

    @property
    def _fresh(self) -> Flags:
        """Whether each segment starts an episode, or follows a break."""
        return ~self._segments.continues | np.roll(self._borders["closes"], 1)

    def _mends(self) -> dict[int, Mend]:
        borders, full = self._borders, np.flatnonzero(self.counts["rows"])
        gaps = np.cumsum(borders["leads"] | np.roll(borders["trails"], 1))
        skipped = full[self.joins() & (np.diff(gaps[full], prepend=0) > 0)]
        mends = dict.fromkeys(skipped.tolist(), Mend(True, np.nan, False))
        owing, stretch = np.flatnonzero(~np.isnan(borders["end"])), np.cumsum(self._fresh)
        for rank, at in zip(owing, full.searchsorted(owing) - 1, strict=True):
            if at >= 0 and stretch[full[at]] == stretch[rank]:
                mends[int(full[at])] = Mend(int(full[at]) in mends, borders["end"][rank], borders["fatal"][rank])
        return mends

    def parts(self, pieces: Sequence[Piece]) -> Iterator[Part]:
        counts, full, joins = self.counts, np.flatnonzero(self.counts["rows"]), np.append(self.joins(), False)
        positions, mends = np.cumsum(counts["rows"]) - counts["rows"], self._mends()

        @lru_cache(16)
        def edges(rank: int) -> tuple[Columns, Columns]:
            head, tail = self._spool.get(self._edges[rank])
            if rank not in mends:
                return head, tail
            mend, size = mends[rank], counts["rows"][rank]
            return (
                mend.applied(head, 0, size - 1 if len(head.times) == size else None),
                mend.applied(tail, 0 if len(tail.times) == size else None, len(tail.times) - 1),
            )

        def beside(at: int, step: int, rows: int) -> Columns | None:
            """Up to `rows` of the same run, going from the `at`th full segment in the direction of `step`."""
            found: list[Columns] = []
            while joins[at + (step > 0)] and sum(len(one.times) for one in found) < rows:
                at += step
                found.append(edges(full[at])[step < 0])
                if counts["runs"][full[at]] > 1:
                    break
            return (
                Columns.joined(found[::step]).take(slice(rows) if step > 0 else slice(-rows, None)) if found else None
            )

        for number, piece in enumerate(pieces):
            ranks = self.ranks(number)
            sizes = counts["rows"][ranks]
            linked = {
                int(i): int(full.searchsorted(ranks[i])) for i in np.flatnonzero(self._linked[ranks] & (sizes > 0))
            }
            context = {i: (beside(at, -1, ROWS_BEFORE), beside(at, 1, ROWS_AFTER)) for i, at in linked.items()}
            own = {i: mends[ranks[i]] for i in linked if ranks[i] in mends}
            if sizes.any():
                direct = self._direct[number] and not own
                yield Part(piece, positions[ranks], sizes, self.surroundings(number), own, context, direct)
