"""The gradient steps of both algorithms, many to a compiled call."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from driftwise.agents.networks import Network, best_action, critic_values, drawn_action, least_value, new_network
from driftwise.agents.settings import CTSAC, CTTD3, Settings
from driftwise.agents.targets import Batch


class Policy(NamedTuple):
    actor: Network
    log_temperature: Any


class State(NamedTuple):
    """Everything that gradient steps change."""

    policy: Policy
    critics: list[Network]
    target_critics: list[Network]
    policy_optimiser: Any
    critic_optimiser: Any
    average_policy: Policy
    average_critics: list[Network]


def first_state(settings: Settings, states: int, actions: int, count: int, rng: np.random.Generator) -> State:
    """Fresh networks, with `count` critics."""
    soft = isinstance(settings, CTSAC)
    actor = new_network((states, *settings.hidden, 2 * actions if soft else actions), rng)
    policy = Policy(actor, np.log(np.float32(settings.temperature if isinstance(settings, CTSAC) else 1)))
    critics = [new_network((states + actions, *settings.hidden, 1), rng) for _ in range(count)]
    shapes = jax.eval_shape(lambda: [optax.adam(1.0).init(part) for part in (policy, critics)])
    optimisers = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    return jax.device_put(State(policy, critics, critics, optimisers[0], optimisers[1], policy, critics))


def on_host(tree: Any) -> Any:
    """NumPy copies of some of the state, once the steps that make it have run."""
    return jax.tree.map(np.asarray, tree)


def as_arrays(state: State) -> list[Any]:
    return on_host(jax.tree.leaves(state))


def from_arrays(arrays: list[Any], like: State) -> State:
    if [(array.shape, array.dtype) for array in arrays] != [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(like)]:
        raise ValueError("its networks have other shapes")
    return jax.device_put(jax.tree.unflatten(jax.tree.structure(like), arrays))


@lru_cache(maxsize=8)
def compiled(settings: Settings) -> Callable[[State, Batch, Any, Any, Any], State]:
    """A function that makes one update of the critics for each batch, and one of the actor for each group of them.

    It takes the state; batches and normal noise with leading axes (groups, actor_delay); the factor by which the
    networks' unit of value has shrunk since the last call; and how far to move the averaged networks.
    """
    adam = optax.adam(settings.learning_rate)

    def descend(loss: Callable[[Any], Any], weights: Any, memory: Any) -> tuple[Any, Any]:
        change, memory = adam.update(jax.grad(loss)(weights), memory)
        return optax.apply_updates(weights, change), memory

    def q(critics: list[Network], x: Any, a: Any) -> Any:
        return least_value(critics, x, a, settings.normalised)

    def train_critics(policy: Policy, carry: tuple[Any, Any, Any], batch: Batch, noise: Any) -> tuple[Any, Any, Any]:
        critics, targets, memory = carry

        # Every state of a transition gets the same noise, so that most of it cancels in their differences.
        def value(x: Any) -> Any:
            if isinstance(settings, CTTD3):
                a = best_action(policy.actor, x, noise.shape[-1]) + settings.smoothing * noise.clip(-2.5, 2.5)
                return q(targets, x, a.clip(-1, 1))
            a, log_density = drawn_action(policy.actor, x, noise)
            return q(targets, x, a) - jnp.exp(policy.log_temperature) * log_density

        goal, weight = _checked(settings.target_function(batch, value), len(noise))
        weight = weight / weight.mean() if settings.weighted else 1.0

        def loss(critics: list[Network]) -> Any:
            values = critic_values(critics, batch.states, batch.actions, settings.normalised)
            return sum(jnp.mean(weight * (one - goal) ** 2) for one in values)

        critics, memory = descend(loss, critics, memory)
        return critics, optax.incremental_update(critics, targets, settings.target_rate), memory

    def policy_loss(policy: Policy, critics: list[Network], x: Any, noise: Any) -> Any:
        if not isinstance(settings, CTSAC):
            return -q(critics, x, best_action(policy.actor, x, noise.shape[-1])).mean()
        a, log_density = drawn_action(policy.actor, x, noise)
        surplus = jax.lax.stop_gradient(-log_density.mean() - settings.entropy * noise.shape[-1])
        temperature = jax.lax.stop_gradient(jnp.exp(policy.log_temperature))
        return jnp.mean(temperature * log_density - q(critics, x, a)) + policy.log_temperature * surplus

    def group(state: State, inputs: tuple[Batch, Any]) -> tuple[State, None]:
        carry = state.critics, state.target_critics, state.critic_optimiser
        carry, _ = jax.lax.scan(lambda carry, one: (train_critics(state.policy, carry, *one), None), carry, inputs)
        x, noise = inputs[0].states[0], inputs[1][-1]
        policy, memory = descend(lambda p: policy_loss(p, carry[0], x, noise), state.policy, state.policy_optimiser)
        return State(policy, carry[0], carry[1], memory, carry[2], state.average_policy, state.average_critics), None

    def learn(state: State, batches: Batch, noise: Any, factor: Any, averaging: Any) -> State:
        state = state._replace(
            critics=_rescaled(state.critics, factor), target_critics=_rescaled(state.target_critics, factor)
        )
        state, _ = jax.lax.scan(group, state, (batches, noise))
        old = state.average_policy, _rescaled(state.average_critics, factor)
        policy, critics = optax.incremental_update((state.policy, state.critics), old, averaging)
        return state._replace(average_policy=policy, average_critics=critics)

    return jax.jit(learn)


def _rescaled(critics: list[Network], factor: Any) -> list[Network]:
    """The same critics in another unit of value (PopArt)."""
    return [[*critic[:-1], [factor * part for part in critic[-1]]] for critic in critics]


def _checked(result: Any, rows: int) -> tuple[Any, Any]:
    if not (isinstance(result, tuple) and [jnp.shape(part) for part in result] == [(rows,), (rows,)]):
        raise ValueError("a target function must return two arrays of shape (n,): the targets and their weights")
    return result
