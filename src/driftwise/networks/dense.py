"""Fully connected networks, written once for JAX, which trains them, and for NumPy, which runs them."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

#: For each layer: its weights, (inputs, outputs), and its biases, (outputs,).
Network = Sequence[Sequence[Any]]

#: The last layer's first weights are shrunk by this, so that outputs start near zero.
_LAST_LAYER_GAIN = 0.1
#: Added to a layer's mean square, so that a layer of zeros can be normalised.
_EPSILON = 1e-6


def new_network(sizes: Sequence[int], rng: np.random.Generator) -> Network:
    """Weights and biases uniform on ±1/√inputs. `sizes` runs from the input's width to the output's."""
    layers = []
    for depth, (inputs, outputs) in enumerate(pairwise(sizes), 2):
        bound = (_LAST_LAYER_GAIN if depth == len(sizes) else 1) / math.sqrt(inputs)
        layers.append([rng.uniform(-bound, bound, shape).astype(np.float32) for shape in ((inputs, outputs), outputs)])
    return layers


def forward(network: Network, x: Any, normalised: bool = False) -> Any:
    """(..., inputs) to (..., outputs): ReLU layers, with RMS normalisation if asked, and then a linear one."""
    xp = x.__array_namespace__()
    for weights, biases in network[:-1]:
        x = x @ weights + biases
        if normalised:
            x = x * (xp.mean(x * x, axis=-1, keepdims=True) + _EPSILON) ** -0.5
        x = xp.maximum(x, 0)
    weights, biases = network[-1]
    return x @ weights + biases


def rescaled(network: Network, factor: Any) -> Network:
    """The network whose outputs are `factor` times this one's."""
    return [*network[:-1], [factor * part for part in network[-1]]]
