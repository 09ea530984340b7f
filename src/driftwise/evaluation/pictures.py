"""A fit as plain arrays, for its plot and its report."""

import numpy as np

from driftwise.bases.estimated import EstimatedFunction, student_interval
from driftwise.evaluation.backtest import Backtest, walk_forward
from driftwise.evaluation.checks.calibration import calibration
from driftwise.evaluation.estimators.scores import TRACED_GROUPS
from driftwise.evaluation.provenance import Provenance
from driftwise.logs.support import Support
from driftwise.report.figures import Band, Picture, Slice, agreement_figure, forecast_figure, slices_figure
from driftwise.report.page import Section

#: A curve looks smooth with this many points. A histogram has a bar for every four values, within these limits.
_POINTS, _BARS = 200, (8, 64)
#: A plot leaves out this share of the rows at each end, so that outliers do not squeeze it.
_TAIL = 0.001
_LEVEL = 0.95
#: More episodes than this, drawn one after another, are a smear.
_MOST_PATHS = 30


def slices(function: EstimatedFunction, support: Support, freedom: float) -> Picture:
    """Each state varies in turn, with the others at their medians."""
    low, median, high = support.quantiles(np.array([_TAIL, 0.5, 1 - _TAIL]))
    panels = []
    for column in support.domain.informative() or [0]:
        x = np.tile(median, (_POINTS, 1))
        x[:, column] = np.linspace(low[column], high[column], _POINTS)
        value = Band(function.value(x), *function.interval(x, _LEVEL, freedom))
        slopes = function.gradient(x), *function.gradient_interval(x, _LEVEL, freedom)
        bars = int(np.clip(np.count_nonzero(support.counts[column]) // 4, *_BARS))
        edges = np.linspace(low[column], high[column], bars + 1)
        counts = np.diff(np.interp(edges, support.edges[column], np.append(0, np.cumsum(support.counts[column]))))
        gradient = Band(*(part[:, column] for part in slopes))
        panels.append(Slice(support.domain.names[column], x[:, column], value, gradient, support.far(x), edges, counts))
    return slices_figure(panels)


def value_section(figure: Picture, states: int) -> Section:
    held = " Each state varies in turn, with the others held at their medians." * (states > 1)
    text = "Bands are pointwise 95% intervals. Grey bars show where the data lies; a dotted line is far from it."
    return Section("Value and gradient", text + held, figure)


def witness_section(provenance: Provenance | None, function: EstimatedFunction) -> Section:
    title = "Fitted against realised"
    if provenance is None:
        return Section(title, "A saved fit has no log to be held against.")
    check = calibration(provenance, function)
    realised = Band(check.realised, *student_interval(check.realised, check.error, _LEVEL, TRACED_GROUPS - 1))
    text = (
        "The rows are grouped by decile of the fitted value. In each, the discounted reward that really followed "
        "should average the same, within its 95% interval. Past the end of a recording, the fit stands in for it."
    )
    numbers = zip(check.rows, check.fitted, realised.middle, realised.low, realised.high, strict=True)
    table = [(str(i), f"{rows:,.0f}", *(f"{v:.4g}" for v in values)) for i, (rows, *values) in enumerate(numbers, 1)]
    header = ("Group", "Rows", "Fitted", "Realised", "95% low", "95% high")
    return Section(title, text, agreement_figure(check.fitted, realised), [header, *table])


def backtest_section(provenance: Provenance | None, test: Backtest | None) -> Section:
    if test is None:
        if provenance is None:
            return Section("Backtest", "A saved fit has no log to test on. Pass backtest= to include one.")
        try:
            test = walk_forward(provenance.log.unchanged().given, provenance.log.beta, provenance.estimator)
        except ValueError as error:
            return Section("Backtest", f"No backtest: {error}.")
    restarts, figure = np.count_nonzero(test.times[1:] < test.times[:-1]), None
    if restarts <= _MOST_PATHS:
        axis = f"time ({test.time_unit}s)" if test.time_unit else "time"
        x, name = (test.rows, "row") if restarts else (test.times, axis)
        figure = forecast_figure(x, name, test.forecast, test.realised)
    text = (
        f"Each of {test.folds} stretches is forecast by a fit to the rows before it, "
        "and compared with the discounted reward that followed."
    )
    table = [("Forecast", "RMSE"), *((name, f"{error:.4g}") for name, error in test.errors().items())]
    return Section("Backtest", text, figure, table)
