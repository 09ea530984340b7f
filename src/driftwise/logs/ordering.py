"""Putting rows in order: by episode, then by time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from driftwise.core.arrays import Array, Flags, Ints
from driftwise.logs.repeats import overlap, repeated_rows

#: Rows are checked this many at a time, so that a log in order costs no memory per row.
_SLICE = 1 << 16


def is_absent(labels: Array) -> Flags:
    """Where an episode label is missing."""
    if labels.dtype.kind == "O":
        return np.fromiter(map(_is_absent, labels), bool, len(labels))
    return labels != labels


def _is_absent(label: Any) -> bool:
    return label is None or str(label) in ("nan", "NaT", "<NA>")


def label_ranks(labels: Array) -> Ints:
    """Each label's place among the sorted labels."""
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
        labels = labels.astype(str) if labels.dtype.kind == "O" else labels
    return np.unique(labels).searchsorted(labels)


def episodes_if_in_order(times: Array, labels: Array | None) -> tuple[Ints, Ints] | None:
    """The first row and the rank of each episode, if each is in one stretch and every row is placed and in order."""
    found = [np.zeros(1, np.int64)]
    for first in range(0, len(times), _SLICE):
        rows = slice(first, first + _SLICE + 1)
        if not np.isfinite(times[rows]).all():
            return None
        ordered = times[rows][1:] >= times[rows][:-1]
        if labels is not None:
            if is_absent(labels[rows]).any():
                return None
            changes = np.flatnonzero(labels[rows][1:] != labels[rows][:-1])
            ordered[changes] = True
            found.append(first + 1 + changes)
        if not ordered.all():
            return None
    starts = np.concatenate(found)
    ranks = starts if labels is None or len(starts) == 1 else label_ranks(labels[starts])
    return (starts, ranks) if ranks.max() + 1 == len(ranks) else None


def arrange(
    times: Array,
    episodes: Array | None,
    terminal: Flags | None,
    placed: Flags,
    cells: Sequence[Array],
    place: Callable[[int], str],
) -> tuple[Ints | slice, Ints]:
    """The order of the rows, and the first row of each episode in that order.

    Rows that are not `placed` lack a time or an episode. They stay beside their neighbour in the input, so that a
    break in the recording falls where they were. Where exports overlap, going by `cells`, the copies are left out.
    """
    if not placed.any():
        return slice(None), np.zeros(1, np.int64)
    if not placed.all():
        rows = np.arange(len(times))
        neighbour = np.maximum.accumulate(np.where(placed, rows, np.argmax(placed)))
        times = times[neighbour]
        episodes = None if episodes is None else episodes[np.where(is_absent(episodes), neighbour, rows)]
    back = np.flatnonzero(times[1:] < times[:-1]) + 1
    if episodes is None and (not len(back) or (terminal is not None and terminal[back - 1].all())):
        return slice(None), np.append(0, back)  # A clock that goes back only after terminal rows marks out episodes.
    changes = (
        np.zeros(1, np.int64) if episodes is None else np.append(0, np.flatnonzero(episodes[1:] != episodes[:-1]) + 1)
    )
    ranks = changes if episodes is None else label_ranks(episodes[changes])
    if (ranks[1:] > ranks[:-1]).all() and np.isin(back, changes).all():
        return slice(None), changes
    # Small integers are sorted by radix.
    number = np.repeat(ranks.astype(np.min_scalar_type(ranks.max())), np.diff(changes, append=len(times)))
    order = np.argsort(number, kind="stable")
    grouped, moments = number[order], times[order]
    same = grouped[1:] == grouped[:-1]
    starts = np.append(0, np.flatnonzero(~same) + 1)
    backward = np.count_nonzero(same & (moments[1:] < moments[:-1]))
    newest_first = bool(backward and backward > np.count_nonzero(same & (moments[1:] > moments[:-1])))
    if backward:
        rows = np.arange(len(times))[:: -1 if newest_first else 1]  # Then tied rows are newest first too.
        order = rows[np.lexsort((times[rows], number[rows]))]
        moments = times[order]
    copies = overlap(times, number, order, repeated_rows(moments, starts, order, cells), newest_first)
    if copies is not None:
        rest = np.flatnonzero(~copies)
        labels, flags = (None if values is None else values[rest] for values in (episodes, terminal))
        inner, starts = arrange(times[rest], labels, flags, placed[rest], (), lambda row: place(int(rest[row])))
        return rest[inner], starts
    if backward:
        _refuse_overlaps(times, number, rows, order, place, named=episodes is not None)
    return order, starts


def within(order: Ints | slice, rows: Ints) -> Ints:
    """Where some rows of a rearranged log were before."""
    return rows if isinstance(order, slice) else order[rows]


def deaths_last(times: Array, terminal: Flags, starts: Ints, lasts: Ints) -> Ints | None:
    """A new order for sorted rows, if a terminal row comes before a live one at its episode's last instant.

    Nothing follows that could be a new life, so the live row came first. `lasts` are the episodes' last rows.
    """
    deaths = np.flatnonzero(terminal[:-1] & ~terminal[1:] & (times[:-1] == times[1:]))
    if not len(deaths):
        return None
    episode = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(times)))
    final = np.full(len(starts), -1)
    final[episode[lasts]] = lasts
    final = final[episode]
    rows = np.flatnonzero((np.arange(len(times)) <= final) & (times == times[final]))
    moved = rows[np.lexsort((terminal[rows], episode[rows]))]
    order = np.arange(len(times))
    order[rows] = moved
    return order if (moved != rows).any() else None


def _refuse_overlaps(
    times: Array, number: Ints, rows: Ints, order: Ints, place: Callable[[int], str], named: bool
) -> None:
    """Refuse several recordings of the same stretch of time, which sorting would weave into one false path."""
    rows = rows[np.argsort(number[rows], kind="stable")]
    restarts = (times[rows[1:]] < times[rows[:-1]]) & (np.diff(number[rows]) == 0)
    run = np.empty_like(rows)
    run[rows] = np.concatenate([[0], np.cumsum(restarts)])
    woven = np.count_nonzero(np.diff(run[order]))
    # Shuffled rows form runs of about two rows. Recordings form long ones.
    if restarts.any() and restarts.mean() < 0.2 and woven > max(len(rows) / 4, 4 * restarts.sum()):
        remedy = "give each its own episode label" if named else "name the episode column (--episode)"
        raise ValueError(
            f"the time starts again at {place(int(rows[np.argmax(restarts) + 1]))} and covers the same stretch "
            f"twice. If these are separate recordings, {remedy}; if they are one, sort the rows by time"
        )
