"""What the outputs of actors and critics mean, in NumPy or JAX.

States x are standardised, (n, d). Actions a lie in [−1, 1], (n, k).
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from driftwise.networks.dense import Network, forward

#: A Gaussian actor's deviation lies between 0.0025, which is next to no noise, and e, which reaches both limits.
#: A saved actor's outputs mean something else if these three numbers change.
_LEAST_LOG_DEVIATION, _MOST_LOG_DEVIATION = -6.0, 1.0
#: With this offset, a new actor, whose outputs are near zero, has a deviation of 0.41.
_DEVIATION_OFFSET = 0.5


def critic_values(critics: Sequence[Network], x: Any, a: Any, normalised: bool) -> list[Any]:
    """Q(x, a) by each critic, (n,)."""
    both = x.__array_namespace__().concat([x, a], axis=-1)
    return [forward(critic, both, normalised)[..., 0] for critic in critics]


def least_value(critics: Sequence[Network], x: Any, a: Any, normalised: bool) -> Any:
    """Q(x, a) by the most cautious critic, (n,)."""
    return reduce(x.__array_namespace__().minimum, critic_values(critics, x, a, normalised))


def best_action(actor: Network, x: Any, k: int) -> Any:
    """The deterministic action: tanh of the first k outputs. A Gaussian actor has k more, for its deviations."""
    return x.__array_namespace__().tanh(forward(actor, x)[..., :k])


def drawn_action(actor: Network, x: Any, noise: Any) -> tuple[Any, Any]:
    """tanh of a Gaussian, from standard normal `noise` (n, k); and the logarithm of its density, (n,)."""
    xp, k = x.__array_namespace__(), noise.shape[-1]
    outputs = forward(actor, x)
    share = (xp.tanh(outputs[..., k:] + _DEVIATION_OFFSET) + 1) / 2
    log_deviation = _LEAST_LOG_DEVIATION + (_MOST_LOG_DEVIATION - _LEAST_LOG_DEVIATION) * share
    raw = outputs[..., :k] + xp.exp(log_deviation) * noise
    size = xp.abs(raw)
    log_slope = 2 * (math.log(2) - size - xp.log1p(xp.exp(-2 * size)))  # log tanh′(raw), without underflow
    return xp.tanh(raw), xp.sum(-noise * noise / 2 - math.log(2 * math.pi) / 2 - log_deviation - log_slope, axis=-1)


def in_range(a: Any, limits: Any) -> Any:
    """Actions in the environment's own range, which is (2, k)."""
    low, high = limits[0], limits[1]
    return np.minimum(low + (a + 1) * ((high - low) / 2), high)
