"""Strata: regions of the state space within which steps are alike in their length and in how they end.

They are the leaves of a regression tree, grown on a sample of the steps for as long as a split is significant.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from driftwise.core.arrays import Floats, Ints
from driftwise.core.compiled import frozen, kernel
from driftwise.logs.steps import CENSORED, DEAD, StepSample

#: Each stratum holds a histogram of its steps in every task of a pass, so their number is bounded.
_MOST_STRATA = 32
#: The chi-squared that a split needs. The best of many thousand chance splits reaches this about once in a hundred.
_EVIDENCE = 28.0
#: Two steps can show that a state is far slower than the rest. A share of outcomes needs this many to be normal.
_LEAST_FOR_LENGTHS, _LEAST_FOR_OUTCOMES = 2, 40


@dataclass(frozen=True, eq=False)
class Strata:
    """Node i sends a state to node children[i] if its column is below the threshold, and else to the next one.

    A leaf has column −1, and its stratum in place of a child.
    """

    columns: Ints
    thresholds: Floats
    children: Ints

    def __len__(self) -> int:
        return (len(self.columns) + 1) // 2

    def __call__(self, states: Floats) -> Ints:
        if len(self) == 1:
            return np.zeros(len(states), np.int64)
        return _descend(frozen(states), self.columns, self.thresholds, self.children)

    @classmethod
    def grown(cls, steps: StepSample) -> "Strata":
        states, targets = frozen(steps.states.T), frozen(_targets(steps))
        columns, thresholds, children = [-1], [0.0], [0]
        waiting: list[tuple[float, int, int, float, Ints]] = []

        def consider(node: int, orders: Ints) -> None:
            evidence, column, threshold = _best_split(states, targets, orders)
            if evidence > _EVIDENCE:
                heapq.heappush(waiting, (-evidence, node, column, threshold, orders))

        consider(0, np.argsort(states, axis=1))
        while waiting and len(columns) < 2 * _MOST_STRATA - 1:
            _, node, column, threshold, orders = heapq.heappop(waiting)
            columns[node], thresholds[node], children[node] = column, threshold, len(columns)
            below = (states[column] < threshold)[orders]
            for side in (below, ~below):
                columns.append(-1), thresholds.append(0.0), children.append(0)  # type: ignore[func-returns-value]
                consider(len(columns) - 1, orders[side].reshape(len(orders), -1))
        leaves = np.array(columns) < 0
        return cls(np.array(columns), np.array(thresholds), np.where(leaves, np.cumsum(leaves) - 1, children))


def _targets(steps: StepSample) -> Floats:
    """[step, target]: the logarithm of its length, whether it ended the episode, and whether it was unfinished."""
    timed = (steps.outcomes <= DEAD) & (steps.lengths > 0)
    logs = np.zeros(len(timed))
    if timed.any():  # The shortest steps have huge logarithms, which say nothing about the state.
        logs[timed] = np.log(steps.lengths[timed])
        logs = np.where(timed, np.maximum(logs, np.quantile(logs[timed], 0.02)) - logs[timed].mean(), 0.0)
    unfinished = steps.outcomes >= CENSORED
    return np.column_stack([logs, steps.outcomes == DEAD, unfinished])


@kernel
def _best_split(states: Floats, targets: Floats, orders: Ints) -> tuple[float, int, float]:
    """Its chi-squared, column and threshold. `orders` lists the node's steps in the order of each column."""
    n = orders.shape[1]
    mean, weight = np.zeros(3), np.zeros(3)
    for k in orders[0]:
        for t in range(3):
            mean[t] += targets[k, t] / n
    for k in orders[0]:
        for t in range(3):
            weight[t] += (targets[k, t] - mean[t]) ** 2 / n
    for t in range(3):  # The floor keeps rounding error in the times from making strata.
        weight[t] = 1.0 / (weight[t] + 1e-4)
    best = (0.0, 0, 0.0)
    for column in range(len(orders)):
        order, x = orders[column], states[column]
        length = dead = unfinished = 0.0
        for i in range(1, n):
            k = order[i - 1]
            length += targets[k, 0] - mean[0]
            dead += targets[k, 1] - mean[1]
            unfinished += targets[k, 2] - mean[2]
            if min(i, n - i) >= _LEAST_FOR_LENGTHS and x[k] < x[order[i]]:
                evidence = length**2 * weight[0]
                if min(i, n - i) >= _LEAST_FOR_OUTCOMES:
                    evidence += dead**2 * weight[1] + unfinished**2 * weight[2]
                evidence *= n / (i * (n - i))
                if evidence > best[0]:
                    best = (evidence, column, max((x[k] + x[order[i]]) / 2, np.nextafter(x[k], np.inf)))
    return best


@kernel
def _descend(states: Floats, columns: Ints, thresholds: Floats, children: Ints) -> Ints:
    strata = np.empty(len(states), np.int64)
    for k in range(len(states)):
        node = 0
        while columns[node] >= 0:
            node = children[node] + (states[k, columns[node]] >= thresholds[node])
        strata[k] = children[node]
    return strata
