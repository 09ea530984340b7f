"""Discounted integrals of a reward that is known only at the rows (Mou, equations 5 and 14).

Loops run over many windows at once, innermost, so that they vectorise. Even and uneven clocks share them.
"""

import math

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.core.compiled import kernel

MAX_ORDER = 6
#: Windows at a time, so that the work arrays of the highest order (32 kB) stay in the first-level cache.
TILE = 256
#: For z ≤ 1 the first term left out is at most 1/19!, which is below the machine's precision.
_TERMS = 18
# Row p holds the series of exp(z)·∫₀¹ exp(−zu) uᵖ du, whose terms are all positive.
_SERIES = np.array([[math.factorial(p) / math.factorial(p + j + 1) for j in range(_TERMS)] for p in range(MAX_ORDER)])


@kernel
def power_moments(z: Floats, count: int, moments: Floats, decay: Floats) -> None:
    """Set moments[p, k] = ∫₀¹ exp(−zₖu) uᵖ du for p < count, and decay[k] = exp(−zₖ), for any zₖ ≥ 0."""
    n = len(z)
    series, top = _SERIES[count - 1], moments[count - 1]
    large = 0
    for k in range(n):
        square, even, odd = z[k] * z[k], 0.0, 0.0  # Two short chains run faster than one long one.
        for j in range(_TERMS - 2, -1, -2):
            even, odd = even * square + series[j], odd * square + series[j + 1]
        top[k] = even + z[k] * odd
        large += z[k] > 1.0
    for p in range(count - 1, 0, -1):
        upper, lower, share = moments[p], moments[p - 1], 1.0 / p
        for k in range(n):
            lower[k] = (z[k] * upper[k] + 1.0) * share
    first = moments[0]
    for k in range(n):
        decay[k] = 1.0 / (1.0 + z[k] * first[k])
    for p in range(count):
        row = moments[p]
        for k in range(n):
            row[k] *= decay[k]
    if large:  # Past 1 the series is slow, and the upward recurrence is stable.
        for k in range(n):
            if z[k] > 1.0:
                decay[k] = math.exp(-z[k])
                first[k] = (1.0 - decay[k]) / z[k]
                for p in range(1, count):
                    moments[p, k] = (p * moments[p - 1, k] - decay[k]) / z[k]


@kernel
def lagrange_weights(nodes: Floats, count: int, n: int, moments: Floats) -> None:
    """Turn the first n columns of `moments` into wᵢ = ∫₀¹ exp(−zu) Wᵢ(u) du, in place (Mou, equation 14b).

    Wᵢ are the Lagrange polynomials on nodes[:count, k] (equation 5b). The weights solve the Vandermonde system
    Σᵢ wᵢ uᵢᵖ = momentₚ, here by the Björck–Pereyra recurrences. Tied nodes give infinities.
    """
    for j in range(count - 1):
        for i in range(count - 1, j, -1):
            row, above, node = moments[i], moments[i - 1], nodes[j]
            for k in range(n):
                row[k] -= node[k] * above[k]
    for j in range(count - 2, -1, -1):
        for i in range(j + 1, count):
            row, late, early = moments[i], nodes[i], nodes[i - j - 1]
            for k in range(n):
                row[k] /= late[k] - early[k]
        for i in range(j, count - 1):
            row, below = moments[i], moments[i + 1]
            for k in range(n):
                row[k] -= below[k]


@kernel
def step_gains(
    times: Floats, rewards: Floats, beta: float, amounts: bool, held: bool, decay: Floats, gain: Floats
) -> None:
    """For each step, set exp(−βΔ) and the discounted reward (Mou, equation 5a at order 2).

    An amount is spread evenly over the step. A rate is held, or else varies linearly.
    """
    z, moments = np.empty(TILE), np.empty((2, TILE))
    flat, rising = moments[0], moments[1]
    for start in range(0, len(times) - 1, TILE):
        n = min(TILE, len(times) - 1 - start)
        before, after = times[start:], times[start + 1 :]
        for k in range(n):
            z[k] = beta * (after[k] - before[k])
            z[k] = z[k] if z[k] > 0.0 else 0.0  # The clock may restart between episodes.
        power_moments(z[:n], 2, moments, decay[start:])
        here, there, out = rewards[start:], rewards[start + (not held) :], gain[start:]
        if amounts:
            for k in range(n):
                out[k] = here[k] * flat[k]
        else:
            for k in range(n):
                out[k] = (after[k] - before[k]) * (here[k] * flat[k] + (there[k] - here[k]) * rising[k])


@kernel
def window_gains(times: Floats, rewards: Floats, beta: float, order: int, gain: Floats, swing: Floats) -> None:
    """For each window of `order` rows, set gain = η Σ κᵢRᵢ = Σ wᵢRᵢ (Mou, equation 14a) and swing = Σ|wᵢ| / Σ wᵢ.

    The swing is 1 where all weights are positive, and bounds how much they amplify noise in the rewards.
    """
    z, length, decay, size = np.empty(TILE), np.empty(TILE), np.empty(TILE), np.empty(TILE)
    nodes, weights = np.empty((order, TILE)), np.empty((order, TILE))
    for start in range(0, len(times) - order + 1, TILE):
        n = min(TILE, len(times) - order + 1 - start)
        first, last = times[start:], times[start + order - 1 :]
        out, spread = gain[start:], swing[start:]
        for k in range(n):
            length[k] = last[k] - first[k]
            z[k] = beta * length[k] if length[k] > 0.0 else 0.0
        for i in range(order):
            node, time = nodes[i], times[start + i :]
            for k in range(n):
                node[k] = (time[k] - first[k]) / length[k]
        power_moments(z[:n], order, weights, decay)
        for k in range(n):
            size[k] = 1.0 / weights[0, k]
        lagrange_weights(nodes, order, n, weights)
        for k in range(n):
            out[k] = 0.0
            spread[k] = 0.0
        for i in range(order):
            weight, reward = weights[i], rewards[start + i :]
            for k in range(n):
                out[k] += weight[k] * reward[k] * length[k]
            for k in range(n):
                spread[k] += abs(weight[k]) * size[k]
