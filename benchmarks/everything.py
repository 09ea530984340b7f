"""Time every public function and command, at a small size and at a large one, beside a floor or a peer.

Give words to run only the cases whose names hold one of them.
"""

import compileall
import sys
import tempfile
from pathlib import Path

from cases import commands, evaluating, reading, solving, training
from timing import header, row, timed

import driftwise


def best(function):
    """The least seconds of a few calls after a first one. A slow call is timed once more."""
    first = timed(function)[1]
    return min(timed(function)[1] for _ in range(1 if first > 2 else max(7, min(200, int(0.5 / first)))))


def text(seconds):
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms")) if seconds >= pair[0]), (1e-6, "µs"))
    return f"{seconds / scale:.3g} {unit}"


compileall.compile_dir(Path(driftwise.__file__).parent, quiet=1)  # As pip does.
header("Case", "Sizes", "Small", "Large", "Floor or peer", "Small ÷ floor", "Large ÷ floor")
with tempfile.TemporaryDirectory() as folder:
    for module in (reading, evaluating, solving, training, commands):
        for name, sizes, floor, prepare in module.CASES:
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                times = [[best(call) for call in prepare(size, Path(folder))] for size in sizes]
                blank = [""] * (2 - len(sizes))
                own, ratios = [text(ours) for ours, _ in times], [f"{ours / other:.2g}" for ours, other in times]
                row(name, ", ".join(f"{size:,}" for size in sizes if size), *own, *blank, floor, *ratios, *blank)
