"""`Fit`: the result of `evaluate`."""

import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.families import Features
from driftwise.bases.storage import pack_space, unpack_space
from driftwise.core import container
from driftwise.core.arrays import Floats
from driftwise.core.warnings import warn
from driftwise.effects.advantage import LoggedAdvantage, Model, known_advantage
from driftwise.evaluation.checks.diagnostics import Diagnostics
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.support import Support
from driftwise.tables.states import states_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from driftwise.evaluation.backtest import Backtest


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """An estimated value function.

    States `x` have shape (n, d), or (n,) for one state. Asking about a state far from the data raises a
    `DriftwiseWarning`. An interval covers the expected value under the recorded dynamics, not the spread of outcomes.
    """

    surface: EstimatedFunction
    support: Support
    #: Degrees of freedom of the Student's t that sets the width of the intervals.
    certainty: float
    diagnostics: Diagnostics
    logged: LoggedAdvantage | None
    #: The log and settings behind a fresh fit. A loaded fit has none.
    origin: TrainingLog | None = None

    @property
    def discount_rate(self) -> float:
        """β, per unit of the data's time."""
        return 1 / self.diagnostics.horizon

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.support.domain.names

    def __repr__(self) -> str:
        return f"Fit of the value over {', '.join(self.state_names)}\n{self.diagnostics}"

    def value(self, x: Any) -> Floats:
        """V(x), shape (n,)."""
        return self.surface.value(self.checked(x))

    def gradient(self, x: Any) -> Floats:
        """∇V(x), shape (n, d)."""
        return self.surface.gradient(self.checked(x))

    def interval(self, x: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """The low and high ends of a pointwise confidence interval for the value, each (n,)."""
        x = self.checked(x)
        low, high = interval(self.surface.value(x), self.surface.value_error(x), level, self.certainty)
        return low.clip(*self.surface.possible), high.clip(*self.surface.possible)

    def gradient_interval(self, x: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """The low and high ends of a pointwise confidence interval for the gradient, each (n, d)."""
        x = self.checked(x)
        return interval(self.surface.gradient(x), self.surface.gradient_error(x), level, self.certainty)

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
            return known_advantage(self.surface, self.support.domain, x, a, policy, drift, reward, volatility)
        if drift or reward or volatility:
            raise ValueError("an advantage from a model also needs policy=, the controller that made the log")
        if self.logged is None:
            raise ValueError(
                "the log has no actions, so it cannot give an advantage. Record them (actions=), "
                "or give drift= and policy="
            )
        return self.logged(x, a)

    def plot(self) -> "Figure":
        """A Matplotlib figure of the value and gradient along each state, with 95% bands over the data's density."""
        from driftwise.evaluation.pictures import draw

        return draw(self)

    def report(self, path: str | os.PathLike[str], *, backtest: "Backtest | None" = None) -> None:
        """Write a self-contained HTML page. A backtest is run unless one is given; a loaded fit has no log for it."""
        from driftwise.evaluation.pictures import write_report

        write_report(self, path, backtest)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `driftwise.load` opens. It holds no code, and none of the log's rows."""
        content = {
            "surface": vars(self.surface) | {"space": pack_space(self.surface.space)},
            "support": self.support.pack(),
            "certainty": self.certainty,
            "diagnostics": asdict(self.diagnostics),
            "logged": None if self.logged is None else self.logged.pack(),
        }
        container.write(path, "fit", content)

    @classmethod
    def unpack(cls, content: dict[str, Any], features: list[Features]) -> "Fit":
        """The fit that `save` wrote."""
        support = Support.unpack(content["support"])
        space = unpack_space(content["surface"]["space"], features, len(support.domain.names))
        surface = EstimatedFunction(**content["surface"] | {"space": space})
        shapes = [(array.shape, array.dtype) for array in (surface.coefficients, surface.covariance)]
        if shapes != [((space.size,), float), ((space.size,) * 2, float)]:
            raise ValueError("the coefficients do not match the basis")
        diagnostics = Diagnostics.unpack(content["diagnostics"])
        logged = content["logged"] and LoggedAdvantage.unpack(content["logged"], surface, support)
        return cls(surface, support, content["certainty"], diagnostics, logged)

    def checked(self, x: Any) -> Floats:
        """`x` as an array of states, with a warning if any is far from the data."""
        states = states_of(x, self.state_names)
        message = self.support.extrapolation(states, "states")
        if message:
            warn(message, depth=2)
        return states


def interval(middle: Any, error: Any, level: float, freedom: float) -> tuple[Any, Any]:
    """Student's interval."""
    from scipy.special import stdtrit

    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")
    reach = stdtrit(freedom, (1 + level) / 2) * error
    return middle - reach, middle + reach
