"""Evaluations during training, and the choice of which agent to return."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from driftwise.agents.agent import Agent
from driftwise.agents.scoring import play
from driftwise.envs.checked import Checked


class Judge:
    """Scores each candidate on the same few episodes. The latest is kept, unless it is clearly worse than the best."""

    def __init__(self, envs: Sequence[Checked], seed: int) -> None:
        self._envs, self._seeds = envs, np.random.default_rng([seed, 0]).integers(2**31, size=len(envs)).tolist()
        self.history: list[dict[str, float]] = []
        self.kept: Agent | None = None
        #: The steps at which the next evaluation is due, and the most steps in each of its episodes.
        self.due, self.limit = 0, 0
        self._best: dict[str, float] = {}

    def assess(self, candidate: Agent, limit: int) -> None:
        if self.kept is not None and limit != self.limit:  # Scores over other lengths cannot be compared.
            self._best = self._scores(self.kept, limit)
        scores, self.limit = self._scores(candidate, limit), limit
        if self.kept is None or not self._fell(scores):
            self.kept = candidate
        if not self._best or scores["total"] >= self._best["total"]:
            self._best = scores
        facts = candidate.diagnostics
        self.history.append(
            {"steps": facts.steps, "seconds": facts.seconds, "updates": facts.updates}
            | scores
            | {"temperature": candidate.temperature, "kept": self.kept is candidate}
        )
        # Often at first, and later so seldom that evaluating takes about a tenth of the steps.
        cost = scores["episode_steps"] * len(self._envs)
        self.due = facts.steps + int(max(cost, min(facts.steps / 2, 10 * cost), facts.steps / 40))

    def verdict(self, latest: Agent) -> Agent:
        """The kept networks, with the run's whole record."""
        kept = self.kept or latest
        return replace(kept, diagnostics=replace(latest.diagnostics, kept_steps=kept.steps), history=list(self.history))

    def _scores(self, agent: Agent, limit: int) -> dict[str, float]:
        return play(self._envs, agent.greedy, self._seeds, agent.discount_rate, limit).means()

    def _fell(self, scores: dict[str, float]) -> bool:
        """Whether the total fell by 3%, with no gain in the discounted total, which is the real aim, to excuse it."""

        def change(name: str) -> float:
            best = self._best[name]
            return (scores[name] - best) / (max(abs(best), abs(best - self.history[0][name])) or 1e-300)

        return change("total") < -0.03 and change("discounted") < 0.03

    def pack(self) -> dict[str, Any]:
        kept = self.kept and self.kept.pack()
        return {"history": self.history, "kept": kept, "due": self.due, "limit": self.limit, "best": self._best}

    def restore(self, content: dict[str, Any]) -> None:
        self.history, self.due, self.limit, self._best = (content[key] for key in ("history", "due", "limit", "best"))
        self.kept = content["kept"] and Agent.unpack(content["kept"])
