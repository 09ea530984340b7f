"""Timing, tables and curves, shared by the benchmarks."""

import time
import warnings
from pathlib import Path

import numpy as np

import driftwise as dw

warnings.simplefilter("ignore", dw.DriftwiseWarning)
IMAGES = Path(__file__).parents[1] / "docs" / "images"


def timed(function):
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def fastest(function, repeats=5):
    """The result of a warm-up call, and the least seconds of the calls after it."""
    return function(), min(timed(function)[1] for _ in range(repeats))


def header(*names):
    print("\n| " + " | ".join(names) + " |\n|" + "---|" * len(names))


def row(*cells):
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def panel(panels, title, x, y):
    """The next of `panels`, on log scales."""
    axes = next(panels)
    axes.set(title=title, xlabel=x, ylabel=y, xscale="log", yscale="log")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    return axes


def curve(axes, label, x, y, predicted, last=None):
    """Draw a curve, and print its slope, or that of its `last` points."""
    tail = slice(last and -last, None)
    slope = np.polyfit(np.log(x)[tail], np.log(y)[tail], 1)[0]
    axes.plot(x, y, "o-", label=f"{label}: {slope:.2f}")
    axes.legend(title="slope", frameon=False)
    row(axes.get_title(), label, predicted, f"{slope:.2f}")
