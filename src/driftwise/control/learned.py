"""A control problem learned from a log whose actions vary, by regressing its reward, drift and noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from driftwise.control.dynamics import covariance_roots
from driftwise.control.problem import Diffusion
from driftwise.core.arrays import Floats
from driftwise.effects.action_effects import action_terms
from driftwise.effects.exploration import EXPLORE
from driftwise.effects.regression import Regression
from driftwise.logs.between.spacing import find_spacing
from driftwise.logs.between.windows import Rule
from driftwise.logs.summary import summarise
from driftwise.logs.support import Support, find_support
from driftwise.logs.trajectories import Trajectories

#: The share of the logged states left outside the range at each end, and of the actions outside the supported band.
_TAIL = 0.005
_SAMPLE_ROWS = 20_000
Model = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class LearnedDiffusion(Diffusion):
    """A model that holds only where the log has been, for actions within `band` of the logged policy's mean."""

    known_range: Floats
    policy: Regression
    band: Floats

    @property
    def outer_range(self) -> Floats:
        return self.known_range

    def action_limits(self, x: Floats) -> Floats:
        low, high = (self.policy(x, np.zeros((len(x), self.band.shape[1]))) + self.band[:, None]).clip(
            *self.action_range
        )
        return np.array([low, np.maximum(high, low + 1e-9 * np.ptp(self.action_range, axis=0))])


def learn_problems(data: Trajectories, beta: float) -> list[LearnedDiffusion]:
    """The problem that the whole log implies, and those from its two halves, whose difference shows the noise."""
    rule, states, actions, blank = _prepared(data, beta)
    assert data.actions is not None
    rows, amounts = data.sample_rows(_SAMPLE_ROWS), data.reward_kind == "amount"
    rows = rows[~np.isnan(data.actions[rows]).any(axis=1)]
    x, a = data.states[rows].astype(float), data.actions[rows].astype(float)
    without_actions = replace(blank, products=blank.products[blank.products[:, 0] == 0])
    policy = without_actions.fitted(data, rule, lambda x, a, *_: a)[0]
    band = np.quantile(a - policy(x, a), [_TAIL, 1 - _TAIL], axis=0)

    steps = np.diff(data.times[np.minimum(rows[:, None] + [0, 1], len(data) - 1)]).astype(float)
    steps = steps[(steps > 0) & (steps < rule.spacing.gap.max())]
    delay = float(steps @ steps / steps.sum() / 2)

    def at_start(fit: Regression, drift: Regression) -> Model:
        """A mean over a step belongs to the state half-way through it."""
        return lambda x, a: fit(x - delay * drift(x, a), a)

    def shocks(x: Floats, a: Floats, move: Floats, step: Floats, _: Floats) -> Floats:
        shock = move - step * at_start(drifts[0], drifts[0])(x + move / 2, a)
        first, second = np.tril_indices(x.shape[1])
        return shock[:, first] * shock[:, second] / step

    rewards = blank.fitted(data, rule, lambda x, a, move, step, reward: reward / step if amounts else reward)
    drifts = blank.fitted(data, rule, lambda x, a, move, step, reward: move / step)
    limits: dict[str, Any] = {
        "state_range": states.quantiles(np.array([_TAIL, 1 - _TAIL])),
        "action_range": (actions.domain.low, actions.domain.high),
        "known_range": np.array([states.domain.low, states.domain.high]),
        "policy": policy,
        "band": band,
    }
    return [
        LearnedDiffusion(at_start(drift, drift), _root(noise), at_start(reward, drift) if amounts else reward, **limits)
        for reward, drift, noise in zip(rewards, drifts, blank.fitted(data, rule, shocks), strict=True)
    ]


def _prepared(data: Trajectories, beta: float) -> tuple[Rule, Support, Support, Regression]:
    """The rule for steps, the supports of the states and actions, and the terms to regress on."""
    if data.actions is None:
        raise ValueError("solving from a log needs its actions: give actions= (--action)")
    summary = summarise(data, beta)
    if summary.deaths:
        raise ValueError("solve cannot learn from a log where episodes end in terminal rows; state it as a Diffusion")
    if summary.has_lumps:
        raise ValueError("solve cannot learn from a log with lumps; give them as amounts (reward_kind='amount')")
    states = find_support(data, summary.domain)
    found = action_terms(data, beta, states, f"{EXPLORE}.")
    if isinstance(found, str):
        raise ValueError(found)
    actions, state_space, action_space = found
    for what, domain in (("a state", states.domain), ("an action", actions.domain)):
        if len(domain.informative()) < len(domain.names):
            raise ValueError(f"{what} is constant, or a linear combination of the others; leave it out to solve")
    blank = Regression.over(state_space, action_space, 4 if data.states.shape[1] <= 3 else 1)
    return Rule(beta, 2, find_spacing(data, summary, beta).unweighted()), states, actions, blank


def _root(fit: Regression) -> Model:
    """The volatility, from a fit of the lower triangle of its square."""

    def volatility(x: Floats, a: Floats) -> Floats:
        first, second = np.tril_indices(x.shape[1])
        if not fit.coefficients[:, first != second].any():
            return np.sqrt(fit(x, a)[:, first == second].clip(0))
        covariance = np.zeros((*x.shape, x.shape[1]))
        covariance[:, first, second] = fit(x, a)
        return covariance_roots(covariance)

    return volatility
