"""`Solution`: the result of `solve`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from driftwise.bases.families import Features
from driftwise.bases.function import Function, batches
from driftwise.bases.storage import pack_space, unpack_space
from driftwise.control.actions.base import ActionSet, Rate
from driftwise.control.logarithms import from_logs, to_logs
from driftwise.control.rates import FittedRates, ModelRates
from driftwise.core.arguments import default_names, paired, points
from driftwise.core.arrays import Flags, Floats
from driftwise.core.units import duration_text
from driftwise.core.warnings import warn
from driftwise.report.page import Section
from driftwise.report.result import Result, Summary
from driftwise.tables.states import states_of

if TYPE_CHECKING:
    from driftwise.report.figures import Picture

#: States at a time, to bound memory.
_BATCH = 2048
#: The manual's promise: a saved solution holds for this share of the range beyond it. Further out, any is a guess.
_MARGIN = 0.25
#: Nodes a side in a plot, by the number of states shown.
_PLOT_NODES = {1: 400, 2: 120}


@dataclass(frozen=True)
class SolveDiagnostics(Summary):
    """How a solution was found, and how far to trust it."""

    method: str
    functions: int
    #: How many times the Hamiltonian was evaluated over all the points.
    sweeps: int
    #: The root mean square of H(V), per unit of time, at states that the solver did not use.
    residual: float
    #: The estimated largest error in the value over the range, relative to the value's variation there.
    error: float
    horizon: float
    time_unit: str | None
    temperature: float
    #: None where the generator is exact.
    lookahead: float | None
    richardson: bool
    warnings: tuple[str, ...]
    #: For the explicit flow, the size of H(V) at each sweep.
    history: tuple[float, ...] = field(default=(), repr=False)

    def facts(self) -> list[str]:
        rate = "the generator"
        if self.lookahead is not None:
            rate = f"a lookahead of {self.lookahead:.3g}{', with Richardson' * self.richardson}"
        return [
            f"The reward is a rate per {self.time_unit or 'unit of time'}, and the horizon is "
            f"{duration_text(self.horizon, self.time_unit)}. The temperature is {self.temperature:g}.",
            f"Solved by {self.method}, using {rate}: {self.functions:,} functions, {self.sweeps:,} sweeps.",
            f"Estimated relative error {self.error:.1e}; residual at fresh states {self.residual:.1e}.",
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """An optimal value and policy. States are (n, d) and actions (n, k); a flat array is one column."""

    kind = "solution"

    function: Function
    rates: ModelRates | FittedRates
    state_names: tuple[str, ...]
    state_range: Floats
    action_range: Floats
    #: (2, d): the states over which the value was solved for.
    reach: Floats
    periodic: Flags
    #: The states whose logarithm `function`, `rates` and `reach` are in terms of.
    logs: Flags
    diagnostics: SolveDiagnostics

    @property
    def discount_rate(self) -> float:
        return 1 / self.diagnostics.horizon

    def value(self, x: Any) -> Floats:
        """V(x), shape (n,). At a positive temperature it includes the entropy bonus."""
        x = self._checked(x)
        values = self.function.value(x)
        if isinstance(self.rates, ModelRates) and len(x):
            problem = self.rates.hamiltonian.problem
            stopped = problem.stopped(x)
            values[stopped] = problem.payoffs(x[stopped])
        return values

    def gradient(self, x: Any) -> Floats:
        """∇V(x), shape (n, d)."""
        y = self._checked(x)
        return self.function.gradient(y) / np.where(self.logs, from_logs(y, self.logs), 1)

    def advantage(self, x: Any, a: Any) -> Floats:
        """The rate q(x, a), per unit of time, shape (n,). Its maximum over actions, or its soft maximum, is zero."""
        x, a = paired(self._checked(x), points(a, self.action_range.shape[1], "a"))
        parts = [self.rates.advantage(x[rows], a[rows]) for rows in batches(len(x), _BATCH)]
        return np.concatenate([np.zeros(0), *parts])

    def act(self, x: Any) -> Floats:
        """The action that maximises q, shape (n, k). It never pushes into a wall that the state is at."""
        return self._actions(self._checked(x), _best)

    def sample(self, x: Any, rng: np.random.Generator) -> Floats:
        """Actions drawn from the policy ∝ exp(q / temperature), shape (n, k). At temperature 0 that is `act`."""
        temperature, rng = self.diagnostics.temperature, np.random.default_rng(rng)
        if not temperature:
            return self._actions(self._checked(x), _best)
        return self._actions(self._checked(x), lambda rate, actions: actions.sample(rate, temperature, rng))

    def greedy(self, x: Floats) -> Floats:
        """`act`, for checked states and without warnings."""
        return self._actions(self._inner(x), _best)

    def plot(self) -> "Picture":
        """A Matplotlib figure of the value and each action over the first one or two states, with others mid-range."""
        from driftwise.report.figures import panels_figure

        shown = min(len(self.state_names), 2)
        low, high = self.state_range[:, :shown]
        nodes = np.linspace(low, high, _PLOT_NODES[shown]).T
        x = np.tile(self.state_range.mean(axis=0), (nodes.shape[1] ** shown, 1))
        x[:, :shown] = np.stack(np.meshgrid(*nodes), axis=-1).reshape(-1, shown)
        names = [f"best action {name}" for name in default_names(self.action_range.shape[1], "")]
        panels = {"value": self.value(x), **dict(zip(names, self.act(x).T, strict=True))}
        return panels_figure(nodes, self.state_names, panels)

    def pack(self) -> dict[str, Any]:
        """What `save` writes. In place of the model it holds q, fitted around the range."""
        return vars(self) | {
            "function": {"space": pack_space(self.function.space), "coefficients": self.function.coefficients},
            "rates": self.rates.fitted(self._around.clip(*self.reach)).pack(),
            "diagnostics": asdict(self.diagnostics),
        }

    @classmethod
    def unpack(cls, content: dict[str, Any], features: list[Features]) -> "Solution":
        """The solution that `save` wrote."""
        names, facts = tuple(content["state_names"]), content["diagnostics"]
        function = Function(
            unpack_space(content["function"]["space"], features, len(names)), content["function"]["coefficients"]
        )
        rates = FittedRates.unpack(content["rates"])
        if function.coefficients.shape != (function.space.size,) or rates.box.shape != (2, len(names)):
            raise ValueError("the coefficients do not match the basis")
        diagnostics = SolveDiagnostics(**facts | {name: tuple(facts[name]) for name in ("warnings", "history")})
        parts: dict[str, Any] = {"function": function, "rates": rates, "state_names": names, "diagnostics": diagnostics}
        return cls(**content | parts)

    def _heading(self) -> str:
        return f"Solution over {', '.join(self.state_names)}"

    def _title(self) -> str:
        return f"Optimal control over {', '.join(self.state_names)}"

    def _sections(self) -> list[Section]:
        caption = "Over the first two states, with the others mid-range." if len(self.state_names) > 2 else ""
        return [Section("Value and policy", caption, self.plot())]

    def _actions(self, x: Floats, pick: Callable[[Rate, ActionSet], Floats]) -> Floats:
        """Actions (n, k), picked in batches by the rate and the set of actions at each state."""
        x = x.clip(*self.reach)
        parts = [pick(*self.rates.objective(x[rows])) for rows in batches(len(x), _BATCH)]
        return np.concatenate([np.zeros((0, self.action_range.shape[1])), *parts])

    @property
    def _around(self) -> Floats:
        """The range and its margin, in the solver's coordinates, shape (2, d)."""
        inner = to_logs(self.state_range, self.logs)
        return inner + _MARGIN * np.ptp(inner, axis=0) * [[-1], [1]]

    def _inner(self, x: Floats) -> Floats:
        """States as the solver saw them: angles wrapped, and logarithms taken."""
        (low, high), outside = self.state_range, (x < self.state_range[0]) | (x > self.state_range[1])
        return to_logs(np.where(self.periodic & outside, low + (x - low) % (high - low), x), self.logs)

    def _checked(self, x: Any) -> Floats:
        states = self._inner(states_of(x, self.state_names))
        if (states != states.clip(*self._around)).any():
            warn(
                "Extrapolation: a state lies well outside the range that was solved for, so the answer is a guess.",
                depth=2,
            )
        return states


def _best(rate: Rate, actions: ActionSet) -> Floats:
    return actions.best(rate)
