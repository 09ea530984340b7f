"""One training run: its networks, replay and scales, and how it alternates between exploring and learning."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from driftwise.agents import learner
from driftwise.agents.agent import Agent, Diagnostics
from driftwise.agents.algorithms.algorithm import Algorithm
from driftwise.agents.collector import Collector
from driftwise.agents.replay import Replay
from driftwise.agents.scales import Scales
from driftwise.agents.settings import MAX_HOLD
from driftwise.core.arrays import Floats
from driftwise.envs.checked import Checked
from driftwise.networks.training import as_arrays, from_arrays, on_host

#: Critic updates in a compiled call. They share its overhead, but the exploring actor is that much older.
#: docs/method-train.md shows what halving or doubling this, and the limits on h below, does.
_UPDATES_PER_CALL = 32
#: The averaged networks look back over no more updates than this, so that they keep up in a long run.
_LONGEST_AVERAGE = 4000
#: The critics follow a change in the unit of value up to this factor in a call, and no further. Until the first
#: sparse reward the unit is arbitrary, and following its jump would blow them up or flatten them.
_LARGEST_RESCALING = 2.0
#: The warm-up has this many stages. h may double after each, and six doublings reach MAX_HOLD.
_WARM_UP_STAGES = 10
#: h doubles while no state moves by this share of its deviation in a transition.
_SMALL_MOVE = 0.05
#: It stops at this βh, which is the paper's discount of 0.98 for a reference step.
_LONGEST_STEP = 0.02
#: Holds are this much shorter than asked, so that rounding does not add a step on an even clock.
_ROUNDING = 1e-6
#: A mean step of this many horizons discounts the next state by e⁻³, or to 5%, and earns a warning.
_MYOPIC_STEP = 3


class Run:
    """JAX learns in the background while the environments step. Acting lags by a fixed count, so runs repeat."""

    def __init__(self, envs: Sequence[Checked], algorithm: Algorithm, beta: float, seed: int, call: int) -> None:
        self._env, self._algorithm, self._seed = envs[0], algorithm, seed
        # A resumed run starts new episodes, so each call of `train` draws other random numbers.
        self._rng = np.random.default_rng([seed, call])
        self._d, self._k = self._env.width, self._env.action_range.shape[1]
        self.collector = Collector(envs, algorithm, beta, self._rng)
        self._replay = Replay(algorithm.replay, self._d, self._k, algorithm.has_middles)
        self._start_networks(algorithm.critics or 1)
        offset = self.collector.states[0] * algorithm.normalised
        self.scales = Scales(beta, 0.0, offset, np.zeros(self._d), np.ones(self._d))
        #: Updates made, updates earned but not yet made, and h over the clock's own step.
        self._updates, self._owed, self._step_multiple = 0, 0.0, 1

    @property
    def steps(self) -> int:
        return self.collector.steps

    def advance(self, more: Callable[[], bool]) -> None:
        """Explore until a call's worth of updates is earned, or `more` is false, and start those updates."""
        algorithm = self._algorithm
        if self.steps < algorithm.warm_up:
            self._warm_up(more)
            return
        fresh: list[Floats] = []
        unit = self.scales.unit
        while not fresh or (self._owed < _UPDATES_PER_CALL and more()):
            before, x = self.steps, self.scales.standardised(self.collector.states - self.scales.offset)
            noise = self._rng.standard_normal((len(x), self._k), np.float32)
            fresh.append(self._collect(algorithm.explore(self._actor, x, noise), more))
            # A doubled reference step makes fewer transitions, but should not cost updates.
            self._owed += algorithm.updates * min(len(fresh[-1]) * self._step_multiple, self.steps - before)
        if algorithm.normalised:
            self.scales = self.scales.updated(self._replay.named(np.concatenate(fresh)), algorithm.replay)
        factor = min(max(unit / self.scales.unit, 1 / _LARGEST_RESCALING), _LARGEST_RESCALING)
        while self._owed >= _UPDATES_PER_CALL:
            self._learn(factor)
            factor = 1.0

    def _start_networks(self, critics: int) -> None:
        self._state = learner.first_state(self._algorithm, self._d, self._k, critics, self._rng)
        self._actor = on_host(self._state.policy.actor)

    def _collect(self, actions: Floats, more: Callable[[], bool]) -> Floats:
        """A round of transitions, which are also added to the replay."""
        hold = self._algorithm.hold * self.scales.step * (1 - _ROUNDING)
        rows = self.collector.round(actions, self.scales.offset, hold, more)
        self._replay.add(rows)
        # An unstable plant would go on to swamp the scales and the loss. Cutting an episode short biases nothing.
        for i in self.scales.runaways(self._replay.named(rows).end) if self.scales.count else ():
            self.collector.restart(i)
        return rows

    def _warm_up(self, more: Callable[[], bool]) -> None:
        """One stage of random actions, after which the scales are measured afresh."""
        fresh: list[Floats] = []
        algorithm = self._algorithm
        until = min(self.steps + algorithm.warm_up / _WARM_UP_STAGES, algorithm.warm_up)
        while self.steps < until and (not fresh or more()):
            fresh.append(self._collect(self._rng.uniform(-1, 1, (algorithm.environments, self._k)), more))
        rows = self._replay.named(self._replay.table)
        if algorithm.critics is None and len(self._state.critics) == 1 and not rows.end.alive.all():
            self._start_networks(2)  # One critic's optimism is costly where a mistake ends the episode.
        self.scales = replace(self.scales, step=self._reference_step(np.concatenate(fresh), rows.states))
        self.scales = self.scales.levelled(rows) if algorithm.normalised else self.scales

    def _reference_step(self, latest: Floats, states: Floats) -> float:
        """h = ΣΔ²/ΣΔ, the step that a random instant falls in; more while the `latest` rows hardly move the state."""
        beta, own = self.scales.discount_rate, self.collector.squares / self.collector.time
        if self._algorithm.reference_step is not None:
            return self._algorithm.reference_step / beta
        rows = self._replay.named(latest)
        moves = np.sqrt(np.mean(np.square(rows.end.states - rows.states, dtype=float), axis=0))
        still = np.all(moves <= _SMALL_MOVE * states.std(axis=0, dtype=float))
        if still and 2 * self._step_multiple <= min(_LONGEST_STEP / (beta * own), MAX_HOLD):
            self._step_multiple *= 2
        return own * self._step_multiple

    def _learn(self, factor: float) -> None:
        """Start one compiled call, and take the actor from before it to explore with meanwhile."""
        algorithm = self._algorithm
        groups = math.ceil(_UPDATES_PER_CALL / algorithm.actor_delay)
        shape, count = (groups, algorithm.actor_delay, algorithm.batch), groups * algorithm.actor_delay
        batches = self.scales.batch(self._replay.sample(shape, self._rng))
        noise = self._rng.standard_normal((*shape, self._k), np.float32)
        averaging = np.float32(count / max(count, min(algorithm.averaging * self._updates, _LONGEST_AVERAGE)))
        before = self._state.policy.actor
        self._state = learner.compiled(algorithm)(self._state, batches, noise, np.float32(factor), averaging)
        self._updates, self._owed = self._updates + count, self._owed - count
        self._actor = on_host(before)
        if not np.isfinite(self._actor[-1][1]).all():
            raise ValueError(
                f"learning diverged after {self._updates:,} updates. Lower learning_rate, or check the target function"
            )

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in as_arrays(self._state))

    def agent(self, elapsed: Callable[[], float]) -> Agent:
        """The averaged networks once the updates under way have finished, with the seconds `elapsed` by then."""
        policy, critics = on_host((self._state.average_policy, self._state.average_critics))
        diagnostics = Diagnostics(
            environment=self._env.name,
            settings=self._algorithm.described(),
            seed=self._seed,
            discount_rate=self.scales.discount_rate,
            time_unit=self._env.time_unit,
            reference_step=self.scales.step,
            steps=self.steps,
            updates=self._updates,
            seconds=elapsed(),
            kept_steps=self.steps,
            warnings=self._warnings(),
        )
        alpha = math.exp(policy.log_temperature) if self._algorithm.first_temperature else 0.0
        return Agent(policy.actor, critics, alpha, self.scales, self._env.action_range, diagnostics, [])

    def _warnings(self) -> list[str]:
        warnings, horizon, mean_step = [], 1 / self.scales.discount_rate, self.collector.time / self.steps
        if not self._updates:
            warnings.append(
                f"Nothing was learned: the run ended within its {self._algorithm.warm_up:,} steps of random actions. "
                "Allow more steps or seconds."
            )
        if mean_step > _MYOPIC_STEP * horizon:
            warnings.append(
                f"The horizon 1/discount_rate is {horizon:.3g}, but the mean step is {mean_step:.3g}, "
                "so the agent hardly looks ahead. Check the unit of time."
            )
        return warnings

    def pack(self) -> dict[str, Any]:
        return {
            "networks": as_arrays(self._state),
            "critics": len(self._state.critics),
            "replay": self._replay.table,
            "scales": self.scales.pack(),
            "counts": [self._replay.added, self._updates, self._owed, self._step_multiple],
            "clock": [self.collector.steps, self.collector.time, self.collector.squares],
        }

    def restore(self, content: dict[str, Any]) -> None:
        added, self._updates, self._owed, self._step_multiple = content["counts"]
        self.collector.steps, self.collector.time, self.collector.squares = content["clock"]
        self._start_networks(content["critics"])
        self._replay.restore(content["replay"], added)
        self._state, self.scales = from_arrays(content["networks"], self._state), Scales.unpack(content["scales"])
        self._actor = on_host(self._state.policy.actor)
