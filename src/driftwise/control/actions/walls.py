"""Keeping the best action from pushing into a wall."""

from collections.abc import Callable

import numpy as np

from driftwise.control.actions.base import ActionSet, Rate
from driftwise.control.problem import NEGLIGIBLE
from driftwise.core.arrays import Floats

#: The penalty is exact once it outweighs what a push can earn. It is this many times the estimate of that;
#: half or twice as much moves values by under 1e-6.
_PENALTY = 100
#: Trial actions stay this share of their range inside its limits, where a reward such as log(a) is still moderate.
INSET = 0.02


def wall_normals(x: Floats, walls: Floats, state_range: Floats) -> Floats:
    """(n, d): +1 where a state is at its upper wall, −1 at its lower one, and 0 elsewhere."""
    margin = NEGLIGIBLE * np.ptp(state_range, axis=0)
    return (x >= walls[1] - margin) * 1.0 - (x <= walls[0] + margin)


def penalised(rate_and_drift: Callable[[Floats], tuple[Floats, Floats]], normals: Floats, actions: ActionSet) -> Rate:
    """The rate (c, n), less a penalty on any drift (c, n, d) along the `normals` (n, d)."""
    if not normals.any():
        return lambda a: rate_and_drift(a)[0]
    low, high = actions.limits
    unit = np.eye(low.shape[1])
    corners = np.vstack([unit, 1 - unit, np.full(len(unit), 0.5)]).clip(INSET, 1 - INSET)[:, None]
    rates, drifts = rate_and_drift(actions.nearest(low + corners * (high - low)))
    steering = np.ptp(drifts, axis=0)
    steering[steering <= NEGLIGIBLE * np.abs(drifts).max(axis=0)] = np.inf  # No action can help it, so none is charged.
    price = _PENALTY * (np.ptp(rates, axis=0)[:, None] + 1e-12) / steering

    def rate(a: Floats) -> Floats:
        rates, drifts = rate_and_drift(a)
        return rates - np.einsum("cni,ni->cn", np.maximum(drifts * normals, 0), price)

    return rate
