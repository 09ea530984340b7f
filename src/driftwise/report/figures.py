"""Matplotlib figures. They are made without pyplot, so they need no display and leave no global state."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from driftwise.core.arrays import Array, Flags, Floats

_BLUE, _ORANGE, _GREY = "#1f5fa8", "#c8601a", "#dcdfe3"
#: A curve is thinned to this many points, which is over three to a pixel.
_MAX_POINTS = 4000
_SLICES_PER_ROW = 4
#: The share of a panel's height that its histogram takes.
_HISTOGRAM_HEIGHT = 0.3
#: Bands flare where data is thin. Past this many median widths they run off the chart, so the curve keeps its shape.
_WIDEST_BAND = 2
#: A panel reaches at least this share of its values each way, so that rounding errors do not show.
_LEAST_SPAN = 0.05


class Picture(Figure):
    """A figure that notebooks display without pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=120, metadata={"Software": None})
        return image.getvalue()


@dataclass(frozen=True)
class Band:
    middle: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Slice:
    """A function along one state, with a histogram of that state. `far` marks the points away from the data."""

    name: str
    x: Floats
    value: Band
    gradient: Band
    far: Flags
    edges: Floats
    counts: Floats


def slices_figure(slices: Sequence[Slice]) -> Picture:
    """The value above the gradient, for each slice; for a single one, side by side."""
    columns = min(len(slices), _SLICES_PER_ROW)
    rows = 2 * -(-len(slices) // columns)
    shape = (1, 2) if len(slices) == 1 else (rows, columns)
    figure = Picture(figsize=(10 if shape[1] < 4 else 12, 3.6 if shape[0] == 1 else 2.7 * rows), layout="constrained")
    for i, cut in enumerate(slices):
        top = i // columns * 2 * columns + i % columns + 1
        for place, label, band in ((top, "value", cut.value), (top + columns, "gradient", cut.gradient)):
            _draw_band(figure.add_subplot(*shape, place), cut, label, band)
    return figure


def _draw_band(axes: Axes, cut: Slice, label: str, band: Band) -> None:
    """A curve in its band, over the histogram, and dotted where it is far from the data."""
    heights = _HISTOGRAM_HEIGHT * cut.counts / (cut.counts.max() or 1)
    axes.stairs(heights, cut.edges, fill=True, color=_GREY, transform=axes.get_xaxis_transform())
    axes.fill_between(cut.x, band.low, band.high, color=_BLUE, alpha=0.2, linewidth=0)
    axes.plot(cut.x, band.middle, color=_BLUE, linestyle=":")
    axes.plot(cut.x, np.where(cut.far, np.nan, band.middle), color=_BLUE)
    near = slice(None) if cut.far.all() else ~cut.far
    middle, reach = band.middle[near], (band.high - band.middle)[near]
    reach = np.minimum(reach, _WIDEST_BAND * np.median(reach))
    low, high = (middle - reach).min(), (middle + reach).max()
    margin = 0.05 * (high - low) + 1e-6 * max(abs(low), abs(high)) or 1.0
    axes.set_ylim(low - margin, high + margin)
    _label(axes, cut.name, label)


def forecast_figure(x: Array, name: str, forecast: Floats, realised: Floats) -> Picture:
    """Forecasts beside what happened."""
    figure = Picture(figsize=(10, 3.4), layout="constrained")
    axes, shown = figure.add_subplot(), slice(None, None, len(x) // _MAX_POINTS + 1)
    axes.plot(x[shown], realised[shown], color=_ORANGE, linewidth=1, label="realised")
    axes.plot(x[shown], forecast[shown], color=_BLUE, linewidth=1, label="forecast")
    figure.legend(frameon=False, loc="outside upper right", ncols=2)
    _label(axes, name, "discounted reward")
    return figure


def agreement_figure(fitted: Floats, realised: Band) -> Picture:
    """Means of what happened against means of what was fitted, over the line on which they would agree."""
    figure = Picture(figsize=(10, 3.8), layout="constrained")
    axes, reach = figure.add_subplot(), (realised.middle - realised.low, realised.high - realised.middle)
    axes.axline((fitted[0], fitted[0]), slope=1, color=_BLUE, linewidth=1, label="agreement")
    axes.errorbar(fitted, realised.middle, reach, fmt="o", color=_ORANGE, label="mean realised, with its 95% interval")
    figure.legend(frameon=False, loc="outside upper right", ncols=2)
    _label(axes, "mean fitted value", "discounted reward")
    return figure


def panels_figure(nodes: Floats, names: Sequence[str], panels: Mapping[str, Floats]) -> Picture:
    """One panel per function: a curve over one row of `nodes`, or a map over two, with the first varying fastest."""
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Picture(figsize=(10 if columns < 3 else 13, 3.8 * rows), layout="constrained")
    for place, (label, values) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        middle = (values.max() + values.min()) / 2
        reach = max(np.ptp(values) / 2, _LEAST_SPAN * np.abs(values).max(), 1e-12)
        if len(nodes) == 1:
            axes.plot(nodes[0], values, color=_BLUE)
            axes.set_ylim(middle - 1.1 * reach, middle + 1.1 * reach)
            _label(axes, names[0], label)
        else:
            colours = {"cmap": "viridis" if place == 1 else "coolwarm", "vmin": middle - reach, "vmax": middle + reach}
            figure.colorbar(axes.pcolormesh(*nodes, values.reshape(nodes.shape[1], -1), **colours), label=label)
            _label(axes, names[0], names[1])
    return figure


def curves_figure(x: Array, name: str, curves: Mapping[str, Floats], marked: Flags, mark: str) -> Picture:
    """One panel per curve, side by side, with some points singled out."""
    figure = Picture(figsize=(10 if len(curves) < 3 else 12, 3.4), layout="constrained")
    for place, (label, values) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(1, len(curves), place)
        axes.plot(x, values, color=_BLUE, marker=".")
        axes.plot(x[marked], values[marked], "o", color=_ORANGE, label=mark if place == 1 else None)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _label(axes, name, label)
    figure.legend(frameon=False, loc="outside upper right")
    return figure


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(textwrap.fill(x, 36, max_lines=3), parse_math=False)  # A name with $ signs is not mathematics.
    axes.set_ylabel(textwrap.fill(y, 36, max_lines=3), parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
