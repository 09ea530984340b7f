"""Pass 1: ranges, histograms and step lengths, which fix the knots and what counts as a gap."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from driftwise.bases.domain import Domain
from driftwise.data.checks import default_names
from driftwise.data.chunks import Chunk
from driftwise.data.passes import Log, joined_sample, sweep
from driftwise.maths.arrays import Flags, Floats, Ints
from driftwise.maths.compiled import frozen, kernel

MAX_STATES = 100
SAMPLE_ROWS = 16_384
#: A step is a gap if it is this many times longer than nine steps in ten.
GAP_RATIO = 20
#: An amount is exact over any step. It makes a gap only if βΔ is above this too, so that its timing matters.
_AMOUNT_GAP = 0.1
# The top bits of a float are its logarithm: dropping this many leaves eight bins to the octave.
_DROPPED_BITS = 49
_BINS = 1 << (63 - _DROPPED_BITS)
_TILE = 256


@dataclass(frozen=True, eq=False)
class Summary:
    """What one pass learns about a log."""

    domain: Domain
    #: The least and greatest reward per unit time.
    reward_range: tuple[float, float]
    #: Steps longer than this are breaks in the recording.
    gap: float
    gaps: int
    #: The number of other steps, how many of them take no time, and their total length.
    steps: int
    ties: int
    duration: float
    terminals: int
    has_actions: bool
    #: The states at evenly spaced rows.
    sample: Floats

    def value_range(self, beta: float) -> tuple[float, float]:
        """The values that the logged rewards allow."""
        ends = [reward / beta for reward in self.reward_range] + [0.0] * bool(self.terminals)
        return min(ends), max(ends)


def summarise(data: Log, beta: float, of: str = "states") -> Summary:
    """Steps are binned by βΔ, which has no unit, so that the unit of time cannot change what is a gap.

    With `of="actions"`, the domain and the sample are those of the actions.
    """
    if len(data.state_names) > MAX_STATES:
        raise ValueError(
            f"a log may have at most {MAX_STATES} states; this has {len(data.state_names)}. Are the states transposed?"
        )
    first = data.first_live()
    if first is None:
        raise ValueError("every row is terminal, so there is no transition to learn from")
    example = frozen(getattr(first, of)[0])
    width = len(example)
    names = data.state_names if of == "states" else default_names(width, "a")
    low, high, products, steps, picked = sweep(data, partial(_sums, of, example, beta), merge=_merged)
    counts, lengths = np.zeros((2, _BINS))
    for slot, (count, length) in steps.items():
        counts[slot], lengths[slot] = count, length
    if not counts[1:].any():
        raise ValueError(
            "no time passes within any episode, so there is no transition to learn from. "
            "Check the time column, and that each episode has at least two rows"
        )
    if max(-low.min(), high.max()) > 1e140:
        raise ValueError("a state or reward is larger than 1e140, so its square would overflow; rescale it")
    live = products[width, width]
    shift = products[width, :width] / live
    lower = np.tril(products[:width, :width]) / live
    covariance = lower + np.tril(lower, -1).T - np.outer(shift, shift)
    domain = Domain(names, low[:-1], high[:-1], example + shift, covariance, example.copy())

    usual = 1 + np.searchsorted(np.cumsum(counts[1:]), 0.9 * counts[1:].sum())
    limit = max(GAP_RATIO * lengths[usual] / counts[usual], _AMOUNT_GAP * (data.reward_kind == "amount"))
    cut = (int(np.float64(limit).view(np.int64)) >> _DROPPED_BITS) + 1
    return Summary(
        domain,
        (float(low[-1]), float(high[-1])),
        gap=float(np.int64(cut << _DROPPED_BITS).view(np.float64)) / beta,
        gaps=int(counts[cut:].sum()),
        steps=int(counts[:cut].sum()),
        ties=int(counts[0]),
        duration=float(lengths[:cut].sum()) / beta,
        terminals=len(data) - int(live),
        has_actions=first.actions is not None,
        sample=joined_sample([*picked, (np.array([SAMPLE_ROWS]), example[None])]),
    )


def _sums(of: str, origin: Floats, beta: float, chunks: Iterator[Chunk]) -> tuple[Any, ...]:
    width, picked = len(origin), []
    extremes = np.tile([[np.inf], [-np.inf]], (width + 1, 1, _TILE))
    products, steps = np.zeros((width + 1, width + 1)), np.zeros((_BINS, 2))
    for chunk in chunks:
        _add_states(chunk.live(getattr(chunk, of)), frozen(origin), extremes, products)
        _add_steps(chunk.times, chunk.joined, chunk.own.start, chunk.own.stop, beta, steps)
        _add_extremes(_rates(chunk), extremes[width])
        rows, numbers = chunk.sample(SAMPLE_ROWS)
        picked += [(numbers, getattr(chunk, of)[rows])] * bool(len(rows))
    used = {int(slot): steps[slot].copy() for slot in np.flatnonzero(steps[:, 0])}
    return extremes[:, 0].min(axis=1), extremes[:, 1].max(axis=1), products, used, picked


def _merged(one: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    steps = {slot: one[3].get(slot, 0) + other[3].get(slot, 0) for slot in one[3] | other[3]}
    return np.minimum(one[0], other[0]), np.maximum(one[1], other[1]), one[2] + other[2], steps, one[4] + other[4]


def _rates(chunk: Chunk) -> Floats:
    """The own rows' rewards, per unit time."""
    if chunk.data.reward_kind == "rate":
        return chunk.live(chunk.rewards)
    steps = np.diff(chunk.times, append=0.0)[chunk.own]
    earning = chunk.joined[chunk.own] & ((steps > 0) | (chunk.rewards[chunk.own] != 0))
    with np.errstate(divide="ignore"):
        return frozen(np.clip(chunk.rewards[chunk.own][earning] / steps[earning], -1e140, 1e140))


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
def _add_states(states: Floats, origin: Floats, extremes: Floats, products: Floats) -> None:
    """Ranges, and the lower triangle of Σ zzᵀ with z = (x − origin, 1)."""
    width = len(origin)
    tile = np.ones((width + 1, _TILE))
    for start in range(0, len(states), _TILE):
        part = states[start : start + _TILE]
        for i in range(width + 1):
            column = tile[i, : len(part)]
            if i < width:
                for k in range(len(part)):
                    column[k] = part[k, i]
                _add_extremes(column, extremes[i])
                centre = origin[i]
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
