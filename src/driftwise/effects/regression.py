"""Sparse regression of a log's steps on functions of state and action. It serves the advantage and `solve`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from driftwise.bases.function import batches
from driftwise.bases.kernels.dense import multiply_rows
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats, Ints
from driftwise.effects.stepwise import forward_selection
from driftwise.logs.between.windows import Rule, Windows, cut_windows
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep

#: Rows at a time, so that 3,000 terms take 50 MB.
_BATCH = 2048
#: A budget of multiplications for one pass, which is a few seconds. Past it, rows are sampled.
_WORK = 2e11
#: Every row is given this share of the mean variance, so that a row whose target is zero still counts as noisy.
_VARIANCE_FLOOR = 0.5
#: Added to a Gram matrix of terms scaled to about 1, so that collinear ones are harmless; and the like for `lstsq`.
RIDGE, _RCOND = 1e-10, 1e-13
#: From a chunk, its windows and n of its rows to what is regressed, per unit of time, shape (t, n).
Targets = Callable[[Chunk, Windows, Ints], Floats]


@dataclass(frozen=True, eq=False)
class Regression:
    """Σⱼ coefficients[j] · termⱼ(x, a), where term j is the product of the rows `products[j]` of a table.

    The table stacks the functions of the state, whose first is 1; any `covariates(x)`; and those of the action.
    """

    state_space: Space
    action_space: Space
    products: Ints
    coefficients: Floats
    covariates: Callable[[Floats], Floats] | None = None

    def terms(self, x: Floats, a: Floats) -> Floats:
        """The m terms at states (n, d) and actions (n, k), shape (m, n)."""
        covariates = [self.covariates(x)] if self.covariates else []
        table = np.vstack([self.state_space.matrix(x), *covariates, self.action_space.matrix(a)])
        return multiply_rows(table, self.products)

    def __call__(self, x: Floats, a: Floats) -> Floats:
        """The fitted targets, shape (n,) or (n, t)."""
        out = np.empty((len(x), *self.coefficients.shape[1:]))
        for rows in batches(len(x), _BATCH):
            out[rows] = self.terms(x[rows], a[rows]).T @ self.coefficients
        return out

    def sums(
        self, data: Log, rule: Rule, targets: Targets, deviation: Callable[[Floats], Floats], folds: int = 1
    ) -> tuple[Floats, ...]:
        """One pass over the steps, each weighted by its length Δ: with p = √Δ terms and y = √Δ targets.

        Returns Σ deviation(y)² ppᵀ (m, m), for the noise in the scores; and then the Gram matrix of (p, y), shape
        (m + t, m + t), for each of `folds` interleaved parts of the log.
        """
        work = partial(_sums, self, rule, targets, deviation, folds)
        return sweep(data, work, rows=_BATCH, at_most=self._most_rows)

    def fit_with_halves(self, data: Log, rule: Rule, targets: Targets) -> list["Regression"]:
        """Fits to the whole log, and to each of two interleaved halves with the same choice of terms."""
        noise, *halves = self.sums(data, rule, targets, _relative_size, folds=2)
        gram, m = halves[0] + halves[1], len(self.products)
        _, square, scores, noise = standardised(gram, noise / min(len(data), self._most_rows))
        chosen = [
            forward_selection(square, score, noise, total) != 0
            for score, total in zip(scores.T, np.diag(gram)[m:], strict=True)
        ]
        used = np.any(chosen, axis=0) | (np.arange(m) == 0)
        reduced, fits = self._only(used), []
        for sums in (gram, *halves):
            coefficients = np.zeros((m, len(chosen)))
            for t, own in enumerate(map(np.flatnonzero, chosen)):
                coefficients[own, t] = np.linalg.lstsq(sums[np.ix_(own, own)], sums[own, m + t], rcond=_RCOND)[0]
            fits.append(replace(reduced, coefficients=coefficients[used]))
        return fits

    @property
    def _most_rows(self) -> int:
        return int(_WORK / len(self.products) ** 2)

    def _only(self, terms: Any) -> "Regression":
        """Only these terms and the functions that they use, since a solver calls a fit very often."""
        rows, products = np.unique(self.products[terms], return_inverse=True)
        first_action = self.state_space.size
        states = self.state_space.needed_by(rows[rows < first_action])
        actions = self.action_space.needed_by(rows[rows >= first_action] - first_action)
        return Regression(states, actions, products, np.zeros(0))


def standardised(gram: Floats, noise: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The factors (m,) that give each term unit length; and then its Gram matrix, scores (m, t) and noise."""
    m = len(noise)
    scale = 1 / np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))[:m]
    both = np.outer(scale, scale)
    return scale, gram[:m, :m] * both, gram[:m, m:] * scale[:, None], noise * both


def _sums(
    regression: Regression,
    rule: Rule,
    targets: Targets,
    deviation: Callable[[Floats], Floats],
    folds: int,
    chunks: Iterator[Chunk],
) -> tuple[Floats, ...]:
    sums: list[Any] = [0.0] * (1 + folds)
    for chunk in chunks:
        windows = cut_windows(chunk, rule)
        rows = chunk.own.start + np.flatnonzero((windows.linked & chunk.acted & (chunk.steps > 0))[chunk.own])
        terms = regression.terms(chunk.states[rows], chunk.actions[rows])
        z, m = np.vstack([terms, targets(chunk, windows, rows)]) * np.sqrt(chunk.steps[rows]), len(terms)
        for i, part in enumerate([z[:m] * deviation(z[m:]), *np.array_split(z, folds, axis=1)]):
            sums[i] += part @ part.T
    return tuple(sums)


def _relative_size(y: Floats) -> Floats:
    """A deviation (n,) with mean square 1, which counts the rows where the targets (t, n) are large as noisy."""
    relative = y.shape[1] * y**2 / (np.sum(y**2, axis=1, keepdims=True) + 1e-300)
    return np.sqrt((relative.mean(axis=0) + _VARIANCE_FLOOR) / (1 + _VARIANCE_FLOOR))
