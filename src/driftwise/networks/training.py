"""Gradient steps in JAX. A tree is any nesting of lists and tuples with arrays at its leaves, such as a network."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax


def new_optimiser(weights: Any) -> Any:
    """Adam's first state for a tree of weights. It is made in NumPy, since JAX would compile each array of zeros."""
    shapes = jax.eval_shape(optax.adam(1.0).init, weights)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def descend(loss: Callable[[Any], Any], weights: Any, optimiser: Any, learning_rate: float) -> tuple[Any, Any]:
    """The weights and the optimiser's state after one step of Adam down `loss(weights)`."""
    change, optimiser = optax.adam(learning_rate).update(jax.grad(loss)(weights), optimiser)
    return optax.apply_updates(weights, change), optimiser


def on_host(tree: Any) -> Any:
    """The tree in NumPy. This waits for the steps that make it."""
    return jax.tree.map(np.asarray, tree)


def as_arrays(tree: Any) -> list[Any]:
    """The leaves in NumPy, in a fixed order."""
    return on_host(jax.tree.leaves(tree))


def from_arrays(arrays: list[Any], like: Any) -> Any:
    """The inverse of `as_arrays`, for a tree with the structure and shapes of `like`."""
    if [(array.shape, array.dtype) for array in arrays] != [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(like)]:
        raise ValueError("its networks have other shapes")
    return jax.device_put(jax.tree.unflatten(jax.tree.structure(like), arrays))
