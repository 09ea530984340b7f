"""`backtest`: fit on the past, and compare each forecast with the discounted reward that followed."""

from dataclasses import dataclass, field

import numpy as np

from driftwise.bases.families import Basis
from driftwise.data.checks import whole_number
from driftwise.data.chunks import Chunk
from driftwise.data.passes import Log, Stream, require_log
from driftwise.data.trajectories import Trajectories
from driftwise.data.units import duration_text, rate_per_unit
from driftwise.evaluation.evaluate import fit_quietly
from driftwise.evaluation.spacing import find_spacing
from driftwise.evaluation.summary import summarise
from driftwise.evaluation.windows import Rule, cut_windows
from driftwise.maths.arrays import Flags, Floats
from driftwise.maths.compiled import kernel

#: A row is scored only if the recording runs on until all but this share of the discounted weight has been seen.
UNSEEN = 0.02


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
    """
    beta = rate_per_unit(discount_rate, require_log(data).time_unit)
    if isinstance(data, Stream):
        raise ValueError("a backtest needs the log in memory; use read, on as much of it as fits")
    folds = whole_number(folds, "folds", 1, 1000)
    whole = Chunk(data, 0, len(data), slice(0, len(data)), len(data))
    windows = cut_windows(whole, Rule(beta, 2, find_spacing(data, summarise(data, beta), beta).unweighted()))
    realised, unseen = _returns(windows.linked, windows.discount, windows.gain)
    known = np.flatnonzero(unseen <= UNSEEN)
    if len(known) < 10 * (folds + 2):
        raise ValueError(
            f"the log is too short for a backtest: only {len(known)} rows are followed by {-np.log(UNSEEN):.1f} "
            "horizons of unbroken recording or by a terminal row. Raise the discount rate, or record for longer"
        )
    steps = np.diff(whole.times, append=0.0) * windows.linked
    current = whole.rewards if data.reward_kind == "rate" else _last_rate(whole.rewards, steps, windows.linked)
    parts = np.array_split(known, folds + 2)[2:]
    forecasts = []
    for rows in parts:
        past = slice(0, rows[0] - 1)
        mean = windows.gain[past].sum() / (-np.expm1(-beta * steps[past]).sum() or 1.0)
        fit = fit_quietly(_head(data, rows[0]), beta, basis, order)
        naive = np.full(len(rows), mean), np.where(np.isnan(current[rows]), mean, current[rows] / beta)
        # The sliver of the outcome that the log does not show is taken to be like the rest.
        forecasts.append([fit.surface.value(whole.states[rows]), *naive, realised[rows] / (1 - unseen[rows])])
    *guesses, outcome = np.concatenate(forecasts, axis=1)
    error, by_mean, by_current = (float(np.sqrt(np.mean((guess - outcome) ** 2))) for guess in guesses)
    rows = np.concatenate(parts)
    return Backtest(
        error, by_mean, by_current, folds, 1 / beta, data.time_unit, rows, data.times[rows], guesses[0], outcome
    )


def _head(data: Trajectories, rows: int) -> Trajectories:
    starts = data.run_starts[data.run_starts < rows]
    head = Trajectories.of_runs(data.columns._replace(actions=None).take(slice(rows)), starts, starts, data.reward_kind)
    head.state_names = data.state_names
    return head


def _last_rate(amounts: Floats, steps: Floats, linked: Flags) -> Floats:
    """A row's own amount lies in its future, so the current rate is that of the step before."""
    return np.roll(np.divide(amounts, steps, out=np.full(len(steps), np.nan), where=linked & (steps > 0)), 1)


@kernel
def _returns(linked: Flags, discount: Floats, gain: Floats) -> tuple[Floats, Floats]:
    """The discounted reward from each row to the end of its run, and the discount at that end."""
    realised, unseen = np.zeros(len(gain)), np.ones(len(gain))
    for k in range(len(gain) - 2, -1, -1):
        if linked[k]:
            realised[k] = gain[k] + discount[k] * realised[k + 1]
            unseen[k] = discount[k] * unseen[k + 1]
    return realised, unseen
