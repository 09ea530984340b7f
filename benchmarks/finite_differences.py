"""Policy iteration on a grid in SciPy, given the best action as a formula in the gradient."""

from functools import reduce

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab, splu


def differences(count, h):
    """Backward, forward, central and second differences, each one-sided at the ends."""
    unit = np.eye(count)
    steps, second = np.diff(unit, axis=0) / h, np.diff(unit, 2, axis=0) / h**2
    parts = np.pad(steps, ((1, 0), (0, 0))), np.pad(steps, ((0, 1), (0, 0))), np.gradient(unit, h, axis=0, edge_order=2)
    return [sparse.csr_array(part) for part in (*parts, np.pad(second, ((1, 1), (0, 0)), "edge"))]


def on_grid(problem, beta, best_action, count, margin, upwind, direct):
    """Nodes and values, on `count` nodes a side over the range widened by `margin`."""
    d = problem.dimension
    axes = np.linspace(*problem.state_range * (1 + margin), count).T
    x = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, d)
    operators = [
        [
            reduce(sparse.kron, [sparse.eye_array(count**i), part, sparse.eye_array(count ** (d - 1 - i))]).tocsr()
            for part in differences(count, axis[1] - axis[0])
        ]
        for i, axis in enumerate(axes)
    ]
    value, action = np.zeros(len(x)), best_action(0 * x)
    variance = problem.volatilities(x, action)[0] ** 2
    fixed = beta * sparse.eye_array(len(x)) - sum(
        v / 2 * parts[3] for v, parts in zip(variance, operators, strict=True)
    )
    for _ in range(10):
        system = fixed
        for drift, (back, forward, central, _) in zip(problem.drifts(x, action).T, operators, strict=True):
            terms = [(drift.clip(max=0), back), (drift.clip(0), forward)] if upwind else [(drift, central)]
            system = system - sum(sparse.diags_array(speed) @ part for speed, part in terms)
        reward, old = problem.rewards(x, action), value
        value = (
            splu(system.tocsc()).solve(reward) if direct else bicgstab(system, reward, value, rtol=1e-5, maxiter=300)[0]
        )
        action = best_action(np.column_stack([parts[2] @ value for parts in operators])).clip(*problem.action_range)
        if np.abs(value - old).max() < 3e-3 * np.abs(value).max():
            break
    return x.reshape(*(count,) * d, d), value.reshape((count,) * d)


def solved(problem, beta, best_action, count, margin, upwind, direct, extrapolate):
    """The nodes inside the range and their values, perhaps extrapolated with a grid twice as fine."""
    x, value = on_grid(problem, beta, best_action, count, margin, upwind, direct)
    if extrapolate:
        fine = on_grid(problem, beta, best_action, 2 * count - 1, margin, upwind, direct)[1][
            (slice(None, None, 2),) * value.ndim
        ]
        value = fine + (fine - value) / (1 if upwind else 3)
    inside = (np.abs(x) <= problem.state_range[1] + 1e-9).all(axis=-1)
    return x[inside], value[inside]
