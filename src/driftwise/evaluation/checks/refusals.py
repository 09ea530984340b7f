"""Logs that cannot be meant as they were given."""

from collections.abc import Iterator

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.core.units import duration_text
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, sweep
from driftwise.logs.summary import Summary

#: Over a step of this many horizons, the next row is discounted by 1e-9, and nothing is learned from it.
_MOST_HORIZONS = 20
#: Two series on one clock tie in half of the steps.
MANY_TIES = 0.3
#: Enough rows for hundreds of times, with a thousand series.
_SAMPLE_ROWS = 1 << 18
#: The number of series changes by under this share from one time to the next, on this share of at least so many times.
_SLACK, _STEADY, _LEAST_TIMES = 0.1, 0.8, 10
#: Noise would move a time's mean by 1 in these units, and series that keep half their correlation by 0.5.
_PERSISTS = 0.6
#: A column with no more values than this may be a switch or a mode.
_FEW_VALUES = 20


def refuse_short_horizon(data: Log, summary: Summary, beta: float) -> None:
    low, high = summary.value_range(beta)
    if summary.usual_step > _MOST_HORIZONS and not np.isclose(low, high, rtol=1e-6, atol=0):
        step, horizon = (duration_text(length / beta, data.time_unit) for length in (summary.usual_step, 1))
        raise ValueError(
            f"the horizon, 1 / discount_rate = {horizon}, is far shorter than the usual step of {step}, so the log "
            "says nothing about what follows a row. Check the unit of time: if the times are in milliseconds or "
            "microseconds, say so in time_unit (--time-unit), and give the rate its own unit, as in '0.5/second'"
        )


def refuse_idle_lumps(data: Log, summary: Summary) -> None:
    """Refuse lumps of which none could count."""
    first = data.first_live()
    if first and first.lumps is not None and not summary.has_lumps and data.breaks:
        raise ValueError(
            "no lump is left once the rows that lack a state or a reward are dropped. Fill those cells on the rows "
            "that carry a lump, with the values of the row before if nothing changed"
        )
    if summary.has_lumps and summary.follow_ups and summary.steps == summary.deaths - summary.terminals:
        raise ValueError(
            "every lump is on its episode's only row, and the value at a row is what comes after its lump, so none "
            "would count. For a payment at the end, add a terminal row at that time, with the lump on it"
        )


def refuse_several_series(data: Log, summary: Summary) -> None:
    """Refuse rows that tie because they belong to different series. Times that were merely rounded pass."""
    if summary.ties < MANY_TIES * summary.steps:
        return
    pairs, steady, nearly, sizes, within, adjacent, across, drift = sweep(data, _tie_sums, at_most=_SAMPLE_ROWS)
    # Series keep their differences, so the mean of a time's rows moves far less than it would if those were noise.
    # On one path, rows next to each other are closer than others of their time, and a new time is just another step.
    apart = (drift < _PERSISTS * within / np.maximum(sizes / np.maximum(pairs, 1), 1)) & (
        within < 2 * np.minimum(adjacent, across)
    )
    # A series may miss some times. A switch that flips as regularly would look the same, but has few values.
    varied = np.array([len(np.unique(column)) > _FEW_VALUES for column in summary.steps_sampled.levels.T])
    if pairs[0] >= _LEAST_TIMES and (apart & (np.where(varied, nearly, steady) > _STEADY * pairs)).any():
        raise ValueError(
            f"each time has about {sizes[0] / pairs[0]:.0f} rows, which seem to belong to different series on one "
            "clock. Name the column that tells them apart as episode (--episode, or episodes= for arrays)"
        )


def _tie_sums(chunks: Iterator[Chunk]) -> Floats:
    """Sums over pairs of successive times, for each state and the reward.

    They are of: 1; whether both have about as many rows; the same, give or take one; the number of rows; and four mean
    squared differences, between any two rows of a time, between adjacent ones, across the two times, and between
    their means.
    """
    sums: Floats = np.zeros(())
    for chunk in chunks:
        own = chunk.own
        values, joined = np.column_stack([chunk.states, chunk.rewards])[own], chunk.joined[own]
        starts = np.flatnonzero(np.append(True, ~joined[:-1] | (chunk.steps[own][:-1] > 0)))
        sizes = np.diff(starts, append=len(values))
        means = np.add.reduceat(values, starts) / sizes[:, None]
        moves = np.diff(values, axis=0, prepend=values[:1]) ** 2
        across, moves[starts] = moves[starts], 0.0
        within, adjacent = (
            np.add.reduceat(squares, starts) / np.maximum(sizes - 1, 1)[:, None]
            for squares in (2 * (values - np.repeat(means, sizes, axis=0)) ** 2, moves)
        )
        at = 1 + np.flatnonzero(joined[starts[1:] - 1] & (sizes[1:] > 1))
        change, slack = np.abs(sizes[at] - sizes[at - 1]), _SLACK * sizes[at]
        counts = np.outer(
            [len(at), np.sum(change <= slack), np.sum(change <= slack + 1), sizes[at].sum()], np.ones(values.shape[1])
        )
        squares = within[at], adjacent[at], across[at], (means[at] - means[at - 1]) ** 2
        sums = sums + np.vstack([counts, *(part.sum(axis=0) for part in squares)])
    return sums
