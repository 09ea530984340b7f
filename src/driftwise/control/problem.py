"""Control problems as users state them, with every call to their functions checked."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from driftwise.control.actions.base import ActionSet
from driftwise.control.actions.box import Box
from driftwise.core.arguments import column_names, real_array, whole_number
from driftwise.core.arrays import Flags, Floats
from driftwise.core.user_functions import checked

#: Past this many states, a quartic is too large to check a quadratic against.
MAX_STATES, MAX_ACTIONS = 16, 20
#: A share of a length that counts as nothing: far above rounding, and far below any tolerance.
NEGLIGIBLE = 1e-9
#: Actions stop this share of their range short of its limits, where log(0) may lurk.
_SHORT_OF_LIMITS = 1e-12
#: Probes are the first live states among some random ones. An odd count keeps a transposed result from passing.
_PROBES, _PROBE_DRAWS = 63, 1024
#: They leave 2⁻³⁰ of the distance, which is `NEGLIGIBLE`.
_BISECTIONS = 30
Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """What `Diffusion` and `Simulator` share. A range is (low, high), each with one entry per column.

    Args:
        state_range: where the answer is wanted. The process may leave it.
        action_range: the limits of the actions.
        walls: the states whose range is a hard limit that no action can push through.
        terminal: true, shape (n,), at states where the process stops.
        terminal_value: what it then pays, shape (n,). Zero if left out.
        state_names: one per state, for plots.
    """

    _: KW_ONLY
    state_range: Any
    action_range: Any
    walls: Sequence[int] = ()
    terminal: Function | None = None
    terminal_value: Function | None = None
    state_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "state_range", _range(self.state_range, "state_range", MAX_STATES))
        object.__setattr__(self, "action_range", _range(self.action_range, "action_range", MAX_ACTIONS))
        walls = [whole_number(i, "each of walls", 0, self.dimension - 1) for i in np.ravel(self.walls).tolist()]
        object.__setattr__(self, "walls", tuple(sorted(set(walls))))
        object.__setattr__(self, "state_names", column_names(self.state_names or None, self.dimension))
        for name in ("drift", "volatility", "step", "reward", "terminal", "terminal_value"):
            function = getattr(self, name, len)
            if not callable(function) and not (function is None and name.startswith("terminal")):
                raise ValueError(f"{name} must be a function; got {function!r}")
        if self.terminal is None and self.terminal_value is not None:
            raise ValueError("terminal_value needs terminal, which says where the process stops")

    @property
    def dimension(self) -> int:
        return int(self.state_range.shape[1])

    @cached_property
    def widths(self) -> Floats:
        """The width of each state's range, shape (d,)."""
        return np.ptp(self.state_range, axis=0)

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments, for stating the same problem another way."""
        return {field.name: getattr(self, field.name) for field in fields(Problem)}

    @cached_property
    def wall_range(self) -> Floats:
        """The state range where it is a wall, and infinite elsewhere."""
        return np.where(np.isin(range(self.dimension), self.walls), self.state_range, [[-np.inf], [np.inf]])

    @property
    def outer_range(self) -> Floats:
        """The states beyond which no solver may look."""
        return self.wall_range

    def actions(self, x: Floats) -> ActionSet:
        """The actions allowed at the states (n, d)."""
        inner = self.action_range + _SHORT_OF_LIMITS * np.ptp(self.action_range, axis=0) * [[1], [-1]]
        return Box(np.broadcast_to(inner[:, None], (2, len(x), inner.shape[1])))

    def random_states(self, count: int, rng: np.random.Generator) -> Floats:
        """Those of `count` uniform states in the range that are not terminal."""
        x = rng.uniform(self.state_range[0], self.state_range[1], (count, self.dimension))
        return x[~self.stopped(x)]

    def probes(self, seed: int) -> tuple[Floats, Floats]:
        """A few live states (n, d), with two random actions for each, (2, n, k)."""
        rng = np.random.default_rng(seed)
        x = self.random_states(_PROBE_DRAWS, rng)[:_PROBES]
        if not len(x):
            raise ValueError("terminal is true all over state_range, so there is nothing to control")
        actions = self.actions(x)
        low, high = actions.limits
        return x, actions.nearest(rng.uniform(low, high, (2, *low.shape)))

    def rewards(self, x: Floats, a: Floats) -> Floats:
        return checked("reward", self.reward, [(len(x),)], x, a)  # type: ignore[attr-defined]

    def stopped(self, x: Floats) -> Flags:
        if self.terminal is None:
            return np.zeros(len(x), bool)
        return checked("terminal", self.terminal, [(len(x),)], x) != 0

    def payoffs(self, x: Floats) -> Floats:
        if self.terminal_value is None or not len(x):
            return np.zeros(len(x))
        return checked("terminal_value", self.terminal_value, [(len(x),)], x)

    def crossing(self, live: Floats, stopped: Floats) -> Floats:
        """A stopped state just past where the line from each live state to a stopped one crosses over."""
        for _ in range(_BISECTIONS if len(live) else 0):
            middle = (live + stopped) / 2
            over = self.stopped(middle)[:, None]
            live, stopped = np.where(over, live, middle), np.where(over, middle, stopped)
        return stopped

    def advance(self, x: Floats, a: Floats, dt: float, rng: np.random.Generator) -> Floats:
        """The state after holding the action for dt, walls aside."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Diffusion(Problem):
    """dX = drift(x, a) dt + volatility(x, a) dW, earning reward(x, a) per unit of time.

    Each function takes states (n, d) and actions (n, k). `drift` returns (n, d); `volatility` returns (n, d) for
    independent noises or (n, d, w); `reward` returns (n,). See `Problem` for the keyword arguments.
    """

    drift: Function
    volatility: Function
    reward: Function

    def drifts(self, x: Floats, a: Floats) -> Floats:
        return checked("drift", self.drift, [x.shape], x, a)

    def volatilities(self, x: Floats, a: Floats) -> Floats:
        return checked("volatility", self.volatility, [x.shape, (*x.shape, -1)], x, a)

    def advance(self, x: Floats, a: Floats, dt: float, rng: np.random.Generator) -> Floats:
        """Heun's step for the drift, with the noise added half-way."""

        def flow(x: Floats) -> Floats:
            pull = self.drifts(x, a)
            return x + (pull + self.drifts(x + pull * dt / 2, a)) * dt / 4

        x = flow(x)
        volatility = self.volatilities(x, a)
        shocks = np.sqrt(dt) * rng.standard_normal((len(x), volatility.shape[-1]))
        return flow(x + (volatility * shocks if volatility.ndim == 2 else np.einsum("kiw,kw->ki", volatility, shocks)))


