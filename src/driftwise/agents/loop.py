"""The loop of one call to `train`: explore and learn, evaluate, keep checkpoints, and stop on time."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace

from driftwise.agents.agent import Agent
from driftwise.agents.algorithms.algorithm import Algorithm
from driftwise.agents.directory import RunDirectory
from driftwise.agents.evaluator import Evaluator
from driftwise.agents.run import Run
from driftwise.core.container import reporting_damage
from driftwise.envs.checked import Checked
from driftwise.report.progress import Progress

#: The most steps in an episode of an evaluation, which may never end by itself. The published tasks take 2,000.
_TEST_STEPS = 5000
#: The share of `seconds` that one evaluation may take, however slow the steps are.
_TEST_SHARE = 1 / 20
#: Checkpoints are this many seconds apart, which is the work that a crash can lose, unless writing them would take
#: more than this share of the time.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 10, 1 / 50
#: The time kept back for the last evaluation and checkpoint, over what the latest took. Replay and episodes may grow.
_RESERVE = 1.5


class TrainingLoop:
    """A new run, or the one that `directory` holds. `began` is the `time.monotonic` at which the budget started."""

    def __init__(
        self,
        envs: Sequence[Checked],
        algorithm: Algorithm,
        beta: float,
        seed: int,
        directory: str | os.PathLike[str] | None,
        began: float,
    ) -> None:
        env, self._algorithm, self._began = envs[0], algorithm, began
        identity = {"environment": env.name, "observations": env.width, "discount_rate": beta, "seed": seed}
        identity |= {"actions": env.action_range.tolist(), **algorithm.described()}
        self._directory = None if directory is None else RunDirectory(directory, identity)
        saved = self._directory and self._directory.read()
        self._calls = 1 + (saved["calls"] if saved else 0)
        self._run = Run(envs[: algorithm.environments], algorithm, beta, seed, self._calls)
        self._evaluator = Evaluator(envs[algorithm.environments :], seed)
        if self._directory and saved:
            with reporting_damage(self._directory.checkpoint):
                self._run.restore(saved["run"])
                self._evaluator.restore(saved["judge"])
                self._began -= saved["seconds"]
        #: How long the latest evaluation and checkpoint took, and when that checkpoint was.
        self._test_seconds = self._save_seconds = 0.0
        self._saved_at = self._elapsed()

    def train(self, steps: float, seconds: float, show: Progress) -> Agent:
        """Train until either total is reached."""
        run, evaluator, history, limit = self._run, self._evaluator, self._evaluator.history, 0

        def more() -> bool:
            reserve = _RESERVE * (self._test_seconds + self._save_seconds)
            return run.steps < steps and self._elapsed() + reserve < seconds

        try:
            while more() or not run.steps:
                run.advance(more)
                if not limit:
                    affordable = _TEST_SHARE * seconds / (run.collector.step_seconds * self._algorithm.test_episodes)
                    limit = int(max(min(_TEST_STEPS, steps, affordable), 1))
                if run.steps >= max(evaluator.due, self._algorithm.warm_up) and more():
                    self._evaluate(limit)
                if self._elapsed() - self._saved_at > max(_CHECKPOINT_SECONDS, self._save_seconds / _CHECKPOINT_SHARE):
                    self._save()
                score = f", episode total {history[-1]['total']:.4g}" if history else ""
                show(f"{run.steps:,} steps{score}", max(run.steps / steps, self._elapsed() / seconds))
            if not history or history[-1]["steps"] < run.steps:
                self._evaluate(limit or evaluator.limit or int(min(_TEST_STEPS, steps)))
        finally:  # Also after Ctrl-C, or a failure in the environment.
            if run.scales.step and run.is_finite():
                self._save()
        return self._result()

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _evaluate(self, limit: int) -> None:
        candidate, start = self._run.agent(self._elapsed), time.monotonic()
        self._evaluator.evaluate(candidate, limit)
        self._test_seconds = time.monotonic() - start

    def _save(self) -> None:
        start = self._elapsed()
        if self._directory:
            parts = {"run": self._run.pack(), "judge": self._evaluator.pack()}
            self._directory.write({"calls": self._calls, "seconds": start, **parts}, self._result())
        self._saved_at, self._save_seconds = self._elapsed(), self._elapsed() - start

    def _result(self) -> Agent:
        """The kept networks, with the whole run's record."""
        latest = self._run.agent(self._elapsed)
        kept = self._evaluator.kept or latest
        diagnostics = replace(latest.diagnostics, kept_steps=kept.steps)
        return replace(kept, diagnostics=diagnostics, history=list(self._evaluator.history))
