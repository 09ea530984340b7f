"""How episodes end: what the terminal flag means, and when observation stopped."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.logs.records import Columns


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


def tally(times: Array, starts: Ints, placed: Flags | None, terminal: Flags, ends: Floats | None) -> np.ndarray:
    """What `meaning_of_flag` needs to know of each episode. Rows that are not `placed` may belong to any."""
    bounds, found = np.append(starts, len(times)), np.zeros(len(starts), TALLY)

    def count(rows: Ints) -> Ints:
        return np.diff(rows.searchsorted(bounds))

    flagged = np.flatnonzero(terminal if placed is None else terminal & placed)
    found["rows"] = np.diff(bounds) - (0 if placed is None else count(np.flatnonzero(~placed)))
    found["flagged"] = count(flagged)
    if ends is not None and len(times):
        found["dated"] = count(flagged[~np.isnan(ends[flagged])])
        found["ahead"] = count(flagged[_later(ends[flagged], times[flagged])])
        ends = ends if placed is None or placed.all() else np.where(placed, ends, np.nan)
        found["least"], found["most"] = np.fmin.reduceat(ends, starts), np.fmax.reduceat(ends, starts)
    return found


def meaning_of_flag(tallies: np.ndarray, firsts: Ints | None = None) -> Flag:
    """`firsts` has the first tally of each episode, if some episodes have several."""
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


def outer_rows(starts: Ints, count: int, placed: Flags | None) -> tuple[Ints, Ints, Ints]:
    """The episodes that have a `placed` row, and the first and last such row of each."""
    bounds = np.append(starts, count)
    rows = None if placed is None or placed.all() else np.flatnonzero(placed)
    bounds = bounds if rows is None else rows.searchsorted(bounds)
    episodes = np.flatnonzero(np.diff(bounds))
    firsts, lasts = bounds[episodes], bounds[episodes + 1] - 1
    return (episodes, firsts, lasts) if rows is None else (episodes, rows[firsts], rows[lasts])


def endings_at(
    starts: Ints,
    lasts: Ints,
    times: Array,
    ends: Floats,
    terminal: Flags | None,
    meaning: Flag,
    place: Callable[[int], str],
) -> Endings:
    """The endings of some sorted rows, whose episodes begin at `starts`. `lasts` are the rows that end one."""
    rows, fatal = lasts, np.zeros(len(lasts), bool)
    if terminal is not None and meaning is not Flag.TERMINAL:
        rows = np.union1d(lasts, np.flatnonzero(terminal)) if meaning is Flag.EVENT else lasts
        fatal = terminal[rows]
    found = np.where(np.isnan(times[rows]), np.nan, ends[rows])
    for row in rows[_later(times[rows], found)][:1].tolist():
        raise ValueError(
            f"end is {float(times[row]) - float(ends[row]):.6g} before the time of {place(row)}. It is when "
            "observation stopped, on the clock of the times, and not a duration. Correct it, or remove the later rows"
        )
    inner = rows[~np.isin(rows, lasts) & ~np.isin(rows + 1, np.append(starts, len(times)))]
    for row in inner[_later(ends[inner], times[inner + 1])][:1].tolist():
        raise ValueError(
            f"the event of {place(row)} comes at its end, after the next row of the episode has begun. If each row is "
            "a subject of its own, give each its own episode label (--episode)"
        )
    return Endings(rows, found, fatal)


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
    return one - other > 4 * precision * np.abs(other)
