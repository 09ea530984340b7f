"""The Hamiltonian H(V): the best advantage rate over the actions, or its soft maximum (Nguyen, section 4)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.bases.function import Function, batches
from driftwise.control.actions.base import ActionSet, Rate
from driftwise.control.actions.walls import penalised, wall_normals
from driftwise.control.dynamics import Local
from driftwise.control.probing import Dynamics, Structure
from driftwise.control.problem import Problem
from driftwise.core.arrays import Floats
from driftwise.maths.generator import generator
from driftwise.maths.rates import soft_maximum

#: States at a time, to bound memory; fewer where each has hundreds of quadrature nodes.
_BATCH, _SOFT_BATCH = 4096, 512
#: As a share of the range. A forward difference is off by about as much, which is a tenth of the usual tolerance.
_HESSIAN_STEP = 1e-4
#: Rounds of the search for the best action where the rate is noisy, and more would only chase the noise.
_NOISY_ROUNDS = 2


class Derivatives(NamedTuple):
    """Derivatives of V at n states. A rising state sees `forward` and a falling one `backward`, each (n, d)."""

    forward: Floats
    backward: Floats
    hessian: Floats | None

    def rate(self, local: Local) -> Floats:
        """r + LᵃV = q + βV, shape (..., n). Without a Hessian, less a term that no action changes."""
        total = local.reward + generator(local.drift, local.covariance, self.backward, self.hessian)
        if self.forward is not self.backward:
            total += np.einsum("...ni,ni->...n", np.maximum(local.drift, 0), self.forward - self.backward)
        return total

    def rows(self, rows: slice) -> "Derivatives":
        backward = self.backward[rows]
        forward = backward if self.forward is self.backward else self.forward[rows]
        return Derivatives(forward, backward, None if self.hessian is None else self.hessian[rows])


class Policy(NamedTuple):
    """A policy at n states: its best and mean actions, and its mean dynamics, with the entropy bonus in the reward."""

    best: Floats
    mean: Floats
    local: Local


@dataclass(frozen=True)
class Hamiltonian:
    """A problem as its solvers see it. States are (n, d) and actions (n, k)."""

    dynamics: Dynamics
    structure: Structure
    temperature: float
    #: (2, d): limits that actions may not push through, if tighter than the problem's walls.
    walls: Floats | None = None

    @property
    def problem(self) -> Problem:
        return self.dynamics.problem

    @property
    def discount(self) -> float:
        return self.dynamics.discount

    def __call__(self, function: Function, x: Floats) -> Floats:
        """H(V)(x), shape (n,)."""
        derivatives = self.derivatives(function, x, hessian=True)
        return derivatives.rate(self.policy(x, derivatives).local) - self.discount * function.value(x)

    def residual(self, function: Function, x: Floats) -> float:
        """The root mean square of H(V) over some states."""
        return float(np.sqrt(np.mean(self(function, x) ** 2)))

    def derivatives(self, function: Function, x: Floats, hessian: bool = False) -> Derivatives:
        """The derivatives that the choice of action needs, and the Hessian in any case if asked."""
        gradient = function.gradient(x)
        if not (hessian or self.structure.controls_noise):
            return Derivatives(gradient, gradient, None)
        return Derivatives(gradient, gradient, function.hessian(x, _HESSIAN_STEP * self.problem.widths, gradient))

    def objective(self, x: Floats, derivatives: Derivatives) -> tuple[Rate, ActionSet]:
        """What an action is chosen by, which is its rate less a penalty for pushing into a wall; and from what set."""
        problem, noise = self.problem, self.structure.controls_noise
        actions, derivatives = problem.actions(x), derivatives if noise else derivatives._replace(hessian=None)
        normals = wall_normals(x, problem.wall_range if self.walls is None else self.walls, problem.state_range)

        def rate_and_drift(a: Floats) -> tuple[Floats, Floats]:
            local = self.dynamics.local(x, a, noise)
            return derivatives.rate(local), local.drift

        return penalised(rate_and_drift, normals, actions), actions

    def policy(
        self, x: Floats, derivatives: Derivatives, start: Floats | None = None, rounds: int | None = None
    ) -> Policy:
        """The greedy policy, or at a positive temperature the policy ∝ exp(q / α). See `ActionSet.best`."""
        size = _SOFT_BATCH if self.temperature and self.problem.action_range.shape[1] > 1 else _BATCH
        if len(x) > size:
            parts = [
                self.policy(x[rows], derivatives.rows(rows), None if start is None else start[rows], rounds)
                for rows in batches(len(x), size)
            ]
            bests, means, models = zip(*parts, strict=True)
            return Policy(np.concatenate(bests), np.concatenate(means), Local.joined(models, axis=0))
        rate, actions = self.objective(x, derivatives)
        best = actions.best(rate, start, rounds if self.dynamics.exact else _NOISY_ROUNDS)
        if not self.temperature:
            return Policy(best, best, self.dynamics.local(x, best[None]).only())
        nodes, weights = actions.quadrature(rate, best, self.temperature)
        rates = rate(nodes)
        soft, shares = soft_maximum(rates, weights, self.temperature)
        local, bonus = self.dynamics.local(x, nodes).mean(shares), soft - np.sum(shares * rates, axis=0)
        return Policy(best, np.einsum("cn,cnk->nk", shares, nodes), local._replace(reward=local.reward + bonus))
