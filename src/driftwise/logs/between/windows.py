"""Windows: the stretch of rows over which each equation for the value is written."""

from dataclasses import dataclass, replace

import numpy as np

from driftwise.core.arrays import Array, Flags, Floats
from driftwise.core.compiled import kernel
from driftwise.logs.between.growth import Proportion
from driftwise.logs.between.spacing import Spacing
from driftwise.logs.chunks import Chunk
from driftwise.logs.steps import step_outcomes
from driftwise.logs.summary import Summary
from driftwise.maths.discount import step_gains, window_gains

#: A window whose weights would amplify reward noise by more than this falls back to order 2. Even steps never do.
MAX_SWING = 2.5
#: Where only the state sets the pace, the correction for triggers comes to three times the trapezoid's own error.
_UNTRIGGERED_ERROR = 1 / 3


@dataclass(frozen=True)
class Rule:
    """How a log is cut into windows."""

    beta: float
    order: int
    spacing: Spacing
    #: Whether windows that the end of a run cuts short still count. Equation 14 leaves them out.
    partial: bool = True
    #: If not zero, order 3 shares its correction between windows: see `share_correction`.
    pooling: float = 0.0
    #: With order 4: keep windows one step long, and use the next two rows only to bend the reward within it.
    single: bool = False
    #: If given, each equation is divided by the variance that its state's level implies.
    proportion: Proportion | None = None
    #: The estimator's memory in rows. Past 1, a row also answers for the residuals that follow it: see `traces`.
    memory: float = 1.0

    @property
    def length(self) -> int:
        """The steps in a whole window."""
        return 1 if self.single else self.order - 1

    def in_single_steps(self) -> "Rule":
        """The nearest rule whose windows are one step long, as traces, lumps and unfinished steps need."""
        return self if self.length == 1 else replace(self, order=4, single=True, pooling=self.pooling or 1.0)

    def feasible(self, summary: Summary) -> "Rule":
        """Itself, unless the log needs single steps."""
        whole = self.spacing.censoring is None and not summary.follow_ups and not summary.has_lumps
        return self if whole else self.in_single_steps()


@dataclass(frozen=True)
class Windows:
    """One equation per row of a chunk: mass · V(Xₖ) ≈ gain + discount · V(Xₖ₊span). Where there is none, all are 0."""

    span: Array
    mass: Floats
    discount: Floats
    gain: Floats
    #: Whether the step from each row to the next is a transition.
    linked: Flags
    #: What the next row's residual is worth to this row.
    onward: Floats
    #: For unfinished steps: the error of each equation that more rows would not reduce, as a share of itself.
    guess_error: Floats | None = None
    #: Where the clock depends on the process: the error of each gain, from the size of the correction for triggers.
    gain_error: Floats | None = None


def cut_windows(chunk: Chunk, rule: Rule) -> Windows:
    """The windows that start at each row of `chunk`."""
    spacing, strata = rule.spacing, None if rule.spacing.strata is None else rule.spacing.strata(chunk.states)
    joined = chunk.joined if strata is None else chunk.joined & (chunk.steps < spacing.gap[strata])
    if spacing.kind == "held" and chunk.data.skips is not None:  # A dropped row may have changed the rate.
        joined = joined & ~chunk.skipping
    (mass, discount, gain), linked = np.empty((3, len(chunk))), np.empty(len(chunk), bool)
    step_gains(
        chunk.times, chunk.rewards, rule.beta, spacing.kind == "amount", spacing.kind != "sampled", discount, gain
    )
    if spacing.events:
        drifting, marks = np.empty(len(chunk)), chunk.states[:, spacing.events]
        step_gains(chunk.times, chunk.rewards, rule.beta, False, False, discount, drifting)
        np.copyto(gain[:-1], drifting[:-1], where=(marks[1:] == marks[:-1]).all(axis=1))
    paid = None if chunk.lumps is None else discount[:-1] * chunk.lumps[1:]
    _link(chunk.times, joined, chunk.terminal, spacing.gap.max(), linked, mass, discount, gain)
    windows = Windows(linked.view(np.uint8), mass, discount, gain, linked, discount)
    if rule.single and spacing.kind == "sampled":
        _bend(chunk, rule, windows)
    if spacing.pace is not None and strata is not None:
        steps, drifts, triggered = spacing.pace
        surprises = _surprises(chunk.steps, chunk.rewards, strata, steps, drifts, rule.beta, discount)
        gain += triggered * surprises
        windows = replace(windows, gain_error=surprises * (1.0 if triggered else _UNTRIGGERED_ERROR))
    if paid is not None:
        np.add(gain[:-1], paid, out=gain[:-1], where=linked[:-1])
    if spacing.censoring is not None or chunk.follow_up is not None:
        windows = _finished(chunk, rule, strata, windows)
    if rule.length > 1:
        windows = _lengthened(chunk, rule, windows)
    if rule.proportion is not None:
        weights, onward = rule.proportion.weights(chunk.states), windows.onward.copy()
        onward[:-1] *= weights[:-1] / weights[1:]
        if windows.gain_error is not None:
            windows.gain_error[:] *= weights
        windows = replace(windows, mass=mass * weights, discount=discount * weights, gain=gain * weights, onward=onward)
    return windows


