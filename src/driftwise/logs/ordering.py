"""Putting rows in order: by episode, then by time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Array, Flags, Ints
from driftwise.logs.repeats import Repeats, copied_rows, repeated_rows

#: Says where the user would look for a row, such as "line 7 of log.csv".
Place = Callable[[int], str]

#: Rows are checked this many at a time, so that a clean log costs no memory per row.
CHECK_ROWS = 1 << 16
#: Time goes back at about half the rows of a shuffled log, and at fewer than this share of a few joined recordings.
_SHUFFLED_SHARE = 0.2
#: Sorting has interleaved such recordings if it passes between them at this share of the rows, and this many times
#: for each recording. Putting a late row, or a block of them, where it belongs passes only two or three times.
_INTERLEAVED_SHARE, _PASSES_PER_RECORDING = 0.25, 4


class SortedRows(NamedTuple):
    """The rows of the input, sorted by episode and time. `times`, `terminal` and `indexed` follow `order`."""

    order: Ints | slice
    #: The first row of each episode.
    starts: Ints
    times: Array
    terminal: Flags | None
    #: Whether a row has a time and, if there are labels, an episode. None if all do.
    indexed: Flags | None
    #: In the input's order: the columns by which two rows at one instant may differ, and each row's place.
    compared: Sequence[Array]
    input_place: Place

    def sources(self, rows: Ints) -> Ints:
        """Where some of the sorted rows are in the input."""
        return rows if isinstance(self.order, slice) else self.order[rows]

    def place(self, row: int) -> str:
        return self.input_place(int(self.sources(np.array(row))))

    def outer(self) -> tuple[Ints, Ints, Ints]:
        return outer_rows(self.starts, len(self.times), self.indexed)

    def extents(self) -> tuple[Array, Array]:
        """Each episode's first and last time."""
        _, firsts, lasts = self.outer()
        return self.times[firsts], self.times[lasts]

    def repeats(self) -> Repeats:
        return repeated_rows(self.times, self.starts, self.order, self.compared)


def outer_rows(starts: Ints, count: int, indexed: Flags | None) -> tuple[Ints, Ints, Ints]:
    """Of episodes that begin at `starts`: those that have an `indexed` row, and the first and last such row of each."""
    bounds = np.append(starts, count)
    rows = None if indexed is None else np.flatnonzero(indexed)
    bounds = bounds if rows is None else rows.searchsorted(bounds)
    episodes = np.flatnonzero(np.diff(bounds))
    firsts, lasts = bounds[episodes], bounds[episodes + 1] - 1
    return (episodes, firsts, lasts) if rows is None else (episodes, rows[firsts], rows[lasts])


def episode_numbers(starts: Ints, count: int) -> Ints:
    """For each of `count` rows, the number of its episode among those that begin at `starts`."""
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=count))


def episodes_if_in_order(times: Array, labels: Array | None) -> tuple[Ints, Ints] | None:
    """The first row and the rank of each episode, if each is in one stretch and every row is indexed and in order."""
    found = [np.zeros(1, np.int64)]
    for first in range(0, len(times), CHECK_ROWS):
        rows = slice(first, first + CHECK_ROWS + 1)
        if not np.isfinite(times[rows]).all():
            return None
        ordered = times[rows][1:] >= times[rows][:-1]
        if labels is not None:
            if _is_absent(labels[rows]).any():
                return None
            changes = np.flatnonzero(labels[rows][1:] != labels[rows][:-1])
            ordered[changes] = True
            found.append(first + 1 + changes)
        if not ordered.all():
            return None
    starts = np.concatenate(found)
    ranks = starts if labels is None or len(starts) == 1 else _ranks(labels[starts])
    return (starts, ranks) if ranks.max() + 1 == len(ranks) else None


def unlabelled_episodes(firsts: Array, lasts: Array, terminal: Flags | None) -> Ints | None:
    """Where episodes start, if the clock goes back only after terminal rows, which then mark them out.

    The arrays have an entry for each row or stretch of rows: its first and last time, and whether it ends terminal.
    """
    back = np.flatnonzero(firsts[1:] < lasts[:-1])
    return np.append(0, back + 1) if not len(back) or (terminal is not None and terminal[back].all()) else None


