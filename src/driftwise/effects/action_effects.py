"""Learning the advantage from logged actions.

A step's residual per unit time has mean q(x, a). It is regressed on products of functions of the action with
functions of the state, which include the ∇V and ∇²V that multiply a change of drift and of noise. The few
products that matter are picked one by one. The reward goes first and alone, since it has little noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from driftwise.bases.defaults import effect_axes, effect_terms, joined
from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.kernels.dense import multiply_rows
from driftwise.bases.space import Space
from driftwise.bases.storage import pack_space, unpack_space
from driftwise.core.arrays import Floats, Ints
from driftwise.core.threads import single_threaded_blas
from driftwise.effects.exploration import EXPLORE, unexplored
from driftwise.logs.between.windows import Rule, cut_windows, residuals
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep
from driftwise.logs.summary import action_domain
from driftwise.logs.support import Support, find_support
from driftwise.maths.stepwise import forward_selection

#: Second derivatives are differences of the gradient over this share of a state's spread.
CURVATURE_STEP = 0.02
_ACTION_MODES = 8
_FEW_STATES = 3
_MAX_CANDIDATES = 3000
_BATCH = 2048
_WORK = 2e11


@dataclass(frozen=True, eq=False)
class ActionEffects:
    """q = coefficients · (products of rows of `table`), where the products of state functions alone centre it."""

    surface: EstimatedFunction
    states: Support
    actions: Support
    state_space: Space
    action_space: Space
    products: Ints
    coefficients: Floats

    def table(self, x: Floats, a: Floats) -> Floats:
        """The state space, whose first function is 1; then ∇V and the diagonal of ∇²V; then the action space."""
        spread = self.states.domain.spread
        bends = [self.surface.curvature(x, i, CURVATURE_STEP * spread[i])[:, i] for i in range(self._bends)]
        return np.vstack([self.state_space.matrix(x), self.surface.gradient(x).T, *bends, self.action_space.matrix(a)])

    @property
    def _bends(self) -> int:
        """With many states, the Hessian costs too much, and polynomials of the state stand in for it."""
        width = len(self.states.domain.names)
        return width if width <= _FEW_STATES else 0

    def candidates(self) -> Ints:
        """The products to choose among, simplest first."""
        width, size = len(self.states.domain.names), self.state_space.size
        few = width <= _FEW_STATES
        slopes, bends = range(size, size + width), range(size + width, size + width + self._bends)
        state_degree, action_degree = mode_degrees(self.state_space), mode_degrees(self.action_space)
        simple = [int(j) for degree in range(1, 5 if few else 3) for j in np.flatnonzero(state_degree == degree)]
        simple = simple if width <= 8 else [j for j in simple if not self.state_space.index[j, 1]]
        factors = [(0, 0), *((j, 0) for j in (*slopes, *bends, *simple))]
        factors += [(i, j) for i in (*slopes, *bends) for j in simple if few and state_degree[j] <= 2]
        rows = [
            (size + width + self._bends + i, *factor)
            for place, factor in enumerate(factors)
            for i, degree in enumerate(action_degree)
            if degree <= 2 or place <= width
        ]
        return np.array(rows[:_MAX_CANDIDATES], np.int64)

    def __call__(self, x: Floats, a: Floats) -> Floats:
        out = np.empty(len(x))
        for first in range(0, len(x), _BATCH):
            rows = slice(first, first + _BATCH)
            out[rows] = self.coefficients @ multiply_rows(self.table(x[rows], a[rows]), self.products)
        return out

    def pack(self) -> dict[str, Any]:
        spaces = {"state_space": pack_space(self.state_space), "action_space": pack_space(self.action_space)}
        return spaces | {"actions": self.actions.pack(), "products": self.products, "coefficients": self.coefficients}

    @classmethod
    def unpack(cls, content: dict[str, Any], surface: EstimatedFunction, states: Support) -> "ActionEffects":
        actions, products = Support.unpack(content["actions"]), np.ascontiguousarray(content["products"], np.int64)
        state_space = unpack_space(content["state_space"], [], len(states.domain.names))
        action_space = unpack_space(content["action_space"], [], len(actions.domain.names))
        effects = cls(surface, states, actions, state_space, action_space, products, content["coefficients"])
        height = state_space.size + len(states.domain.names) + effects._bends + action_space.size
        if products.shape != (len(effects.coefficients), 3) or not 0 <= products.min() <= products.max() < height:
            raise ValueError("a term of the advantage is out of range")
        return effects


def mode_degrees(space: Space) -> Ints:
    """The total degree of each product of modes."""
    return np.concatenate([[0], *(np.arange(1, axis.size + 1) for axis in space.axes)])[space.index].sum(axis=1)


def learn_effects(data: Log, rule: Rule, surface: EstimatedFunction, states: Support) -> ActionEffects | str:
    """The fitted effects, or the reason why the log cannot give them."""
    beta = rule.beta
    with single_threaded_blas():
        found = action_terms(data, beta, states, f"{EXPLORE}, or give a known drift= and policy=.")
        if isinstance(found, str):
            return found
        parts, state_space = (surface, states, *found), found[1]
        blank = ActionEffects(*parts, np.zeros((0, 3), np.int64), np.zeros(0))
        products = np.vstack([np.arange(state_space.size)[:, None] * [1, 0, 0], blank.candidates()])
        work = partial(_regression_sums, Rule(beta, 2, rule.spacing.unweighted()), blank, products)
        gram, noise = sweep(data, work, rows=_BATCH, at_most=int(_WORK / len(products) ** 2))
        coefficients = _fit(gram, noise, state_space.size)
    kept = (coefficients != 0) | ~products.any(axis=1)
    return ActionEffects(*parts, products[kept], coefficients[kept])


def action_terms(data: Log, beta: float, states: Support, remedy: str) -> tuple[Support, Space, Space] | str:
    """The actions' support, and functions of the state and of the action; or why the log cannot tell their effects."""
    domain = action_domain(data, beta)
    if domain is None:
        return f"the log cannot identify the advantage: its actions are missing. {remedy}"
    actions = find_support(data, domain, "actions")
    columns, state_space = states.domain.informative(), Space.constant()
    if columns:
        base, groups = effect_terms(states, columns)
        state_space = joined(base, groups if len(columns) <= _FEW_STATES else [])
    refusal = unexplored(data, state_space, actions.domain, remedy)
    if refusal:
        return refusal
    axes = effect_axes(actions, actions.domain.informative(), _ACTION_MODES)
    index = [(j, 0) for j in range(1, len(axes) * _ACTION_MODES + 1)]
    index += combinations(range(1, len(axes) * _ACTION_MODES, _ACTION_MODES), 2)
    return actions, state_space, Space.of(axes, np.array(index))


