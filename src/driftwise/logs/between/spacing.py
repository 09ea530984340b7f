"""What happens between a log's rows: how the reward runs, which steps are gaps, and how unfinished ones count."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from driftwise.core.arrays import Floats, Ints
from driftwise.logs.between.censoring import (
    Between,
    Censoring,
    StepCounts,
    bins_for,
    with_known_ends,
    with_unknown_ends,
)
from driftwise.logs.between.holding import event_columns, is_even, is_held
from driftwise.logs.between.steps import (
    BINS_PER_OCTAVE,
    CENSORED,
    DEAD,
    LIVE,
    LOST,
    NONE,
    NUDGE,
    StepSample,
    bin_of,
    joined_within,
    step_outcomes,
)
from driftwise.logs.between.strata import Strata
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep
from driftwise.logs.summary import GAP_RATIO, Summary

#: An amount is exact over any step. It makes a gap only if βΔ is above this too, so that its timing matters.
_AMOUNT_GAP = 0.1
#: Between events, a long step is a gap only if no other comes within an octave of it, and if it is this rare.
#: Otherwise it is part of a heavy tail, or of a pattern of bursts and rests.
_RARE_SHARE, _RARE_COUNT = 0.005, 3
#: Fewer long steps than this cannot be a slow regime of a sampled log.
_SLOW_REGIME = 20
#: Long steps are added to the sample, up to about this many, so that a rare and slow state gets a stratum.
_LONG_STEPS = 2048
#: Unfinished steps bias the value by about their share of all n steps. That is ignored below this share of the
#: noise, 1 / √n.
_NEGLIGIBLE = 0.1
#: The histograms of steps span at most this many octaves.
_OCTAVES = 30
#: More rows than this that change and pay nothing are heartbeats, and not accidents.
_HEARTBEATS = 0.02


@dataclass(frozen=True, eq=False)
class Spacing:
    """One reading of the time between a log's rows."""

    #: "sampled", "held", "amount" or "lump".
    kind: str
    #: If there are any, a held rate is held only over the steps in which one of these states changes.
    events: list[int]
    #: The shortest step that is a gap in each stratum, or in the whole log if there are no strata.
    gap: Floats
    strata: Strata | None
    censoring: Censoring | None
    #: The number of gaps; the number of other steps that finished; and the time watched.
    gaps: int
    steps: int
    duration: float

    def unweighted(self) -> "Spacing":
        """The same steps, with the unfinished ones left out."""
        return replace(self, censoring=None)


def find_spacing(data: Log, summary: Summary, beta: float, *, traced: bool = False) -> Spacing:
    """Infer what the user left open.

    On a sampled log without deaths, a step's length says nothing about its outcome. Unfinished steps then matter only
    to an estimator that is `traced` through them.
    """
    strata = cache(lambda: Strata.grown(_with_long_steps(data, summary, beta)))
    kind, events = data.reward_kind, list[int]()
    if kind == "rate":
        events = event_columns(summary.steps_sampled, strata)
        kind = "held" if events or is_held(summary.steps_sampled, strata) else "sampled"
    gap = summary.gap if data.gap is None else data.gap * NUDGE
    by_state = data.gap is None and (kind != "sampled" or summary.gaps >= _SLOW_REGIME)
    unfinished = summary.lost + summary.gaps - 1  # Every log stops once.
    selects = traced or kind != "sampled" or summary.deaths > 0
    weighted = summary.follow_ups > 0 or (selects and unfinished > _NEGLIGIBLE * np.sqrt(summary.steps))
    if not (by_state or weighted):
        return Spacing(kind, events, np.array([gap]), None, None, summary.gaps, summary.steps, summary.duration)

    steps = _count_steps(data, summary, beta, strata())
    gaps, limits = summary.gaps * (data.gap is not None), np.full(len(strata()), gap)
    if data.gap is None:
        least = _AMOUNT_GAP if kind == "amount" else beta * summary.gap if kind == "sampled" else 0.0
        to_rows = [LIVE, DEAD] if summary.terminals else [LIVE]  # A follow-up is never a gap.
        for stratum, (counts, lengths) in enumerate(zip(steps.counts, steps.lengths, strict=True)):
            cut = _first_gap(counts[:, to_rows].sum(axis=1), steps.starts, kind, least, by_state)
            limits[stratum] = np.append(steps.starts, np.inf)[cut] / beta
            gaps += int(counts[cut:, to_rows].sum())
            counts[0, LOST] += counts[cut:, to_rows].sum()
            counts[cut:, to_rows] = lengths[cut:, to_rows] = 0.0
    finished, between = int(steps.finished.sum()), _between(kind, summary.steps_sampled)
    censored, lost = steps.counts[..., CENSORED].sum(), steps.counts[..., LOST].sum()
    censoring: Censoring | None = None
    if censored and censored >= lost - gaps:
        censoring = with_known_ends(steps, between)
    elif (selects and lost - 1 > _NEGLIGIBLE * np.sqrt(finished)) and steps.lengths[..., : DEAD + 1].any():
        censoring = with_unknown_ends(steps, between)
    return Spacing(kind, events, limits, strata(), censoring, gaps, finished, float(steps.lengths.sum()) / beta)


