"""From sorted rows to unbroken runs: what dropping a row does to the recording, and which row an ending follows."""

from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Flags, Ints
from driftwise.logs.follow_up import Endings, Flag, record_endings
from driftwise.logs.records import Columns

#: What the parts of an episode that lie elsewhere need to know of this one. Whether the recording breaks before its
#: first kept row, and after its last; whether rows were dropped there; and an ending that came before any kept row.
BORDERS = np.dtype([*((name, bool) for name in ("opens", "closes", "leads", "trails", "fatal")), ("end", float)])


class Runs(NamedTuple):
    """The rows that are kept."""

    columns: Columns
    #: Where they were among the sorted rows.
    rows: Ints | slice
    #: The first row of each episode, some of which may be empty, and of each unbroken run.
    starts: Ints
    run_starts: Ints
    borders: np.ndarray


def into_runs(
    columns: Columns, starts: Ints, kept: Flags | None, reward_kind: str, meaning: Flag, endings: Endings | None
) -> Runs:
    """Drop the rows that are not `kept` from episodes that begin at `starts`. If all are kept, nothing is copied."""
    lost = np.zeros(0, np.int64) if kept is None else np.flatnonzero(~kept)
    columns = columns if meaning is Flag.TERMINAL else columns._replace(terminal=None)
    breaks = _breaking(columns, lost, reward_kind)
    deaths = lost[:0] if endings is None else endings.rows[endings.fatal]
    rows: Ints | slice = np.flatnonzero(kept) if kept is not None and len(lost) else slice(None)

    def kept_before(places: Ints) -> Ints:
        return places - lost.searchsorted(places)

    bounds = kept_before(np.append(starts, len(columns.times)))
    columns, count, borders = columns.take(rows), bounds[-1], np.zeros(len(starts), BORDERS)
    borders["end"] = np.nan

    def resuming(after: Ints, at_start: str, at_end: str) -> Ints:
        """The kept row after each of these. Those at either side of an episode are noted in its borders."""
        episode, following = starts.searchsorted(after, "right") - 1, kept_before(after + 1)
        borders[at_start][episode[following == bounds[episode]]] = True
        borders[at_end][episode[following == bounds[episode + 1]]] = True
        return following[following < count]

    run_starts = bounds[:-1]
    if len(lost) or len(deaths):
        run_starts = np.union1d(run_starts[run_starts < count], resuming(np.append(breaks, deaths), "opens", "closes"))
        skips = np.zeros(count, bool)
        skips[resuming(lost, "leads", "trails")] = True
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
    return Runs(columns, rows, bounds[:-1], run_starts, borders)


def _breaking(columns: Columns, lost: Ints, reward_kind: str) -> Ints:
    """The dropped rows that break a recording.

    Only a rate that may be interpolated can bridge one. What was paid or held across it is unknown, and so is an end.
    """
    if reward_kind in ("amount", "held") or columns.lumps is not None or columns.actions is not None:
        return lost
    return lost[:0] if columns.terminal is None else lost[columns.terminal[lost] == 1]
