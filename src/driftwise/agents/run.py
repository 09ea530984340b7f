"""One training run: what it has learned so far, and how it takes its next stride."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from driftwise.agents import learner
from driftwise.agents.collector import Collector
from driftwise.agents.networks import best_action, drawn_action
from driftwise.agents.replay import Replay
from driftwise.agents.scales import Scales
from driftwise.agents.settings import CTTD3, MAX_HOLD, Settings
from driftwise.core.arrays import Floats
from driftwise.envs.checked import Checked

#: Critic updates in a compiled call.
_CALL = 32
#: The averaged networks look back over no more updates than this.
_LONGEST_AVERAGE = 4000


class Run:
    """JAX learns in the background while the environments step. Acting lags by a fixed count, so runs repeat."""

    def __init__(self, envs: Sequence[Checked], settings: Settings, beta: float, seed: Sequence[int]) -> None:
        self.settings, self.rng = settings, np.random.default_rng(seed)
        d = envs[0].width
        self.collector = Collector(envs, settings, beta, self.rng)
        self.replay = Replay(settings.replay, d, envs[0].action_range.shape[1], settings.has_middles)
        self._start_networks(settings.critics or 1)
        origin = self.collector.states[0] * settings.normalised
        self.scales = Scales(beta, 0.0, origin, np.zeros(d), np.ones(d))
        self.updates, self._owed, self._stretch = 0, 0.0, 1

    @property
    def steps(self) -> int:
        return self.collector.steps

    def advance(self, more: Callable[[], bool]) -> None:
        """Collect a little, for as long as `more` is true, and start the updates that it earns."""
        if self.steps < self.settings.warm_up:
            return self._warm_up(more)
        fresh: list[Floats] = []
        unit = self.scales.unit
        while not fresh or (self._owed < _CALL and more()):
            before = self.steps
            fresh.append(self._collect(self._explore(), more))
            # A stretched reference step makes fewer transitions, but should not cost updates.
            self._owed += self.settings.updates * min(len(fresh[-1]) * self._stretch, self.steps - before)
        if self.settings.normalised:
            self.scales = self.scales.updated(self.replay.named(np.concatenate(fresh)), self.settings.replay)
        factor = min(max(unit / self.scales.unit, 0.5), 2.0)
        while self._owed >= _CALL:
            self._learn(factor)
            factor = 1.0
        return None

    def _start_networks(self, critics: int) -> None:
        self.state = learner.first_state(self.settings, self.replay.states, self.replay.actions, critics, self.rng)
        self._actor = learner.on_host(self.state.policy.actor)

    def _collect(self, actions: Floats, more: Callable[[], bool]) -> Floats:
        hold = self.settings.hold * self.scales.step * (1 - 1e-6)  # Rounding must not add a step on an even clock.
        rows = self.collector.round(actions, self.scales.origin, hold, more)
        self.replay.add(rows)
        # An unstable plant would go on to swamp the scales and the loss. Cutting an episode short biases nothing.
        for i in self.scales.runaways(self.replay.named(rows).end) if self.scales.count else ():
            self.collector.restart(i)
        return rows

    def _explore(self) -> Floats:
        x = self.scales.standardised(self.collector.states - self.scales.origin)
        noise = self.rng.standard_normal((len(x), self.replay.actions), np.float32)
        if isinstance(self.settings, CTTD3):
            return (best_action(self._actor, x, self.replay.actions) + self.settings.exploration * noise).clip(-1, 1)
        return drawn_action(self._actor, x, noise)[0]

    def _warm_up(self, more: Callable[[], bool]) -> None:
        """A tenth of the random actions, after which the scales are measured afresh."""
        fresh: list[Floats] = []
        settings = self.settings
        until = min(self.steps + settings.warm_up / 10, settings.warm_up)
        while self.steps < until and (not fresh or more()):
            fresh.append(self._collect(self.rng.uniform(-1, 1, (settings.environments, self.replay.actions)), more))
        rows = self.replay.named(self.replay.table)
        if settings.critics is None and len(self.state.critics) == 1 and not rows.end.alive.all():
            self._start_networks(2)  # One critic's optimism is costly where a mistake ends the episode.
        self.scales = replace(self.scales, step=self._reference_step(np.concatenate(fresh)))
        self.scales = self.scales.levelled(rows) if settings.normalised else self.scales

    def _reference_step(self, latest: Floats) -> float:
        """The length of the step that a random instant falls in; longer while the state hardly moves in that time."""
        beta, own = self.scales.discount_rate, self.collector.squares / self.collector.time
        if self.settings.reference_step is not None:
            return self.settings.reference_step / beta
        rows, spread = self.replay.named(latest), self.replay.named(self.replay.table).states.std(axis=0, dtype=float)
        moves = np.sqrt(np.mean(np.square(rows.end.states - rows.states, dtype=float), axis=0))
        if np.all(moves <= 0.05 * spread) and 2 * self._stretch <= min(0.02 / (beta * own), MAX_HOLD):
            self._stretch *= 2
        return own * self._stretch

    def _learn(self, factor: float) -> None:
        settings = self.settings
        shape = (-(-_CALL // settings.actor_delay), settings.actor_delay, settings.batch)
        batches = self.scales.batch(self.replay.sample(shape, self.rng))
        noise = self.rng.standard_normal((*shape, self.replay.actions), np.float32)
        count = shape[0] * shape[1]
        averaging = count / max(count, min(settings.averaging * self.updates, _LONGEST_AVERAGE))
        before = self.state.policy.actor
        self.state = learner.compiled(settings)(self.state, batches, noise, np.float32(factor), np.float32(averaging))
        self.updates, self._owed = self.updates + count, self._owed - count
        self._actor = learner.on_host(before)
        if not np.isfinite(self._actor[-1][1]).all():
            raise ValueError(
                f"learning diverged after {self.updates:,} updates. Lower learning_rate, or check the target function"
            )

    def healthy(self) -> bool:
        """Whether every weight is finite."""
        return all(np.isfinite(array).all() for array in learner.as_arrays(self.state))

    def pack(self) -> dict[str, Any]:
        clock = self.collector
        return {
            "networks": learner.as_arrays(self.state),
            "critics": len(self.state.critics),
            "replay": self.replay.table,
            "scales": asdict(self.scales),
            "counts": [self.replay.added, self.updates, self._owed, self._stretch],
            "clock": [clock.steps, clock.time, clock.squares],
        }

    def restore(self, content: dict[str, Any]) -> None:
        clock = self.collector
        added, self.updates, self._owed, self._stretch = content["counts"]
        clock.steps, clock.time, clock.squares = content["clock"]
        self._start_networks(content["critics"])
        self.replay.restore(content["replay"], added)
        self.state, self.scales = learner.from_arrays(content["networks"], self.state), Scales(**content["scales"])
        self._actor = learner.on_host(self.state.policy.actor)
