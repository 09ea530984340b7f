"""Evaluations during training, and the choice of which agent to return."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftwise.agents.agent import Agent
from driftwise.envs.checked import Checked
from driftwise.envs.episodes import TRAINING_SEEDS, Score, play

#: A relative change in a score that is smaller than this counts as none. The later agent then wins, as it has
#: learned from more.
_TOLERANCE = 0.03
#: Early on, the run grows by this share between evaluations, so that a short run still has a curve.
_EARLY_GROWTH = 1 / 2
#: Later, it explores for this many times an evaluation's steps, so that evaluating costs a tenth.
_STEPS_PER_TEST_STEP = 10
#: It always grows by this share, so that the history's length is logarithmic in the steps.
_LEAST_GROWTH = 1 / 40


class Evaluator:
    """Scores each candidate on the same few episodes. The latest is kept, unless it is clearly worse than the best."""

    def __init__(self, envs: Sequence[Checked], seed: int) -> None:
        self._envs = envs
        self._seeds = np.random.default_rng([seed, 0]).integers(TRAINING_SEEDS, size=len(envs)).tolist()
        self.history: list[dict[str, float]] = []
        self.kept: Agent | None = None
        #: The steps at which the next evaluation is due, and the most steps in each of its episodes.
        self.due, self.limit = 0, 0
        self._best: dict[str, float] = {}

    def evaluate(self, candidate: Agent, limit: int) -> None:
        """Score it on episodes of at most `limit` steps, perhaps keep it, and set when the next one is due."""
        if self.kept is not None and limit != self.limit:  # Scores over other lengths cannot be compared.
            self._best = self._scores(self.kept, limit)
        scores, self.limit = self._scores(candidate, limit), limit
        if self.kept is None or not self._fell(scores):
            self.kept = candidate
        if not self._best or scores["total"] >= self._best["total"]:
            self._best = scores
        steps, facts = candidate.steps, candidate.diagnostics
        self.history.append(
            {"steps": steps, "seconds": facts.seconds, "updates": facts.updates}
            | scores
            | {"temperature": candidate.temperature, "kept": self.kept is candidate}
        )
        cost = scores["episode_steps"] * len(self._envs)
        wait = min(_EARLY_GROWTH * steps, _STEPS_PER_TEST_STEP * cost)
        self.due = steps + int(max(cost, wait, _LEAST_GROWTH * steps))

    def _scores(self, agent: Agent, limit: int) -> dict[str, float]:
        return Score.of(play(self._envs, agent.greedy, self._seeds, agent.discount_rate, limit)).means()

    def _fell(self, scores: dict[str, float]) -> bool:
        """Whether the total fell, with no gain in the discounted total, which is the real aim, to excuse it."""

        def margin(name: str) -> float:
            """A share of the best score or, where that is near zero, of the progress since the first."""
            return _TOLERANCE * max(abs(self._best[name]), abs(self._best[name] - self.history[0][name]))

        loss, gain = self._best["total"] - scores["total"], scores["discounted"] - self._best["discounted"]
        return loss > margin("total") and gain <= margin("discounted")

    def pack(self) -> dict[str, Any]:
        kept = self.kept and self.kept.pack()
        return {"history": self.history, "kept": kept, "due": self.due, "limit": self.limit, "best": self._best}

    def restore(self, content: dict[str, Any]) -> None:
        self.history, self.due, self.limit, self._best = (content[key] for key in ("history", "due", "limit", "best"))
        self.kept = content["kept"] and Agent.unpack(content["kept"])
