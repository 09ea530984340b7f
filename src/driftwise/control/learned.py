"""A control problem learned from a log whose actions vary.

The reward, the drift and the noise are each regressed on a few products of functions of the state and the action.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from driftwise.bases.dense import multiply_rows
from driftwise.bases.space import Space
from driftwise.control.problem import Diffusion
from driftwise.data.chunks import Chunk, single_threaded_blas, sweep
from driftwise.data.trajectories import Trajectories
from driftwise.evaluation.action_effects import action_terms, mode_degrees
from driftwise.evaluation.summary import summarise
from driftwise.evaluation.support import survey
from driftwise.evaluation.windows import Rule, cut_windows
from driftwise.maths.arrays import Floats, Ints
from driftwise.maths.stepwise import forward_selection

_BATCH = 2048
_WORK = 2e11
#: The share of the logged states left outside the range at each end, and of the actions outside the supported band.
_TAIL = 0.005
#: From (x, a, change in x, step, reward) to targets per unit of time, shape (n, t).
Targets = Callable[[Floats, Floats, Floats, Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Regression:
    """Targets as sums of products of a state function and an action function."""

    states: Space
    actions: Space
    products: Ints
    coefficients: Floats

    def terms(self, x: Floats, a: Floats) -> Floats:
        return multiply_rows(np.vstack([self.states.matrix(x), self.actions.matrix(a)]), self.products)

    def __call__(self, x: Floats, a: Floats) -> Floats:
        cuts = range(0, len(x), _BATCH)
        return np.concatenate([self.terms(x[i : i + _BATCH], a[i : i + _BATCH]).T @ self.coefficients for i in cuts])

    def fitted(self, data: Trajectories, rule: Rule, targets: Targets) -> list["Regression"]:
        """Fits to the whole log, and to each of two interleaved halves with the same terms."""

        def work(chunks: Iterator[Chunk]) -> tuple[Floats, Floats]:
            grams, noise = [0.0, 0.0], 0.0
            for chunk in chunks:
                steps = np.diff(chunk.times, append=0.0)
                k = chunk.own.start + np.flatnonzero((cut_windows(chunk, rule).linked & (steps > 0))[chunk.own])
                x, a, root = chunk.states[k], chunk.actions[k], np.sqrt(steps[k])
                if len(k):
                    y = targets(x, a, chunk.states[k + 1] - x, steps[k, None], chunk.rewards[k, None]).T * root
                    z = np.vstack([self.terms(x, a) * root, y])
                    for i, half in enumerate(np.array_split(z, 2, axis=1)):
                        grams[i] += half @ half.T
                    # Rows where the targets are large count as noisy ones.
                    loud = z[: -len(y)] * np.sqrt(
                        np.mean(y**2 / (np.mean(y**2, axis=1)[:, None] + 1e-300), axis=0) + 0.5
                    )
                    noise += loud @ loud.T / 1.5
            return np.array(np.broadcast_arrays(*grams)), np.asarray(noise)

        size = len(self.products)
        grams, noises = zip(*sweep(data, work, rows=_BATCH, at_most=int(_WORK / size**2)), strict=True)
        halves = np.sum([gram for gram in grams if gram.ndim == 3], axis=0)
        gram = np.sum(halves, axis=0)
        scale = 1 / np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))[:size]
        square, noise = (matrix[:size, :size] * np.outer(scale, scale) for matrix in (gram, np.asarray(sum(noises))))
        rows = min(len(data), _WORK / size**2)
        chosen = [
            forward_selection(square, gram[t, :size] * scale, noise / rows, gram[t, t]) != 0
            for t in range(size, len(gram))
        ]
        used = np.any(chosen, axis=0) | (np.arange(size) == 0)
        fits = []
        for sums in (gram, *halves):
            coefficients = np.zeros((size, len(chosen)))
            for t, own in enumerate(map(np.flatnonzero, chosen)):
                coefficients[own, t] = np.linalg.lstsq(sums[np.ix_(own, own)], sums[own, size + t], rcond=1e-13)[0]
            fits.append(Regression(self.states, self.actions, self.products[used], coefficients[used]))
        return fits


@dataclass(frozen=True, eq=False)
class LearnedDiffusion(Diffusion):
    """A model that holds only where the log has been, for actions within `band` of the logged policy's mean."""

    known_range: Floats
    policy: Regression
    band: Floats

    @property
    def outer_range(self) -> Floats:
        return self.known_range

    def action_limits(self, x: Floats) -> Floats:
        low, high = (self.policy(x, np.zeros((len(x), self.band.shape[1]))) + self.band[:, None]).clip(
            *self.action_range
        )
        return np.array([low, np.maximum(high, low + 1e-9 * np.ptp(self.action_range, axis=0))])