def sort_rows(
    times: Array, labels: Array | None, terminal: Flags | None, compared: Sequence[Array], place: Place
) -> SortedRows:
    """Sort by episode label and time. Where exports overlap, going by `compared`, the copies are left out.

    A row without a time or a label stays beside its neighbour, so that a break in the recording falls where it was.
    """
    indexed = times == times if labels is None else (times == times) & ~_is_absent(labels)
    complete, filled = indexed.all(), times
    if not complete and indexed.any():
        rows = np.arange(len(times))
        neighbour = np.maximum.accumulate(np.where(indexed, rows, np.argmax(indexed)))
        filled, labels = (
            times[neighbour],
            None if labels is None else labels[np.where(_is_absent(labels), neighbour, rows)],
        )
    whole = slice(None), np.zeros(1, np.int64)
    order, starts = _order(filled, labels, terminal, compared, place) if indexed.any() else whole
    terminal = None if terminal is None else terminal[order]
    return SortedRows(order, starts, times[order], terminal, None if complete else indexed[order], compared, place)


def _order(
    times: Array, labels: Array | None, terminal: Flags | None, compared: Sequence[Array], place: Place
) -> tuple[Ints | slice, Ints]:
    """The order of the rows, and the first row of each episode in that order."""
    if labels is None:
        if (starts := unlabelled_episodes(times, times, terminal)) is not None:
            return slice(None), starts
        changes = ranks = np.zeros(1, np.int64)
    else:
        changes = np.append(0, np.flatnonzero(labels[1:] != labels[:-1]) + 1)
        ranks = _ranks(labels[changes])
        if (ranks[1:] > ranks[:-1]).all() and np.isin(np.flatnonzero(times[1:] < times[:-1]) + 1, changes).all():
            return slice(None), changes
    # Small integers are sorted by radix.
    episodes = np.repeat(ranks.astype(np.min_scalar_type(ranks.max())), np.diff(changes, append=len(times)))
    order = np.argsort(episodes, kind="stable")
    grouped, moments = episodes[order], times[order]
    same = grouped[1:] == grouped[:-1]
    starts = np.append(0, np.flatnonzero(~same) + 1)
    backward = np.count_nonzero(same & (moments[1:] < moments[:-1]))
    newest_first = bool(backward and backward > np.count_nonzero(same & (moments[1:] > moments[:-1])))
    if backward:
        rows = np.arange(len(times))[:: -1 if newest_first else 1]  # Then tied rows are newest first too.
        order = rows[np.lexsort((times[rows], episodes[rows]))]
        moments = times[order]
    copies = copied_rows(times, episodes, order, repeated_rows(moments, starts, order, compared), newest_first)
    if copies is not None:
        rest = np.flatnonzero(~copies)
        labels, terminal = (None if values is None else values[rest] for values in (labels, terminal))
        inner, starts = _order(times[rest], labels, terminal, (), lambda row: place(int(rest[row])))
        return rest[inner], starts
    if backward and (row := _second_recording(times, episodes, rows, order)) is not None:
        remedy = "name the episode column (--episode)" if labels is None else "give each its own episode label"
        raise ValueError(
            f"the time starts again at {place(row)} and covers the same stretch twice. "
            f"If these are separate recordings, {remedy}; if they are one, sort the rows by time"
        )
    return order, starts


def _second_recording(times: Array, episodes: Ints, rows: Ints, order: Ints) -> int | None:
    """Where a second recording of the same times starts, which `order` would weave with the first into a false path."""
    rows = rows[np.argsort(episodes[rows], kind="stable")]
    restarts = (times[rows[1:]] < times[rows[:-1]]) & (np.diff(episodes[rows]) == 0)
    recording = np.empty_like(rows)
    recording[rows] = np.append(0, np.cumsum(restarts))
    passes = np.count_nonzero(np.diff(recording[order]))
    interleaved = passes > max(_INTERLEAVED_SHARE * len(rows), _PASSES_PER_RECORDING * restarts.sum())
    return int(rows[np.argmax(restarts) + 1]) if interleaved and 0 < restarts.mean() < _SHUFFLED_SHARE else None


def _is_absent(labels: Array) -> Flags:
    if labels.dtype.kind == "O":
        return np.fromiter((one is None or str(one) in ("nan", "NaT", "<NA>") for one in labels), bool, len(labels))
    return labels != labels


def _ranks(labels: Array) -> Ints:
    """Each label's number among the sorted labels."""
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
        labels = labels.astype(str) if labels.dtype.kind == "O" else labels
    return np.unique(labels).searchsorted(labels)
