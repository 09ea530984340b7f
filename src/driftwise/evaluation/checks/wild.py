"""Wild cells, such as 1e9 or -2147483648: a few values that lie orders of magnitude beyond all the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep
from driftwise.logs.summary import Summary

#: A value is wild if it is this many times as far from the median as the next one in. Even a Cauchy sample's largest
#: is so only once in that many. A wild state is merely set aside, but a wild reward is refused, and so needs more.
_STATE_RATIO, _REWARD_RATIO = 30.0, 300.0
#: At most this share of a column is wild, or this many cells of a short one.
_WILD_SHARE, _WILD_COUNT = 0.01, 3
#: With fewer other values than this, nothing says what is usual.
_LEAST_VALUES = 20


def _tame_range(sample: Floats, low: float, high: float, ratio: float) -> tuple[float, float] | None:
    """The range of a sample without its wild values, if it or the column's whole range from low to high has any."""
    rare = max(int(_WILD_SHARE * len(sample)), _WILD_COUNT)
    if len(sample) < rare + _LEAST_VALUES:
        return None
    some = np.sort(sample[:: len(sample) // 64 + 1])
    middle = some[len(some) // 2]
    furthest = max(high - middle, middle - low)
    if furthest <= ratio * min(some[-3] - middle, middle - some[2]):
        return None  # The usual case, settled without sorting.
    distances = np.append(np.sort(np.abs(sample - middle))[-rare - 1 :], furthest)
    jumps = np.flatnonzero((distances[1:] > ratio * distances[:-1]) & (distances[:-1] > 1e-9 * abs(middle)))
    if not len(jumps):
        return None
    tame = sample[np.abs(sample - middle) <= distances[jumps[0]]]
    return float(tame.min()), float(tame.max())


def state_fences(summary: Summary) -> Floats | None:
    """[low or high, column]: the limits beyond which a state is wild, or None if none is."""
    domain = summary.domain
    fences = np.tile([[-np.inf], [np.inf]], len(domain.names))
    for column, (low, high) in enumerate(zip(domain.low, domain.high, strict=True)):
        tame = _tame_range(summary.sample[:, column], low, high, _STATE_RATIO)
        # A few levels with one far away, as in a count of failures, are a state's real values.
        if tame is not None and len(np.unique(summary.sample[:, column])) > 3:
            fences[:, column] = np.array(tame) + np.array([-1, 1]) * (tame[1] - tame[0])
    return fences if np.isfinite(fences).any() else None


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


def state_warnings(data: Log, fences: Floats) -> Iterator[str]:
    for column in np.flatnonzero(np.isfinite(fences[0])).tolist():
        cells = wild_cells(data, "states", column, *fences[:, column])
        yield (
            f"State {data.state_names[column]} has {cells.count:,} wild cell(s), far beyond all its other values, such "
            f"as {cells.value:.10g} at {data.place(cells.position)}. A lone one was replaced by its neighbour, and a "
            "run of them was drawn in towards the rest. If they stand for missing readings, make them empty."
        )


def payment_warnings(data: Log, summary: Summary, refusing: bool) -> Iterator[str]:
    """Name wild rewards or lumps that outweigh all the others. If `refusing`, that is an error where they are alike."""
    steps = summary.steps_sampled
    columns = ("rewards", steps.levels[:, -1], summary.reward_range), ("lumps", steps.next_lumps, summary.lump_range)
    for of, sample, (low, high) in columns:
        paid = sample[sample != 0]  # Zeros say nothing of the usual size, where payments are sparse.
        tame = _tame_range(np.append(paid, -paid), low, high, _REWARD_RATIO) if low <= high else None
        if tame is None:
            continue
        reach = np.sqrt(_REWARD_RATIO) * tame[1]
        cells = wild_cells(data, of, 0, -reach, reach)
        if not cells.size > 0.1 * cells.rest:
            continue
        message = (
            f"{cells.count:,} of the {of} would decide the answer: {data.place(cells.position)} has "
            f"{cells.value:.10g}, where the others are about {tame[1]:.3g} in size at most. If it is a fault or stands "
            "for a missing reading, make it empty"
        )
        if refusing and (cells.count <= _WILD_COUNT or _is_sentinel(cells.value)):
            raise ValueError(f"{message}. If it is real, the log holds too few such events to value them")
        yield f"{message}."


def _is_sentinel(value: float) -> bool:
    """Whether a value is the limit of an integer or float type, which no measurement is."""
    return abs(value) > 1e30 or any(abs(abs(value) - 2.0**bits) <= 1 for bits in (15, 16, 31, 32, 63, 64))
