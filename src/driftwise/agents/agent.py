"""A trained agent, which needs NumPy alone."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from driftwise.agents.actor_critic import best_action, drawn_action, in_range, least_value
from driftwise.agents.scales import Scales
from driftwise.core.arguments import paired, points, whole_number
from driftwise.core.arrays import Floats
from driftwise.core.units import duration_text
from driftwise.networks.dense import Network
from driftwise.report.page import Section
from driftwise.report.result import Result, Summary

if TYPE_CHECKING:
    from driftwise.envs.episodes import Score
    from driftwise.report.figures import Picture

#: The actions that a soft value is averaged over. They have exactly the right mean and variance.
_DRAWS = 32
#: The rows that pass through a network at once: 2 MB for a layer of 128, whatever is asked.
_ROWS = 4096


@dataclass(frozen=True)
class Diagnostics(Summary):
    """How an agent was trained."""

    environment: str
    settings: dict[str, Any]
    seed: int
    discount_rate: float
    time_unit: str | None
    reference_step: float
    steps: int
    updates: int
    seconds: float
    kept_steps: int  #: the steps taken when the returned networks were evaluated
    warnings: list[str]

    def facts(self) -> list[str]:
        """The summary, a line per topic."""
        unit, settings = self.time_unit, self.settings
        earlier = f" The agent kept is the one from {self.kept_steps:,} steps."
        return [
            f"The horizon is {duration_text(1 / self.discount_rate, unit)}, and the reference step is "
            f"{duration_text(self.reference_step, unit)}.",
            f"{settings['algorithm'].upper()} with the {settings['target']} target, seed {self.seed}: {self.steps:,} "
            f"steps and {self.updates:,} updates in {self.seconds:,.0f} s.{earlier * (self.kept_steps < self.steps)}",
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Agent(Result):
    """What `train` returns. States are flattened observations, (n, d), and everything is in the environment's units.

    `history` has one dictionary for each evaluation during training.
    """

    kind = "agent"

    actor: Network
    critics: list[Network]
    entropy_weight: float  #: α, in the networks' units
    scales: Scales
    action_range: Floats
    diagnostics: Diagnostics
    history: list[dict[str, float]]

    @property
    def steps(self) -> int:
        return self.diagnostics.steps

    @property
    def discount_rate(self) -> float:
        return self.scales.discount_rate

    @property
    def temperature(self) -> float:
        """The reward per unit time for each nat of entropy, with actions scaled to [−1, 1]. Zero for CT-TD3."""
        return self.entropy_weight * self.scales.unit / self.scales.step

    def act(self, x: Any) -> Floats:
        """The deterministic action, (n, k)."""
        return self.greedy(self._checked(x))

    def greedy(self, x: Floats) -> Floats:
        """`act`, on states that are already checked."""
        if len(x) > _ROWS:
            return _in_blocks(self.greedy, _ROWS, x)
        return in_range(best_action(self.actor, self._inputs(x), self.action_range.shape[1]), self.action_range)

    def value(self, x: Any) -> Floats:
        """The critic's estimate, (n,). For CT-SAC it is the exploring policy's soft value."""
        return self.scales.level + self.scales.unit * self._value(self._inputs(self._checked(x)))

    def advantage(self, x: Any, a: Any) -> Floats:
        """The rate q = (Q − V) / h, per unit of time, (n,)."""
        low, high = self.action_range
        x, a = paired(self._checked(x), points(a, len(low), "a"))
        x, a = self._inputs(x), ((2 * a - low - high) / np.where(high > low, high - low, 1)).astype(np.float32)
        return (_in_blocks(self._q, _ROWS, x, a) - self._value(x)) * (self.scales.unit / self.scales.step)

    def score(self, env: Any, *, episodes: int = 10, seed: int = 0, limit: int = 100_000) -> "Score":
        """Play fresh episodes of at most `limit` steps with `act`. `env` is as for `train`, or one environment."""
        from driftwise.envs.checked import opened
        from driftwise.envs.episodes import Score, episode_seeds, play

        seeds, limit = episode_seeds(episodes, seed), whole_number(limit, "limit", 1)
        with opened(env, 1) as (copy,):
            own, found = (len(self.scales.offset), self.action_range.shape[1]), (copy.width, copy.action_range.shape[1])
            if found != own:
                raise ValueError(f"this agent has {own} observations and actions, but {copy.name} has {found}")
            return Score.of([play([copy], self.greedy, [one], self.discount_rate, limit)[0] for one in seeds])

    def plot(self) -> "Picture":
        """A Matplotlib figure of the evaluations during training, with the returned agent marked."""
        from driftwise.report.figures import curves_figure

        steps, curves = self._curves()
        return curves_figure(steps, "environment steps", curves, steps == self.diagnostics.kept_steps, "returned")

    def pack(self) -> dict[str, Any]:
        return asdict(self) | {"scales": self.scales.pack()}

    @classmethod
    def unpack(cls, content: dict[str, Any]) -> Self:
        """The agent that `pack` described."""
        parts: dict[str, Any] = {
            "scales": Scales.unpack(content["scales"]),
            "diagnostics": Diagnostics(**content["diagnostics"]),
        }
        agent = cls(**(content | parts))
        # Using every part once finds any of the wrong type or shape.
        repr(agent)
        agent._curves()
        x, a = agent.scales.offset[None], agent.action_range[:1]
        shapes = [np.shape(result) for result in (agent.act(x), agent.advantage(x, a))]
        if shapes != [a.shape, (1,)]:
            raise ValueError("the networks do not match the states and actions")
        return agent

    def _heading(self) -> str:
        return f"Agent for {self.diagnostics.environment}"

    def _title(self) -> str:
        return f"An agent for {self.diagnostics.environment}"

    def _sections(self) -> list[Section]:
        settings = self.diagnostics.settings
        caption = f"Means over the same {settings['test_episodes']} episodes each time, without exploration."
        rows = [(name, "chosen" if value is None else str(value)) for name, value in settings.items()]
        return [
            Section("Evaluations", caption, self.plot()),
            Section("Settings", "", table=[("Setting", "Value"), *rows]),
        ]

    def _curves(self) -> tuple[Floats, dict[str, Floats]]:
        """The steps at each evaluation, and by its label each curve of the plot."""
        labels = {"total": "episode total", "discounted": "discounted total"}
        if self.entropy_weight:
            labels["temperature"] = "temperature α"
        steps, *curves = (np.array([float(row[name]) for row in self.history]) for name in ("steps", *labels))
        return steps, dict(zip(labels.values(), curves, strict=True))

    def _checked(self, x: Any) -> Floats:
        return points(x, len(self.scales.offset))

    def _inputs(self, x: Floats) -> Floats:
        return self.scales.standardised(x - self.scales.offset)

    def _q(self, x: Floats, a: Floats) -> Floats:
        return least_value(self.critics, x, a, self.diagnostics.settings["normalised"])

    def _value(self, x: Floats) -> Floats:
        """S(x) in the networks' units, (n,), from standardised states."""
        k = self.action_range.shape[1]

        def soft(x: Floats) -> Floats:
            a, log_density = drawn_action(self.actor, x, self._noise)
            q = self._q(np.tile(x, (_DRAWS, 1)), a.reshape(-1, k)).reshape(_DRAWS, len(x))
            return (q - self.entropy_weight * log_density).mean(axis=0, dtype=float)

        if self.entropy_weight:
            return _in_blocks(soft, _ROWS // _DRAWS, x)
        return _in_blocks(lambda x: self._q(x, best_action(self.actor, x, k)), _ROWS, x).astype(float)

    @cached_property
    def _noise(self) -> Floats:
        """Fixed normal draws, (draws, 1, k), so that `value` repeats."""
        half = np.random.RandomState(0).standard_normal((_DRAWS // 2, 1, self.action_range.shape[1]))
        return (np.concatenate([half, -half]) / np.sqrt((half**2).mean(axis=0))).astype(np.float32)


def _in_blocks(function: Callable[..., Floats], rows: int, *arrays: Floats) -> Floats:
    """`function` of the arrays, applied to so many rows at a time."""
    starts = range(0, max(len(arrays[0]), 1), rows)
    return np.concatenate([function(*(array[at : at + rows] for array in arrays)) for at in starts])
