"""The advantage rate (Mou's Proposition 1), for rewards and noise that may also depend on the action:

q(x, a) = h(x, a) − E_π h(x, ·),    h = r + drift·∇V + ½ Tr(Λ∇²V)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from driftwise.bases.estimated import EstimatedFunction
from driftwise.core.arguments import paired, points, real_array
from driftwise.core.arrays import Floats
from driftwise.core.user_functions import checked
from driftwise.core.warnings import warn
from driftwise.effects.action_effects import CURVATURE_STEP, ActionEffects
from driftwise.logs.domain import Domain
from driftwise.logs.support import Support

Model = Callable[..., Any] | None


@dataclass(frozen=True)
class LoggedAdvantage:
    """The advantage that a log's own actions reveal, learned on first use. Text in its place says why there is none."""

    learn: Callable[[], ActionEffects | str]

    @cached_property
    def effects(self) -> ActionEffects | str:
        return self.learn()

    def __call__(self, x: Floats, a: Any) -> Floats:
        if isinstance(self.effects, str):
            raise ValueError(self.effects)
        x, a = paired(x, points(a, len(self.effects.actions.domain.names), "a"))
        message = self.effects.actions.extrapolation(a, "actions")
        if message:
            warn(message, depth=2)
        return self.effects(x, a)

    def pack(self) -> dict[str, Any] | str:
        return self.effects if isinstance(self.effects, str) else self.effects.pack()

    @classmethod
    def unpack(cls, content: dict[str, Any] | str, surface: EstimatedFunction, support: Support) -> "LoggedAdvantage":
        effects = content if isinstance(content, str) else ActionEffects.unpack(content, surface, support)
        return cls(lambda: effects)


def known_advantage(
    surface: EstimatedFunction,
    domain: Domain,
    x: Floats,
    a: Any,
    policy: Callable[..., Any],
    drift: Model,
    reward: Model,
    volatility: Model,
) -> Floats:
    """The advantage under a model of how the action acts."""
    a = real_array(a, "a")
    x, a = paired(x, points(a, a.shape[1] if a.ndim == 2 else 1 if len(x) > 1 or x.shape[1] == 1 else a.size, "a"))
    (n, d), k = x.shape, a.shape[1]
    if drift is None and k != d:
        raise ValueError(f"give drift=: an action with {k} column(s) cannot simply add to the drift of {d} state(s)")
    draws = checked("policy", policy, [(n, -1, k)], x)
    gradient = surface.gradient(x)
    if volatility is not None:
        hessian = np.stack([surface.curvature(x, i, CURVATURE_STEP * domain.spread[i]) for i in range(d)], axis=1)

    def rate(action: Floats) -> Floats:
        total = np.sum(gradient * (action if drift is None else checked("drift", drift, [(n, d)], x, action)), axis=1)
        if reward is not None:
            total += checked("reward", reward, [(n,)], x, action)
        if volatility is not None:
            noise = checked("volatility", volatility, [(n, d), (n, d, -1)], x, action)
            noise = noise if noise.ndim == 3 else noise[:, :, None] * np.eye(d)
            total += np.einsum("kiw,kij,kjw->k", noise, hessian, noise) / 2
        return total

    return rate(a) - np.mean([rate(action) for action in draws.transpose(1, 0, 2)], axis=0)
