"""A chunk of rows, with the context around it that a pass needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.core.compiled import frozen
from driftwise.logs.trajectories import Trajectories

#: Rows of context: before a chunk for tests on earlier rows, after it for two of the longest windows.
ROWS_BEFORE, ROWS_AFTER = 24, 12
#: Multiples of this, less their whole part, fill the unit interval evenly and never repeat.
_GOLDEN = (5**0.5 - 1) / 2


class Fences(NamedTuple):
    #: [low or high, column]: a state beyond these is a wild cell.
    limits: Floats
    #: For each column, whether those are faults, and not a state that really occurs.
    faulty: Flags


@dataclass(frozen=True)
class Chunk:
    """Rows `low` to `high` of a log, of which a pass counts only `own`; the rest are context.

    A terminal row shows the state and reward of the row before it, so that every entry is finite.
    """

    data: Trajectories
    low: int
    high: int
    own: slice
    #: The rows in the whole log, of which `data` may be only a part.
    total: int
    fences: Fences | None = None

    def __len__(self) -> int:
        return self.high - self.low

    @cached_property
    def times(self) -> Floats:
        times = self.data.times[self.low : self.high]
        # Whole-number stamps can be too large for a float, but their differences are not.
        return frozen(times if times.dtype.kind == "f" else times.astype(np.int64) - int(times[0]))

    @cached_property
    def states(self) -> Floats:
        states = self._filled(self.data.states)
        return states if self.fences is None else self._tamed(states, self.fences)

    @cached_property
    def rewards(self) -> Floats:
        return self._filled(self.data.rewards)

    @cached_property
    def actions(self) -> Floats:
        assert self.data.actions is not None
        return self._filled(self.data.actions)

    @cached_property
    def acted(self) -> Flags:
        """Whether the row's action is known."""
        return np.asarray(~np.isnan(self.actions).any(axis=1))

    @cached_property
    def lumps(self) -> Floats | None:
        """What is paid at each row's own instant. An amount on a terminal row has no step to be spread over."""
        lumps = None if self.data.lumps is None else self.data.lumps[self.low : self.high]
        if self.data.reward_kind == "amount" and self.data.terminal is not None:
            final = np.where(self.terminal, self.data.rewards[self.low : self.high], 0.0)
            lumps = lumps if not final.any() else final if lumps is None else lumps + final
        return None if lumps is None else frozen(lumps)

    @cached_property
    def follow_up(self) -> Floats | None:
        """On an episode's last row, for how much longer it was watched. NaN elsewhere, and where that is unknown."""
        return None if self.data.follow_up is None else frozen(self.data.follow_up[self.low : self.high])

    @cached_property
    def fatal(self) -> Flags:
        """Whether the episode ended for good when its follow-up did."""
        return np.zeros(len(self), bool) if self.data.fatal is None else self.data.fatal[self.low : self.high] == 1

    @cached_property
    def skipping(self) -> Flags:
        """Whether rows were dropped between this row and the next."""
        skips = self.data.skips
        return np.zeros(len(self), bool) if skips is None else np.roll(skips[self.low : self.high], -1) & self.joined

    @cached_property
    def steps(self) -> Floats:
        """The time to the next row, which means nothing where the two are not joined."""
        steps = np.zeros(len(self))
        np.subtract(self.times[1:], self.times[:-1], out=steps[:-1])
        return steps

    @cached_property
    def terminal(self) -> Flags:
        if self.data.terminal is None:
            return np.zeros(len(self), bool)
        return self.data.terminal[self.low : self.high] == 1

    @cached_property
    def joined(self) -> Flags:
        """Whether the next row continues this one's run."""
        joined = ~self.terminal
        joined[self.data.run_starts[self._runs][1:] - self.low - 1] = False
        joined[-1] = False
        return joined

    def live(self, values: Floats) -> Floats:
        """The own rows of `values` that are not terminal."""
        return values[self.own] if self.data.terminal is None else frozen(values[self.own][~self.terminal[self.own]])

    def known(self, of: str) -> Flags:
        """Which rows have "states" or "actions" of their own."""
        return ~self.terminal & self.acted if of == "actions" else ~self.terminal

    def observed(self, of: str) -> Floats:
        """The "states" or "actions" of the own rows that have them."""
        return self.live(self.states) if of == "states" else frozen(self.actions[self.own][self.known(of)[self.own]])

    def positions(self, rows: Ints) -> Ints:
        """Where some rows fall in the log, once that is sorted by episode and time."""
        starts, _, positions = self._run_bounds
        run = starts.searchsorted(rows, "right") - 1
        return positions[run] + rows - starts[run]

    def blocks(self, count: int, rows: int, stride: int) -> tuple[Ints, Ints]:
        """Cut the own rows where they pass between `count` equal blocks of the rows that a pass visits.

        It visits one stretch of `rows` in every `stride`, of the log sorted by episode and time. Returns the edges of
        the legs, as rows of this chunk, and each leg's block.
        """
        starts, ends, positions = self._run_bounds
        periods, rest = divmod(self.total, rows * stride)
        skipped = (positions + np.maximum(self.own.start - starts, 0)) // (rows * stride) * (rows * (stride - 1))
        edges, blocks = self._cut(starts, ends, positions - skipped, -(-(periods * rows + min(rest, rows)) // count))
        return edges, blocks.clip(0, count - 1)  # Only legs of context, which are empty, fall outside.

    def stretches(self, rows: int) -> tuple[Ints, Ints]:
        """Like `blocks`, for stretches of `rows` of the whole log."""
        return self._cut(*self._run_bounds, rows)

    def _cut(self, starts: Ints, ends: Ints, positions: Ints, size: int) -> tuple[Ints, Ints]:
        first = (positions + np.maximum(-starts, 0)) // size
        run, block = spread_out(first, (positions + ends - starts - 1) // size + 1)
        edges = np.append(starts[run] + np.maximum(block * size - positions[run], 0), len(self))
        return np.minimum(np.maximum(edges, self.own.start), self.own.stop), block

    def sample(self, count: int) -> tuple[Ints, Ints]:
        """The own live rows in a sample, and their numbers in it.

        The sample takes one row from each of `count` equal stretches of the sorted log. Its place in the stretch
        varies, so that a log that alternates or cycles shows every phase.
        """
        (starts, ends, positions), count = self._run_bounds, min(count, self.total)
        low, high = (positions + edge.clip(self.own.start, self.own.stop) - starts for edge in (starts, ends))
        run, number = spread_out(low * count // self.total, np.minimum(high * count // self.total + 1, count))
        first, after = number * self.total // count, (number + 1) * self.total // count
        shift = number * _GOLDEN
        position = first + ((shift - np.floor(shift)) * (after - first)).astype(np.int64)
        own = (position >= low[run]) & (position < high[run])
        rows, number = (position - positions[run] + starts[run])[own], number[own]
        live = slice(None) if self.data.terminal is None else ~self.terminal[rows]
        return rows[live], number[live]

    @cached_property
    def _run_bounds(self) -> tuple[Ints, Ints, Ints]:
        """The first row of each run, which may be before the chunk; its end within the chunk; and its position."""
        starts = self.data.run_starts[self._runs] - self.low
        return starts, np.append(starts[1:], len(self)), self.data.run_positions[self._runs]

    @cached_property
    def _runs(self) -> slice:
        first, last = self.data.run_starts.searchsorted((self.low + 1, self.high))
        return slice(first - 1, last)

    def _tamed(self, states: Floats, fences: Fences) -> Floats:
        """A wild cell stays at the fence or, if it is a lone fault, takes its neighbour's value."""
        tamed = states.clip(*fences.limits)
        wild, joined = tamed != states, self.joined[:-1, None]
        after_tame, before_tame = wild[1:] & ~wild[:-1] & joined, wild[:-1] & ~wild[1:] & joined
        lone = wild & fences.faulty
        lone[1:] &= after_tame | ~joined
        lone[:-1] &= before_tame | ~joined
        np.copyto(tamed[:-1], states[1:], where=lone[:-1] & before_tame)
        np.copyto(tamed[1:], states[:-1], where=lone[1:] & after_tame)
        return frozen(tamed)

    def _filled(self, values: Array) -> Floats:
        part = values[self.low : self.high]
        if self.data.terminal is None or not self.terminal.any():
            return frozen(part)
        if self.terminal.all():
            return frozen(np.broadcast_to(values[np.argmax(self.data.terminal != 1)], part.shape))
        rows, filled = np.flatnonzero(self.terminal), part.astype(float)
        before = np.maximum.accumulate(np.where(np.diff(rows, prepend=-2) > 1, rows - 1, -1))
        filled[rows] = part[np.where(before < 0, np.argmin(self.terminal), before)]
        return frozen(filled)


def spread_out(lows: Ints, highs: Ints) -> tuple[Ints, Ints]:
    """Every whole number in some half-open ranges, after the number of the range that it is in."""
    sizes = highs - lows
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, np.arange(len(which)) + (highs - np.cumsum(sizes))[which]