def _regression_sums(
    rule: Rule, effects: ActionEffects, products: Ints, chunks: Iterator[Chunk]
) -> tuple[Floats, Floats]:
    """Σ Δ zzᵀ for z = (products, reward rate, residual rate), and Σ δ² ppᵀ for the products alone."""
    gram, noise = np.zeros((len(products) + 2,) * 2), np.zeros((len(products),) * 2)
    for chunk in chunks:
        windows, steps = cut_windows(chunk, rule), chunk.steps
        used = chunk.own.start + np.flatnonzero((windows.linked & chunk.acted & (steps > 0))[chunk.own])
        # The next row's reward belongs to the next action, so this row's is held over the step.
        rate = chunk.rewards / (np.where(steps > 0, steps, 1) if chunk.data.reward_kind == "amount" else 1)
        earned = rate * -np.expm1(-rule.beta * np.abs(steps)) / rule.beta
        if chunk.lumps is not None:
            earned[:-1] += np.exp(-rule.beta * np.abs(steps[:-1])) * chunk.lumps[1:]
        residual = residuals(effects.surface.value(chunk.states), replace(windows, gain=earned))[used]
        values = multiply_rows(effects.table(chunk.states[used], chunk.actions[used]), products)
        weighted = np.vstack([values, rate[used], residual / steps[used]]) * np.sqrt(steps[used])
        gram += weighted @ weighted.T
        values *= residual
        noise += values @ values.T
    return gram, noise


def _fit(gram: Floats, noise: Floats, centring: int) -> Floats:
    """Coefficients of the products, of which the first `centring` depend on the state alone."""
    size = len(noise)
    scale = 1 / np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))[:size]
    square, targets = gram[:size, :size] * np.outer(scale, scale), gram[:size, size:] * scale[:, None]
    # Taking from each product its mean given the state makes the advantage average to zero under the policy.
    given_state = np.linalg.inv(square[:centring, :centring] + 1e-10 * np.eye(centring))
    centred = np.vstack([-given_state @ square[:centring, centring:], np.eye(size - centring)])
    reward_left = gram[-2, -2] - targets[:centring, 0] @ given_state @ targets[:centring, 0]
    square, (reward, residual) = centred.T @ square @ centred, targets.T @ centred
    noise = centred.T @ (noise * np.outer(scale, scale)) @ centred / (gram[-1, -1] or 1.0)
    direct = forward_selection(square, reward, noise, reward_left)
    rest = gram[-1, -1] - direct @ (2 * residual - square @ direct)
    return scale * (centred @ (direct + forward_selection(square, residual - square @ direct, noise, rest)))
