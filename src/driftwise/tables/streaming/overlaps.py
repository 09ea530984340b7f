"""Rows that are repeated across two partitions, which neither can see alone."""

from collections import Counter
from functools import partial

import numpy as np

from driftwise.logs.follow_up import Flag
from driftwise.tables.columns import joined_cells
from driftwise.tables.rows import Context, clean, sort_cells
from driftwise.tables.streaming.partitions import NotStreamableError, Partition
from driftwise.tables.streaming.reader import Reader
from driftwise.tables.streaming.runner import Runner
from driftwise.tables.streaming.segments import Segments


def repeats_across(segments: Segments, reader: Reader, meaning: Flag, runner: Runner) -> list[tuple[int, int, int]]:
    """Each partition with rows that repeat one of an earlier partition and are paid again, the first, and how many.

    Only partitions that share an instant of an episode can have any. Exports that overlap across two are refused.
    """
    later = np.flatnonzero(segments.touches)
    homes = np.sort(np.column_stack([segments.homes[later - 1], segments.homes[later]]))
    # Where nothing is paid only an overlap matters, and at a single instant that takes several episodes.
    counts, partitions = Counter(map(tuple, homes.tolist())), segments.partitions
    pairs = [pair for pair, count in counts.items() if count > 1 or reader.formulas.request.pays]
    tasks = [
        (partitions[one], partitions[other], segments.copies[one] + segments.copies[other]) for one, other in pairs
    ]
    found = runner.each("comparing the files", partial(_across, reader, meaning), tasks)
    return [(other, first, count) for (_, other), (first, count) in zip(pairs, found, strict=True) if count]


def _across(reader: Reader, meaning: Flag, task: tuple[Partition, Partition, int]) -> tuple[int, int]:
    """Read two as one. Returns the first row of the second partition that pays again for the first, and how many do."""
    one, other, copies = task
    both = [one.cells(reader.formulas), other.cells(reader.formulas)]
    table, size = sort_cells(joined_cells(both), reader.clock), len(both[0].frame)
    if table.copies > copies:
        where = f"{one.path} holds" if one.path == other.path else f"{one.path} and {other.path} hold"
        raise NotStreamableError(f"{where} the same rows twice, as exports that overlap do. Remove the copies")
    if not reader.formulas.request.pays:
        return 0, 0
    repeats = table.rows.repeats()
    rows, kinds = table.rows.sources(repeats.rows), repeats.firsts
    shared = np.flatnonzero((rows >= size) & np.isin(kinds, kinds[rows < size]))
    if len(shared):
        paid = np.isin(rows, clean(table, Context(meaning)).runs.paid_again)
        shared = shared[np.isin(kinds[shared], kinds[paid])]
    # Of several equal rows, the second partition has itself counted all but one.
    return (int(rows[shared].min()) - size, len(np.unique(kinds[shared]))) if len(shared) else (0, 0)
