"""The networks, written once for JAX, which trains them, and NumPy, which acts with them.

A network is a list of (weights, biases). States are standardised, and actions lie in [−1, 1].
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

Network = Sequence[Sequence[Any]]

_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD = -6.0, 1.0


def new_network(sizes: Sequence[int], rng: np.random.Generator) -> Network:
    """Uniform weights that shrink with the number of inputs, and outputs that start near zero."""
    layers = []
    for place, (inputs, outputs) in enumerate(pairwise(sizes), 2):
        reach = (0.1 if place == len(sizes) else 1) / math.sqrt(inputs)
        layers.append([rng.uniform(-reach, reach, shape).astype(np.float32) for shape in ((inputs, outputs), outputs)])
    return layers


def forward(network: Network, x: Any, normalised: bool = False) -> Any:
    """ReLU layers, each perhaps scaled to a mean square of one first, and then a linear one."""
    xp = x.__array_namespace__()
    for weights, biases in network[:-1]:
        x = x @ weights + biases
        if normalised:
            x = x * (xp.mean(x * x, axis=-1, keepdims=True) + 1e-6) ** -0.5
        x = xp.maximum(x, 0)
    weights, biases = network[-1]
    return x @ weights + biases


def critic_values(critics: Sequence[Network], x: Any, a: Any, normalised: bool) -> list[Any]:
    """Q(x, a) by each critic, (n,)."""
    both = x.__array_namespace__().concat([x, a], axis=-1)
    return [forward(critic, both, normalised)[..., 0] for critic in critics]


def least_value(critics: Sequence[Network], x: Any, a: Any, normalised: bool) -> Any:
    """Q(x, a) by the most cautious critic."""
    return reduce(x.__array_namespace__().minimum, critic_values(critics, x, a, normalised))


def best_action(actor: Network, x: Any, width: int) -> Any:
    """The deterministic action. A stochastic actor has `width` more outputs, for its spreads."""
    return x.__array_namespace__().tanh(forward(actor, x)[..., :width])


def drawn_action(actor: Network, x: Any, noise: Any) -> tuple[Any, Any]:
    """A squashed Gaussian action from standard normal `noise` (n, k), and the logarithm of its density."""
    xp, width = x.__array_namespace__(), noise.shape[-1]
    outputs = forward(actor, x)
    share = (xp.tanh(outputs[..., width:] + 0.5) + 1) / 2
    log_spread = _LEAST_LOG_SPREAD + (_MOST_LOG_SPREAD - _LEAST_LOG_SPREAD) * share
    raw = outputs[..., :width] + xp.exp(log_spread) * noise
    size = xp.abs(raw)
    log_slope = 2 * (math.log(2) - size - xp.log1p(xp.exp(-2 * size)))
    return xp.tanh(raw), xp.sum(-noise * noise / 2 - math.log(2 * math.pi) / 2 - log_spread - log_slope, axis=-1)
