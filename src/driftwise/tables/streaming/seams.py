"""Rows that are repeated across two pieces, which neither can see alone."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from driftwise.logs.repeats import repeated_rows
from driftwise.tables.columns import joined_cells
from driftwise.tables.rows import Surroundings, cleaned, in_order
from driftwise.tables.streaming.parts import Reader
from driftwise.tables.streaming.pieces import NotStreamableError, Piece
from driftwise.tables.streaming.runners import Runner
from driftwise.tables.streaming.segments import Segments


def repeats_across(
    pieces: Sequence[Piece],
    copies: Sequence[int],
    segments: Segments,
    reader: Reader,
    around: Surroundings,
    runner: Runner,
) -> list[tuple[int, int, int]]:
    """For pieces with rows that repeat one of an earlier piece and are paid again: the piece, the first, and how many.

    Only pieces that share an instant of an episode can. `copies` are those of overlapping exports within each piece.
    """
    later = np.flatnonzero(segments.touches)
    homes = np.sort(np.column_stack([segments.piece_of(segments.order[at]) for at in (later - 1, later)]))
    # Where nothing is paid only an overlap matters, and at a single instant that takes several episodes.
    pairs = [pair for pair, count in Counter(map(tuple, homes.tolist())).items() if count > 1 or reader.request.pays]
    tasks = [(pieces[one], pieces[other], copies[one] + copies[other]) for one, other in pairs]
    found = runner.each("comparing the files", partial(_across, reader, around), tasks)
    return [(other, first, count) for (_, other), (first, count) in zip(pairs, found, strict=True) if count]


def _across(reader: Reader, around: Surroundings, task: tuple[Piece, Piece, int]) -> tuple[int, int]:
    """Read two pieces as one. Returns the first row of the second that pays again for the first, and how many do."""
    one, other, copies = task
    parts = [reader.cells(one), reader.cells(other)]
    cells, size = joined_cells(parts, reader.request), len(parts[0].frame)
    ordered = in_order(cells, reader.request, reader.clock)
    if ordered.copies > copies:
        where = f"{one.path} holds" if one.path == other.path else f"{one.path} and {other.path} hold"
        raise NotStreamableError(f"{where} the same rows twice, as exports that overlap do. Remove the copies")
    if not reader.request.pays:
        return 0, 0
    repeats = repeated_rows(ordered.times, ordered.starts, ordered.order, cells.compared())
    rows, kinds = ordered.sources(repeats.rows), repeats.firsts
    shared = np.flatnonzero((rows >= size) & np.isin(kinds, kinds[rows < size]))
    if not len(shared):
        return 0, 0
    paid = np.isin(rows, cleaned(cells, reader.request, ordered, around).repeats)
    shared = shared[np.isin(kinds[shared], kinds[paid])]
    # Of several equal rows, the second piece has itself counted all but one.
    return (int(rows[shared].min()) - size, len(np.unique(kinds[shared]))) if len(shared) else (0, 0)
