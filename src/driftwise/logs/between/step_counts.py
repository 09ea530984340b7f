"""A histogram of every step of a log, by its stratum, its length and how it ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from driftwise.core.arrays import Floats, Ints
from driftwise.logs.between.strata import Strata
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep
from driftwise.logs.steps import (
    BINS_PER_OCTAVE,
    DEAD,
    LIVE,
    NONE,
    bin_of,
    bin_start,
    joined_within,
    step_outcomes,
)
from driftwise.logs.summary import Summary

#: Steps shorter than the longest by more than this many octaves, a factor of a billion, share a bin.
_OCTAVES = 30


@dataclass(frozen=True, eq=False)
class StepCounts:
    """[stratum, bin, outcome]: how many steps there are, and their total length.

    Bin 0 holds the steps of no length, bin 1 those below the logarithmic bin `first`, and the rest follow from it.
    """

    counts: Floats
    lengths: Floats
    first: int

    @property
    def starts(self) -> Floats:
        """The least length in each bin."""
        return np.append([0.0, 0.0], bin_start(self.first + np.arange(self.counts.shape[1] - 2)))

    @property
    def finished(self) -> Floats:
        return self.counts[..., LIVE] + self.counts[..., DEAD]

    @property
    def finished_lengths(self) -> Floats:
        """[stratum, bin]: the mean length of the finished steps."""
        return (self.lengths[..., LIVE] + self.lengths[..., DEAD]) / np.maximum(self.finished, 1)


def bins_for(lengths: Floats, first: int, count: int) -> Ints:
    """Where some steps fall among the `count` bins of a `StepCounts`."""
    return np.clip(bin_of(lengths) - first + 2, lengths > 0, count - 1)


def count_steps(data: Log, summary: Summary, beta: float, strata: Strata, held: bool) -> StepCounts:
    """One pass. If the rate is `held`, a step across a dropped row is LOST."""
    low, high = bin_of(np.array(summary.step_range)).tolist()
    first = max(low, high - _OCTAVES * BINS_PER_OCTAVE)
    shape = len(strata), high - first + 3, NONE + 1
    sums = sweep(data, partial(_histograms, data.gap, held, beta, strata, first, shape))
    counts, lengths = sums.reshape(2, *shape)[..., :NONE]
    return StepCounts(counts, lengths, first)


def _histograms(
    gap: float | None,
    held: bool,
    beta: float,
    strata: Strata,
    first: int,
    shape: tuple[int, int, int],
    chunks: Iterator[Chunk],
) -> Floats:
    sums = np.zeros((2, np.prod(shape)))
    for chunk in chunks:
        joined = joined_within(chunk, gap) & ~(held & chunk.skipping)
        lengths, outcomes = (part[chunk.own] for part in step_outcomes(chunk, joined))
        lengths *= beta
        cells = (strata(chunk.states[chunk.own]) * shape[1] + bins_for(lengths, first, shape[1])) * shape[2] + outcomes
        sums += [np.bincount(cells, weights, sums.shape[1]) for weights in (None, lengths)]
    return sums
