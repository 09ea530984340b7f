"""From sorted rows to unbroken runs: what dropping a row does to the recording, and which row an ending follows."""

from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Flags, Ints
from driftwise.logs.follow_up import Endings, Flag, FollowUp, record_endings
from driftwise.logs.ordering import SortedRows
from driftwise.logs.records import Columns

#: What an episode's rows in other partitions need to know of those here. Whether the recording breaks before the
#: first kept row, and after the last; whether rows were dropped there; and an ending that came before any kept row.
_BORDER_FLAGS = ("break before", "break after", "skip before", "skip after", "fatal")
BORDERS = np.dtype([*((name, bool) for name in _BORDER_FLAGS), ("end", float)])


class Runs(NamedTuple):
    """The rows that are kept."""

    columns: Columns
    #: Where they are in the input.
    sources: Ints | slice
    #: The first row of each episode, some of which may be empty, and of each unbroken run.
    starts: Ints
    run_starts: Ints
    borders: np.ndarray
    #: The rows of the input that repeat an earlier one and are paid again, in order.
    paid_again: Ints

    @property
    def breaks(self) -> int:
        """How many runs begin in the middle of an episode."""
        return len(self.run_starts) - int(np.count_nonzero(np.diff(self.starts, append=len(self.columns.times))))


def into_runs(ordered: SortedRows, columns: Columns, kept: Flags | None, reward_kind: str, ends: FollowUp) -> Runs:
    """Drop the sorted rows that are not `kept`, and attach the endings. If all are kept, nothing is copied."""
    starts, (meaning, endings, _) = ordered.starts, ends
    lost = np.zeros(0, np.int64) if kept is None else np.flatnonzero(~kept)
    columns = columns._replace(terminal=ordered.terminal if meaning is Flag.TERMINAL else None)
    breaks, paid_again = _breaking(columns, lost, reward_kind), _paid_again(ordered, columns, kept, reward_kind)
    deaths = lost[:0] if endings is None else endings.rows[endings.fatal]
    rows: Ints | slice = np.flatnonzero(kept) if kept is not None and len(lost) else slice(None)

    def kept_before(some: Ints) -> Ints:
        return some - lost.searchsorted(some)

    bounds = kept_before(np.append(starts, len(columns.times)))
    columns, count, borders = columns.take(rows), bounds[-1], np.zeros(len(starts), BORDERS)
    borders["end"] = np.nan

    def resuming(after: Ints, event: str) -> Ints:
        """The kept row after each of these. Those at either side of an episode are noted in its borders."""
        episode, following = starts.searchsorted(after, "right") - 1, kept_before(after + 1)
        borders[f"{event} before"][episode[following == bounds[episode]]] = True
        borders[f"{event} after"][episode[following == bounds[episode + 1]]] = True
        return following[following < count]

    run_starts = bounds[:-1]
    if len(lost) or len(deaths):
        run_starts = np.union1d(run_starts[run_starts < count], resuming(np.append(breaks, deaths), "break"))
        skips = np.zeros(count, bool)
        skips[resuming(lost, "skip")] = True
        skips[run_starts] = False
        columns = columns._replace(skips=skips if skips.any() else None)
    if endings is not None:
        fatal = None if meaning is Flag.TERMINAL else np.zeros(count, bool)
        columns = columns._replace(follow_up=np.full(count, np.nan), fatal=fatal)
        # An ending follows the last kept row up to its own, unless the recording broke in between.
        episode, last = starts.searchsorted(endings.rows, "right") - 1, kept_before(endings.rows + 1) - 1
        here, since = last >= bounds[episode], starts[episode]
        since[here] = last[here] if isinstance(rows, slice) else rows[last[here]]
        barriers = np.sort(np.append(breaks, deaths + 0.5))
        reached = barriers.searchsorted(since) == barriers.searchsorted(endings.rows, "right")
        own, owed = reached & here, reached & ~here
        record_endings(columns, Endings(last[own], endings.times[own], endings.fatal[own]))
        borders["end"][episode[owed]], borders["fatal"][episode[owed]] = endings.times[owed], endings.fatal[owed]
    sources = rows if isinstance(ordered.order, slice) else ordered.order[rows]
    return Runs(columns, sources, bounds[:-1], run_starts, borders, paid_again)


def _breaking(columns: Columns, lost: Ints, reward_kind: str) -> Ints:
    """The dropped rows that break a recording.

    Only a rate that may be interpolated can bridge one. What was paid or held across it is unknown, and so is an end.
    """
    if reward_kind in ("amount", "held") or columns.lumps is not None or columns.actions is not None:
        return lost
    return lost[:0] if columns.terminal is None else lost[columns.terminal[lost] == 1]


def _paid_again(ordered: SortedRows, columns: Columns, kept: Flags | None, reward_kind: str) -> Ints:
    """The rows of the input that are kept, repeat an earlier one, and carry an amount or a lump."""
    payments = [one for one in (columns.lumps, columns.rewards if reward_kind == "amount" else None) if one is not None]
    if not payments:
        return np.zeros(0, np.int64)
    rows, firsts = ordered.repeats()
    paid = (rows != firsts) & np.any([payment[rows] != 0 for payment in payments], axis=0)
    return np.sort(ordered.sources(rows[paid if kept is None else paid & kept[rows]]))
