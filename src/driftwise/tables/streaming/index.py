"""Where each piece's rows fall in the log, and which rows of other pieces surround them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import numpy as np

from driftwise.logs.follow_up import Flag
from driftwise.logs.records import Columns
from driftwise.logs.repeats import repeat_doubt
from driftwise.tables.columns import spelling_doubts
from driftwise.tables.quantities import Quantities
from driftwise.tables.request import Request
from driftwise.tables.rows import Surroundings
from driftwise.tables.streaming.ledger import Ledger
from driftwise.tables.streaming.parts import Reader
from driftwise.tables.streaming.pieces import NotStreamableError, Piece, columns_in
from driftwise.tables.streaming.runners import Runner
from driftwise.tables.streaming.seams import repeats_across
from driftwise.tables.streaming.segments import Segments, order_segments
from driftwise.tables.streaming.spool import Spool
from driftwise.tables.streaming.survey import Outline, outline, surveys, with_times


@dataclass(frozen=True)
class Index:
    reader: Reader
    rows: int
    dropped: int
    runs: int
    first_live: Columns | None
    end_inferred: bool
    #: The key of each `Part` in the spool.
    spool: Spool
    keys: list[int]
    doubts: list[str]


def build_index(pieces: Sequence[Piece], request: Request, runner: Runner) -> Index:
    """Pieces are read once. Those with very many segments, or whose rows depend on other pieces, are read again."""
    names = columns_in(request, pieces[0].header, pieces[0].path) if pieces else []
    waiting, early, outlines = Spool(), {}, list[Outline | None]()
    for i, found in enumerate(runner.each("ordering the files", partial(outline, request, names), pieces)):
        outlines.append(found and found._replace(early=None))
        if found and found.early:
            early[i] = waiting.put(found.early)
    segments = order_segments(pieces, outlines, request)
    reader, formulas = Reader(request, names, segments.clock), Quantities.of(request, names)
    heads = (
        np.concatenate([one.heads for one in outlines if one and one.heads is not None]) if formulas.metered else None
    )

    def surveyed(meaning: Flag) -> Ledger:
        ledger = Ledger(segments, heads, meaning)
        for i, key in early.items():
            survey, stamps = waiting.get(key)
            ledger.enter(i, with_times(survey, stamps, reader))
        for wave in _waves(pieces, formulas.looks_back, segments):
            shares = runner.shares([i for i in wave if i not in early])
            tasks = ([(pieces[i], ledger.ranks(i), ledger.surroundings(i)) for i in share] for share in shares)
            results = runner.run("counting rows", partial(surveys, reader), tasks, len(shares))
            for i, survey in zip(chain(*shares), chain.from_iterable(results), strict=True):
                ledger.enter(i, survey)
        return ledger

    # Only all the rows together show a survival table, which must then be surveyed as one.
    ledger = surveyed(Flag.TERMINAL)
    if (meaning := ledger.meaning_found()) is not Flag.TERMINAL:
        ledger = surveyed(meaning)
    elif segments.tied_death is not None:
        one, other = (pieces[i].path for i in segments.tied_death)
        raise NotStreamableError(
            f"a terminal row in {one} has the same time as later rows of its episode in {other}, which must be sorted "
            "with it. Put the terminal row last, and in one file with them"
        )
    copies = [0 if one is None else one.copies for one in outlines]
    repeats = ledger.repeats + repeats_across(pieces, copies, segments, reader, Surroundings(meaning), runner)
    doubts = segments.doubts + _doubts(pieces, outlines, reader, repeats)
    spool = Spool()
    keys = [spool.put(part) for part in ledger.parts(pieces)]
    rows, runs = int(ledger.counts["rows"].sum()), int(ledger.counts["runs"].sum() - ledger.joins().sum())
    live, inferred = ledger.live and ledger.live[1], segments.inferred_end is not None
    return Index(reader, rows, ledger.dropped, runs, live, inferred, spool, keys, doubts)


def _doubts(
    pieces: Sequence[Piece], outlines: Sequence[Outline | None], reader: Reader, repeats: list[tuple[int, int, int]]
) -> list[str]:
    texts = [one.texts_found for one in outlines if one is not None]
    doubts = spelling_doubts({test: any(found[test] for found in texts) for test in texts[0]})
    for piece, row, _ in sorted(repeats)[:1]:
        doubts.append(repeat_doubt(sum(count for *_, count in repeats), reader.cells(pieces[piece]).place(row)))
    return doubts


def _waves(pieces: Sequence[Piece], carrying: bool, segments: Segments) -> Iterator[list[int]]:
    """Groups of pieces that can be read at once. Where formulas look back, a piece waits for those before it."""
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
            f"formulas that look back need the files in one order, but some episodes pass from {one} to {other}, and "
            "others the other way. Split the files by time or by episode"
        ) from None
    while sorter.is_active():
        wave = sorted(sorter.get_ready())
        yield wave
        sorter.done(*wave)
