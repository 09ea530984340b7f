"""How episodes end: what the terminal flag means, and when observation stopped."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.logs.ordering import SortedRows, episode_numbers
from driftwise.logs.records import Columns

#: A sum such as start + duration is rounded a few times, each by at most half of the floats' relative spacing.
_ROUNDINGS = 4


class Flag(Enum):
    """What a true `terminal` says. The last two are the forms of a survival table, where every row's state stands."""

    #: This row is itself the end.
    TERMINAL = auto()
    #: The episode ended at its `end`. The flag is repeated on every row, of which there may be only one.
    OUTCOME = auto()
    #: The episode ended at this row's own `end`, in a table of start, stop and event.
    EVENT = auto()


#: For an episode, or a part of one: its rows; those that are flagged; of these, those with an end, and with one
#: after their own time; and its earliest and latest end.
TALLY = np.dtype(
    [*((name, np.int64) for name in ("rows", "flagged", "dated", "ahead")), ("least", float), ("most", float)]
)


class Endings(NamedTuple):
    """The rows that say when observation stopped; those times, or NaN; and whether the episode ended then."""

    rows: Ints
    times: Floats
    fatal: Flags


class FollowUp(NamedTuple):
    meaning: Flag
    #: None if the log has no end.
    endings: Endings | None
    #: A `TALLY` for each episode, if the log has a terminal flag.
    tallies: np.ndarray | None


def follow_up_of(
    rows: SortedRows,
    ends: Floats | None,
    inferred: float | None,
    meaning: Flag | None = None,
    unfinished: Sequence[int] = (),
) -> tuple[SortedRows, FollowUp]:
    """How the episodes end; and the rows again, since a terminal one may have to move behind those that it ties with.

    Args:
        ends: (n,) the end that each sorted row gives. Without any, the `inferred` one holds for all.
        meaning: that of the flag in the whole log, if these rows are only some of it.
        unfinished: the episodes that have later rows elsewhere.
    """
    tallies = None if rows.terminal is None else _tallies(rows, rows.terminal, ends)
    meaning = meaning or (Flag.TERMINAL if tallies is None else meaning_of_flag(tallies))
    lasts = final_rows(rows, unfinished)
    if meaning is Flag.TERMINAL and (moved := terminal_last(rows, lasts)) is not None:
        terminal, indexed = (None if flags is None else flags[moved] for flags in (rows.terminal, rows.indexed))
        rows = rows._replace(order=rows.sources(moved), terminal=terminal, indexed=indexed)
        ends = None if ends is None else ends[moved]
    ends = ends if inferred is None else np.broadcast_to(inferred, rows.times.shape)
    return rows, FollowUp(meaning, None if ends is None else _endings(rows, lasts, ends, meaning), tallies)


def final_rows(rows: SortedRows, unfinished: Sequence[int]) -> Ints:
    """The last row of each episode, but for those that have later rows elsewhere."""
    episodes, _, lasts = rows.outer()
    return lasts[~np.isin(episodes, unfinished)] if unfinished else lasts


def terminal_last(rows: SortedRows, lasts: Ints) -> Ints | None:
    """A new order for the rows, if a terminal row comes before a live one at the instant of one of the `lasts`.

    Nothing follows that could be a new life, so the live row came first.
    """
    times, terminal = rows.times, rows.terminal
    if terminal is None or not (terminal[:-1] & ~terminal[1:] & (times[:-1] == times[1:])).any():
        return None
    episode, order = episode_numbers(rows.starts, len(times)), np.arange(len(times))
    final = np.full(len(rows.starts), -1)
    final[episode[lasts]] = lasts
    tied = np.flatnonzero((order <= final[episode]) & (times == times[final[episode]]))
    order[tied] = tied[np.lexsort((terminal[tied], episode[tied]))]
    return order if (order[tied] != tied).any() else None


def _tallies(rows: SortedRows, terminal: Flags, ends: Floats | None) -> np.ndarray:
    """A `TALLY` for each episode. Rows that are not indexed may belong to any, and are not counted."""
    times, starts, indexed = rows.times, rows.starts, rows.indexed
    bounds, found = np.append(starts, len(times)), np.zeros(len(starts), TALLY)

    def count(some: Ints) -> Ints:
        return np.diff(some.searchsorted(bounds))

    flagged = np.flatnonzero(terminal if indexed is None else terminal & indexed)
    found["rows"] = np.diff(bounds) - (0 if indexed is None else count(np.flatnonzero(~indexed)))
    found["flagged"] = count(flagged)
    if ends is not None and len(times):
        found["dated"] = count(flagged[~np.isnan(ends[flagged])])
        found["ahead"] = count(flagged[_later(ends[flagged], times[flagged])])
        ends = ends if indexed is None else np.where(indexed, ends, np.nan)
        found["least"], found["most"] = np.fmin.reduceat(ends, starts), np.fmax.reduceat(ends, starts)
    return found


