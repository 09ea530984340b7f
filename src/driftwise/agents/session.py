"""The loop of one call to `train`: explore and learn, evaluate, keep checkpoints, and stop on time."""

import math
import os
import time
from collections.abc import Sequence

from driftwise.agents import learner
from driftwise.agents.agent import Agent, Diagnostics
from driftwise.agents.folder import Folder
from driftwise.agents.judge import Judge
from driftwise.agents.run import Run
from driftwise.agents.settings import CTSAC, Settings
from driftwise.core.container import reporting_damage
from driftwise.envs.checked import Checked
from driftwise.report.progress import Progress

#: The most steps in an episode of an evaluation.
_TEST_STEPS = 5000
#: Checkpoints are this many seconds apart, or further if writing would take over a fiftieth of the time.
_CHECKPOINT_SECONDS = 10


class Session:
    def __init__(
        self,
        envs: Sequence[Checked],
        settings: Settings,
        beta: float,
        seed: int,
        directory: str | os.PathLike[str] | None,
        began: float,
    ) -> None:
        self._env, self._settings, self._seed, self._began = envs[0], settings, seed, began
        identity = {"environment": self._env.name, "observations": self._env.width, "discount_rate": beta, "seed": seed}
        identity |= {"actions": self._env.action_range.tolist(), **settings.described()}
        self._folder = None if directory is None else Folder(directory, identity)
        saved = self._folder and self._folder.read()
        # A resumed run starts new episodes, so it must not replay the first call's random numbers.
        self._calls = 1 + (saved["calls"] if saved else 0)
        self._run = Run(envs[: settings.environments], settings, beta, [seed, self._calls])
        self._judge = Judge(envs[settings.environments :], seed)
        if self._folder and saved:
            with reporting_damage(self._folder.checkpoint):
                self._run.restore(saved["run"])
                self._judge.restore(saved["judge"])
                self._began -= saved["seconds"]
        #: How long the latest evaluation and checkpoint took, and when that checkpoint was.
        self._judging = self._saving = 0.0
        self._saved_at, self._limit = self._elapsed(), 0

    def finish(self, steps: float, seconds: float, show: Progress) -> Agent:
        """Train until either total is reached."""
        run, judge = self._run, self._judge

        def more() -> bool:
            return run.steps < steps and self._elapsed() + 1.5 * (self._judging + self._saving) < seconds

        try:
            while more() or not run.steps:
                run.advance(more)
                if not self._limit:  # One evaluation may take a twentieth of the time, however slow the steps are.
                    affordable = seconds / 20 / (run.collector.step_seconds * self._settings.test_episodes)
                    self._limit = int(max(min(_TEST_STEPS, steps, affordable), 1))
                if run.steps >= max(judge.due, self._settings.warm_up) and more():
                    self._assess()
                if self._elapsed() - self._saved_at > max(_CHECKPOINT_SECONDS, 50 * self._saving):
                    self._save()
                score = f", episode total {judge.history[-1]['total']:.4g}" if judge.history else ""
                show(f"{run.steps:,} steps{score}", max(run.steps / steps, self._elapsed() / seconds))
            if not judge.history or judge.history[-1]["steps"] < run.steps:
                self._limit = self._limit or judge.limit or int(min(_TEST_STEPS, steps))
                self._assess()
        finally:  # Also after Ctrl-C, or a failure in the environment.
            if run.scales.step and run.healthy():
                self._save()
        return judge.verdict(self._candidate())

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _assess(self) -> None:
        candidate, start = self._candidate(), time.monotonic()
        self._judge.assess(candidate, self._limit)
        self._judging = time.monotonic() - start

    def _save(self) -> None:
        start = self._elapsed()
        if self._folder:
            content = {"calls": self._calls, "seconds": start, "run": self._run.pack(), "judge": self._judge.pack()}
            self._folder.write(content, self._judge.verdict(self._candidate()))
        self._saved_at, self._saving = self._elapsed(), self._elapsed() - start

    def _candidate(self) -> Agent:
        """The averaged networks, as they are now."""
        run, settings = self._run, self._settings
        policy, critics = learner.on_host((run.state.average_policy, run.state.average_critics))
        facts = Diagnostics(
            environment=self._env.name,
            settings=settings.described(),
            seed=self._seed,
            discount_rate=run.scales.discount_rate,
            time_unit=self._env.time_unit,
            reference_step=run.scales.step,
            steps=run.steps,
            updates=run.updates,
            seconds=self._elapsed(),
            kept_steps=run.steps,
            warnings=self._doubts(),
        )
        alpha = math.exp(policy.log_temperature) if isinstance(settings, CTSAC) else 0.0
        return Agent(policy.actor, critics, alpha, run.scales, self._env.action_range, facts, [])

    def _doubts(self) -> list[str]:
        run, doubts = self._run, []
        if not run.updates:
            doubts.append(
                f"Nothing was learned: the run ended within its {self._settings.warm_up:,} steps of random actions. "
                "Allow more steps or seconds."
            )
        if run.scales.discount_rate * run.collector.time > 3 * run.steps:
            doubts.append(
                f"The horizon 1/discount_rate is {1 / run.scales.discount_rate:.3g}, but the mean step is "
                f"{run.collector.time / run.steps:.3g}, so the agent hardly looks ahead. Check the unit of time."
            )
        return doubts
