"""Pass 1: ranges, step lengths and a sample, which fix the knots and the reading of the time between rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from driftwise.core.arguments import default_names
from driftwise.core.arrays import Flags, Floats, Ints
from driftwise.core.compiled import frozen, kernel
from driftwise.logs.chunks import Chunk
from driftwise.logs.domain import Domain
from driftwise.logs.passes import Log, joined_sample, sweep
from driftwise.logs.steps import CENSORED, FINE_BITS, LOST, NUDGE, StepSample, joined_within, step_outcomes

#: More columns than this are likelier a transposed array than a state.
MAX_STATES = 100
#: A sample of this many rows shows a share to under half a point.
SAMPLE_ROWS = 16_384
#: A step is a gap if it is this many times longer than nine steps in ten.
GAP_RATIO, USUAL_SHARE = 20, 0.9
#: Eight bins to the octave are enough here.
_DROPPED_BITS = FINE_BITS + 2
_BINS = 1 << (63 - _DROPPED_BITS)
#: The scratch arrays for this many rows stay in the first-level cache.
_TILE = 256
Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Summary:
    """What one pass learns about a log. A range that nothing falls in runs from infinity down to minus infinity."""

    domain: Domain
    #: The least and greatest reward as it was logged; per unit time; and paid in an instant.
    reward_range: Range
    rate_range: Range
    lump_range: Range
    #: Steps this long are far longer than the usual one, whatever the state; and how many there are.
    gap: float
    gaps: int
    #: The number of other steps, how many of them take no time, and their total length.
    steps: int
    ties: int
    duration: float
    #: As βΔ: bounds on the steps and follow-ups that take time, and their median.
    step_range: Range
    usual_step: float
    #: Terminal rows; and all the episodes that ended for good, with those of a survival table.
    terminals: int
    deaths: int
    #: Recordings that stopped at a known time after their last row, and at an unknown one.
    follow_ups: int
    lost: int
    #: Steps across rows that were dropped.
    skips: int
    has_actions: bool
    #: The states at rows spread evenly over the log, and the steps that start there.
    sample: Floats
    steps_sampled: StepSample

    @property
    def has_lumps(self) -> bool:
        return self.lump_range[0] < 0 or self.lump_range[1] > 0

    def thinned(self, least: int = 0) -> Floats:
        """Some thousands of the sampled states, or at least that many."""
        return self.sample[:: max(1, len(self.sample) // max(4096, least))]

    def value_range(self, beta: float) -> Range:
        """The values that the logged rewards allow. Lumps may come at any pace."""
        ends = [rate / beta for rate in self.rate_range if np.isfinite(rate)] or [0.0]
        ends += [0.0] * bool(self.deaths) + [-np.inf] * (self.lump_range[0] < 0) + [np.inf] * (self.lump_range[1] > 0)
        return min(ends), max(ends)

    def possible_values(self, beta: float) -> Range:
        """The values that stay possible even where the log has not been: a reward keeps its sign, or its one value."""
        low, high = self.value_range(beta)
        if self.rate_range[0] == self.rate_range[1]:
            return (low, high) if self.deaths else (min(low, 0.0), max(high, 0.0))
        return 0.0 if low >= 0 else -np.inf, 0.0 if high <= 0 else np.inf


class _Sums(NamedTuple):
    #: For each column, then the rewards, the rates, the lumps and the follow-ups.
    low: Floats
    high: Floats
    products: Floats
    #: For each bin of βΔ, the count and the total.
    steps: dict[int, Floats]
    #: Fatal ends, follow-ups, their total length, the steps past the user's own gap, and skips.
    counts: Floats
    picked: list[tuple[Ints, Floats]]
    picked_steps: list[tuple[Ints, StepSample]]

    def merged(self, other: "_Sums") -> "_Sums":
        return _Sums(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.products + other.products,
            {slot: self.steps.get(slot, 0) + other.steps.get(slot, 0) for slot in self.steps | other.steps},  # type: ignore[misc]
            self.counts + other.counts,
            self.picked + other.picked,
            self.picked_steps + other.picked_steps,
        )


def summarise(data: Log, beta: float) -> Summary:
    """Steps are binned by βΔ, which has no unit, so that the unit of time cannot change what is a gap."""
    if len(data.state_names) > MAX_STATES:
        raise ValueError(
            f"a log may have at most {MAX_STATES} states; this has {len(data.state_names)}. Are the states transposed?"
        )
    first = data.first_live()
    if first is None:
        raise ValueError("every row is terminal, so there is no transition to learn from")
    sums, domain = _gathered(data, beta, "states", frozen(first.states[0]), data.state_names)
    terminals, (fatal, follow_ups, watched, breaks, skips) = len(data) - sums.products[-1, -1], sums.counts
    slots = np.array(sorted(sums.steps), np.int64)
    counts, lengths = np.array([sums.steps[slot] for slot in slots]).reshape(-1, 2).T
    timed = slots > 0
    if not timed.any() and not watched > 0:
        raise ValueError(
            "no time passes within any episode, so there is no transition to learn from. "
            "Check the time column, and that each episode has at least two rows or an end"
        )
    ranges = list(zip(sums.low[-4:].tolist(), sums.high[-4:].tolist(), strict=True))
    gap, usual, reach = np.inf, beta * watched / max(follow_ups, 1), [beta * end for end in ranges[3] if watched > 0]
    if timed.any():
        shares = np.cumsum(counts[timed]) / counts[timed].sum()
        usual, long = (lengths / counts)[timed][np.searchsorted(shares, [0.5, USUAL_SHARE])] / NUDGE
        reach += [_bin_start(slots[timed][0]), _bin_start(slots[-1] + 1)]
        if data.gap is None:
            gap = _bin_start((np.float64(GAP_RATIO * long * NUDGE).view(np.int64) >> _DROPPED_BITS) + 1)
    kept = _bin_start(slots) < gap
    # The first live row stands in for a sample that met only terminal ones.
    levels = np.append(first.states[0], first.rewards[0])[None]
    only = StepSample(np.zeros(1), np.full(1, LOST, np.uint8), levels, 0 * levels, np.full(1, np.nan), np.zeros(1))
    sampled = StepSample.joined(sums.picked_steps or [(np.zeros(1, np.int64), only)])
    return Summary(
        domain,
        reward_range=ranges[0],
        rate_range=ranges[1],
        lump_range=ranges[2],
        gap=gap / beta,
        gaps=int(counts[~kept].sum() + breaks),
        steps=int(counts[kept].sum() + fatal),
        ties=int(counts[~timed].sum()),
        duration=float(lengths[kept].sum() / (beta * NUDGE) + watched),
        step_range=(min(reach), max(reach)),
        usual_step=float(usual),
        terminals=int(terminals),
        deaths=int(terminals + fatal),
        follow_ups=int(follow_ups),
        lost=int(len(data) - terminals - counts.sum() - follow_ups - breaks),
        skips=int(skips),
        has_actions=first.actions is not None,
        sample=np.ascontiguousarray(sampled.states),
        steps_sampled=sampled,
    )


def action_domain(data: Log, beta: float) -> Domain | None:
    """The ranges of the actions, or None if every one is missing."""
    first = data.first_live()
    assert first is not None and first.actions is not None
    reference = frozen(np.nan_to_num(first.actions[0]))
    sums, domain = _gathered(data, beta, "actions", reference, default_names(len(reference), "a"))
    return replace(domain, example=joined_sample(sums.picked)[0].copy()) if sums.picked else None


def _gathered(data: Log, beta: float, of: str, reference: Floats, names: tuple[str, ...]) -> tuple[_Sums, Domain]:
    sums, width = sweep(data, partial(_sums, of, reference, beta, data.gap), merge=_Sums.merged), len(reference)
    if max(-sums.low.min(), sums.high.max()) > 1e140:
        raise ValueError("a state or reward is larger than 1e140, so its square would overflow; rescale it")
    live = max(sums.products[width, width], 1)
    shift = sums.products[width, :width] / live
    lower = np.tril(sums.products[:width, :width]) / live
    covariance = lower + np.tril(lower, -1).T - np.outer(shift, shift)
    return sums, Domain(names, sums.low[:width], sums.high[:width], reference + shift, covariance, reference.copy())


def _bin_start(slots: Any) -> Any:
    return (np.asarray(slots, np.int64) << _DROPPED_BITS).view(np.float64) / NUDGE


def _sums(of: str, reference: Floats, beta: float, gap: float | None, chunks: Iterator[Chunk]) -> _Sums:
    width = len(reference)
    extremes = np.tile([[np.inf], [-np.inf]], (width + 4, 1, _TILE))
    products, steps, counts = np.zeros((width + 1, width + 1)), np.zeros((_BINS, 2)), np.zeros(5)
    picked: list[tuple[Ints, Floats]] = []
    picked_steps: list[tuple[Ints, StepSample]] = []
    for chunk in chunks:
        _add_states(chunk.observed(of), frozen(reference), extremes, products)
        rows, numbers = chunk.sample(SAMPLE_ROWS)
        if of == "actions":
            known = chunk.acted[rows]
            picked += [(numbers[known], chunk.actions[rows[known]])] * bool(known.any())
            continue
        own, joined = chunk.own, joined_within(chunk, gap)
        _add_steps(chunk.times, joined, own.start, own.stop, beta * NUDGE, steps)
        rewards, rates, lumps = _payments(chunk, joined)
        _add_extremes(rewards, extremes[width])
        if rates is None:
            extremes[width + 1] = extremes[width]
        else:
            _add_extremes(rates, extremes[width + 1])
        if lumps is not None:
            _add_extremes(lumps, extremes[width + 2])
        if chunk.follow_up is not None:
            follow_ups = chunk.follow_up[own][~np.isnan(chunk.follow_up[own])]
            _add_extremes(frozen(follow_ups[follow_ups > 0]), extremes[width + 3])
            counts[:3] += np.array([np.count_nonzero(chunk.fatal[own]), len(follow_ups), follow_ups.sum()])
        if gap is not None:
            counts[3] += np.count_nonzero(chunk.joined[own] != joined[own])
        if chunk.data.skips is not None:
            counts[4] += np.count_nonzero(chunk.skipping[own])
        picked_steps += [(numbers, StepSample.at(chunk, rows, joined & ~chunk.skipping, beta))] if len(rows) else []
    used = {int(slot): steps[slot].copy() for slot in np.flatnonzero(steps[:, 0])}
    return _Sums(extremes[:, 0].min(axis=1), extremes[:, 1].max(axis=1), products, used, counts, picked, picked_steps)


def _payments(chunk: Chunk, joined: Flags) -> tuple[Floats, Floats | None, Floats | None]:
    """The own rows' rewards as logged; the rates that amounts imply; and what is paid in an instant."""
    lumps = None if chunk.lumps is None else chunk.lumps[chunk.own]
    if chunk.data.reward_kind != "amount":
        return chunk.live(chunk.rewards), None, lumps
    lengths, outcomes = (part[chunk.own] for part in step_outcomes(chunk, joined))
    amounts, timed, paid = chunk.rewards[chunk.own], lengths > 0, outcomes <= CENSORED
    rates = np.clip(amounts[timed] / lengths[timed], -1e140, 1e140)
    return (
        frozen(amounts[paid]),
        frozen(rates),
        frozen(np.append([] if lumps is None else lumps, amounts[paid & ~timed])),
    )


