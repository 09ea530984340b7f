"""The advantage rate of a solved problem: from its model, or from a fitted copy that can be saved."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from driftwise.bases.families import Polynomial
from driftwise.bases.function import Function, interpolant
from driftwise.bases.space import Space
from driftwise.bases.storage import pack_space, unpack_space
from driftwise.control.actions.base import ActionSet, Rate
from driftwise.control.actions.box import Box
from driftwise.control.actions.walls import INSET, penalised, wall_normals
from driftwise.control.hamiltonian import Hamiltonian
from driftwise.control.least_squares import least_squares
from driftwise.control.problem import Problem
from driftwise.core.arrays import Floats
from driftwise.logs.domain import box_domain

#: Spline nodes a side, by the number of states or actions: a few thousand states at most. With more, polynomials.
_STATE_NODES, _ACTION_NODES = {1: 257, 2: 65, 3: 17}, {1: 33, 2: 13}
#: One state leaves room in the file for this many more nodes for each action.
_MORE_ACTION_NODES = 28
#: Budgets for a polynomial in the states. One in the actions is a quartic up to this many, and then a quadratic.
_MAX_DEGREE, _MAX_FUNCTIONS, _QUARTIC_ACTIONS = 20, 2000, 4
#: A polynomial is fitted to this many points for each function, within this share of the box.
_POINTS_PER_FUNCTION, _INSIDE = 3, 0.99
#: Pairs of a state and an action at a time, to bound memory.
_BATCH = 200_000


@dataclass(frozen=True)
class ModelRates:
    """q from the user's own functions."""

    hamiltonian: Hamiltonian
    function: Function

    def objective(self, x: Floats) -> tuple[Rate, ActionSet]:
        """See `Hamiltonian.objective`."""
        return self.hamiltonian.objective(x, self.hamiltonian.derivatives(self.function, x))

    def advantage(self, x: Floats, a: Floats) -> Floats:
        dynamics = self.hamiltonian.dynamics
        local = dynamics.local(x, a[None]).only()
        points, weights = dynamics.stencil(x, a, local, self.hamiltonian.structure.fastest_rate)
        return local.reward + weights @ self.function.value(points.reshape(-1, x.shape[1])).reshape(len(weights), -1)

    def fitted(self, box: Floats) -> "FittedRates":
        """A copy for the states in `box` (2, d)."""
        hamiltonian, problem, rng = self.hamiltonian, self.hamiltonian.problem, np.random.default_rng(0)
        states, actions = _state_sample(box, self.function.space, rng), _action_sample(problem, rng)
        tables = []
        for x in np.array_split(states.points, len(states.points) * len(actions.points) // _BATCH + 1):
            local = hamiltonian.dynamics.local(x, actions.points[:, None].repeat(len(x), axis=1))
            rates = hamiltonian.derivatives(self.function, x, hessian=True).rate(local)
            rates -= hamiltonian.discount * self.function.value(x)
            tables.append(np.dstack([rates, local.drift[..., list(problem.walls)]]))
        by_action = actions.fit(np.concatenate(tables, axis=1))
        table = states.fit(np.moveaxis(by_action.coefficients, 0, 1))
        limits = states.fit(np.moveaxis(problem.actions(states.points).limits, 0, 1)).coefficients
        return FittedRates(
            table.space, by_action.space, table.coefficients, limits, problem.action_range, problem.wall_range, box
        )


class _Sample(NamedTuple):
    """Points (n, d) to tabulate at, and the way from values there (n, ...) to a function."""

    points: Floats
    fit: Callable[[Floats], Function]


def _state_sample(box: Floats, solved_in: Space, rng: np.random.Generator) -> _Sample:
    d = box.shape[1]
    if d in _STATE_NODES:
        return _spline_sample(np.linspace(box[0], box[1], _STATE_NODES[d]).T)
    wanted = min((solved_in.axes[0].size if solved_in.axes else 0) + 2, _MAX_DEGREE)
    degree = max((n for n in range(2, wanted + 1) if math.comb(n + d, d) <= _MAX_FUNCTIONS), default=2)
    return _polynomial_sample(box, degree, rng)


def _action_sample(problem: Problem, rng: np.random.Generator) -> _Sample:
    (low, high), k = problem.action_range, problem.action_range.shape[1]
    if k not in _ACTION_NODES:
        return _polynomial_sample(problem.action_range, 4 if k <= _QUARTIC_ACTIONS else 2, rng)
    # Actions crowd towards their limits, where a rate such as log(a) bends most.
    angles = np.pi * np.linspace(INSET, 1 - INSET, _ACTION_NODES[k] + _MORE_ACTION_NODES * (problem.dimension == 1))
    return _spline_sample((low + np.outer((1 - np.cos(angles)) / 2, high - low)).T)


def _spline_sample(nodes: Floats) -> _Sample:
    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
    return _Sample(
        grid.reshape(-1, len(nodes)),
        lambda values: interpolant(list(nodes), values.reshape(grid.shape[:-1] + values.shape[1:])),
    )


def _polynomial_sample(box: Floats, degree: int, rng: np.random.Generator) -> _Sample:
    space = Polynomial(degree).space(box_domain(box))
    units = _INSIDE * np.cos(np.pi * rng.random((_POINTS_PER_FUNCTION * space.size, box.shape[1])))
    points = box.mean(axis=0) + units * np.ptp(box, axis=0) / 2

    def fit(values: Floats) -> Function:
        coefficients = least_squares(space.matrix(points), values.reshape(len(values), -1))
        return Function(space, coefficients.reshape(-1, *values.shape[1:]))

    return _Sample(points, fit)


@dataclass(frozen=True, eq=False)
class FittedRates:
    """table[state function, action function] gives q and then the drift of each state that has walls."""

    state_space: Space
    action_space: Space
    table: Floats
    limits: Floats
    action_range: Floats
    wall_range: Floats
    box: Floats

    def _at(self, x: Floats, table: Floats) -> Floats:
        """A table's state functions summed at the states (n, d), shape (n, ...)."""
        design = self.state_space.design(x.clip(*self.box))
        columns = table.reshape(len(table), -1).T
        return np.transpose([design.combine(column) for column in columns]).reshape(len(x), *table.shape[1:])

    def _apply(self, coefficients: Floats, a: Floats) -> Floats:
        """Coefficients (n, functions, t) of the action functions summed at actions (c, n, k), shape (c, n, t)."""
        functions = self.action_space.matrix(a.reshape(-1, a.shape[2])).reshape(-1, *a.shape[:2])
        return np.einsum("jcn,njt->cnt", functions, coefficients)

    def objective(self, x: Floats) -> tuple[Rate, ActionSet]:
        coefficients = self._at(x, self.table)
        actions = Box(self._at(x, self.limits).transpose(1, 0, 2).clip(*self.action_range))

        def rate(a: Floats) -> tuple[Floats, Floats]:
            values = self._apply(coefficients, a)
            return values[..., 0], values[..., 1:]

        normals = wall_normals(x, self.wall_range, self.box)[:, np.isfinite(self.wall_range[0])]
        return penalised(rate, normals, actions), actions

    def advantage(self, x: Floats, a: Floats) -> Floats:
        return self._apply(self._at(x, self.table), a[None])[0, :, 0]

    def fitted(self, box: Floats) -> "FittedRates":
        return self

    def pack(self) -> dict[str, Any]:
        return vars(self) | {name: pack_space(getattr(self, name)) for name in ("state_space", "action_space")}

    @classmethod
    def unpack(cls, content: dict[str, Any]) -> "FittedRates":
        widths = {"state_space": content["box"].shape[1], "action_space": content["action_range"].shape[1]}
        spaces: dict[str, Any] = {name: unpack_space(content[name], [], width) for name, width in widths.items()}
        rates = cls(**content | spaces)
        if any(len(table) != rates.state_space.size or table.dtype != float for table in (rates.table, rates.limits)):
            raise ValueError("the rates do not match their basis")
        return rates
