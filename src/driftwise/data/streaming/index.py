"""Where each piece's rows fall in the log, and which rows of other pieces surround them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import numpy as np

from driftwise.data.chunks import ROWS_AFTER, ROWS_BEFORE
from driftwise.data.history import Past
from driftwise.data.records import Columns
from driftwise.data.request import Request
from driftwise.data.streaming.parts import Part, Reader
from driftwise.data.streaming.pieces import NotStreamableError, Piece, columns_in
from driftwise.data.streaming.runners import Runner
from driftwise.data.streaming.segments import Segments, order_segments
from driftwise.data.streaming.spool import Spool
from driftwise.data.streaming.survey import COUNTS, Outline, Survey, looks_back, outline, surveys, with_times
from driftwise.maths.arrays import Ints


@dataclass(frozen=True)
class Index:
    reader: Reader
    rows: int
    dropped: int
    runs: int
    first_live: Columns | None
    #: The key of each `Part` in the spool.
    spool: Spool
    keys: list[int]
    doubts: list[str]


def build_index(pieces: Sequence[Piece], request: Request, runner: Runner) -> Index:
    """Pieces are read once. Those with very many segments, or with `lag` or `ewma` to carry, are read again."""
    names = columns_in(request, pieces[0].header, pieces[0].path) if pieces else []
    waiting, early, outlines = Spool(), {}, list[Outline | None]()
    for i, found in enumerate(runner.each("ordering the files", partial(outline, request, names), pieces)):
        outlines.append(found and found._replace(early=None))
        if found and found.early:
            early[i] = waiting.put(found.early)
    segments = order_segments(pieces, outlines, request)
    reader, ledger = Reader(request, names, segments.clock), _Ledger(segments)
    for i, key in early.items():
        survey, stamps = waiting.get(key)
        ledger.enter(i, with_times(survey, stamps, reader))
    for wave in _waves(pieces, looks_back(request, names), segments):
        shares = runner.shares([i for i in wave if i not in early])
        tasks = ([(pieces[i], ledger.ranks(i), ledger.pasts(i)) for i in share] for share in shares)
        results = runner.run("counting rows", partial(surveys, reader), tasks, len(shares))
        for i, survey in zip(chain(*shares), chain.from_iterable(results), strict=True):
            ledger.enter(i, survey)
    spool = Spool()
    keys = [spool.put(part) for part in ledger.parts(pieces)]
    rows, runs = int(ledger.counts["rows"].sum()), int(ledger.counts["runs"].sum() - ledger.joins().sum())
    return Index(reader, rows, ledger.dropped, runs, ledger.live and ledger.live[1], spool, keys, segments.doubts)


def _waves(pieces: Sequence[Piece], carrying: bool, segments: Segments) -> Iterator[list[int]]:
    """Groups of pieces that can be read at once. With `lag` or `ewma`, a piece must wait for those before it."""
    sorter = TopologicalSorter({int(i): () for i in np.flatnonzero(np.diff(segments.bounds))})
    if carrying:
        homes, linked = segments.piece_of(segments.order), segments.continues[1:]
        for later, earlier in np.unique(np.column_stack([homes[1:], homes[:-1]])[linked], axis=0).tolist():
            sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError as error:
        one, other = (pieces[i].path for i in error.args[1][:2])
        raise NotStreamableError(
            f"lag and ewma need the files in one order, but some episodes pass from {one} to {other}, and others the "
            "other way. Split the files by time or by episode"
        ) from None
    while sorter.is_active():
        wave = sorted(sorter.get_ready())
        yield wave
        sorter.done(*wave)


class _Ledger:
    """What the surveys found, by the rank of each segment in the sorted log."""

    def __init__(self, segments: Segments) -> None:
        self._segments, self._spool, count = segments, Spool(), len(segments.order)
        self._ranks = np.argsort(segments.order)
        self._linked = segments.continues | np.append(segments.continues[1:], False)
        self._edges, self._pasts = np.full((2, count), -1)
        self.counts, self.dropped = np.zeros(count, COUNTS), 0
        self._direct: dict[int, bool] = {}
        self.live: tuple[int, Columns] | None = None

    def ranks(self, piece: int) -> Ints:
        return self._ranks[self._segments.bounds[piece] : self._segments.bounds[piece + 1]]

    def pasts(self, piece: int) -> dict[int, Past | None]:
        """For each of a piece's segments that has a neighbour, what `lag` and `ewma` carry into it."""
        ranks = self.ranks(piece)
        keys = np.where(self._segments.continues[ranks], self._pasts[ranks - 1], -1)
        return {int(i): None if keys[i] < 0 else self._spool.get(keys[i]) for i in np.flatnonzero(self._linked[ranks])}

    def enter(self, piece: int, survey: Survey) -> None:
        ranks = self.ranks(piece)
        self.counts[ranks], self.dropped = survey.counts, self.dropped + survey.dropped
        for keys, values in ((self._edges, survey.edges), (self._pasts, survey.pasts)):
            keys[ranks[list(values)]] = [self._spool.put(value) for value in values.values()]
        for i, row in survey.live.items():
            self.live = self.live if self.live and self.live[0] < ranks[i] else (ranks[i], row)
        self._direct[piece] = survey.direct

    def joins(self) -> np.ndarray:
        """For each segment with rows, whether its first run goes on from the last run of the one before."""
        full = np.flatnonzero(self.counts["rows"])
        before = np.cumsum(~self._segments.continues | self.counts["opens"] | np.roll(self.counts["closes"], 1))
        return np.diff(before[full], prepend=-1) == 0

    def parts(self, pieces: Sequence[Piece]) -> Iterator[Part]:
        counts, full, joins = self.counts, np.flatnonzero(self.counts["rows"]), np.append(self.joins(), False)
        positions, edge = np.cumsum(counts["rows"]) - counts["rows"], lru_cache(16)(self._spool.get)

        def around(at: int, step: int, rows: int) -> Columns | None:
            """Up to `rows` of the same run, going from the `at`th full segment in the direction of `step`."""
            found: list[Columns] = []
            while joins[at + (step > 0)] and sum(len(one.times) for one in found) < rows:
                at += step
                found.append(edge(self._edges[full[at]])[step < 0])
                if counts["runs"][full[at]] > 1:
                    break
            return (
                Columns.joined(found[::step]).take(slice(rows) if step > 0 else slice(-rows, None)) if found else None
            )

        for number, piece in enumerate(pieces):
            ranks = self.ranks(number)
            linked = {
                int(i): int(full.searchsorted(ranks[i]))
                for i in np.flatnonzero(self._linked[ranks] & (counts["rows"][ranks] > 0))
            }
            context = {i: (around(at, -1, ROWS_BEFORE), around(at, 1, ROWS_AFTER)) for i, at in linked.items()}
            if counts["rows"][ranks].any():
                yield Part(
                    piece, positions[ranks], counts["rows"][ranks], self.pasts(number), context, self._direct[number]
                )