def meaning_of_flag(tallies: np.ndarray, firsts: Ints | None = None) -> Flag:
    """What the flag says in a whole log. `firsts` has the first tally of each episode, if some have several."""
    firsts = np.arange(len(tallies)) if firsts is None else firsts
    rows, flagged = (np.add.reduceat(tallies[name], firsts) for name in ("rows", "flagged"))
    if not flagged.any():
        return Flag.TERMINAL
    ahead, several = tallies["ahead"].any(), rows > 1
    throughout, in_part = np.sum(several & (flagged == rows)), np.sum((flagged > 0) & (flagged < rows))
    # The majority decides, so that one empty cell does not change what the whole column means.
    repeated = throughout > in_part or (not in_part and (ahead or not several.any()))
    if repeated and not tallies["dated"].any():
        raise ValueError(
            "terminal is true on every row of its episodes, as an outcome is in a survival table, but nothing says "
            "when they ended. Give that time as end (--end; ends for arrays), or flag only the row at which each ends"
        )
    least, most = np.fmin.reduceat(tallies["least"], firsts), np.fmax.reduceat(tallies["most"], firsts)
    # Events would not fall on all the rows of some episodes and on none of the others.
    if ahead and _later(most, least).any() and not (repeated and (several & (flagged == 0)).any()):
        return Flag.EVENT
    return Flag.OUTCOME if repeated else Flag.TERMINAL


def inferred_end(firsts: Array, lasts: Array) -> float | None:
    """The end of a log of lumps alone, from each episode's first and last time.

    Episodes that start at different times share one clock, so the silence after an episode's last lump was observed.
    """
    return float(lasts.max()) if len(firsts) and firsts.min() < firsts.max() else None


def _endings(rows: SortedRows, lasts: Ints, ends: Floats, meaning: Flag) -> Endings:
    """An ending at each of the `lasts`, and at each event."""
    times, ending, fatal = rows.times, lasts, np.zeros(len(lasts), bool)
    if rows.terminal is not None and meaning is not Flag.TERMINAL:
        ending = np.union1d(lasts, np.flatnonzero(rows.terminal)) if meaning is Flag.EVENT else lasts
        fatal = rows.terminal[ending]
    found = np.where(np.isnan(times[ending]), np.nan, ends[ending])
    for row in ending[_later(times[ending], found)][:1].tolist():
        raise ValueError(
            f"end is {float(times[row]) - float(ends[row]):.6g} before the time of {rows.place(row)}. It is when "
            "observation stopped, on the clock of the times, and not a duration. Correct it, or remove the later rows"
        )
    inner = ending[~np.isin(ending, lasts) & ~np.isin(ending + 1, np.append(rows.starts, len(times)))]
    for row in inner[_later(ends[inner], times[inner + 1])][:1].tolist():
        raise ValueError(
            f"the event of {rows.place(row)} comes at its end, after the next row of the episode has begun. "
            "If each row is a subject of its own, give each its own episode label (--episode)"
        )
    return Endings(ending, found, fatal)


def record_endings(columns: Columns, endings: Endings) -> None:
    """Write the `follow_up` and `fatal` of the rows that `endings` name. A terminal row has neither."""
    assert columns.follow_up is not None
    known = ~np.isnan(endings.times) & (True if columns.terminal is None else columns.terminal[endings.rows] != 1)
    rows = endings.rows[known]
    columns.follow_up[rows] = np.maximum(endings.times[known] - columns.times[rows].astype(float), 0.0)
    if columns.fatal is not None:
        columns.fatal[rows] = endings.fatal[known]


def _later(one: Array, other: Array) -> Flags:
    """Whether one time is after another by more than the rounding of a sum such as start + duration."""
    precision = max(float(np.finfo(times.dtype if times.dtype.kind == "f" else float).eps) for times in (one, other))
    one, other = one.astype(float), other.astype(float)
    return one - other > _ROUNDINGS * precision * np.abs(other)
