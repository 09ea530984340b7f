"""Learning the advantage from logged actions.

A step's residual per unit time has mean q(x, a) (Mou, equation 12). It is regressed on products of functions of the
action with functions of the state, which include the ∇V and ∇²V that multiply a change of drift and of noise. The few
products that matter are picked one by one. The reward goes first and alone, since it has little noise.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.storage import pack_space, unpack_space
from driftwise.core.arrays import Floats, Ints
from driftwise.core.threads import single_threaded_blas
from driftwise.effects.exploration import EXPLORE
from driftwise.effects.regression import RIDGE, Regression, standardised
from driftwise.effects.stepwise import forward_selection
from driftwise.effects.terms import FEW_STATES, advantage_products, term_spaces
from driftwise.logs.between.windows import Rule, Windows, residuals
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log
from driftwise.logs.support import Support

#: The Hessian's step, as a share of a state's spread. Saved coefficients multiply this very difference.
HESSIAN_STEP = 0.02


@dataclass(frozen=True, eq=False)
class ActionEffects:
    """The advantage rate as a fitted regression, and the actions that the log supports."""

    rate: Regression
    actions: Support

    def pack(self) -> dict[str, Any]:
        rate = self.rate
        spaces = {"state_space": pack_space(rate.state_space), "action_space": pack_space(rate.action_space)}
        return spaces | {"actions": self.actions.pack(), "products": rate.products, "coefficients": rate.coefficients}

    @classmethod
    def unpack(cls, content: dict[str, Any], value: EstimatedFunction, states: Support) -> "ActionEffects":
        actions, products = Support.unpack(content["actions"]), np.ascontiguousarray(content["products"], np.int64)
        state_space = unpack_space(content["state_space"], [], len(states.domain.names))
        action_space = unpack_space(content["action_space"], [], len(actions.domain.names))
        height = state_space.size + _derivative_count(states) + action_space.size
        if products.shape != (len(content["coefficients"]), 3) or not 0 <= products.min() <= products.max() < height:
            raise ValueError("a term of the advantage is out of range")
        derivatives = partial(_derivatives, value, states.domain.spread)
        return cls(Regression(state_space, action_space, products, content["coefficients"], derivatives), actions)


def learn_effects(data: Log, rule: Rule, value: EstimatedFunction, states: Support) -> ActionEffects | str:
    """The fitted effects, or the reason why the log cannot give them."""
    beta, spread = rule.beta, states.domain.spread
    with single_threaded_blas():
        found = term_spaces(data, beta, states, f"{EXPLORE}, or give a known drift= and policy=.")
        if isinstance(found, str):
            return found
        actions, state_space, action_space = found
        products = advantage_products(state_space, action_space, len(spread), _derivative_count(states))
        blank = Regression(state_space, action_space, products, np.zeros(0), partial(_derivatives, value, spread))
        single_steps, targets = Rule(beta, 2, rule.spacing.unweighted()), partial(_reward_and_residual, value, beta)
        noise, gram = blank.sums(data, single_steps, targets, deviation=itemgetter(-1))
        coefficients = _centred_fit(gram, noise, state_space.size)
    kept = (coefficients != 0) | ~products.any(axis=1)
    return ActionEffects(replace(blank, products=products[kept], coefficients=coefficients[kept]), actions)


def _derivative_count(states: Support) -> int:
    d = len(states.domain.names)
    return 2 * d if d <= FEW_STATES else d


def _derivatives(value: EstimatedFunction, spread: Floats, x: Floats) -> Floats:
    """Rows of ∇V, and with few states of the diagonal of ∇²V. With more, polynomials of the state stand in for it."""
    if x.shape[1] > FEW_STATES:
        return value.gradient(x).T
    return np.vstack([value.gradient(x).T, np.einsum("nii->in", value.hessian(x, HESSIAN_STEP * spread))])


def _reward_and_residual(value: EstimatedFunction, beta: float, chunk: Chunk, windows: Windows, rows: Ints) -> Floats:
    """The reward and the Bellman residual at some rows, both per unit of time, shape (2, n)."""
    steps = chunk.steps
    # The next row's reward belongs to the next action, so this row's is held over the step.
    rate = chunk.rewards / (np.where(steps > 0, steps, 1) if chunk.data.reward_kind == "amount" else 1)
    earned = rate * -np.expm1(-beta * np.abs(steps)) / beta
    if chunk.lumps is not None:
        earned[:-1] += np.exp(-beta * np.abs(steps[:-1])) * chunk.lumps[1:]
    residual = residuals(value.value(chunk.states), replace(windows, gain=earned))
    return np.array([rate[rows], residual[rows] / steps[rows]])


def _centred_fit(gram: Floats, noise: Floats, centring: int) -> Floats:
    """Coefficients (m,) of the terms, of which the first `centring` depend on the state alone."""
    scale, square, scores, noise = standardised(gram, noise)
    # Taking from each term its mean given the state makes the advantage average to zero under the policy.
    given_state = np.linalg.inv(square[:centring, :centring] + RIDGE * np.eye(centring))
    centred = np.vstack([-given_state @ square[:centring, centring:], np.eye(len(scale) - centring)])
    reward_left = gram[-2, -2] - scores[:centring, 0] @ given_state @ scores[:centring, 0]
    square, (reward, residual) = centred.T @ square @ centred, scores.T @ centred
    noise = centred.T @ noise @ centred / (gram[-1, -1] or 1.0)
    direct = forward_selection(square, reward, noise, reward_left)
    rest = gram[-1, -1] - direct @ (2 * residual - square @ direct)
    return scale * (centred @ (direct + forward_selection(square, residual - square @ direct, noise, rest)))
