"""The default function spaces: tensor splines for up to three states, main effects and interactions for more."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np

from driftwise.bases.axes import SplineAxis
from driftwise.bases.modes import spline_modes
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.logs.support import Support

#: Splines per state, by the number of states. A fit moves along the list while it uses nearly all that it has.
TENSOR_SIZES = {1: (40, 72, 160), 2: (15, 21, 32), 3: (7, 9, 11)}
#: Twice the modes that a main effect may use, so that those are smooth.
_MAIN_EFFECT_SPLINES = 24
#: With more states, main effects have half the modes, pairs stop at degree 5 for 8, and there are no triples, so that
#: screening the candidates stays affordable.
_RICH_UP_TO = 12
#: With more states, the products of all pairs pass 500 terms, and must earn their place one by one.
_ALL_PRODUCTS_UP_TO = 32
#: A value that recurs this often is a level of its own, and not a gap between few rows.
_ROWS_PER_LEVEL = 10
#: A state is skewed if its middle half spans less of its range than this. A normal one's spans a seventh.
_SKEWED = 0.1
#: Cells under this share of the longest, to the power 2/3, would leave the penalty too few digits.
_FINEST = 1e-4


def default_axis(support: Support, column: int, size: int) -> SplineAxis:
    """`size` splines, on even knots over the data, with far outliers left to the straight tails.

    A state with as many values as knots has one at each. A skewed one draws the knots in to where its values are.
    """
    least, most, few = support.domain.low[column], support.domain.high[column], _few_values(support, column, size - 2)
    if few is not None and len(few) == size - 2 > 2 and support.counts[column].sum() > _ROWS_PER_LEVEL * len(few):
        return SplineAxis(column, few)
    levels = np.linspace(0, 1, 101)
    quantiles = support.quantiles(levels)[:, column]
    reach = quantiles[99] - quantiles[1]
    skewed = quantiles[75] - quantiles[25] <= _SKEWED * min(most - least, 3 * reach or np.inf)
    if skewed:  # The histogram is too coarse for these, and a much-repeated value counts once.
        values = quantiles if support.sample is None else np.unique(support.sample[:, column])
        skewed = len(values) > size
        quantiles = np.quantile(values, levels) if skewed else quantiles
        reach = quantiles[99] - quantiles[1]
    low, high = least, most
    if reach > 1e-6 * (most - least):
        low, high = max(least, quantiles[1] - reach), min(most, quantiles[99] + reach)
    limits = np.array([low, high]) + (high - low) * np.array([-1, 1])
    wild = least < limits[0] or limits[1] < most
    axis = SplineAxis(column, np.linspace(low, high, size - 2), limits=limits if wild else None)
    if not skewed:
        return axis
    quantiles = np.concatenate([[low], np.clip(quantiles[1:-1], low, high), [high]])
    # Half the knots follow the density, and half its cube root, which keeps some in the tail.
    lengths = np.diff(quantiles) ** (2 / 3)
    shares = np.append(0, np.cumsum(lengths / lengths.mean() + (lengths > _FINEST * lengths.max())))
    return replace(axis, breaks=np.interp(np.linspace(0, shares[-1], size - 2), shares, quantiles))


def _few_values(support: Support, column: int, most: int) -> Floats | None:
    """The values that a state takes, if there are at most that many. A sample may miss some, and a bin hold several."""
    used, edges = np.flatnonzero(support.counts[column]), support.edges[column]
    if len(used) > most:
        return None
    values = np.concatenate([edges[:1], (edges[used] + edges[used + 1])[1:-1] / 2, edges[-1:]])
    sampled = values if support.sample is None else np.union1d(support.sample[:, column], edges[[0, -1]])
    values = sampled if len(sampled) >= len(values) else values
    distinct = np.diff(values, prepend=-np.inf) > _FINEST**1.5 * np.ptp(values)
    return values[distinct] if distinct.sum() <= most else None


def tensor_space(support: Support, columns: list[int], size: int) -> Space:
    """`size` splines per column, or fewer for a column that takes few values."""
    space = Space.constant()
    for column in columns:
        few = _few_values(support, column, size - 2)
        own = size if few is None else max(len(few) + 2, 4)
        space *= Space.along(default_axis(support, column, own))
    return space


def effect_axes(support: Support, columns: list[int], count: int) -> list[SplineAxis]:
    """For each column, its `count` smoothest modes after the constant, orthonormal over the data."""
    axes = []
    for column in columns:
        axis = default_axis(support, column, _MAIN_EFFECT_SPLINES)
        # Quantiles stand for the data. A faint even grid keeps the modes tame where there is none.
        even = np.interp(np.linspace(0, axis.size - 3, 200), np.arange(axis.size - 2), axis.breaks)
        nodes = np.append(np.clip(support.quantiles(np.arange(0.5, 1000) / 1000)[:, column], *even[[0, -1]]), even)
        weights = np.append(np.full(1000, 0.998 / 1000), np.full(200, 0.002 / 200))
        axes.append(replace(axis, mixing=spline_modes(axis, nodes, weights)[0][:, 1 : count + 1].copy()))
    return axes


def effect_terms(support: Support, columns: list[int]) -> tuple[Space, list[Space]]:
    """The space of main effects and simple products, and groups of further products that may prove useful."""
    d = len(columns)
    count = _MAIN_EFFECT_SPLINES // (2 if d <= _RICH_UP_TO else 4)
    axes = effect_axes(support, columns, count)

    def terms(states: tuple[int, ...], degrees: list[tuple[int, ...]]) -> list[list[int]]:
        return [[i * count + k for i, k in zip(states, ks, strict=True)] + [0] * (3 - len(ks)) for ks in degrees]

    def pair_terms(pair: tuple[int, ...], total: int) -> list[list[int]]:
        return terms(pair, [ks for ks in product(range(1, count + 1), repeat=2) if sum(ks) == total])

    pairs = list(combinations(range(d), 2))
    base = [[0, 0, 0], *(row for i in range(d) for row in terms((i,), [(k,) for k in range(1, count + 1)]))]
    if d <= _ALL_PRODUCTS_UP_TO:
        base += [row for pair in pairs for row in pair_terms(pair, 2)]
        groups = [pair_terms(pair, total) for total in range(3, 9 if d <= _RICH_UP_TO else 6) for pair in pairs]
    else:
        groups = [pair_terms(pair, 2) for pair in pairs]
    if d <= _RICH_UP_TO:
        groups += [terms(triple, [(1, 1, 1)]) for triple in combinations(range(d), 3)]
    return Space.of(axes, np.array(base)), [Space(tuple(axes), np.sort(group)[:, ::-1]) for group in groups]


def joined(space: Space, groups: list[Space]) -> Space:
    """`space` followed by more products over the same axes."""
    return Space.of(
        space.axes,
        np.vstack([np.pad(space.index, ((0, 0), (0, 3 - space.index.shape[1]))), *(g.index for g in groups)]),
    )
