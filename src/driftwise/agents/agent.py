"""A trained agent, which needs NumPy alone."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from driftwise.agents.networks import Network, best_action, drawn_action, least_value
from driftwise.agents.scales import Scales
from driftwise.agents.scoring import Score, play
from driftwise.core.arguments import paired, points, whole_number
from driftwise.core.arrays import Floats
from driftwise.core.units import duration_text
from driftwise.report.page import Section
from driftwise.report.result import Result, Summary

if TYPE_CHECKING:
    from driftwise.report.figures import Picture

_DRAWS, _ROWS = 32, 4096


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
        return self.greedy(points(x, len(self.scales.origin)))

    def greedy(self, x: Floats) -> Floats:
        """`act`, on states that are already checked."""
        if len(x) > _ROWS:
            return np.concatenate([self.greedy(x[at : at + _ROWS]) for at in range(0, len(x), _ROWS)])
        return in_range(best_action(self.actor, self._inputs(x), self.action_range.shape[1]), self.action_range)

    def value(self, x: Any) -> Floats:
        """The critic's estimate, (n,). For CT-SAC it is the exploring policy's soft value."""
        return self.scales.level + self.scales.unit * self._value(self._inputs(points(x, len(self.scales.origin))))

    def advantage(self, x: Any, a: Any) -> Floats:
        """The rate q = (Q − V) / h, per unit of time, (n,)."""
        low, high = self.action_range
        x, a = paired(points(x, len(self.scales.origin)), points(a, len(low), "a"))
        x, a = self._inputs(x), ((2 * a - low - high) / np.where(high > low, high - low, 1)).astype(np.float32)
        held = [self._q(x[at : at + _ROWS], a[at : at + _ROWS]) for at in range(0, max(len(x), 1), _ROWS)]
        return (np.concatenate(held) - self._value(x)) * (self.scales.unit / self.scales.step)

    def score(self, env: Any, *, episodes: int = 10, seed: int = 0, limit: int = 100_000) -> Score:
        """Play fresh episodes of at most `limit` steps with `act`. `env` is as for `train`, or one environment."""
        from driftwise.envs.checked import episode_seeds, opened

        seeds, limit = episode_seeds(episodes, seed), whole_number(limit, "limit", 1)
        with opened(env, 1) as envs:
            found, own = (
                (envs[0].width, envs[0].action_range.shape[1]),
                (len(self.scales.origin), self.action_range.shape[1]),
            )
            if found != own:
                raise ValueError(f"this agent has {own} observations and actions, but {envs[0].name} has {found}")
            scores = [vars(play(envs, self.greedy, [one], self.discount_rate, limit)).values() for one in seeds]
        return Score(*map(np.concatenate, zip(*scores, strict=True)))

    def plot(self) -> "Picture":
        """A Matplotlib figure of the evaluations during training, with the returned agent marked."""
        from driftwise.report.figures import curves_figure

        labels = {"total": "episode total", "discounted": "discounted total"}
        if self.entropy_weight:
            labels["temperature"] = "temperature α"
        curves = {label: np.array([row[name] for row in self.history]) for name, label in labels.items()}
        steps = np.array([row["steps"] for row in self.history])
        return curves_figure(steps, "environment steps", curves, steps == self.diagnostics.kept_steps, "returned")

    def pack(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def unpack(cls, content: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "scales": Scales(**content["scales"]),
            "diagnostics": Diagnostics(**content["diagnostics"]),
        }
        agent = cls(**(content | parts))
        x, a = agent.scales.origin[None], agent.action_range[:1]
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

    def _inputs(self, x: Floats) -> Floats:
        return self.scales.standardised(x - self.scales.origin)

    def _q(self, x: Floats, a: Floats) -> Floats:
        return least_value(self.critics, x, a, self.diagnostics.settings["normalised"])

    def _value(self, x: Floats) -> Floats:
        width, size = self.action_range.shape[1], _ROWS // _DRAWS if self.entropy_weight else _ROWS
        values = np.empty(len(x))
        for at in range(0, len(x), size):
            part = x[at : at + size]
            if self.entropy_weight:
                a, log_density = drawn_action(self.actor, part, self._noise)
                q = self._q(np.tile(part, (_DRAWS, 1)), a.reshape(-1, width)).reshape(_DRAWS, -1)
                values[at : at + size] = (q - self.entropy_weight * log_density).mean(axis=0, dtype=float)
            else:
                values[at : at + size] = self._q(part, best_action(self.actor, part, width))
        return values

    @cached_property
    def _noise(self) -> Floats:
        """Fixed normal draws, (draws, 1, k), with exactly the right mean and variance."""
        half = np.random.RandomState(0).standard_normal((_DRAWS // 2, 1, self.action_range.shape[1]))
        return (np.concatenate([half, -half]) / np.sqrt((half**2).mean(axis=0))).astype(np.float32)


def in_range(actions: Floats, limits: Floats) -> Floats:
    """From [−1, 1] to the environment's own range."""
    low, high = limits[0], limits[1]
    return np.minimum(low + (actions + 1) * ((high - low) / 2), high)
