"""The finite-horizon advantage rate, its Richardson correction, and the soft maximum (Nguyen 2026).

They run on numbers, or on NumPy or JAX arrays.
"""

import math
from typing import Any


def richardson_weights(near: Any, far: Any) -> tuple[Any, Any]:
    """Weights on f(near) and f(far) that give f′(0) exactly, for any quadratic f with f(0) = 0.

    With f(u) = u qᵘ and near = far / 2, that is Richardson's 2 q^(u/2) − qᵘ (Nguyen, section 3).
    """
    return far / (near * (far - near)), -near / (far * (far - near))


def horizon_weights(beta: float, lookahead: float, richardson: bool) -> list[tuple[float, float]]:
    """Pairs (t, w), the first with t = 0, such that q = r + Σ w · E V(Xₜ).

    Plain, with bias O(u) (Nguyen, section 2):   qᵘ = r + (exp(−βu) E V(Xᵤ) − V(x)) / u
    Richardson, with bias O(u²) (section 3):     2 q^(u/2) − qᵘ
    """
    u = lookahead
    later = list(zip((u / 2, u), richardson_weights(u / 2, u), strict=True)) if richardson else [(u, 1 / u)]
    return [(0.0, -sum(w for _, w in later)), *((t, w * math.exp(-beta * t)) for t, w in later)]


def soft_maximum(rates: Any, weights: Any, temperature: float) -> tuple[Any, Any]:
    """H = α log ∫ exp(q / α) da (Nguyen, section 4), from rates and quadrature weights (c, n).

    Returns H (n,), and the probability (c, n) that the policy ∝ exp(q / α) gives to each of the c actions.
    """
    xp = rates.__array_namespace__()
    top = xp.max(xp.where(weights > 0, rates, -math.inf), axis=0)
    terms = weights * xp.exp(xp.minimum(rates - top, 0.0) / temperature)
    total = xp.sum(terms, axis=0)
    return top + temperature * xp.log(total), terms / total


def step_discount(beta: float, start: float, length: float) -> float:
    """The mean of exp(−βt) over a step. With it, a reward rate of 1 is worth exactly 1/β on any clock.

    It is the weight of Mou's equation 14b for a reward that is held over the step, per unit of its length.
    """
    return -math.exp(-beta * start) * math.expm1(-beta * length) / (beta * length)
