"""The finite-horizon advantage rate, its Richardson correction, and the soft maximum (Nguyen 2026)."""

import math
from typing import Any


def horizon_weights(beta: float, lookahead: float, richardson: bool) -> list[tuple[float, float]]:
    """Pairs (t, w), the first with t = 0, such that q = r + Σ w · E V(Xₜ).

    Plain, with bias O(u):         qᵘ = r + (exp(−βu) E V(Xᵤ) − V(x)) / u
    Richardson, with bias O(u²):   2 q^(u/2) − qᵘ
    """
    u, whole = lookahead, math.exp(-beta * lookahead)
    if richardson:
        return [(0.0, -3 / u), (u / 2, 4 * math.sqrt(whole) / u), (u, -whole / u)]
    return [(0.0, -1 / u), (u, whole / u)]


def soft_maximum(rates: Any, weights: Any, temperature: float) -> tuple[Any, Any]:
    """α log Σ w exp(q / α) along the first axis, and each term's share of the sum."""
    xp = rates.__array_namespace__()
    top = xp.max(xp.where(weights > 0, rates, -math.inf), axis=0)
    terms = weights * xp.exp(xp.minimum(rates - top, 0.0) / temperature)
    total = xp.sum(terms, axis=0)
    return top + temperature * xp.log(total), terms / total
