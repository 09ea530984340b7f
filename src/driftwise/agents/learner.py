"""The gradient steps of any algorithm, many to a compiled call."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from driftwise.agents.actor_critic import critic_values, least_value
from driftwise.agents.algorithms.algorithm import Algorithm, Policy
from driftwise.agents.targets import Batch
from driftwise.networks.dense import Network, new_network, rescaled
from driftwise.networks.training import descend, new_optimiser


class State(NamedTuple):
    """Everything that gradient steps change. Checkpoints hold its arrays in this order."""

    policy: Policy
    critics: list[Network]
    target_critics: list[Network]
    policy_optimiser: Any
    critic_optimiser: Any
    average_policy: Policy
    average_critics: list[Network]


def first_state(algorithm: Algorithm, d: int, k: int, count: int, rng: np.random.Generator) -> State:
    """Fresh networks for d states and k actions, with `count` critics."""
    actor = new_network((d, *algorithm.hidden, algorithm.outputs_per_action * k), rng)
    policy = Policy(actor, np.log(np.float32(algorithm.first_temperature or 1)))
    critics = [new_network((d + k, *algorithm.hidden, 1), rng) for _ in range(count)]
    optimisers = new_optimiser(policy), new_optimiser(critics)
    return jax.device_put(State(policy, critics, critics, *optimisers, policy, critics))


@lru_cache(maxsize=8)
def compiled(algorithm: Algorithm) -> Callable[[State, Batch, Any, Any, Any], State]:
    """`_learn` for one algorithm. A later run with equal settings need not compile it again."""
    return jax.jit(partial(_learn, algorithm))


def _learn(algorithm: Algorithm, state: State, batches: Batch, noise: Any, factor: Any, averaging: Any) -> State:
    """The state after an update of the critics for each batch, and one of the policy for each group of batches.

    `batches` and `noise` have leading axes (groups, actor_delay). The unit of value has shrunk by `factor` since the
    last call, so the critics are first rescaled to mean what they did (PopArt). The averaged networks move a share
    `averaging` of the way to the new ones.
    """
    critics, targets, averages = (
        [rescaled(critic, factor) for critic in group]
        for group in (state.critics, state.target_critics, state.average_critics)
    )
    state = state._replace(critics=critics, target_critics=targets)
    state = _fold(partial(_update_group, algorithm), state, batches, noise)
    policy, critics = optax.incremental_update(
        (state.policy, state.critics), (state.average_policy, averages), averaging
    )
    return state._replace(average_policy=policy, average_critics=critics)


def _fold(update: Callable[[State, Batch, Any], State], state: State, batches: Batch, noise: Any) -> State:
    """Apply `update` for each entry along the first axis, in a compiled loop."""
    return jax.lax.scan(lambda state, inputs: (update(state, *inputs), None), state, (batches, noise))[0]


def _update_group(algorithm: Algorithm, state: State, batches: Batch, noise: Any) -> State:
    """Update the critics on each batch, and then the policy on the first."""
    state = _fold(partial(_update_critics, algorithm), state, batches, noise)
    critic = partial(least_value, state.critics, normalised=algorithm.normalised)
    batch = jax.tree.map(lambda array: array[0], batches)

    def loss(policy: Policy) -> Any:
        return algorithm.policy_loss(policy, critic, batch, noise[-1])

    policy, optimiser = descend(loss, state.policy, state.policy_optimiser, algorithm.learning_rate)
    return state._replace(policy=policy, policy_optimiser=optimiser)


def _update_critics(algorithm: Algorithm, state: State, batch: Batch, noise: Any) -> State:
    """One step down the weighted squared error from the target. The target critics follow."""
    target_critic = partial(least_value, state.target_critics, normalised=algorithm.normalised)
    # Every state of a transition gets the same noise, so that most of it cancels in their differences.
    result = algorithm.target_function(batch, lambda x: algorithm.value(state.policy, target_critic, x, noise))
    if not (isinstance(result, tuple) and [np.shape(part) for part in result] == [(len(noise),)] * 2):
        raise ValueError("a target function must return two arrays of shape (n,): the targets and their weights")
    target, weight = result
    weight = weight / weight.mean() if algorithm.weighted else 1.0

    def loss(critics: list[Network]) -> Any:
        values = critic_values(critics, batch.states, batch.actions, algorithm.normalised)
        return sum((weight * (value - target) ** 2).mean() for value in values)

    critics, optimiser = descend(loss, state.critics, state.critic_optimiser, algorithm.learning_rate)
    targets = optax.incremental_update(critics, state.target_critics, algorithm.target_rate)
    return state._replace(critics=critics, target_critics=targets, critic_optimiser=optimiser)