@dataclass(frozen=True, eq=False)
class Simulator(Problem):
    """A black box: step(x, a, dt, rng) gives the states (n, d) after holding the actions (n, k) for any dt.

    `step` must take all its randomness from `rng`. `reward(x, a)` is per unit of time, shape (n,).
    See `Problem` for the keyword arguments.
    """

    step: Function
    reward: Function

    def advance(self, x: Floats, a: Floats, dt: float, rng: np.random.Generator) -> Floats:
        return checked("step", lambda x, a: self.step(x.copy(), a, dt, rng), [x.shape], x, a)


def with_column(x: Floats, column: int, values: Floats | float) -> Floats:
    """A copy of the states (n, d) with one column replaced, by a number or by values (n,)."""
    return np.where(np.arange(x.shape[1]) == column, np.reshape(values, (-1, 1)), x)


def _range(ends: Any, name: str, most: int) -> Floats:
    array = real_array(ends, name).astype(float)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or len(array) != 2 or not 0 < array.shape[1] <= most:
        raise ValueError(
            f"{name} must be (low, high), each with one entry for each of 1 to {most} columns; got shape {array.shape}"
        )
    if not (np.isfinite(array).all() and (array[0] < array[1]).all()):
        raise ValueError(f"{name} must be (low, high), finite, with low < high in every column; got {array.tolist()}")
    return array
