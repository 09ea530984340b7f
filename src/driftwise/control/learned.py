"""A control problem learned from a log whose actions vary, by regressing its reward, drift and noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from driftwise.control.actions.box import Box
from driftwise.control.dynamics import covariance_roots
from driftwise.control.problem import NEGLIGIBLE, Diffusion
from driftwise.core.arrays import Floats, Ints
from driftwise.effects.exploration import EXPLORE
from driftwise.effects.regression import Regression
from driftwise.effects.terms import model_products, term_spaces
from driftwise.logs.between.spacing import find_spacing
from driftwise.logs.between.windows import Rule, Windows
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import sample_of
from driftwise.logs.summary import summarise
from driftwise.logs.support import Support, find_support
from driftwise.logs.trajectories import Trajectories

#: The share of the logged states left outside the range at each end, and of the actions outside the supported band.
_TAIL = 0.005
#: Enough to leave a hundred rows in each tail.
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

    def actions(self, x: Floats) -> Box:
        usual = self.policy(x, np.zeros((len(x), self.band.shape[1])))
        low, high = (usual + self.band[:, None]).clip(*self.action_range)
        return Box(np.array([low, np.maximum(high, low + NEGLIGIBLE * np.ptp(self.action_range, axis=0))]))


def learn_problems(data: Trajectories, beta: float) -> list[LearnedDiffusion]:
    """The problem that the whole log implies, and those from its two halves, whose difference shows the noise."""
    rule, states, actions, blank = _prepared(data, beta)
    d, amounts = len(data.state_names), data.reward_kind == "amount"
    without_actions = replace(blank, products=blank.products[blank.products[:, 0] == 0])
    policy = without_actions.fit_with_halves(data, rule, lambda chunk, _, rows: chunk.actions[rows].T)[0]
    sample = sample_of(data, _SAMPLE_ROWS, _step_state_action)
    sample = sample[~np.isnan(sample).any(axis=1)]
    steps, x, a = sample[:, 0], sample[:, 1 : d + 1], sample[:, d + 1 :]
    band = np.quantile(a - policy(x, a), [_TAIL, 1 - _TAIL], axis=0)
    steps = steps[steps < rule.spacing.gap.max()]
    delay = float(steps @ steps / steps.sum() / 2)

    def at_start(fit: Regression, drift: Regression) -> Model:
        """A mean over a step belongs to the state half-way through it."""
        return lambda x, a: fit(x - delay * drift(x, a), a)

    def reward_rates(chunk: Chunk, _: Windows, rows: Ints) -> Floats:
        return chunk.rewards[None, rows] / (chunk.steps[rows] if amounts else 1)

    def velocities(chunk: Chunk, _: Windows, rows: Ints) -> Floats:
        return (chunk.states[rows + 1] - chunk.states[rows]).T / chunk.steps[rows]

    def squared_shocks(chunk: Chunk, windows: Windows, rows: Ints) -> Floats:
        middle, (first, second) = (chunk.states[rows] + chunk.states[rows + 1]) / 2, np.tril_indices(d)
        surprise = velocities(chunk, windows, rows) - at_start(drifts[0], drifts[0])(middle, chunk.actions[rows]).T
        return surprise[first] * surprise[second] * chunk.steps[rows]

    rewards, drifts = blank.fit_with_halves(data, rule, reward_rates), blank.fit_with_halves(data, rule, velocities)
    noises = blank.fit_with_halves(data, rule, squared_shocks)
    limits: dict[str, Any] = {
        "state_range": states.quantiles(np.array([_TAIL, 1 - _TAIL])),
        "action_range": (actions.domain.low, actions.domain.high),
        "known_range": np.array([states.domain.low, states.domain.high]),
        "policy": policy,
        "band": band,
    }
    rates = [at_start(reward, drift) if amounts else reward for reward, drift in zip(rewards, drifts, strict=True)]
    return [
        LearnedDiffusion(at_start(drift, drift), _volatility(noise), rate, **limits)
        for rate, drift, noise in zip(rates, drifts, noises, strict=True)
    ]


def _step_state_action(chunk: Chunk, rows: Ints) -> Floats:
    """Shape (n, 1 + d + k). The step is 0 where no row follows."""
    return np.column_stack([chunk.steps[rows] * chunk.joined[rows], chunk.states[rows], chunk.actions[rows]])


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
    found = term_spaces(data, beta, states, f"{EXPLORE}.")
    if isinstance(found, str):
        raise ValueError(found)
    actions, state_space, action_space = found
    for what, domain in (("a state", states.domain), ("an action", actions.domain)):
        if len(domain.informative()) < len(domain.names):
            raise ValueError(f"{what} is constant, or a linear combination of the others; leave it out to solve")
    products = model_products(state_space, action_space, len(data.state_names))
    blank = Regression(state_space, action_space, products, np.zeros(0))
    return Rule(beta, 2, find_spacing(data, summary, beta).unweighted()), states, actions, blank


def _volatility(fit: Regression) -> Model:
    """The volatility, from a fit of the lower triangle of its square."""

    def volatility(x: Floats, a: Floats) -> Floats:
        first, second = np.tril_indices(x.shape[1])
        if not fit.coefficients[:, first != second].any():
            return np.sqrt(fit(x, a)[:, first == second].clip(0))
        covariance = np.zeros((*x.shape, x.shape[1]))
        covariance[:, first, second] = fit(x, a)
        return covariance_roots(covariance)

    return volatility
