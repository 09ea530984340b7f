"""The advantage rate of a solved problem: from its model, or from a fitted copy that can be saved."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftwise.bases.families import Polynomial
from driftwise.bases.function import Function, interpolant
from driftwise.bases.space import Space
from driftwise.bases.storage import pack_space, unpack_space
from driftwise.control.collocation import least_squares
from driftwise.control.hamiltonian import Hamiltonian, barred, into_walls
from driftwise.control.maximise import Rate
from driftwise.core.arrays import Floats
from driftwise.logs.domain import box_domain

#: Spline nodes per state and per action, by how many there are. With more, polynomials are used.
_STATE_NODES, _ACTION_NODES = {1: 257, 2: 65, 3: 17}, {1: 33, 2: 13}
_MAX_STATE_FUNCTIONS = 2000


@dataclass(frozen=True)
class ModelRates:
    """q from the user's own functions."""

    hamiltonian: Hamiltonian
    function: Function

    def choice(self, x: Floats) -> tuple[Rate, Floats]:
        """What the action at each state is chosen by, and its limits."""
        rate = self.hamiltonian.rate(x, self.hamiltonian.slopes(self.function, x))
        return rate, self.hamiltonian.dynamics.problem.action_limits(x)

    def advantage(self, x: Floats, a: Floats) -> Floats:
        dynamics = self.hamiltonian.dynamics
        local = dynamics.local(x, a[None]).only()
        points, weights = dynamics.stencil(x, a, local, self.hamiltonian.region.pace)
        return local.reward + weights @ self.function.value(points.reshape(-1, x.shape[1])).reshape(len(weights), -1)

    def fitted(self, box: Floats) -> "FittedRates":
        """A copy for the states in `box`."""
        dynamics, rng = self.hamiltonian.dynamics, np.random.default_rng(0)
        problem = dynamics.problem
        d, k = problem.dimension, problem.action_range.shape[1]
        # Actions crowd towards their limits, where a rate such as log(a) bends most.
        units = (1 - np.cos(np.pi * np.linspace(0.02, 0.98, _ACTION_NODES.get(k, 2) + 28 * (d == 1)))) / 2
        degree = min(int(self.function.space.axes[0].size if self.function.space.axes else 0) + 2, 20)
        degree = max(n for n in range(2, max(degree, 2) + 1) if n == 2 or math.comb(n + d, d) <= _MAX_STATE_FUNCTIONS)
        states = _Sample(
            np.linspace(box[0], box[1], _STATE_NODES[d]).T if d in _STATE_NODES else None, box, degree, rng
        )
        low, width = problem.action_range[0], np.ptp(problem.action_range, axis=0)
        actions = _Sample(
            (low + np.outer(units, width)).T if k in _ACTION_NODES else None,
            problem.action_range,
            4 if k <= 4 else 2,
            rng,
        )
        tables = []
        for x in np.array_split(states.points, len(states.points) * len(actions.points) // 200_000 + 1):
            local = dynamics.local(x, np.broadcast_to(actions.points[:, None], (len(actions.points), len(x), k)))
            rates = self.hamiltonian.slopes(self.function, x, hessian=True).rate(
                local
            ) - dynamics.discount * self.function.value(x)
            tables.append(np.dstack([rates, local.drift[..., list(problem.walls)]]))
        by_action = actions.fit(np.concatenate(tables, axis=1))
        table = states.fit(np.moveaxis(by_action.coefficients, 0, 1))
        limits = states.fit(np.moveaxis(problem.action_limits(states.points), 0, 1)).coefficients
        return FittedRates(
            table.space, by_action.space, table.coefficients, limits, problem.action_range, problem.wall_range, box
        )


class _Sample:
    """Points to tabulate at: a grid of spline `nodes`, or else a scatter for a polynomial."""

    def __init__(self, nodes: Floats | None, box: Floats, degree: int, rng: np.random.Generator) -> None:
        self.nodes, self.box, self.degree = nodes, box, degree
        if nodes is None:
            count = 3 * math.comb(degree + box.shape[1], degree)
            self.points = (
                box.mean(axis=0) + 0.99 * np.cos(np.pi * rng.random((count, box.shape[1]))) * np.ptp(box, axis=0) / 2
            )
        else:
            self.points = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, len(nodes))

    def fit(self, values: Floats) -> Function:
        if self.nodes is not None:
            return interpolant(list(self.nodes), values.reshape(*map(len, self.nodes), *values.shape[1:]))
        space = Polynomial(self.degree).space(box_domain(self.box))
        return Function(
            space,
            least_squares(space.matrix(self.points), values.reshape(len(values), -1)).reshape(-1, *values.shape[1:]),
        )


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
        design = self.state_space.design(x.clip(*self.box))
        columns = table.reshape(len(table), -1).T
        return np.transpose([design.combine(column) for column in columns]).reshape(len(x), *table.shape[1:])

    def _apply(self, coefficients: Floats, a: Floats) -> Floats:
        functions = self.action_space.matrix(a.reshape(-1, a.shape[2])).reshape(-1, *a.shape[:2])
        return np.einsum("jcn,njt->cnt", functions, coefficients)

    def choice(self, x: Floats) -> tuple[Rate, Floats]:
        coefficients, limits = (
            self._at(x, self.table),
            self._at(x, self.limits).transpose(1, 0, 2).clip(*self.action_range),
        )

        def rate(a: Floats) -> tuple[Floats, Floats]:
            values = self._apply(coefficients, a)
            return values[..., 0], values[..., 1:]

        pushing = into_walls(x, self.wall_range, self.box)[:, np.isfinite(self.wall_range[0])]
        return barred(rate, pushing, limits), limits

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
