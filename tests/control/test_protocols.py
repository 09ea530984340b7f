from dataclasses import dataclass, replace

import numpy as np
import pytest

import driftwise as dw
from driftwise import problems
from driftwise.control.solvers.collocation import Collocation
from driftwise.control.solvers.flow import Flow
from driftwise.control.solvers.grid import Grid

LQR, X = problems.lqr(), np.linspace(-1, 1, 9)[:, None]


@pytest.mark.parametrize("solver", [Collocation(), Grid(), Flow()], ids=lambda solver: type(solver).__name__)
def test_each_solver_stands_alone(solver):
    best = dw.solve(LQR.problem, discount_rate=1, method=solver)
    np.testing.assert_allclose(best.value(X), LQR.value(X), atol=2e-3)


@dataclass
class Claiming:
    error: float | None

    def solve(self, task):
        return None if self.error is None else replace(Collocation().solve(task), error=self.error, method="a claim")


def test_a_users_solver_is_held_to_the_same_standard_and_never_overruled():
    with pytest.warns(dw.DriftwiseWarning, match=r"uncertain by about 2\.0%"):
        assert dw.solve(LQR.problem, discount_rate=1, method=Claiming(0.02)).diagnostics.method == "a claim"
    for error in (0.2, np.nan, None):
        with pytest.raises(dw.ConvergenceError):
            dw.solve(LQR.problem, discount_rate=1, method=Claiming(error))


class Ends:
    """An action set of only the lowest and the highest action."""

    def __init__(self, limits):
        self.limits = limits

    def nearest(self, a):
        return np.where(a < self.limits.mean(axis=0), *self.limits)

    def best(self, rate, start=None, rounds=None):
        return np.where(rate(self.limits).argmax(axis=0)[:, None] == 0, *self.limits)

    def quadrature(self, rate, best, temperature):
        return self.limits, np.ones(self.limits.shape[:2])


class Switched(dw.Diffusion):
    def actions(self, x):
        return Ends(super().actions(x).limits)


@pytest.mark.parametrize(("temperature", "value"), [(0, -0.04), (0.5, 0.5 * np.log(np.exp(-0.08) + np.exp(-1.28)))])
def test_the_solvers_take_another_kind_of_action_set(temperature, value):
    problem = Switched(
        lambda x, a: -x, lambda x, a: 1, lambda x, a: -((a - 0.8) ** 2), state_range=(-1, 1), action_range=(0, 1)
    )
    best = dw.solve(problem, discount_rate=1, temperature=temperature)
    np.testing.assert_allclose(best.value(X), value, rtol=1e-6)
    np.testing.assert_allclose(best.act(X), 1)
