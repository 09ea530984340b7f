"""The functions of state and action that a regression may choose among."""

from itertools import combinations

import numpy as np

from driftwise.bases.defaults import effect_axes, effect_terms, joined
from driftwise.bases.space import Space
from driftwise.core.arrays import Ints
from driftwise.effects.exploration import unexplored
from driftwise.logs.passes import Log
from driftwise.logs.summary import action_domain
from driftwise.logs.support import Support, find_support

#: Up to this many states, there are few enough products of their functions to offer them all, and the Hessian too.
FEW_STATES = 3
#: Past this many states, an action's effect may vary with each state, but not with their products.
_MANY_STATES = 8
#: The highest degree in the states that multiplies a function of the action, with few states; and the functions of
#: each action. On random logs, halving either moves results by 3e-4 at most.
_STATE_DEGREE, _ACTION_MODES = 4, 8
#: Their Gram matrix takes 72 MB in each thread.
_MAX_CANDIDATES = 3000


def term_spaces(data: Log, beta: float, states: Support, remedy: str) -> tuple[Support, Space, Space] | str:
    """The actions' support, and functions of the state and of the action; or why the log cannot tell their effects."""
    domain = action_domain(data, beta)
    if domain is None:
        return f"the log cannot identify the advantage: its actions are missing. {remedy}"
    actions = find_support(data, domain, "actions")
    columns, state_space = states.domain.informative(), Space.constant()
    if columns:
        base, groups = effect_terms(states, columns)
        state_space = joined(base, groups if len(columns) <= FEW_STATES else [])
    refusal = unexplored(data, state_space, actions.domain, remedy)
    if refusal:
        return refusal
    axes = effect_axes(actions, actions.domain.informative(), _ACTION_MODES)
    index = [(j, 0) for j in range(1, len(axes) * _ACTION_MODES + 1)]
    index += combinations(range(1, len(axes) * _ACTION_MODES, _ACTION_MODES), 2)
    return actions, state_space, Space.of(axes, np.array(index))


def model_products(states: Space, actions: Space, d: int) -> Ints:
    """Terms (m, 2) for a reward, drift or noise, simplest first: all the functions, and their low-degree products."""
    by_state, by_action = _degrees(states).tolist(), _degrees(actions).tolist()
    highest = _STATE_DEGREE if d <= FEW_STATES else 1
    terms = [(degree, 0, j) for j, degree in enumerate(by_state)]
    terms += [
        (own + other, states.size + i, j)
        for i, own in enumerate(by_action)
        for j, other in enumerate(by_state)
        if not other or (other <= highest and own <= 2)
    ]
    return np.array(sorted(terms))[:, 1:].copy()


def advantage_products(states: Space, actions: Space, d: int, derivatives: int) -> Ints:
    """Terms (m, 3) for an advantage, simplest first, where the covariates are that many derivatives of V.

    The functions of the state come first and alone, to centre the rest.
    """
    few, by_state = d <= FEW_STATES, _degrees(states)
    covariates = range(states.size, states.size + derivatives)
    degrees = range(1, 1 + (_STATE_DEGREE if few else 2))
    simple = [j for degree in degrees for j in np.flatnonzero(by_state == degree).tolist()]
    simple = simple if d <= _MANY_STATES else [j for j in simple if not states.index[j, 1]]
    factors = [(0, 0), *((j, 0) for j in (*covariates, *simple))]
    factors += [(i, j) for i in covariates for j in simple if few and by_state[j] <= 2]
    by_action = _degrees(actions)
    terms = [
        (covariates.stop + i, *factor)
        for place, factor in enumerate(factors)
        for i, degree in enumerate(by_action)
        if degree <= 2 or place <= d
    ]
    return np.array([(j, 0, 0) for j in range(states.size)] + terms[:_MAX_CANDIDATES], np.int64)


def _degrees(space: Space) -> Ints:
    """The total degree of each product of modes."""
    return np.concatenate([[0], *(np.arange(1, axis.size + 1) for axis in space.axes)])[space.index].sum(axis=1)
