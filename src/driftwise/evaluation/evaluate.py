"""`evaluate`: the value of a logged process."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.families import Basis, require_basis
from driftwise.core.arguments import whole_number
from driftwise.core.threads import single_threaded_blas
from driftwise.core.units import rate_per_unit
from driftwise.core.warnings import warn
from driftwise.effects.advantage import LoggedAdvantage
from driftwise.evaluation.checks.bias import coarse_step_bias, short_log_bias
from driftwise.evaluation.checks.diagnostics import diagnose
from driftwise.evaluation.checks.refusals import refuse_several_series, refuse_short_horizon
from driftwise.evaluation.checks.wild import payment_doubts, state_doubts, state_fences
from driftwise.evaluation.estimators.estimate import Estimate, plain_estimate
from driftwise.evaluation.fit import Fit
from driftwise.evaluation.training_log import TrainingLog, fingerprint
from driftwise.evaluation.tuning.memory import with_enough_memory
from driftwise.evaluation.tuning.order import choose_order, fixed_order
from driftwise.evaluation.tuning.space import default_estimate
from driftwise.logs.between.growth import find_proportion
from driftwise.logs.between.spacing import Spacing, find_spacing
from driftwise.logs.fenced import Fenced
from driftwise.logs.passes import Log, Stream, require_log
from driftwise.logs.summary import Summary, summarise
from driftwise.logs.support import Support, survey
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
    equation 14. Otherwise the smoothing is chosen from the data, and the fit is held against the rewards that really
    followed: if the states are not Markov, its memory is lengthened until the two agree.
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


def fit_quietly(
    log: Log, discount_rate: float | str, basis: Basis | None, order: int | None, refusing: bool = True
) -> Fit:
    """`evaluate`, without raising its warnings. Unless it is `refusing`, a wild reward is only one more of those."""
    beta = rate_per_unit(discount_rate, require_log(log).time_unit)
    if order is not None:
        order = whole_number(order, "order", 2, MAX_ORDER)
    plain = require_basis(basis) is not None and order is not None
    with single_threaded_blas():
        data, summary, doubts = screened(log, beta, refusing and not plain)
        spacing, support = find_spacing(data, summary, beta), survey(data, summary.domain)
        if basis is not None and order is not None:
            rule = fixed_order(summary, spacing, beta, order)
            estimate, step_bias, other_bias = plain_estimate(data, summary, basis.space(summary.domain), rule), 0.0, 0.0
        else:
            estimate, step_bias, other_bias = _default_estimate(data, summary, support, spacing, beta, basis, order)
        covariance = estimate.spread @ estimate.spread.T
        if not (np.isfinite(estimate.coefficients).all() and np.isfinite(covariance).all()):
            raise ValueError("the equations overflowed: check the scales of the rewards, the times and discount_rate")
        bias, fences = float(np.hypot(step_bias, other_bias)), data.fences if isinstance(data, Fenced) else None
        surface = EstimatedFunction(
            estimate.space, estimate.coefficients, covariance, bias, estimate.centre, fences=fences
        )
        sample = summary.thinned(2 * surface.space.size)
        if basis is None:
            surface = surface.limited(sample, summary.value_range(beta))
        if not plain:
            surface = surface.kept_possible(summary.possible_values(beta))
        diagnostics = diagnose(data, summary, estimate, surface, sample, step_bias, doubts)
    origin = TrainingLog(log, basis, order, estimate.rule, fences, fingerprint(log), summary.sample)
    logged = LoggedAdvantage(partial(origin.effects, surface, support)) if summary.has_actions else None
    return Fit(surface, support, estimate.scores.degrees_of_freedom(), diagnostics, logged, origin)


def screened(log: Log, beta: float, refusing: bool) -> tuple[Log, Summary, list[str]]:
    """The log with its wild states tamed, its summary, and warnings. A log that cannot be meant is refused."""
    data, summary = log, summarise(log, beta)
    refuse_short_horizon(log, summary, beta)
    refuse_several_series(log, summary)
    doubts, fences = list(payment_doubts(log, summary, refusing)), state_fences(summary)
    if fences is not None:
        data = Fenced(log, fences)
        summary, doubts = summarise(data, beta), [*doubts, *state_doubts(log, fences)]
    return data, summary, doubts


def _default_estimate(
    data: Log, summary: Summary, support: Support, spacing: Spacing, beta: float, basis: Basis | None, order: int | None
) -> tuple[Estimate, float, float]:
    """The estimate, the relative bias of its time step, and that of its memory and the log's length."""
    rule, step_bias = choose_order(data, summary, spacing, beta, order)
    rule = replace(rule, proportion=find_proportion(summary.steps_sampled, summary.domain.low))
    first = default_estimate(data, summary, support, None if basis is None else basis.space(summary.domain), rule)
    estimate, memory_bias = with_enough_memory(data, summary, first)
    step_bias = max(step_bias, coarse_step_bias(summary, estimate))
    return estimate, step_bias, float(np.hypot(memory_bias, short_log_bias(estimate)))
