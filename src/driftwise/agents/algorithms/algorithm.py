"""What an algorithm supplies: how to explore, the value of a state, and the actor's loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from driftwise.agents.settings import Settings
from driftwise.agents.targets import Batch
from driftwise.networks.dense import Network

#: Q(x, a) = V + h·q, (n,), for states (n, d) and actions (n, k).
Critic = Callable[[Any, Any], Any]


class Policy(NamedTuple):
    """What the actor's loss trains."""

    actor: Network
    log_temperature: Any  #: log α, which an algorithm without entropy leaves alone


class Algorithm(Settings, ABC):
    """A frozen dataclass with a `name`, any settings of its own, and three pure methods.

    States are standardised, (n, d). Actions lie in [−1, 1], and `noise` is standard normal, both (n, k). `explore`
    gets NumPy arrays, and the others JAX's. The trained agent acts with `actor_critic.best_action`.
    """

    #: The actor's outputs for each action: 1 for a deterministic actor, and 2 for a Gaussian one.
    outputs_per_action = 1

    @property
    def first_temperature(self) -> float | None:
        """α at the start, or None if the value includes no entropy."""
        return None

    @abstractmethod
    def explore(self, actor: Network, x: Any, noise: Any) -> Any:
        """The actions to try, (n, k)."""

    @abstractmethod
    def value(self, policy: Policy, critic: Critic, x: Any, noise: Any) -> Any:
        """S(x), from which the critics' target bootstraps, (n,)."""

    @abstractmethod
    def policy_loss(self, policy: Policy, critic: Critic, batch: Batch, noise: Any) -> Any:
        """The number that a step of `policy` should lower."""
