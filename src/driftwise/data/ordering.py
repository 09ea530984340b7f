"""Putting rows in order: by episode, then by time."""

from typing import Any

import numpy as np

from driftwise.maths.arrays import Array, Flags, Ints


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
    return np.unique(labels, return_inverse=True)[1]


def arrange(times: Array, episodes: Array | None, terminal: Flags | None, placed: Flags) -> tuple[Ints, Ints]:
    """The order of the rows, and the episode number of each row in that order.

    Rows that are not `placed` lack a time or an episode. They stay beside their neighbour in the input,
    so that a break in the recording falls where they were.
    """
    rows = np.arange(len(times))
    if not placed.any():
        return rows, np.zeros_like(rows)
    neighbour = np.maximum.accumulate(np.where(placed, rows, np.argmax(placed)))
    times = times[neighbour]
    if episodes is None:
        number = _episodes_from_restarts(times, terminal)
    else:
        labelled = ~is_absent(episodes)
        number = label_ranks(episodes[np.where(labelled, rows, neighbour)])
    order = np.argsort(number, kind="stable")
    same = np.diff(number[order]) == 0
    before, after = times[order[:-1]], times[order[1:]]
    backward, forward = np.count_nonzero(same & (after < before)), np.count_nonzero(same & (after > before))
    if backward:
        if backward > forward:  # Newest first, so tied rows are too.
            rows = rows[::-1]
        order = rows[np.lexsort((times[rows], number[rows]))]
        _refuse_overlaps(times, number, rows, order, named=episodes is not None)
    return order, number[order]


def _episodes_from_restarts(times: Array, terminal: Flags | None) -> Ints:
    """Without labels, a clock that goes back only after terminal rows marks out episodes."""
    restarts = times[1:] < times[:-1]
    if terminal is None or not terminal[:-1][restarts].all():
        return np.zeros(len(times), np.int64)
    return np.concatenate([[0], np.cumsum(restarts)])


def _refuse_overlaps(times: Array, number: Ints, rows: Ints, order: Ints, named: bool) -> None:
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
            f"the time starts again at data row {rows[np.argmax(restarts) + 1] + 1} and covers the same stretch "
            f"twice. If these are separate recordings, {remedy}; if they are one, sort the rows by time"
        )
