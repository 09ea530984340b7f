"""The advantage rate of a fitted value: from the logged actions, or from a known model of what they do."""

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
from driftwise.effects.action_effects import HESSIAN_STEP, ActionEffects
from driftwise.logs.domain import Domain
from driftwise.logs.support import Support
from driftwise.maths.generator import advantage_rate, diffusion_matrix, generator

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
        return self.effects.rate(x, a)

    def pack(self) -> dict[str, Any] | str:
        return self.effects if isinstance(self.effects, str) else self.effects.pack()

    @classmethod
    def unpack(cls, content: dict[str, Any] | str, value: EstimatedFunction, support: Support) -> "LoggedAdvantage":
        effects = content if isinstance(content, str) else ActionEffects.unpack(content, value, support)
        return cls(lambda: effects)


def known_advantage(
    value: EstimatedFunction,
    domain: Domain,
    x: Floats,
    a: Any,
    policy: Callable[..., Any],
    drift: Model,
    reward: Model,
    volatility: Model,
) -> Floats:
    """q(x, a), shape (n,). Without a `drift`, the action adds to the drift, as in Mou's equation 13."""
    a = real_array(a, "a")
    x, a = paired(x, points(a, a.shape[1] if a.ndim == 2 else 1 if len(x) > 1 or x.shape[1] == 1 else a.size, "a"))
    (n, d), k = x.shape, a.shape[1]
    if drift is None and k != d:
        raise ValueError(f"give drift=: an action with {k} column(s) cannot simply add to the drift of {d} state(s)")
    draws = checked("policy", policy, [(n, -1, k)], x)
    gradient = value.gradient(x)
    hessian = None if volatility is None else value.hessian(x, HESSIAN_STEP * domain.spread)

    def rate(action: Floats) -> Floats:
        velocity = action if drift is None else checked("drift", drift, [(n, d)], x, action)
        noise = 0 * x if volatility is None else checked("volatility", volatility, [(n, d), (n, d, -1)], x, action)
        earned = 0 if reward is None else checked("reward", reward, [(n,)], x, action)
        return earned + generator(velocity, diffusion_matrix(noise), gradient, hessian)

    return advantage_rate(rate(a), np.array([rate(action) for action in draws.transpose(1, 0, 2)]))
