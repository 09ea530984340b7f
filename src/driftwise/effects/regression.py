"""Sparse regression of a log's steps on functions of the state and the action."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from driftwise.bases.kernels.dense import multiply_rows
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats, Ints
from driftwise.effects.action_effects import mode_degrees
from driftwise.logs.between.windows import Rule, cut_windows
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import sweep
from driftwise.logs.trajectories import Trajectories
from driftwise.maths.stepwise import forward_selection

_BATCH = 2048
#: Rows are sampled once they would cost more multiplications than this.
_WORK = 2e11
#: From (x, a, change in x, step, reward) to targets per unit of time, shape (n, t).
Targets = Callable[[Floats, Floats, Floats, Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Regression:
    """Targets as sums of products of a state function and an action function."""

    states: Space
    actions: Space
    products: Ints
    coefficients: Floats

    @classmethod
    def over(cls, states: Space, actions: Space, state_degree: int) -> "Regression":
        """An unfitted one. Its terms, simplest first, are all the functions alone and their low-degree products."""
        by_state, by_action = mode_degrees(states).tolist(), mode_degrees(actions).tolist()
        terms = [(degree, 0, j) for j, degree in enumerate(by_state)]
        terms += [
            (own + other, states.size + i, j)
            for i, own in enumerate(by_action)
            for j, other in enumerate(by_state)
            if not other or (other <= state_degree and own <= 2)
        ]
        return cls(states, actions, np.array(sorted(terms))[:, 1:].copy(), np.zeros(0))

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
                steps = chunk.steps
                usable = cut_windows(chunk, rule).linked & chunk.acted & (steps > 0)
                k = chunk.own.start + np.flatnonzero(usable[chunk.own])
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
            return np.stack(grams) if np.ndim(noise) else np.zeros(()), np.asarray(noise)

        size = len(self.products)
        halves, loudness = sweep(data, work, rows=_BATCH, at_most=int(_WORK / size**2))
        gram = np.sum(halves, axis=0)
        scale = 1 / np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))[:size]
        square, noise = (matrix[:size, :size] * np.outer(scale, scale) for matrix in (gram, loudness))
        rows = min(len(data), _WORK / size**2)
        chosen = [
            forward_selection(square, gram[t, :size] * scale, noise / rows, gram[t, t]) != 0
            for t in range(size, len(gram))
        ]
        used = np.any(chosen, axis=0) | (np.arange(size) == 0)
        # A solver calls the fits very often, so they keep only the functions that they use.
        rows_used, products = np.unique(self.products[used], return_inverse=True)
        own_states = rows_used < self.states.size
        spaces = (
            self.states.needed_by(rows_used[own_states]),
            self.actions.needed_by(rows_used[~own_states] - self.states.size),
        )
        fits = []
        for sums in (gram, *halves):
            coefficients = np.zeros((size, len(chosen)))
            for t, own in enumerate(map(np.flatnonzero, chosen)):
                coefficients[own, t] = np.linalg.lstsq(sums[np.ix_(own, own)], sums[own, size + t], rcond=1e-13)[0]
            fits.append(Regression(*spaces, products, coefficients[used]))
        return fits
