"""CT-SAC (Nguyen 2026): a Gaussian actor and a temperature, trained as in SAC on the critic Q = V + h·q."""

import math
from dataclasses import dataclass
from typing import Any, Self

from driftwise.agents.actor_critic import drawn_action
from driftwise.agents.algorithms.algorithm import Algorithm, Critic, Policy
from driftwise.agents.targets import Batch
from driftwise.networks.dense import Network


@dataclass(frozen=True, kw_only=True)
class CTSAC(Algorithm):
    """Continuous-time soft actor-critic. See `Settings` for the other arguments.

    Args:
        temperature: the starting weight of entropy, in typical rewards per reference step. It is then tuned.
        entropy: the entropy that it is tuned towards, for each action scaled to [−1, 1].
    """

    name = "ct-sac"
    outputs_per_action = 2

    temperature: float = 0.1
    entropy: float = -0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_amount("temperature", most=1e6)
        if not (isinstance(self.entropy, int | float) and -math.inf < self.entropy < math.log(2)):
            raise ValueError(f"entropy must be below log 2, that of a uniform action; got {self.entropy!r}")

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        return super().paper(**({"actor_delay": 1, "temperature": 1.0, "entropy": -1.0} | changes))

    @property
    def first_temperature(self) -> float:
        return self.temperature

    def explore(self, actor: Network, x: Any, noise: Any) -> Any:
        return drawn_action(actor, x, noise)[0]

    def value(self, policy: Policy, critic: Critic, x: Any, noise: Any) -> Any:
        """One draw of Q(x, a) − α log π(a|x)."""
        a, log_density = drawn_action(policy.actor, x, noise)
        return critic(x, a) - x.__array_namespace__().exp(policy.log_temperature) * log_density

    def policy_loss(self, policy: Policy, critic: Critic, batch: Batch, noise: Any) -> Any:
        """−S(x) for the actor, plus a term that lowers α while the entropy is above its aim."""
        from jax import lax, numpy  # Settings can be made without the agents extra.

        a, log_density = drawn_action(policy.actor, batch.states, noise)
        surplus = lax.stop_gradient(-log_density.mean() - self.entropy * noise.shape[-1])
        temperature = lax.stop_gradient(numpy.exp(policy.log_temperature))
        return (temperature * log_density - critic(batch.states, a)).mean() + policy.log_temperature * surplus
