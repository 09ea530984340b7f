"""A fit as plain arrays, for its plot and its report."""

import os

import numpy as np

from driftwise.evaluation.backtest import Backtest, backtest
from driftwise.evaluation.checks.calibration import calibration
from driftwise.evaluation.estimators.scores import TRACED_GROUPS
from driftwise.evaluation.fit import Fit, interval
from driftwise.report.figures import Band, Picture, Slice, agreement_figure, forecast_figure, slices_figure
from driftwise.report.page import Section, write_page

_POINTS, _BARS = 200, 64


def draw(fit: Fit) -> Picture:
    """Each state varies in turn, with the others at their medians."""
    support, surface = fit.support, fit.surface
    low, median, high = support.quantiles(np.array([0.001, 0.5, 0.999]))
    slices = []
    for column in support.domain.informative() or [0]:
        x = np.tile(median, (_POINTS, 1))
        x[:, column] = np.linspace(low[column], high[column], _POINTS)
        value, slope = surface.value(x), surface.gradient(x)[:, column]
        edges = np.linspace(
            low[column], high[column], min(_BARS, max(8, int(np.count_nonzero(support.counts[column])) // 4)) + 1
        )
        below = np.interp(edges, support.edges[column], np.append(0, np.cumsum(support.counts[column])))
        slices.append(
            Slice(
                fit.state_names[column],
                x[:, column],
                Band(value, *np.clip(interval(value, surface.value_error(x), 0.95, fit.certainty), *surface.possible)),
                Band(slope, *interval(slope, surface.gradient_error(x)[:, column], 0.95, fit.certainty)),
                support.far(x),
                edges,
                np.diff(below),
            )
        )
    return slices_figure(slices)


def write_report(fit: Fit, path: str | os.PathLike[str], test: Backtest | None) -> None:
    """The summary, the warnings, the slices, the witness and the backtest on one page."""
    held = " Each state varies in turn, with the others held at their medians." * (len(fit.state_names) > 1)
    caption = (
        f"Bands are pointwise 95% intervals. Grey bars show where the data lies; a dotted line is far from it.{held}"
    )
    sections = [Section("Value and gradient", caption, draw(fit)), _witness_section(fit), _backtest_section(fit, test)]
    title = f"Value over {', '.join(fit.state_names)}"
    write_page(path, title, fit.diagnostics.facts(), fit.diagnostics.warnings, sections)


def _witness_section(fit: Fit) -> Section:
    title = "Fitted against realised"
    if fit.origin is None:
        return Section(title, "A saved fit has no log to be held against.")
    check = calibration(fit.origin, fit.surface)
    realised = Band(check.realised, *interval(check.realised, check.error, 0.95, TRACED_GROUPS - 1))
    text = (
        "The rows are grouped by decile of the fitted value. In each, the discounted reward that really followed "
        "should average the same, within its 95% interval. Past the end of a recording, the fit stands in for it."
    )
    numbers = zip(check.rows, check.fitted, realised.middle, realised.low, realised.high, strict=True)
    table = [(str(i), f"{rows:,.0f}", *(f"{v:.4g}" for v in values)) for i, (rows, *values) in enumerate(numbers, 1)]
    header = ("Group", "Rows", "Fitted", "Realised", "95% low", "95% high")
    return Section(title, text, agreement_figure(check.fitted, realised), [header, *table])


def _backtest_section(fit: Fit, test: Backtest | None) -> Section:
    if test is None:
        if fit.origin is None:
            return Section("Backtest", "A saved fit has no log to test on. Pass backtest= to include one.")
        try:
            test = backtest(
                fit.origin.given, discount_rate=fit.discount_rate, basis=fit.origin.basis, order=fit.origin.order
            )
        except ValueError as error:
            return Section("Backtest", f"No backtest: {error}.")
    one_path = bool((test.times[1:] >= test.times[:-1]).all())
    axis = f"time ({fit.diagnostics.time_unit}s)" if fit.diagnostics.time_unit else "time"
    figure = forecast_figure(
        test.times if one_path else test.rows, axis if one_path else "row", test.forecast, test.realised
    )
    text = (
        f"Each of {test.folds} stretches is forecast by a fit to the rows before it, "
        "and compared with the discounted reward that followed."
    )
    table = [("Forecast", "RMSE"), *((name, f"{error:.4g}") for name, error in test.errors().items())]
    return Section("Backtest", text, figure, table)
