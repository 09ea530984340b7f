"""Windows: the stretch of rows over which each equation V(Xₖ) ≈ gain + discount · V(Xₖ₊span) is written."""

from dataclasses import dataclass, replace

import numpy as np

from driftwise.data.chunks import Chunk
from driftwise.maths.arrays import Array, Flags, Floats
from driftwise.maths.compiled import kernel
from driftwise.maths.discount import step_gains, window_gains

#: A window whose weights would amplify reward noise by more than this falls back to order 2. Even steps never do.
MAX_SWING = 2.5


@dataclass(frozen=True)
class Rule:
    """How a log is cut into windows."""

    beta: float
    order: int
    #: Steps longer than this are breaks.
    gap: float
    #: Whether windows that the end of a run cuts short still count. Equation 14 leaves them out.
    partial: bool = True
    #: The test functions are taken this many rows before the window, out of reach of noise on its first state.
    lag: int = 0
    #: If not zero, order 3 shares its correction between windows: see `share_correction`.
    pooling: float = 0.0
    #: With order 4: keep windows one step long, and use the next two rows only to bend the reward within it.
    single: bool = False


@dataclass(frozen=True)
class Windows:
    """One window per row of a chunk. Where there is none, span, discount and gain are 0."""

    span: Array
    discount: Floats
    gain: Floats
    #: Whether the step from each row to the next is a transition.
    linked: Flags


def cut_windows(chunk: Chunk, rule: Rule) -> Windows:
    """The windows that start at each row of `chunk`."""
    if rule.single:
        windows = cut_windows(chunk, replace(rule, order=2, single=False))
        _bend(chunk, rule, windows)
        return windows
    n, amounts = len(chunk), chunk.data.reward_kind == "amount"
    numbers, linked = np.empty((2 if rule.order == 2 else 4, n)), np.empty(n, bool)
    discount, gain = numbers[:2]
    step_gains(chunk.times, chunk.rewards, rule.beta, amounts, discount, gain)
    _link(chunk.times, chunk.joined, chunk.terminal, rule.gap, linked, discount, gain)
    span = linked.view(np.uint8).copy()
    if rule.order > 2:
        _chain(linked, rule.order - 1, span, discount, gain)
        if not amounts:
            smooth, swing = numbers[2:]
            window_gains(chunk.times, chunk.rewards, rule.beta, rule.order, smooth, swing)
            if rule.pooling:
                share_correction(chunk.times, rule.pooling, gain, smooth, swing)
            _prefer(span, chunk.terminal, rule.order - 1, smooth, swing, gain)
    if rule.lag or (rule.order > 2 and not rule.partial):
        kept = span >= (1 if rule.partial else rule.order - 1)
        kept &= has_past(linked, rule.lag)
        span *= kept
        numbers[:2] *= kept
    return Windows(span, discount, gain, linked)


def _bend(chunk: Chunk, rule: Rule, windows: Windows) -> None:
    """Add to each step's gain its part of the order-3 corrections c of this row and the next.

    On even steps, ¾cₖ − ¼cₖ₊₁ turns the trapezoid into the integral of the cubic through four rows (Adams–Moulton).
    """
    rough, smooth, swing = np.empty((3, len(chunk)))
    _two_steps(windows.discount, windows.gain, rough)
    window_gains(chunk.times, chunk.rewards, rule.beta, 3, smooth, swing)
    share_correction(chunk.times, rule.pooling, rough, smooth, swing)
    _add_corrections(windows.discount, rough, smooth, swing, windows.gain)


@kernel
def _two_steps(discount: Floats, gain: Floats, out: Floats) -> None:
    later = gain[1:]
    for k in range(len(later)):
        out[k] = gain[k] + discount[k] * later[k]


@kernel
def _add_corrections(discount: Floats, rough: Floats, smooth: Floats, swing: Floats, gain: Floats) -> None:
    next_discount, next_smooth, next_swing = discount[1:], smooth[1:], swing[1:]
    for k in range(len(next_discount)):  # A discount of 0 marks a break or an end.
        whole = (discount[k] > 0.0) & (next_discount[k] > 0.0) & (swing[k] < MAX_SWING)
        smooth[k], swing[k] = smooth[k] - rough[k] if whole else 0.0, whole
    smooth[-1] = swing[-1] = 0.0
    for k in range(len(next_discount)):
        gain[k] += 0.5 * smooth[k] + 0.25 * (smooth[k] - discount[k] * next_smooth[k]) * swing[k] * next_swing[k]


def has_past(linked: Flags, rows: int) -> Flags:
    """Whether each row follows that many transitions without a break."""
    found, known = np.ones(len(linked), bool), 0
    while known < rows:
        step = max(1, min(known, rows - known))
        found[step:] &= (found if known else linked)[:-step].copy()
        found[:step] = False
        known += step
    return found


@kernel
def _link(
    times: Floats, joined: Flags, terminal: Flags, gap: float, linked: Flags, discount: Floats, gain: Floats
) -> None:
    after, ends = times[1:], terminal[1:]
    for k in range(len(after)):
        linked[k] = joined[k] & (after[k] - times[k] < gap)
    for k in range(len(after)):
        gain[k] = gain[k] if linked[k] else 0.0
        discount[k] = discount[k] if linked[k] & ~ends[k] else 0.0
    linked[-1], gain[-1], discount[-1] = False, 0.0, 0.0


@kernel
def _chain(linked: Flags, length: int, span: Array, discount: Floats, gain: Floats) -> None:
    """Lengthen single steps into windows of up to `length` steps."""
    own_discount, own_gain = np.empty(1024 + length), np.empty(1024 + length)
    for start in range(0, len(span), 1024):
        spans, decay, earned = span[start:], discount[start:], gain[start:]
        for k in range(min(len(own_gain), len(spans))):
            own_discount[k], own_gain[k] = decay[k], earned[k]
        for i in range(1, length):
            next_linked, next_discount, next_gain = linked[start + i :], own_discount[i:], own_gain[i:]
            for k in range(min(1024, len(next_linked))):
                grows = (spans[k] == i) & next_linked[k]
                earned[k] += decay[k] * next_gain[k] if grows else 0.0
                decay[k] *= next_discount[k] if grows else 1.0
                spans[k] += grows


@kernel
def share_correction(times: Floats, pooling: float, rough: Floats, smooth: Floats, swing: Floats) -> None:
    """Make order 3 stable on any clock, by spreading its correction over the windows.

    With steps a and b, the quadratic adds (a³ + b³)/6 times a second difference to the two trapezoids. That
    difference is noisy when a ≪ b, so weight it by pooling · ab(a + b)/6 instead. With pooling equal to
    Σ(a³ + b³) / Σ ab(a + b), the total correction is the same. On even steps nothing changes.
    """
    middle, last = times[1:], times[2:]
    for k in range(len(last)):
        a, b = middle[k] - times[k], last[k] - middle[k]
        smooth[k] = rough[k] + (smooth[k] - rough[k]) * pooling * a * b / (a * a - a * b + b * b)
        swing[k] = 1.0 if min(a, b) > 1e-6 * (a + b) else np.inf


@kernel
def _prefer(span: Array, terminal: Flags, length: int, smooth: Floats, swing: Floats, gain: Floats) -> None:
    """Take the high-order gain for whole windows with tame weights. A terminal row has no reward to interpolate."""
    ends = terminal[length:]
    for k in range(len(ends)):
        gain[k] = smooth[k] if (span[k] == length) & ~ends[k] & (swing[k] < MAX_SWING) else gain[k]
