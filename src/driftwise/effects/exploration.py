"""Whether a log's actions vary enough, given the state and the recent rows, to show what other actions would do."""

from functools import partial

import numpy as np

from driftwise.bases.space import Space
from driftwise.core.arrays import Floats, Ints
from driftwise.effects.regression import RIDGE
from driftwise.logs.chunks import Chunk
from driftwise.logs.domain import Domain
from driftwise.logs.passes import Log, sample_of

#: Rows are grouped in this many bands of the forecast. Each then has 500, and a variance good to 6%.
_SAMPLE_ROWS, _BANDS = 20_000, 40
#: How many earlier rows a controller may remember, and the rows of log that each state's lag needs.
_RECENT, _ROWS_PER_LAG = 8, 20
#: The fewest rows for each input of a forecast; and for a band, or each input where saturated rows are left out.
_ROWS_PER_INPUT, _ROWS_PER_FIT = 3, 5
#: At least this share of an action's variance must be its own: 6% of its deviation.
_LEAST_SHARE = 0.004
#: An action within this share of its range from a limit may be saturated.
_SATURATED = 0.05
EXPLORE = "Log some exploration (random changes to the action)"


def unexplored(data: Log, state_space: Space, actions: Domain, remedy: str) -> str | None:
    """Why the log cannot identify the advantage, and the caller's `remedy`; or None if it can."""
    columns = [column for column in range(len(actions.names)) if actions.high[column] > actions.low[column]]
    if not columns:
        return f"the log cannot identify the advantage: its action never changes. {remedy}"
    d, k = len(data.state_names), len(actions.names)
    lags = min(_RECENT, len(data) // (_ROWS_PER_LAG * d) + 1)
    rows = sample_of(data, _SAMPLE_ROWS, partial(_with_recent, lags, actions.mean))
    rows = rows[~np.isnan(rows[:, :k]).any(axis=1)]
    a, x, known = rows[:, :k], rows[:, k : k + d], [np.ones((len(rows), 1)), rows[:, k:]]
    curved = state_space.matrix(x).T
    if len(rows) < _ROWS_PER_INPUT * (len(curved.T) + 1 + len(rows.T) - k) + _ROWS_PER_FIT * _BANDS:
        return f"the log cannot identify the advantage: {len(rows)} rows are too few. Record more."
    for column in columns:
        linear = np.hstack([*known, np.delete(a, column, axis=1)])
        share = min(_own_share(inputs, a[:, column]) for inputs in (linear, np.hstack([linear, curved])))
        if share < _LEAST_SHARE:
            return (
                f"the log cannot identify the advantage: given the state and the recent rows, action {column} hardly "
                f"varies ({share:.2%} of its variance), as under a deterministic controller. {remedy}"
            )
    return None


def _with_recent(count: int, mean_action: Floats, chunk: Chunk, rows: Ints) -> Floats:
    """The action and state at each row and at the `count` rows before it, with stand-ins before a run starts."""
    both, same = np.hstack([chunk.actions[rows], chunk.states[rows]]), rows >= 0
    parts, blank = [both], np.hstack([np.zeros((len(rows), 1)) + mean_action, chunk.states[rows]])
    for back in range(1, count + 1):
        earlier = np.maximum(rows - back, 0)
        same &= (rows >= back) & chunk.joined[earlier]
        past = np.hstack([chunk.actions[earlier], chunk.states[earlier]])
        parts.append(np.where(same[:, None] & ~np.isnan(past), past, blank))
    return np.hstack(parts)


def _own_share(inputs: Floats, action: Floats) -> float:
    """The typical variance of the action around a forecast, as a share of its whole variance.

    Rows are grouped by a linear forecast, fitted away from the action's limits, and the median group is taken.
    A controller that saturates or switches is then seen to be deterministic, although no smooth forecast
    matches it everywhere.
    """
    inputs = inputs - np.median(inputs, axis=0)
    inputs = np.column_stack([inputs / (np.abs(inputs).max(axis=0) + 1e-300), np.ones(len(inputs))])

    margin = _SATURATED * np.ptp(action)
    free = (action > action.min() + margin) & (action < action.max() - margin)
    enough = free.sum() > _ROWS_PER_FIT * inputs.shape[1] and action[free].std() > _SATURATED * action.std()
    fitted = free if enough else slice(None)
    part = inputs[fitted]
    guess = inputs @ np.linalg.solve(part.T @ part + RIDGE * np.eye(part.shape[1]), part.T @ action[fitted])
    variances = []
    for band in np.array_split(np.argsort(guess, kind="stable"), _BANDS):
        u, v = guess[band] - guess[band].mean(), action[band] - action[band].mean()
        variances.append((v @ v - (u @ v) ** 2 / (u @ u + 1e-300)) / len(band))
    return float(np.median(variances) / (action.var() + 1e-300))
