"""The default function spaces: tensor splines for up to three states, main effects and interactions for more."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np

from driftwise.bases.axes import SplineAxis
from driftwise.bases.modes import spline_modes
from driftwise.bases.space import Space
from driftwise.logs.support import Support

#: Splines per state, by the number of states. A fit moves along the list while it uses nearly all that it has.
TENSOR_SIZES = {1: (40, 72, 160), 2: (15, 21, 32), 3: (7, 9, 11)}
_MAIN_EFFECT_SPLINES = 24
_ALL_PRODUCTS_UP_TO = 32


def default_axis(support: Support, column: int, size: int) -> SplineAxis:
    """Even knots over the data, leaving far outliers to the straight tails. Skewed data draws half of them in."""
    levels = np.linspace(0, 1, 101)
    quantiles = support.quantiles(levels)[:, column]
    reach = quantiles[99] - quantiles[1]
    low, high = support.domain.low[column], support.domain.high[column]
    if reach > 1e-6 * (high - low):
        low, high = max(low, quantiles[1] - reach), min(high, quantiles[99] + reach)
    limits = np.array([low, high]) + (high - low) * np.array([-1, 1])
    wild = support.domain.low[column] < limits[0] or limits[1] < support.domain.high[column]
    axis = SplineAxis(column, np.linspace(low, high, size - 2), limits=limits if wild else None)
    if quantiles[75] - quantiles[25] > (high - low) / 10 or np.count_nonzero(support.counts[column]) < size:
        return axis
    quantiles = np.concatenate([[low], np.clip(quantiles[1:-1], low, high), [high]])
    # The cube root of the density, which does not let one much-repeated value take all the knots.
    shares = np.concatenate([[0], np.cumsum(np.diff(quantiles) ** (2 / 3))])
    return replace(axis, breaks=np.interp(np.linspace(0, shares[-1], size - 2), shares, quantiles))


def tensor_space(support: Support, columns: list[int], size: int) -> Space:
    """`size` splines per column, or fewer for a column that takes few values."""
    space = Space.constant()
    for column in columns:
        own = int(np.clip(np.count_nonzero(support.counts[column]) + 2, 4, size))
        space *= Space.along(default_axis(support, column, own))
    return space


def effect_axes(support: Support, columns: list[int], count: int) -> list[SplineAxis]:
    """For each column, its `count` smoothest modes after the constant, orthonormal over the data."""
    axes = []
    for column in columns:
        axis = default_axis(support, column, _MAIN_EFFECT_SPLINES)
        even = np.interp(np.linspace(0, axis.size - 3, 200), np.arange(axis.size - 2), axis.breaks)
        nodes = np.append(np.clip(support.quantiles(np.arange(0.5, 1000) / 1000)[:, column], *even[[0, -1]]), even)
        weights = np.append(np.full(1000, 0.998 / 1000), np.full(200, 0.002 / 200))
        axes.append(replace(axis, mixing=spline_modes(axis, nodes, weights)[0][:, 1 : count + 1].copy()))
    return axes


def effect_terms(support: Support, columns: list[int]) -> tuple[Space, list[Space]]:
    """The space of main effects and simple products, and groups of further products that may prove useful."""
    d = len(columns)
    count = 12 if d <= 12 else 6
    axes = effect_axes(support, columns, count)

    def terms(states: tuple[int, ...], degrees: list[tuple[int, ...]]) -> list[list[int]]:
        return [[i * count + k for i, k in zip(states, ks, strict=True)] + [0] * (3 - len(ks)) for ks in degrees]

    def pair_terms(pair: tuple[int, ...], total: int) -> list[list[int]]:
        return terms(pair, [ks for ks in product(range(1, count + 1), repeat=2) if sum(ks) == total])

    pairs = list(combinations(range(d), 2))
    base = [[0, 0, 0], *(row for i in range(d) for row in terms((i,), [(k,) for k in range(1, count + 1)]))]
    if d <= _ALL_PRODUCTS_UP_TO:
        base += [row for pair in pairs for row in pair_terms(pair, 2)]
        groups = [pair_terms(pair, total) for total in range(3, 9 if d <= 12 else 6) for pair in pairs]
    else:
        groups = [pair_terms(pair, 2) for pair in pairs]
    if d <= 12:
        groups += [terms(triple, [(1, 1, 1)]) for triple in combinations(range(d), 3)]
    return Space.of(axes, np.array(base)), [Space(tuple(axes), np.sort(group)[:, ::-1]) for group in groups]


def joined(space: Space, groups: list[Space]) -> Space:
    """`space` followed by more products over the same axes."""
    return Space.of(
        space.axes,
        np.vstack([np.pad(space.index, ((0, 0), (0, 3 - space.index.shape[1]))), *(g.index for g in groups)]),
    )
