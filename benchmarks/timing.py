"""Timing and tables, shared by the benchmarks."""

import time
import warnings
from pathlib import Path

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
