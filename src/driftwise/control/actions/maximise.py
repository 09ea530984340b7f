"""The maximiser in the unit box, for many states at once, from evaluations of the rate alone."""

from functools import cache
from itertools import combinations

import numpy as np

from driftwise.control.actions.base import Rate
from driftwise.core.arrays import Floats

#: Nodes a side in the coarse grid, by the number of actions: a few dozen in all. More actions start from the middle.
_GRID = {1: 17, 2: 7, 3: 3}
#: The next step is this share of the last move, but at least this share of the last step.
#: Faster or slower settings move values by 1e-4 at most.
_STEP_PER_MOVE, _FASTEST_SHRINK = 0.7, 0.3
#: They place a kink to 0.3⁹ = 2e-5 of a cell of the grid. Several actions get twice as many.
ROUNDS = 9
#: Differences in the rate below these shares of its variation and of its size are rounding.
_FLAT, _ROUNDING = 1e-9, 1e-14
#: Passes of coordinate ascent, where a limit binds and Newton's step alone will not do.
_PASSES = 12


def maximise(rate: Rate, shape: tuple[int, ...], start: Floats | None, rounds: int) -> Floats:
    """The maximiser, of `shape` (n, k).

    A coarse grid finds the right hill. Each round then fits a quadratic around the best point so far, tries
    its peak, and tightens. That is exact at once for a quadratic rate, and closes in on a kink.
    """
    n, k = shape
    rows, side = np.arange(n), _GRID.get(k, 1)
    grid = np.indices((side,) * k).reshape(k, -1).T / (side - 1) if side > 1 else np.full((1, k), 0.5)
    tried = np.broadcast_to(grid[:, None], (len(grid), n, k))
    if start is not None:
        tried = np.concatenate([start[None], tried])
    rates = rate(tried)
    size = np.ptp(rates, axis=0)
    best, top = tried[rates.argmax(axis=0), rows], rates.max(axis=0)
    step = np.full((n, 1), 0.5 / max(side - 1, 2))
    for _ in range(rounds * (1 + (k > 1))):
        tried, rates, gradient, hessian = local_quadratic(rate, best, step)
        move = _peak(gradient, hessian, -tried[0], 1 - tried[0])
        peak = (tried[0] + move).clip(0, 1)
        reached = rate(peak[None])[0]
        promised = rates[0] + np.einsum("ni,ni->n", move, gradient + 0.5 * np.einsum("nij,nj->ni", hessian, move))
        size = np.maximum(size, np.ptp(rates, axis=0))
        slack = _FLAT * size + _ROUNDING * np.abs(top)
        settled = (np.abs(reached - promised) <= slack) & (reached >= top - slack)
        tried, rates = np.concatenate([[peak, best], tried]), np.concatenate([[reached, top], rates])
        chosen, top = tried[rates.argmax(axis=0), rows], rates.max(axis=0)
        moved = np.abs(chosen - best).max(axis=1, keepdims=True)
        best, step = chosen, np.clip(_STEP_PER_MOVE * moved, _FASTEST_SHRINK * step, step)
        if settled.all():
            break
    return best


def local_quadratic(rate: Rate, at: Floats, step: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Points (c, n, k) around `at`, the rates there, and the gradient (n, k) and Hessian (n, k, k) at the first."""
    k = at.shape[1]
    offsets, (first, second) = _offsets(k)
    points = at.clip(step, 1 - step) + offsets[:, None] * step
    rates = rate(points)
    up, down = (rates[1 : k + 1] - rates[0]).T, (rates[k + 1 : 2 * k + 1] - rates[0]).T
    hessian = (up + down)[:, :, None] * np.eye(k)
    mixed = (rates[2 * k + 1 :] - rates[0]).T - up[:, first] - up[:, second]
    hessian[:, first, second] = hessian[:, second, first] = mixed
    return points, rates, (up - down) / (2 * step), hessian / step[:, :, None] ** 2


@cache
def _offsets(k: int) -> tuple[Floats, np.ndarray]:
    """The fewest points that fix a quadratic in k variables, and the pairs of columns that the last ones move."""
    unit, pairs = np.eye(k), np.array(list(combinations(range(k), 2)), int).reshape(-1, 2).T
    return np.vstack([np.zeros(k), unit, -unit, unit[pairs[0]] + unit[pairs[1]]]), pairs


def _peak(gradient: Floats, hessian: Floats, low: Floats, high: Floats) -> Floats:
    """The step within limits that maximises a quadratic: Newton's, then improved one column at a time."""
    k = gradient.shape[1]
    floor = _FLAT * (np.abs(gradient).max(axis=1) + np.abs(hessian).max(axis=(1, 2))) + 1e-150
    move = np.zeros_like(gradient)
    if k > 1:
        sizes, directions = np.linalg.eigh(-hessian)
        along = np.einsum("nij,ni->nj", directions, gradient) / np.maximum(sizes, floor[:, None])
        move = np.einsum("nij,nj->ni", directions, along).clip(low, high)
    for _ in range(_PASSES if k > 1 and ((move == low) | (move == high)).any() else 1):
        for i in range(k):
            pull = gradient[:, i] + np.einsum("nj,nj->n", hessian[:, i], move)
            move[:, i] = (move[:, i] + pull / np.maximum(-hessian[:, i, i], floor)).clip(low[:, i], high[:, i])
    return move