def _between(kind: str, steps: StepSample) -> Between:
    live = (steps.outcomes == LIVE) & (steps.lengths > 0)
    if not live.any():
        return Between.STILL
    if kind == "sampled" or (kind == "amount" and is_even(steps.lengths[live])):
        return Between.MOVING
    idle = ~steps.moves[live].any(axis=1) & (steps.next_lumps[live] == 0)
    return Between.HEARTBEATS if idle.mean() > _HEARTBEATS else Between.STILL


def _first_gap(counts: Floats, starts: Floats, kind: str, least: float, by_state: bool) -> int:
    """The first bin of a stratum's steps that holds gaps, or the number of bins."""
    if kind == "lump" or not counts[1:].any():  # Without a rate, quiet time is all that a step says.
        return len(counts)
    usual = 1 + int(np.searchsorted(np.cumsum(counts[1:]), 0.9 * counts[1:].sum()))
    cut = int(np.searchsorted(starts, max(GAP_RATIO * starts[max(usual, 2)] * by_state, least)))
    if kind == "sampled":
        return cut
    used = np.flatnonzero(counts)
    beyond = np.cumsum(counts[used][::-1])[::-1]
    apart = np.diff(used, prepend=used[0]) > BINS_PER_OCTAVE
    found = used[apart & (used >= cut) & (beyond <= max(_RARE_SHARE * counts.sum(), _RARE_COUNT))]
    return int(found[0]) if len(found) else len(counts)


def _with_long_steps(data: Log, summary: Summary, beta: float) -> StepSample:
    sample = summary.steps_sampled
    if not summary.gaps or data.gap is not None or len(sample.lengths) == len(data) - summary.terminals:
        return sample
    picked = sweep(data, partial(_long_steps, summary.gap, summary.gaps // _LONG_STEPS + 1, beta))
    return StepSample.joined([(np.arange(-len(sample.lengths), 0), sample), *picked])


def _long_steps(gap: float, stride: int, beta: float, chunks: Iterator[Chunk]) -> list[tuple[Ints, StepSample]]:
    picked = []
    for chunk in chunks:
        rows = chunk.own.start + np.flatnonzero((chunk.joined & (chunk.steps >= gap))[chunk.own])
        rows = rows[chunk.positions(rows) % stride == 0]
        picked.append((chunk.positions(rows), StepSample.at(chunk, rows, chunk.joined, beta)))
    return picked


def _count_steps(data: Log, summary: Summary, beta: float, strata: Strata) -> StepCounts:
    low, high = bin_of(np.array(summary.step_range)).tolist()
    first = max(low, high - _OCTAVES * BINS_PER_OCTAVE)
    shape = len(strata), high - first + 3, NONE + 1
    sums = sweep(data, partial(_histograms, data.gap, beta, strata, first, shape))
    counts, lengths = sums.reshape(2, *shape)[..., :NONE]
    return StepCounts(counts, lengths, first)


def _histograms(
    gap: float | None, beta: float, strata: Strata, first: int, shape: tuple[int, int, int], chunks: Iterator[Chunk]
) -> Floats:
    sums = np.zeros((2, np.prod(shape)))
    for chunk in chunks:
        lengths, outcomes = (part[chunk.own] for part in step_outcomes(chunk, joined_within(chunk, gap)))
        lengths *= beta
        cells = (strata(chunk.states[chunk.own]) * shape[1] + bins_for(lengths, first, shape[1])) * shape[2] + outcomes
        sums += [np.bincount(cells, weights, sums.shape[1]) for weights in (None, lengths)]
    return sums
