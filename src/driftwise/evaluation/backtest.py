"""`backtest`: fit on the past, and compare each forecast with the discounted reward that followed."""

from dataclasses import dataclass, field

import numpy as np

from driftwise.bases.families import Basis
from driftwise.core.arguments import whole_number
from driftwise.core.arrays import Flags, Floats
from driftwise.core.threads import single_threaded_blas
from driftwise.core.units import duration_text, rate_per_unit
from driftwise.evaluation.estimators.choice import choose_estimator
from driftwise.evaluation.estimators.estimate import Estimator
from driftwise.evaluation.estimators.traces import returns_of
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.between.windows import Rule, cut_windows, residuals
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, Stream, require_log
from driftwise.logs.trajectories import Trajectories

#: A row is scored only if the recording runs on until all but this share of the discounted weight has been seen.
UNSEEN = 0.02
#: This many recordings make a cohort, with several in each fold.
_MANY = 30
#: Each fold is a whole fit, and needs some rows to be scored on.
_MOST_FOLDS, _LEAST_ROWS = 1000, 10


@dataclass(frozen=True, eq=False)
class Backtest:
    """Walk-forward errors. Each is a root mean square, against the realised discounted reward.

    That reward is one random outcome, so even the true value has an error; what counts is the comparison.
    """

    #: Of the fitted value; of the past mean reward / β; and of the current reward / β.
    error: float
    mean_reward_error: float
    current_reward_error: float
    folds: int
    #: 1 / discount_rate, in `time_unit`.
    horizon: float
    time_unit: str | None
    #: For each scored row: its place in the log, its time, the forecast and the outcome.
    rows: np.ndarray = field(repr=False)
    times: Floats = field(repr=False)
    forecast: Floats = field(repr=False)
    realised: Floats = field(repr=False)

    def errors(self) -> dict[str, float]:
        """The three errors, by the forecast's name."""
        return {
            "driftwise": self.error,
            "mean reward × horizon": self.mean_reward_error,
            "current reward × horizon": self.current_reward_error,
        }

    def __str__(self) -> str:
        title = (
            f"Walk-forward RMSE against realised discounted reward, over {len(self.rows):,} rows in {self.folds} folds:"
        )
        length = duration_text(self.horizon, self.time_unit)
        horizon = f"Rates are per {self.time_unit or 'unit of time'}, and the horizon is {length}."
        return "\n".join([horizon, title, *(f"  {name:<26}{error:.4g}" for name, error in self.errors().items())])


def backtest(
    data: Log,
    *,
    discount_rate: float | str,
    basis: Basis | None = None,
    order: int | None = None,
    folds: int = 5,
) -> Backtest:
    """Test `evaluate` on data that it has not seen, beside two naive forecasts.

    The rows whose outcome is known are cut into `folds` + 2 equal parts. Each part from the third on is forecast
    by a fit to all the rows before it. Episodes follow one another in the order in which they are stored.
    In a cohort every row is scored, and the fit stands in for what a survivor earned after its recording stopped.
    """
    beta = rate_per_unit(discount_rate, require_log(data).time_unit)
    return walk_forward(data, beta, choose_estimator(basis, order), whole_number(folds, "folds", 1, _MOST_FOLDS))


@single_threaded_blas()
def walk_forward(data: Log, beta: float, estimator: Estimator, folds: int = 5) -> Backtest:
    """`backtest`, with its arguments checked."""
    if isinstance(data, Stream):
        raise ValueError("a backtest needs the log in memory; use read, on as much of it as fits")
    log = TrainingLog.screened(data, beta, refusing=not estimator.is_fixed)
    summary, spacing = log.summary, log.spacing
    whole = Chunk(data, 0, len(data), slice(0, len(data)), len(data), log.fences)
    steps = cut_windows(whole, Rule(beta, 2, spacing.unweighted()))
    realised, unseen = returns_of(steps.gain, steps.discount), returns_of(1.0 - steps.mass, steps.discount)
    known = np.flatnonzero((unseen <= UNSEEN) & ~whole.terminal)
    # Where episodes end, those whose outcome is known are those that ended early. Where all are short, there are none.
    cohort = summary.deaths + summary.follow_ups > 0 or (summary.lost >= _MANY and 2 * len(known) < len(data))
    windows = cut_windows(whole, Rule(beta, 2, spacing)) if cohort else steps
    known = np.flatnonzero(~whole.terminal) if cohort else known
    if len(known) < _LEAST_ROWS * (folds + 2):
        needed = "" if cohort else f" followed by {-np.log(UNSEEN):.1f} horizons of unbroken recording"
        raise ValueError(
            f"the log is too short for a backtest: it has only {len(known)} rows{needed}. "
            "Raise the discount rate, or record for longer"
        )
    current, parts, forecasts = _current_rate(whole, steps.linked), np.array_split(known, folds + 2)[2:], []
    for rows in parts:
        past = slice(0, rows[0] - 1)
        mean = windows.gain[past].sum() / ((windows.mass[past] - windows.discount[past]).sum() or 1.0)
        function, _ = estimator(TrainingLog.screened(_head(data, rows[0]), beta, refusing=False))
        naive = np.full(len(rows), mean), np.where(np.isnan(current[rows]), mean, current[rows] / beta)
        if cohort:
            value = function.value(whole.states)
            forecast, outcome = value[rows], (value + returns_of(residuals(value, windows), windows.onward))[rows]
        else:  # The sliver of the outcome that the log does not show is taken to be like the rest.
            forecast, outcome = function.value(whole.states[rows]), realised[rows] / (1 - unseen[rows])
        forecasts.append([forecast, *naive, outcome])
    *guesses, outcome = np.concatenate(forecasts, axis=1)
    error, by_mean, by_current = (float(np.sqrt(np.mean((guess - outcome) ** 2))) for guess in guesses)
    rows = np.concatenate(parts)
    return Backtest(
        error, by_mean, by_current, folds, 1 / beta, data.time_unit, rows, data.times[rows], guesses[0], outcome
    )


def _head(data: Trajectories, rows: int) -> Trajectories:
    starts = data.run_starts[data.run_starts < rows]
    head = Trajectories.of_runs(data.columns._replace(actions=None).take(slice(rows)), starts, starts, data.reward_kind)
    head.state_names, head.gap, head.breaks = data.state_names, data.gap, data.breaks * rows // len(data)
    return head


def _current_rate(whole: Chunk, linked: Flags) -> Floats:
    """NaN where there is none. A row's own amount lies in its future, so the rate is then that of the step before."""
    if whole.data.reward_kind not in ("amount", "lump"):
        return whole.rewards
    paid = whole.rewards if whole.lumps is None else whole.rewards + np.roll(whole.lumps, -1)
    return np.roll(np.divide(paid, whole.steps, out=np.full(len(paid), np.nan), where=linked & (whole.steps > 0)), 1)
