"""The step that starts at each row: how long it lasted, how it ended, and bins for its length."""

from typing import NamedTuple

import numpy as np

from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.logs.chunks import Chunk

#: A step ends at a live row; at the end of the episode; at a known time, unfinished; or at an unknown one.
#: A terminal row starts none.
LIVE, DEAD, CENSORED, LOST, NONE = range(5)
#: The top bits of a float are its logarithm: dropping this many leaves 32 bins to the octave.
FINE_BITS, BINS_PER_OCTAVE = 47, 32
#: Round lengths lie on the edges of bins, where rounding error would scatter them. This moves them inside.
NUDGE = 1 + 1e-6


def step_outcomes(chunk: Chunk, linked: Flags) -> tuple[Floats, Array]:
    """The length and the outcome of each row's step, given which rows are `linked` to the next. LOST has length 0."""
    lengths = np.where(linked, chunk.steps, 0.0)
    outcomes = np.where(linked, np.roll(chunk.terminal, -1).view(np.uint8), np.uint8(LOST))
    outcomes[chunk.terminal] = NONE
    if chunk.follow_up is not None:
        last = np.flatnonzero(~np.isnan(chunk.follow_up))
        lengths[last], outcomes[last] = chunk.follow_up[last], np.where(chunk.fatal[last], DEAD, CENSORED)
    return lengths, outcomes


def joined_within(chunk: Chunk, gap: float | None) -> Flags:
    """Whether the next row continues this one's run, after no more than `gap`."""
    return chunk.joined if gap is None else chunk.joined & (chunk.steps <= gap * NUDGE)


def bin_of(lengths: Floats) -> Ints:
    """The logarithmic bin of each βΔ. Ties fall in bin 0."""
    return np.asarray(np.abs(lengths) * NUDGE).view(np.int64) >> FINE_BITS


def bin_start(bins: Ints) -> Floats:
    """The least βΔ in each bin."""
    return (np.asarray(bins, np.int64) << FINE_BITS).view(np.float64) / NUDGE


class StepSample(NamedTuple):
    """Some steps of a log. `levels` and `moves` have a column for each state, and then one for the reward."""

    #: βΔ, which has no unit.
    lengths: Floats
    outcomes: Array
    levels: Floats
    #: 0 unless the outcome is LIVE.
    moves: Floats
    #: The change in the reward over this step and the next. NaN unless both are LIVE.
    double_moves: Floats
    #: What is paid at the row that ends the step.
    next_lumps: Floats

    @property
    def states(self) -> Floats:
        return self.levels[:, :-1]

    def take(self, rows: Flags | Ints | slice) -> "StepSample":
        return StepSample._make(column[rows] for column in self)

    @classmethod
    def at(cls, chunk: Chunk, rows: Ints, linked: Flags, beta: float) -> "StepSample":
        """The steps that start at some live rows."""
        second, third = np.minimum(rows + 1, len(chunk) - 1), np.minimum(rows + 2, len(chunk) - 1)
        lengths = np.where(linked[rows], chunk.times[second] - chunk.times[rows], 0.0)
        outcomes = np.where(linked[rows], chunk.terminal[second].view(np.uint8), np.uint8(LOST))
        if chunk.follow_up is not None:
            all_lengths, all_outcomes = step_outcomes(chunk, linked)
            lengths, outcomes = all_lengths[rows], all_outcomes[rows]
        live, rewards = outcomes == LIVE, chunk.rewards
        second = np.where(live, second, rows)
        levels, later = (np.column_stack([chunk.states.take(at, axis=0), rewards[at]]) for at in (rows, second))
        twice = np.where(live & linked[second] & ~chunk.terminal[third], rewards[third] - levels[:, -1], np.nan)
        lumps = np.zeros(len(rows)) if chunk.lumps is None else chunk.lumps[second] * live
        return cls(beta * lengths, outcomes, levels, later - levels, twice, lumps)

    @classmethod
    def joined(cls, picked: list[tuple[Ints, "StepSample"]]) -> "StepSample":
        """One sample from parts, each with its rows' numbers, in the order of those."""
        numbers, samples = zip(*picked, strict=True)
        if len(samples) == 1 and (np.diff(numbers[0]) > 0).all():
            return samples[0]
        whole = cls._make(map(np.concatenate, zip(*samples, strict=True)))
        return whole.take(np.argsort(np.concatenate(numbers), kind="stable"))
