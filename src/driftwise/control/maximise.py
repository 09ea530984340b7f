"""The best action in a box, for many states at once, from evaluations of the rate alone."""

from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np

from driftwise.core.arrays import Floats

#: From actions (c, n, k) to rates (c, n).
Rate = Callable[[Floats], Floats]

_GRID = {1: 17, 2: 7, 3: 3}


def best_action(rate: Rate, limits: Floats, start: Floats | None = None, rounds: int = 9) -> tuple[Floats, Floats]:
    """The maximiser (n, k) within `limits` (2, n, k), and the maximum (n,).

    A coarse grid finds the right hill. Each round then fits a quadratic around the best point so far, tries
    its peak, and tightens. That is exact at once for a quadratic rate, and closes in on a kink.
    """
    low, width = limits[0], limits[1] - limits[0]
    n, k = low.shape
    rows, side = np.arange(n), _GRID.get(k, 1)

    def unit_rate(units: Floats) -> Floats:
        return rate(low + units * width)

    grid = np.indices((side,) * k).reshape(k, -1).T / (side - 1) if side > 1 else np.full((1, k), 0.5)
    tried = np.broadcast_to(grid[:, None], (len(grid), n, k))
    if start is not None:
        tried = np.concatenate([((start - low) / np.maximum(width, 1e-300)).clip(0, 1)[None], tried])
    rates = unit_rate(tried)
    size = np.ptp(rates, axis=0)
    best, top = tried[rates.argmax(axis=0), rows], rates.max(axis=0)
    step = np.full((n, 1), 0.5 / max(side - 1, 2))
    for _ in range(rounds * (1 + (k > 1))):
        tried, rates, slope, bend = local_quadratic(unit_rate, best, step)
        move = _peak(slope, bend, -tried[0], 1 - tried[0])
        peak = (tried[0] + move).clip(0, 1)
        reached = unit_rate(peak[None])[0]
        promised = rates[0] + np.einsum("ni,ni->n", move, slope + 0.5 * np.einsum("nij,nj->ni", bend, move))
        size = np.maximum(size, np.ptp(rates, axis=0))
        slack = 1e-9 * size + 1e-14 * np.abs(top)
        settled = (np.abs(reached - promised) <= slack) & (reached >= top - slack)
        tried, rates = np.concatenate([[peak, best], tried]), np.concatenate([[reached, top], rates])
        chosen, top = tried[rates.argmax(axis=0), rows], rates.max(axis=0)
        moved = np.abs(chosen - best).max(axis=1, keepdims=True)
        best, step = chosen, np.clip(0.7 * moved, 0.3 * step, step)
        if settled.all():
            break
    return low + best * width, top


def local_quadratic(rate: Rate, at: Floats, step: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Points around `at` in the unit box, the rates there, and the gradient and Hessian at the first point."""
    k = at.shape[1]
    offsets, (first, second) = _offsets(k)
    points = at.clip(step, 1 - step) + offsets[:, None] * step
    rates = rate(points)
    up, down = (rates[1 : k + 1] - rates[0]).T, (rates[k + 1 : 2 * k + 1] - rates[0]).T
    bend = (up + down)[:, :, None] * np.eye(k)
    bend[:, first, second] = bend[:, second, first] = (rates[2 * k + 1 :] - rates[0]).T - up[:, first] - up[:, second]
    return points, rates, (up - down) / (2 * step), bend / step[:, :, None] ** 2


@cache
def _offsets(k: int) -> tuple[Floats, np.ndarray]:
    unit, pairs = np.eye(k), np.array(list(combinations(range(k), 2)), int).reshape(-1, 2).T
    return np.vstack([np.zeros(k), unit, -unit, unit[pairs[0]] + unit[pairs[1]]]), pairs


def _peak(slope: Floats, bend: Floats, low: Floats, high: Floats) -> Floats:
    """The step within limits that maximises a quadratic: Newton's, then improved one column at a time."""
    k = slope.shape[1]
    floor = 1e-9 * (np.abs(slope).max(axis=1) + np.abs(bend).max(axis=(1, 2))) + 1e-150
    move = np.zeros_like(slope)
    if k > 1:
        sizes, directions = np.linalg.eigh(-bend)
        along = np.einsum("nij,ni->nj", directions, slope) / np.maximum(sizes, floor[:, None])
        move = np.einsum("nij,nj->ni", directions, along).clip(low, high)
    for _ in range(12 if k > 1 and ((move == low) | (move == high)).any() else 1):
        for i in range(k):
            pull = slope[:, i] + np.einsum("nj,nj->n", bend[:, i], move)
            move[:, i] = (move[:, i] + pull / np.maximum(-bend[:, i, i], floor)).clip(low[:, i], high[:, i])
    return move
