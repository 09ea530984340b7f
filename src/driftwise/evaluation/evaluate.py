"""`evaluate`: the value of a logged process."""

from typing import Any

import numpy as np

from driftwise.bases.families import Basis, require_basis
from driftwise.data.checks import whole_number
from driftwise.data.doubts import warn
from driftwise.data.passes import Log, Stream, require_log
from driftwise.data.threads import single_threaded_blas
from driftwise.data.units import rate_per_unit
from driftwise.evaluation.advantage import LoggedAdvantage
from driftwise.evaluation.diagnostics import diagnose
from driftwise.evaluation.estimate import plain_estimate
from driftwise.evaluation.fit import Fit
from driftwise.evaluation.order import choose_order
from driftwise.evaluation.origin import Origin, fingerprint
from driftwise.evaluation.selection import default_estimate
from driftwise.evaluation.summary import summarise
from driftwise.evaluation.support import survey
from driftwise.evaluation.surface import Surface
from driftwise.evaluation.windows import Rule
from driftwise.maths.discount import MAX_ORDER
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
    equation 14. Otherwise the smoothing is chosen from the data, and measurement noise is corrected for.
    Each doubt about the result is raised as a `DriftwiseWarning`, and kept in `fit.diagnostics`.
    """
    if client is not None and getattr(client, "status", None) != "running":
        raise ValueError(f"client must be a running distributed.Client; got {client!r}")
    with progress_line("Evaluating") as show:
        fit = fit_quietly(
            data.running_on(client, show) if isinstance(data, Stream) else data, discount_rate, basis, order
        )
    for message in fit.diagnostics.warnings:
        warn(message)
    return fit


def fit_quietly(data: Log, discount_rate: float | str, basis: Basis | None, order: int | None) -> Fit:
    """`evaluate`, without raising its warnings."""
    beta = rate_per_unit(discount_rate, require_log(data).time_unit)
    if order is not None:
        order = whole_number(order, "order", 2, MAX_ORDER)
    require_basis(basis)
    with single_threaded_blas():
        summary = summarise(data, beta)
        space = None if basis is None else basis.space(summary.domain)
        support = survey(data, summary.domain)
        if space is not None and order is not None:
            # Dropping only the short windows that end without a terminal row would select on the future.
            estimate, step_bias = (
                plain_estimate(data, space, Rule(beta, order, summary.gap, summary.terminals > 0)),
                0.0,
            )
        else:
            rule, step_bias = choose_order(data, summary, beta, order)
            estimate = default_estimate(data, summary, support, space, rule)
        covariance = estimate.spread @ estimate.spread.T
        if not (np.isfinite(estimate.coefficients).all() and np.isfinite(covariance).all()):
            raise ValueError("the equations overflowed: check the scales of the rewards, the times and discount_rate")
        surface = Surface(estimate.space, estimate.coefficients, covariance, step_bias, estimate.centre)
        sample = summary.sample[:: max(1, len(summary.sample) // max(4096, 2 * surface.space.size))]
        if basis is None:
            surface = surface.limited(sample, summary.value_range(beta))
        diagnostics = diagnose(data, summary, estimate, surface, sample)
    origin = Origin(data, basis, order, summary.gap, fingerprint(data), summary.sample)
    logged = LoggedAdvantage.deferred(origin, beta, surface, support) if summary.has_actions else None
    return Fit(surface, support, estimate.scores.degrees_of_freedom(), diagnostics, logged, origin)
