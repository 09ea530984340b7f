"""`evaluate`: the value of a logged process."""

from functools import partial
from typing import Any

from driftwise.bases.families import Basis
from driftwise.core.threads import single_threaded_blas
from driftwise.core.units import rate_per_unit
from driftwise.core.warnings import warn
from driftwise.effects.advantage import LoggedAdvantage
from driftwise.evaluation.checks.diagnostics import diagnose
from driftwise.evaluation.estimators.choice import choose_estimator
from driftwise.evaluation.fit import Fit
from driftwise.evaluation.provenance import Provenance
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.passes import Log, Stream, require_log
from driftwise.report.progress import progress_line


def evaluate(
    data: Log, *, discount_rate: float | str, basis: Basis | None = None, order: int | None = None, client: Any = None
) -> Fit:
    """Estimate V(x) = E[∫ exp(−βt) r dt | X₀ = x] from a log, by Mou's high-order LSTD.

    Args:
        data: the log, from `Trajectories`, `read` or `scan`.
        discount_rate: β, per unit of the data's time; or text with its own unit, such as "0.08/year".
        basis: the functions that V is built from. By default, smoothed splines chosen from the data.
        order: the number of rows over which the reward is interpolated, from 2 to 6.
        client: a Dask client, whose workers read the files of a `scan`. A log in memory is evaluated where it is.

    With both `basis` and `order` given, the result is the plain estimator, which on even steps is Mou's
    equation 14. Otherwise the smoothing is chosen from the data, and the fit is held against the rewards that really
    followed: if the states are not Markov, its memory is lengthened until the two agree.
    Each reason to distrust the result is raised as a `DriftwiseWarning`, and kept in `fit.diagnostics`.
    """
    if client is not None and getattr(client, "status", None) != "running":
        raise ValueError(f"client must be a running distributed.Client; got {client!r}")
    beta, estimator = rate_per_unit(discount_rate, require_log(data).time_unit), choose_estimator(basis, order)
    with progress_line("Evaluating") as show, single_threaded_blas():
        data = data.running_on(client, show) if isinstance(data, Stream) else data
        log = TrainingLog.screened(data, beta, refusing=not estimator.is_fixed)
        function, estimate = estimator(log)
        diagnostics, support = diagnose(log, estimate, function), log.support
    for message in diagnostics.warnings:
        warn(message)
    provenance = Provenance(log, estimator, estimate.rule)
    logged = LoggedAdvantage(partial(provenance.effects, function)) if log.summary.has_actions else None
    return Fit(function, support, estimate.scores.degrees_of_freedom(), diagnostics, logged, provenance)