def _finished(chunk: Chunk, rule: Rule, strata: Array | None, windows: Windows) -> Windows:
    """Account for the time after a recording's last row: the deaths in it, and the steps left unfinished."""
    lengths, outcomes = step_outcomes(chunk, windows.linked)
    rates = chunk.rewards
    if rule.spacing.kind == "amount":
        rates = np.divide(rates, lengths, out=np.zeros(len(rates)), where=lengths > 0)
    lengths *= rule.beta
    fatal = np.flatnonzero(chunk.fatal)
    windows.mass[fatal], windows.gain[fatal] = 1.0, -np.expm1(-lengths[fatal]) * rates[fatal] / rule.beta
    censoring = rule.spacing.censoring
    if censoring is None or strata is None:
        return windows
    censoring.weigh(strata, lengths, outcomes, rates / rule.beta, windows.mass, windows.discount, windows.gain)
    guess_error = censoring.guess_error(strata, lengths, outcomes)
    # Weights can outgrow the discount, and their product over a long episode would then explode.
    return replace(windows, onward=np.minimum(windows.discount, 1.0), guess_error=guess_error)


def _lengthened(chunk: Chunk, rule: Rule, steps: Windows) -> Windows:
    """Windows of `rule.order` rows. The arrays of `steps` are overwritten."""
    windows = replace(steps, span=steps.span.copy(), onward=steps.discount.copy())
    span, discount, gain = windows.span, windows.discount, windows.gain
    _chain(windows.linked, rule.length, span, discount, gain)
    if rule.spacing.kind == "sampled":
        smooth, swing = np.empty((2, len(chunk)))
        window_gains(chunk.times, chunk.rewards, rule.beta, rule.order, smooth, swing)
        if rule.pooling:
            share_correction(chunk.times, rule.pooling, gain, smooth, swing)
        _prefer(span, chunk.terminal, rule.length, smooth, swing, gain)
    if not rule.partial:
        kept = span == rule.length
        for array in (span, windows.mass, discount, gain):
            array *= kept
    return windows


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
def _surprises(
    steps: Floats, rewards: Floats, strata: Array, paces: Floats, drifts: Floats, beta: float, discount: Floats
) -> Floats:
    """What the trapezoid lacks, where the path decides when a step ends.

    For any stopping time, E ∫(M − M₀) dt = E Δ (M_Δ − M₀) for a martingale M. So the surprise in a step's move belongs
    to the whole step, and not to half. The drift that it is measured from is the next move over the pace or, where the
    pace changes, the stratum's mean drift.
    """
    out = np.zeros(len(steps))
    for k in range(len(steps) - 2):
        if discount[k] > 0.0 and discount[k + 1] > 0.0:
            own = strata[k]
            drift = (rewards[k + 2] - rewards[k + 1]) / paces[own] if own == strata[k + 1] else drifts[own]
            out[k] = steps[k] / 2 * np.cbrt(discount[k]) * (rewards[k + 1] - rewards[k] - beta * drift * steps[k])
    return out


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
    times: Floats,
    joined: Flags,
    terminal: Flags,
    gap: float,
    linked: Flags,
    mass: Floats,
    discount: Floats,
    gain: Floats,
) -> None:
    after, ends = times[1:], terminal[1:]
    for k in range(len(after)):
        linked[k] = joined[k] & (after[k] - times[k] < gap)
    for k in range(len(after)):
        mass[k] = 1.0 if linked[k] else 0.0
        gain[k] = gain[k] if linked[k] else 0.0
        discount[k] = discount[k] if linked[k] & ~ends[k] else 0.0
    linked[-1], mass[-1], gain[-1], discount[-1] = False, 0.0, 0.0, 0.0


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


def residuals(value: Floats, windows: Windows) -> Floats:
    """δ for each window, and 0 where there is none."""
    return _residuals(value, windows.span, windows.mass, windows.discount, windows.gain)


@kernel
def _residuals(value: Floats, span: Array, mass: Floats, discount: Floats, gain: Floats) -> Floats:
    out = np.empty(len(value))
    for k in range(len(value)):
        out[k] = gain[k] + discount[k] * value[np.uintp(k + span[k])] - mass[k] * value[k]
    return out
