"""Rows that occur more than once: where exports overlap they are copies, and elsewhere they may be real."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Array, Flags, Ints
from driftwise.core.compiled import kernel

#: Equal purchases are common, but this many rows do not come twice in the same order by chance.
_LONG_BLOCK = 8
#: With this many lone repeats for each row in a block, the rows are in no order, and the blocks are chance.
_LONE_PER_BLOCK_ROW = 10
#: Rows are compared about this many at a time, which stay in the processor's cache.
_SLICE = 1 << 14
#: Up to this many rows at one instant, comparing each pair costs less than sorting them.
_FEW_TIES = 16
#: Odd, with well-spread bits: 2^64 over the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Repeats(NamedTuple):
    """Sorted rows that have an equal at the same instant of their episode, and the first of the equals of each."""

    rows: Ints
    firsts: Ints


def repeated_rows(times: Array, starts: Ints, order: Ints | slice, columns: Sequence[Array]) -> Repeats:
    """`times` are sorted into episodes, which begin at `starts`. `order` sorts the `columns`. Only ties cost time."""
    tied = np.zeros(len(times) + 1, bool)
    np.equal(times[1:], times[:-1], out=tied[1:-1])
    tied[starts] = False
    found, low = [Repeats(starts[:0], starts[:0])], 0
    while len(columns) and low < len(times):
        high = min(low + _SLICE, len(times))
        high += int(np.argmin(tied[high:]))  # An instant is never split.
        if tied[low:high].any():
            some = slice(low, high) if isinstance(order, slice) else order[low:high]
            crowded = (times[low:high][_FEW_TIES:] == times[low:high][:-_FEW_TIES]).any()
            if crowded or _any_equal_pair(tied[low + 1 : high], (column[some] for column in columns)):
                rows = low + np.flatnonzero(tied[low:high] | tied[low + 1 : high + 1])
                sources = rows if isinstance(order, slice) else order[rows]
                found.append(_equal_rows(rows, np.cumsum(~tied[rows]), [column[sources] for column in columns]))
        low = high
    return Repeats._make(map(np.concatenate, zip(*found, strict=True)))


def _any_equal_pair(tied: Flags, columns: Iterable[Array]) -> bool:
    """False if no two rows at one instant are equal. `tied`, (n − 1,), says whether each row is tied with the next."""
    pairs = dict[int, Flags]()
    while tied.any():
        pairs[len(pairs) + 1], tied = tied, tied[:-1] & tied[1:]
    for column in columns:
        empty = column != column
        pairs = {lag: alike & ((column[lag:] == column[:-lag]) | empty[lag:]) for lag, alike in pairs.items()}
        if not any(alike.any() for alike in pairs.values()):
            return False
    return True


def _equal_rows(rows: Ints, instants: Ints, columns: Sequence[Array]) -> Repeats:
    """A 64-bit digest stands for each row, since one key sorts many times faster than all the columns."""
    digests = _mixed(instants.astype(np.uint64))
    for column in columns:
        values = column.astype(float) + 0.0  # Makes −0 into 0.
        values[np.isnan(values)] = np.nan
        digests = _mixed(digests ^ values.view(np.uint64))
    equal = np.diff(np.sort(digests)) == 0
    if not equal.any():
        return Repeats(rows[:0], rows[:0])
    shared = np.append(equal, False) | np.append(False, equal)
    rows, groups = rows[np.argsort(digests)[shared]], np.flatnonzero(np.append(True, ~equal)[shared])
    return Repeats(rows, np.repeat(np.minimum.reduceat(rows, groups), np.diff(groups, append=len(rows))))


def _mixed(bits: Array) -> Array:
    """Each bit comes to depend on all the others. The array is overwritten."""
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= _MIXER
    return bits


def copied_rows(times: Array, episodes: Ints, order: Ints, repeats: Repeats, newest_first: bool) -> Flags | None:
    """Which rows of the input are there only because exports overlap; None if none is.

    An overlap is a block of rows that comes again in the same order, from where one export starts to where the other
    stops. Exports that are sorted by episode may also share a lone row of some episodes.
    """
    ranked = np.lexsort((order[repeats.rows], repeats.firsts))
    rows, again = order[repeats.rows[ranked]], np.diff(repeats.firsts[ranked], prepend=-1) == 0
    later, previous = rows[again], rows[np.flatnonzero(again) - 1]
    if np.count_nonzero(later - previous > 1) < 2:
        return None
    kinds = np.arange(len(times))
    kinds[rows] = rows[~again][np.cumsum(~again) - 1]
    back = times[1:] > times[:-1] if newest_first else times[1:] < times[:-1]
    edges = np.concatenate([[True], back | (episodes[1:] != episodes[:-1]), [True]])
    moments = np.append(0, np.cumsum(times[1:] != times[:-1]))
    switches = np.append(0, np.cumsum(episodes[1:] != episodes[:-1]))
    later, previous = later[np.argsort(later)], previous[np.argsort(later)]
    copies, originals = _blocks(kinds, later, previous, edges, moments, switches)
    if not copies.any():
        return None
    marks = np.cumsum(copies | originals)
    lone = ~copies[later] & (marks[later - 1] > marks[previous])
    if np.count_nonzero(lone) > _LONE_PER_BLOCK_ROW * np.count_nonzero(copies):
        return None
    lone &= (edges[later] | edges[previous]) & (edges[later + 1] | edges[previous + 1])
    copies[later[lone & (times[later] >= times[copies].min()) & (times[later] <= times[copies].max())]] = True
    return copies


@kernel
def _blocks(
    kinds: Ints, later: Ints, previous: Ints, edges: Flags, moments: Ints, switches: Ints
) -> tuple[Flags, Flags]:
    """The rows of the blocks that are copies, and of their originals.

    Equal rows have the same `kinds`, which is the first of them. An export may start at a row that is true in `edges`.
    `moments` and `switches` count the changes of time and of episode so far.
    """
    copies, originals, tried = np.zeros(len(kinds), np.bool_), np.zeros(len(kinds), np.bool_), 0
    for k in range(len(later)):
        row = later[k]
        if row < tried:
            continue
        for shift in (row - previous[k], row - kinds[row]):
            low, high = row, row
            while high < len(kinds) and high - low < shift and kinds[high] == kinds[high - shift]:
                high += 1
            while low > shift and high - low < shift and kinds[low - 1] == kinds[low - 1 - shift]:
                low -= 1
            tried, long = max(tried, high), high - low >= _LONG_BLOCK
            varied = moments[high - 1] > moments[low]
            if long and not varied and switches[high - 1] > switches[low]:
                # Within one instant, a few kinds of row fall into the same order by chance.
                varied = np.sum(kinds[low:high] == np.arange(low - shift, high - shift)) >= _LONG_BLOCK
            opened, closed = edges[low] or edges[low - shift], edges[high] or edges[high - shift]
            if varied and ((opened and closed) or (long and (opened or closed))):
                copies[low:high], originals[low - shift : high - shift] = True, True
                break
    return copies, originals


def repeat_warning(count: int, first: str) -> str:
    which = f"{count:,} rows repeat an earlier row exactly, first at {first}"
    which = f"An earlier row is repeated exactly at {first}" if count == 1 else which
    return f"{which}. Each repeat was kept and is paid, as two equal payments can be real. Remove any that are copies."
