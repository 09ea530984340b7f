"""Wild cells, such as 1e9 or -2147483648: a few values that lie orders of magnitude beyond all the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.logs.chunks import Chunk, Fences
from driftwise.logs.passes import Log, sweep
from driftwise.logs.summary import Summary

#: A value is wild if it is this many times as far from the median as the next one in. Even a Cauchy sample's largest
#: is so only once in that many. A payment is refused only if it is that much further still, or is a sentinel.
_WILD_RATIO, _ABSURD_RATIO = 20.0, 300.0
#: A fence stands this share of the tame range beyond it: clear of the tail that a sample misses.
_FENCE_MARGIN = 0.5
#: Wild payments that add this share to the sum of all the others' sizes decide the answer.
_DECIDING = 0.1
#: The wild payments are those this many times the largest tame one, which is clear of the tail that a sample misses.
_CLEAR = 3.0
#: At most this share of a column is wild, or this many cells of a short one.
_WILD_SHARE, _WILD_COUNT = 0.01, 3
#: A sentinel is known for what it is, and may fill as much of a column as leaves its median tame.
_SENTINEL_SHARE = 0.4
#: With fewer other values than this, nothing says what is usual.
_LEAST_VALUES = 20


def _tame_range(sample: Floats, low: float, high: float) -> tuple[float, float] | None:
    """The range of a sample without its wild values, if it or the column's whole range from low to high has any."""
    sentinel = _is_sentinel(low) or _is_sentinel(high)
    rare = max(int((_SENTINEL_SHARE if sentinel else _WILD_SHARE) * len(sample)), _WILD_COUNT)
    if len(sample) < rare + _LEAST_VALUES:
        return None
    some = np.sort(sample[:: len(sample) // 64 + 1])
    middle = some[len(some) // 2]
    furthest = max(high - middle, middle - low)
    if not sentinel and furthest <= _WILD_RATIO * min(some[-3] - middle, middle - some[2]):
        return None  # The usual case, settled without sorting.
    distances = np.append(np.sort(np.abs(sample - middle))[-rare - 1 :], furthest)
    jumps = np.flatnonzero((distances[1:] > _WILD_RATIO * distances[:-1]) & (distances[:-1] > 1e-9 * abs(middle)))
    if not len(jumps):
        return None
    tame = sample[np.abs(sample - middle) <= distances[jumps[0]]]
    return float(tame.min()), float(tame.max())


@dataclass(frozen=True)
class WildCells:
    """The cells of one column that lie beyond some limits."""

    count: int
    #: The first one's position in the sorted log, and its value.
    position: int
    value: float
    #: The sums of the sizes of those cells, and of the rest.
    size: float
    rest: float

    def merged(self, other: "WildCells") -> "WildCells":
        first = min(self, other, key=lambda cells: cells.position)
        return WildCells(
            self.count + other.count, first.position, first.value, self.size + other.size, self.rest + other.rest
        )


def wild_cells(data: Log, of: str, column: int, low: float, high: float) -> WildCells:
    return sweep(data, partial(_beyond, of, column, low, high), merge=WildCells.merged)


def _beyond(of: str, column: int, low: float, high: float, chunks: Iterator[Chunk]) -> WildCells:
    found = WildCells(0, np.iinfo(np.int64).max, 0.0, 0.0, 0.0)
    for chunk in (chunk for chunk in chunks if getattr(chunk, of) is not None):
        rows = np.arange(chunk.own.start, chunk.own.stop)
        rows = rows[~chunk.terminal[rows]]  # What is paid at the end may well dwarf all else.
        values = getattr(chunk, of).reshape(len(chunk), -1)[rows, column]
        wild = (values < low) | (values > high)
        positions, cells = np.append(chunk.positions(rows[wild]), found.position), np.append(values[wild], 0.0)
        first, sizes = np.argmin(positions), (np.abs(cells).sum(), np.abs(values[~wild]).sum())
        found = found.merged(WildCells(int(wild.sum()), int(positions[first]), float(cells[first]), *sizes))
    return found


def wild_states(data: Log, summary: Summary) -> tuple[Fences | None, list[str]]:
    """Fences that keep any wild cells from flattening the states, and a warning for each such state."""
    domain, warnings = summary.domain, []
    fences = Fences(np.tile([[-np.inf], [np.inf]], len(domain.names)), np.zeros(len(domain.names), bool))
    for column, (name, low, high) in enumerate(zip(domain.names, domain.low, domain.high, strict=True)):
        tame = _tame_range(summary.sample[:, column], low, high)
        if tame is None or tame[0] == tame[1]:
            continue
        fences.limits[:, column] = np.array(tame) + np.array([-1, 1]) * (tame[1] - tame[0]) * _FENCE_MARGIN
        cells = wild_cells(data, "states", column, *fences.limits[:, column])
        fences.faulty[column] = cells.count <= _WILD_COUNT or _is_sentinel(cells.value)
        fate = "were replaced by a neighbour where they stand alone" if fences.faulty[column] else "count as one state"
        warnings.append(
            f"State {name} has {cells.count:,} wild cell(s), far beyond all its other values, such as "
            f"{cells.value:.10g} at {data.place(cells.position)}. They {fate}. If they stand for missing readings, "
            "make them empty; if they are real, a formula such as clip or log brings them nearer."
        )
    return fences if warnings else None, warnings


def payment_warnings(data: Log, summary: Summary, refusing: bool) -> Iterator[str]:
    """Name wild rewards or lumps that decide the answer. If `refusing`, raise where they cannot be real."""
    steps = summary.steps_sampled
    columns = ("rewards", steps.levels[:, -1], summary.reward_range), ("lumps", steps.next_lumps, summary.lump_range)
    for of, sample, (low, high) in columns:
        paid = sample[sample != 0]  # Zeros say nothing of the usual size, where payments are sparse.
        ranges = (_tame_range(values, low, high) for values in (paid, np.append(np.abs(paid), 0 * paid)) if low <= high)
        tame = next(filter(None, ranges), None)
        if tame is None:
            continue
        usual = max(-tame[0], tame[1])
        cells = wild_cells(data, of, 0, -_CLEAR * usual, _CLEAR * usual)
        if not cells.size > _DECIDING * cells.rest:
            continue
        message = (
            f"{cells.count:,} of the {of} would decide the answer: {data.place(cells.position)} has "
            f"{cells.value:.10g}, where the others are about {usual:.3g} in size at most. If it is a fault or stands "
            "for a missing reading, make it empty"
        )
        absurd = cells.count <= _WILD_COUNT and abs(cells.value) > _ABSURD_RATIO * usual
        if refusing and (absurd or _is_sentinel(cells.value)):
            raise ValueError(f"{message}. If it is real, the log holds too few such events to value them")
        yield f"{message}."


def _is_sentinel(value: float) -> bool:
    """Whether a value is a row of nines or the limit of a type, which stand for missing readings. 999 is a price."""
    nines = (value <= -999 or value >= 99_999) and set(f"{abs(value):.10g}") <= {"9", "."}
    return (
        nines
        or np.inf > abs(value) > 1e30
        or any(abs(abs(value) - 2.0**bits) <= 1 for bits in (15, 16, 31, 32, 63, 64))
    )
