"""Choosing the order, from how much the reward curves between rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from driftwise.core.arrays import Array, Flags, Floats
from driftwise.core.compiled import kernel
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.between.windows import Rule, cut_windows
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep
from driftwise.logs.summary import Summary

#: These rows measure a bias more finely than it is rounded.
_SAMPLE_ROWS = 1 << 16
#: The pooling factor is 1 on an even clock and 3 on a random one. Past this, long windows often fall back to order 2.
_NEARLY_EVEN = 1.25
#: A larger factor would magnify the noise of the few windows that carry the correction.
_MOST_POOLING = 30.0
#: A bias of this share of the noise lowers a 95% interval's coverage by under one point.
_HARMLESS = 0.25
#: The earlier row must foretell the gain by this many standard errors, or the ratio to that is noise.
_FORETELLS = 4


def choose_order(log: TrainingLog, order: int | None) -> tuple[Rule, float]:
    """The simplest rule whose bias is well under the noise, unless the order is given, and the relative bias left.

    If the reward relaxes at rate λ, order 2 has relative bias ρ = (λη)²/12, orders 3 and 4 about ρ², and the
    noise is about √(2 / (nλη)). Long windows add variance, so order 4 keeps them one step long, and order 5
    is a last resort.
    """
    rule, summary = Rule(log.beta, order or 2, log.spacing), log.summary
    if log.spacing.kind != "sampled" or summary.rate_range[0] == summary.rate_range[1]:
        return rule.feasible(summary), 0.0
    rule, bias = _by_curvature(log.data, summary, rule, order)
    return rule.feasible(summary), bias


def _by_curvature(data: Log, summary: Summary, rule: Rule, order: int | None) -> tuple[Rule, float]:
    """`choose_order` for a sampled rate that varies."""
    pooled = replace(rule, order=3, pooling=_pooling(data, rule))
    bias = _trapezoid_bias(data, replace(pooled, spacing=replace(rule.spacing.unweighted(), pace=None)))
    even = pooled.pooling < _NEARLY_EVEN
    if order is not None:
        falls_back = order == 2 or (order > 3 and not even)
        return pooled if order == 3 else rule, bias if falls_back else 4 * bias**2
    noise = np.sqrt(2 / (summary.steps * np.sqrt(12 * bias) + 1e-300))
    # Where the state sets the pace, a higher order's weights share the noise of the rewards that they multiply.
    if bias < _HARMLESS * noise or rule.spacing.pace:
        return rule, bias
    if bias**2 < noise or not even:
        return replace(pooled, order=4, single=True), 4 * bias**2
    return replace(rule, order=5), bias**2


def _pooling(data: Log, rule: Rule) -> float:
    """Σ(a³ + b³) / Σ ab(a + b) over pairs of steps: see `share_correction`."""
    needed, given = sweep(data, partial(_cubes, rule), at_most=4 * _SAMPLE_ROWS)
    return float(min(needed / given, _MOST_POOLING)) if given > 0 else 1.0


def _cubes(rule: Rule, chunks: Iterator[Chunk]) -> Floats:
    sums, gap = np.zeros(2), rule.spacing.gap.min()
    for chunk in chunks:
        _add_cubes(chunk.times, chunk.joined, chunk.own.start, chunk.own.stop, rule.beta, gap, sums)
    return sums


@kernel
def _add_cubes(times: Floats, joined: Flags, start: int, stop: int, beta: float, gap: float, sums: Floats) -> None:
    first, middle, last, here, there = (
        times[start:],
        times[start + 1 :],
        times[start + 2 :],
        joined[start:],
        joined[start + 1 :],
    )
    needed = given = 0.0
    for k in range(min(stop - start, len(last))):
        a, b = beta * (middle[k] - first[k]), beta * (last[k] - middle[k])
        whole = here[k] & there[k] & (a < beta * gap) & (b < beta * gap)
        needed += a**3 + b**3 if whole else 0.0
        given += a * b * (a + b) if whole else 0.0
    sums[0] += needed
    sums[1] += given


def _trapezoid_bias(data: Log, rule: Rule) -> float:
    """How far two trapezoids differ from order 3, as a share of the part of the gain that can be foreseen.

    Both are regressed on the reward of the row before, which noise in the window's own rewards cannot reach.
    The result is rounded to a power of √2.
    """
    first = data.first_live()
    assert first is not None
    work = partial(_bias_products, rule, float(first.rewards[0]))
    products = sweep(data, work, rows=_SAMPLE_ROWS // 4, at_most=_SAMPLE_ROWS)
    centring = np.eye(4, 5)
    centring[2, 4] = -products[0, 2] / max(products[0, 4], 1e-300)  # The gain, less that of the mean reward.
    products = centring @ products @ centring.T
    count = max(products[0, 0], 1)
    covariance = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / count
    if (
        covariance[0, 1] ** 2 * count <= _FORETELLS**2 * abs(covariance[0, 0] * covariance[1, 1])
        or covariance[0, 2] == 0
    ):
        return 0.0
    return float(min(2 ** (np.round(2 * np.log2(abs(covariance[0, 2] / covariance[0, 1]))) / 2), 1.0))


def _bias_products(rule: Rule, reference: float, chunks: Iterator[Chunk]) -> Floats:
    """Σ zzᵀ, for z = (1, the reward before, the gain, the trapezoids' error, the discounted length)."""
    products = np.zeros((5, 5))
    for chunk in map(_without_lumps, chunks):
        single, double = cut_windows(chunk, replace(rule, order=2)), cut_windows(chunk, rule)
        steps = single.linked, single.discount, single.gain, double.span, double.gain
        _add_bias_products(chunk.rewards, *steps, chunk.own.start, chunk.own.stop, reference, rule.beta, products)
    return products


@kernel
def _add_bias_products(
    rewards: Floats,
    linked: Flags,
    discount: Floats,
    gain: Floats,
    double_span: Array,
    double_gain: Floats,
    start: int,
    stop: int,
    reference: float,
    beta: float,
    out: Floats,
) -> None:
    for k in range(max(start, 1), stop):
        if linked[k - 1] and double_span[k] == 2:
            error = gain[k] + discount[k] * gain[k + 1] - double_gain[k]
            horizon = (1 - discount[k] * discount[k + 1]) / beta
            z = (1.0, rewards[k - 1] - reference, double_gain[k] - reference * horizon, error, horizon)
            for i in range(5):
                for j in range(5):
                    out[i, j] += z[i] * z[j]


def _without_lumps(chunk: Chunk) -> Chunk:
    """Only the rate is interpolated."""
    bare = replace(chunk)
    vars(bare).update(lumps=None, follow_up=None)
    return bare