@kernel
def _add_extremes(values: Floats, extremes: Floats) -> None:
    """Keep a tile of running minima and maxima, which vectorises where a single one does not."""
    low, high = extremes[0], extremes[1]
    for start in range(0, len(values), _TILE):
        part = values[start : start + _TILE]
        for k in range(len(part)):
            low[k] = part[k] if part[k] < low[k] else low[k]
            high[k] = part[k] if part[k] > high[k] else high[k]


@kernel
def _add_states(states: Floats, reference: Floats, extremes: Floats, products: Floats) -> None:
    """Ranges, and the lower triangle of Σ zzᵀ with z = (x − reference, 1)."""
    width = len(reference)
    tile = np.ones((width + 1, _TILE))
    for start in range(0, len(states), _TILE):
        part = states[start : start + _TILE]
        for i in range(width + 1):
            column = tile[i, : len(part)]
            if i < width:
                for k in range(len(part)):
                    column[k] = part[k, i]
                _add_extremes(column, extremes[i])
                centre = reference[i]
                for k in range(len(part)):
                    column[k] -= centre
            for j in range(i + 1):
                other, result = tile[j], 0.0
                for k in range(len(part)):
                    result += column[k] * other[k]
                products[i, j] += result


@kernel
def _add_steps(times: Floats, joined: Flags, start: int, stop: int, beta: float, steps: Floats) -> None:
    """Count and add up βΔ in logarithmic bins. Ties fall in bin 0."""
    z = np.empty(_TILE)
    bits: Ints = z.view(np.int64)
    for first in range(start, min(stop, len(times) - 1), _TILE):
        n = min(_TILE, min(stop, len(times) - 1) - first)
        before, after, linked = times[first:], times[first + 1 :], joined[first:]
        for k in range(n):
            z[k] = abs(beta * (after[k] - before[k]))
        slot, alike, length = bits[0] >> _DROPPED_BITS, 0, 0.0
        for k in range(n):
            alike += linked[k] & (bits[k] >> _DROPPED_BITS == slot)
            length += z[k]
        if alike == n:  # Adding to one bin row by row would wait on itself.
            steps[slot, 0] += n
            steps[slot, 1] += length
            continue
        for k in range(n):
            if linked[k]:
                steps[np.uintp(bits[k] >> _DROPPED_BITS), 0] += 1.0
                steps[np.uintp(bits[k] >> _DROPPED_BITS), 1] += z[k]