def learn_problems(data: Trajectories, beta: float) -> list[LearnedDiffusion]:
    """The problem that the whole log implies, and those from its two halves, whose difference shows the noise."""
    if data.actions is None:
        raise ValueError("solving from a log needs its actions: give actions= (--action)")
    with single_threaded_blas():
        summary = summarise(data, beta)
        domain, rule = summary.domain, Rule(beta, 2, summary.gap)
        if summary.terminals:
            raise ValueError(
                "solve cannot learn from a log where episodes end in terminal rows; state it as a Diffusion"
            )
        if len(domain.informative()) < len(domain.names):
            raise ValueError("a state is constant, or a linear combination of the others; leave it out to solve")
        support = survey(data, domain)
        found = action_terms(data, beta, support)
        if isinstance(found, str):
            raise ValueError(found.replace(", or give a known drift= and policy=", ""))
        actions, state_space, action_space = found
        if len(actions.domain.informative()) < len(actions.domain.names):
            raise ValueError("the log cannot identify the effect of an action that is constant; leave it out to solve")
        degrees = [mode_degrees(state_space), np.append(0, mode_degrees(action_space))]
        pairs = [
            (i + j, i, state_space.size + n - 1 if n else 0, m)
            for m, i in enumerate(degrees[0])
            for n, j in enumerate(degrees[1])
        ]
        limit = 4 if len(domain.names) <= 3 else 1
        products = np.array(
            [(a, m) for total, i, a, m in sorted(pairs) if not (a and i) or (i <= limit and total - i <= 2)]
        )
        blank = Regression(state_space, action_space, products, np.zeros(0))
        alone = Regression(state_space, action_space, products[products[:, 0] == 0], np.zeros(0))
        policy = alone.fitted(data, rule, lambda x, a, *_: a)[0]
        rows = data.sample_rows(20_000)
        x, a = data.states[rows].astype(float), data.actions[rows].astype(float)
        band = np.quantile(a - policy(x, a), [_TAIL, 1 - _TAIL], axis=0)
        steps = np.diff(data.times[np.minimum(rows[:, None] + [0, 1], len(data) - 1)])
        steps = steps[(steps > 0) & (steps < summary.gap)].astype(float)
        delay, amounts = float(steps @ steps / steps.sum() / 2), data.reward_kind == "amount"
        rewards = blank.fitted(data, rule, lambda x, a, move, step, reward: reward / step if amounts else reward)
        drifts = blank.fitted(data, rule, lambda x, a, move, step, reward: move / step)
        first, second = np.array(list(combinations_with_replacement(range(x.shape[1]), 2))).T

        def at_start(fit: Regression, drift: Regression) -> Callable[[Floats, Floats], Floats]:
            """A mean over a step belongs to the state half-way through it."""
            return lambda x, a: fit(x - delay * drift(x, a), a)

        def shocks(x: Floats, a: Floats, move: Floats, step: Floats, _: Floats) -> Floats:
            shock = move - step * at_start(drifts[0], drifts[0])(x + move / 2, a)
            return shock[:, first] * shock[:, second] / step

        def volatility(fit: Regression) -> Callable[[Floats, Floats], Floats]:
            def root(x: Floats, a: Floats) -> Floats:
                if not fit.coefficients[:, first != second].any():
                    return np.sqrt(fit(x, a)[:, first == second].clip(0))
                covariance = np.zeros((*x.shape, x.shape[1]))
                covariance[:, second, first] = fit(x, a)
                variances, directions = np.linalg.eigh(covariance)
                return directions * np.sqrt(variances.clip(0))[:, None]

            return root

        noises = blank.fitted(data, rule, shocks)
    ranges: dict[str, Any] = {
        "state_range": support.quantiles(np.array([_TAIL, 1 - _TAIL])),
        "action_range": (actions.domain.low, actions.domain.high),
    }
    known = np.array([domain.low, domain.high])
    return [
        LearnedDiffusion(
            at_start(drift, drift),
            volatility(noise),
            at_start(reward, drift) if amounts else reward,
            known,
            policy,
            band,
            **ranges,
        )
        for reward, drift, noise in zip(rewards, drifts, noises, strict=True)
    ]
