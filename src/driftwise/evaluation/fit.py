"""`Fit`: the result of `evaluate`."""

import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.families import Features
from driftwise.bases.storage import pack_space, unpack_space
from driftwise.core.arrays import Floats
from driftwise.core.warnings import warn
from driftwise.effects.advantage import LoggedAdvantage, Model, known_advantage
from driftwise.evaluation.checks.diagnostics import Diagnostics
from driftwise.evaluation.provenance import Provenance
from driftwise.logs.support import Support
from driftwise.report.page import Section
from driftwise.report.result import Result
from driftwise.tables.states import states_of

if TYPE_CHECKING:
    from driftwise.evaluation.backtest import Backtest
    from driftwise.report.figures import Picture


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """An estimated value function.

    States `x` have shape (n, d), or (n,) for one state. Asking about a state far from the data raises a
    `DriftwiseWarning`. An interval covers the expected value under the recorded dynamics, not the spread of outcomes.
    """

    kind = "fit"
    function: EstimatedFunction
    support: Support
    #: Degrees of freedom of the Student's t that sets the width of the intervals.
    certainty: float
    diagnostics: Diagnostics
    logged: LoggedAdvantage | None
    #: The log and settings behind a fresh fit. A loaded fit has none.
    provenance: Provenance | None = None

    @property
    def discount_rate(self) -> float:
        """β, per unit of the data's time."""
        return 1 / self.diagnostics.horizon

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.support.domain.names

    def value(self, x: Any) -> Floats:
        """V(x), shape (n,)."""
        return self.function.value(self.checked(x))

    def gradient(self, x: Any) -> Floats:
        """∇V(x), shape (n, d)."""
        return self.function.gradient(self.checked(x))

    def interval(self, x: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """The low and high ends of a pointwise confidence interval for the value, each (n,)."""
        return self.function.interval(self.checked(x), level, self.certainty)

    def gradient_interval(self, x: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """The low and high ends of a pointwise confidence interval for the gradient, each (n, d)."""
        return self.function.gradient_interval(self.checked(x), level, self.certainty)

    def advantage(
        self,
        x: Any,
        a: Any,
        *,
        drift: Model = None,
        policy: Model = None,
        reward: Model = None,
        volatility: Model = None,
    ) -> Floats:
        """The gain per unit time from taking action `a` in state `x` instead of following the policy, shape (n,).

        By default it is learned from the logged actions, and refused if they hardly vary. Or give a model:

        Args:
            drift: g(x, a), shape (n, d). Left out, the action adds to the drift (Mou's equation 13).
            policy: the action at x, shape (n, k); for a random policy, equally likely draws, shape (n, draws, k).
            reward: r(x, a), shape (n,), if the action changes the reward.
            volatility: shape (n, d) or (n, d, w), if the action changes the noise.
        """
        x = self.checked(x)
        if policy is not None:
            return known_advantage(self.function, self.support.domain, x, a, policy, drift, reward, volatility)
        if drift or reward or volatility:
            raise ValueError("an advantage from a model also needs policy=, the controller that made the log")
        if self.logged is None:
            raise ValueError(
                "the log has no actions, so it cannot give an advantage. Record them (actions=), "
                "or give drift= and policy="
            )
        return self.logged(x, a)

    def plot(self) -> "Picture":
        """A Matplotlib figure of the value and gradient along each state, with 95% bands over the data's density."""
        from driftwise.evaluation.pictures import slices

        return slices(self.function, self.support, self.certainty)

    def report(self, path: str | os.PathLike[str], *, backtest: "Backtest | None" = None) -> None:
        """Write a self-contained HTML page. A backtest is run unless one is given; a loaded fit has no log for it."""
        self._write_page(path, self._sections(backtest))

    def _heading(self) -> str:
        return f"Fit of the value over {', '.join(self.state_names)}"

    def _title(self) -> str:
        return f"Value over {', '.join(self.state_names)}"

    def _sections(self, backtest: "Backtest | None" = None) -> list[Section]:
        from driftwise.evaluation import pictures

        return [
            pictures.value_section(self.plot(), len(self.state_names)),
            pictures.witness_section(self.provenance, self.function),
            pictures.backtest_section(self.provenance, backtest),
        ]

    def pack(self) -> dict[str, Any]:
        """None of the log's rows are saved."""
        return {
            "surface": vars(self.function) | {"space": pack_space(self.function.space)},
            "support": self.support.pack(),
            "certainty": self.certainty,
            "diagnostics": asdict(self.diagnostics),
            "logged": None if self.logged is None else self.logged.pack(),
        }

    @classmethod
    def unpack(cls, content: dict[str, Any], features: list[Features]) -> "Fit":
        """The fit that `save` wrote."""
        support = Support.unpack(content["support"])
        space = unpack_space(content["surface"]["space"], features, len(support.domain.names))
        function = EstimatedFunction(**content["surface"] | {"space": space})
        shapes = [(array.shape, array.dtype) for array in (function.coefficients, function.covariance)]
        if shapes != [((space.size,), float), ((space.size,) * 2, float)]:
            raise ValueError("the coefficients do not match the basis")
        diagnostics = Diagnostics.unpack(content["diagnostics"])
        logged = content["logged"] and LoggedAdvantage.unpack(content["logged"], function, support)
        return cls(function, support, content["certainty"], diagnostics, logged)

    def checked(self, x: Any) -> Floats:
        """`x` as an array of states, with a warning if any is far from the data."""
        states = states_of(x, self.state_names)
        message = self.support.extrapolation(states, "states")
        if message:
            warn(message, depth=2)
        return states
