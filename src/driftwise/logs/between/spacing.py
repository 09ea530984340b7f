"""What happens between a log's rows: how the reward runs, which steps are gaps, and how unfinished ones count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from driftwise.core.arrays import Floats, Ints
from driftwise.logs.between.censoring import Between, Censoring, fit_censoring
from driftwise.logs.between.holding import event_columns, is_even, is_held
from driftwise.logs.between.pace import Pace, find_pace, longest_step
from driftwise.logs.between.step_counts import count_steps
from driftwise.logs.between.strata import Strata
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep
from driftwise.logs.steps import (
    BINS_PER_OCTAVE,
    CENSORED,
    DEAD,
    LIVE,
    LOST,
    NUDGE,
    StepSample,
)
from driftwise.logs.summary import GAP_RATIO, USUAL_SHARE, Summary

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
#: The ends that are given stand for those left empty, if they are at least this share of them.
_KNOWN_SHARE = 0.2
#: If more than this share of the long steps change and pay nothing, a timer ends them.
_HEARTBEATS = 0.5
#: A timer bounds every step, so this many times its period is already an outage.
_MISSED_BEATS = 4


@dataclass(frozen=True, eq=False)
class Spacing:
    """One reading of the time between a log's rows."""

    #: "sampled", "held", "amount" or "lump".
    kind: str
    #: The shortest step that is a gap in each stratum, or in the whole log if there are no strata.
    gap: Floats
    #: The number of gaps; the number of other steps that finished; and the time watched.
    gaps: int
    steps: int
    duration: float
    #: If there are any, a held rate is held only over the steps in which one of these states changes.
    events: Sequence[int] = ()
    #: For a sampled rate, if the clock depends on the process.
    pace: Pace | None = None
    strata: Strata | None = None
    censoring: Censoring | None = None

    def unweighted(self) -> "Spacing":
        """The same steps, with the unfinished ones left out."""
        return replace(self, censoring=None)


def find_spacing(data: Log, summary: Summary, beta: float, *, traced: bool = False) -> Spacing:
    """Infer what the user left open.

    On a sampled log without deaths, a step's length says nothing about its outcome. Unfinished steps then matter only
    to an estimator that is `traced` through them.
    """
    sample, strata = summary.steps_sampled, cache(lambda: Strata.grown(_with_long_steps(data, summary, beta)))
    kind, events = data.reward_kind, event_columns(sample, strata) if data.reward_kind == "rate" else []
    if kind == "rate":
        kind = "held" if events or is_held(sample, strata) else "sampled"
    gap = summary.gap if data.gap is None else data.gap * NUDGE
    spacing = Spacing(kind, np.array([gap]), summary.gaps, summary.steps, summary.duration, events)
    if kind == "sampled" and (pace := find_pace(sample, strata)):
        spacing = replace(spacing, pace=pace._replace(triggered=pace.triggered and data.reward_kind == "rate"))
    # Cutting long steps selects nothing if neither the state nor a death decides their length.
    free = kind == "sampled" and data.gap is None and not (spacing.pace or summary.deaths)
    longest = longest_step(sample) if free else np.inf
    uneven = summary.step_range[1] > _MISSED_BEATS * summary.step_range[0]
    by_state = data.gap is None and (uneven if kind != "sampled" else summary.gaps >= _SLOW_REGIME)
    unfinished = summary.lost + summary.gaps - 1  # Every log stops once.
    selects = traced or kind != "sampled" or summary.deaths > 0
    weighted = summary.follow_ups > 0 or (selects and unfinished > _NEGLIGIBLE * np.sqrt(summary.steps))
    if not (by_state or weighted or spacing.pace or longest < beta * gap):
        return spacing

    steps, between = count_steps(data, summary, beta, strata(), kind == "held"), _between(kind, sample)
    gaps, limits = summary.gaps * (data.gap is not None), np.full(len(strata()), gap)
    if data.gap is None:
        least = _AMOUNT_GAP if kind == "amount" else beta * summary.gap if kind == "sampled" else 0.0
        to_rows = [LIVE, DEAD] if summary.terminals else [LIVE]  # A follow-up is never a gap.
        for stratum, (counts, lengths) in enumerate(zip(steps.counts, steps.lengths, strict=True)):
            cut = _first_gap(counts[:, to_rows].sum(axis=1), steps.starts, kind, between, least, by_state)
            cut = min(cut, int(np.searchsorted(steps.starts, longest)))
            limits[stratum] = np.append(steps.starts, np.inf)[cut] / beta
            gaps += int(counts[cut:, to_rows].sum())
            counts[0, LOST] += counts[cut:, to_rows].sum()
            counts[cut:, to_rows] = lengths[cut:, to_rows] = 0.0
    finished, duration = int(steps.finished.sum()), float(steps.lengths.sum()) / beta
    broken = min(data.breaks, data.dropped, summary.lost) + summary.skips * (kind == "held")
    censored, lost = steps.counts[..., CENSORED].sum(), steps.counts[..., LOST].sum()
    blank = max(lost - gaps - broken, 0)
    known, censoring = censored > _KNOWN_SHARE * blank, None
    if known or (selects and lost - 1 > _NEGLIGIBLE * np.sqrt(finished) and steps.lengths[..., : DEAD + 1].any()):
        censoring = fit_censoring(steps, between, broken, blank / censored if known else None, rates=kind != "amount")
    return replace(
        spacing, gap=limits, gaps=gaps, steps=finished, duration=duration, strata=strata(), censoring=censoring
    )


def _between(kind: str, steps: StepSample) -> Between:
    """What the state does between rows, as far as unfinished steps are concerned."""
    live = (steps.outcomes == LIVE) & (steps.lengths > 0)
    if not live.any():
        return Between.STILL
    if kind == "sampled" or (kind == "amount" and is_even(steps.lengths[live])):
        return Between.MOVING
    live &= steps.lengths >= np.quantile(steps.lengths[live], USUAL_SHARE) / NUDGE
    idle = ~steps.moves[live].any(axis=1) & (steps.next_lumps[live] == 0)
    return Between.HEARTBEATS if idle.mean() > _HEARTBEATS else Between.STILL


def _first_gap(counts: Floats, starts: Floats, kind: str, between: Between, least: float, by_state: bool) -> int:
    """The first bin of a stratum's steps that holds gaps, or the number of bins. None is shorter than `least`."""
    if kind == "lump" or not counts[1:].any():  # Without a rate, quiet time is all that a step says.
        return len(counts)
    usual = 1 + int(np.searchsorted(np.cumsum(counts[1:]), USUAL_SHARE * counts[1:].sum()))
    ratio = _MISSED_BEATS if between is Between.HEARTBEATS else GAP_RATIO
    cut = int(np.searchsorted(starts, max(ratio * starts[max(usual, 2)] * by_state, least)))
    if kind == "sampled":
        return cut
    used = np.flatnonzero(counts)
    rare = np.cumsum(counts[used][::-1])[::-1] <= max(_RARE_SHARE * counts.sum(), _RARE_COUNT)
    apart = np.diff(used, prepend=used[0]) > BINS_PER_OCTAVE
    found = used[apart & (used >= cut) & (rare | (between is Between.HEARTBEATS))]
    return int(found[0]) if len(found) else len(counts)


def _with_long_steps(data: Log, summary: Summary, beta: float) -> StepSample:
    """The summary's sample, and the steps that may be gaps."""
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
