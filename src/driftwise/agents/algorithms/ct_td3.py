"""CT-TD3 (Nguyen 2026): a deterministic actor μ, trained as in TD3 on the critic Q = V + h·q."""

from dataclasses import dataclass
from typing import Any

from driftwise.agents.actor_critic import best_action
from driftwise.agents.algorithms.algorithm import Algorithm, Critic, Policy
from driftwise.agents.targets import Batch
from driftwise.networks.dense import Network

#: In deviations. TD3 cuts smoothing noise of deviation 0.2 at 0.5.
_NOISE_CLIP = 2.5


@dataclass(frozen=True, kw_only=True)
class CTTD3(Algorithm):
    """Continuous-time TD3. See `Settings` for the other arguments.

    Args:
        exploration: the standard deviation of the noise on each action, scaled to [−1, 1], while exploring.
        smoothing: that of the noise on the actions in the target, which is cut at 2.5 times this.
    """

    name = "ct-td3"

    critics: int | None = 2
    exploration: float = 0.3
    smoothing: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_amount("exploration", most=2)  # The width of [−1, 1].
        self._check_amount("smoothing", most=2, or_zero=True)

    def explore(self, actor: Network, x: Any, noise: Any) -> Any:
        return (best_action(actor, x, noise.shape[-1]) + self.exploration * noise).clip(-1, 1)

    def value(self, policy: Policy, critic: Critic, x: Any, noise: Any) -> Any:
        """Q(x, μ(x) + smoothing noise)."""
        a = best_action(policy.actor, x, noise.shape[-1]) + self.smoothing * noise.clip(-_NOISE_CLIP, _NOISE_CLIP)
        return critic(x, a.clip(-1, 1))

    def policy_loss(self, policy: Policy, critic: Critic, batch: Batch, noise: Any) -> Any:
        """−Q(x, μ(x))."""
        return -critic(batch.states, best_action(policy.actor, batch.states, noise.shape[-1])).mean()
