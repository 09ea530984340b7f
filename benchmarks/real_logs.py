"""The default estimator on random logs of events, cohorts and hidden states, whose true values are known."""

import sys
from pathlib import Path

import numpy as np
from timing import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from log_families import FAMILIES, errors

SEED = int(sys.argv[1]) if sys.argv[1:] else 2027
LOGS, ROWS, LARGE_LOGS, LARGE_ROWS = 400, 20_000, 12, 400_000


def drawn(family, rows, count):
    return [errors(family(np.random.default_rng([SEED, rows, seed]), rows)) for seed in range(count)]


header("Family", "Bias on large logs", "RMS error", "Coverage", "Over 4 errors out", "With a memory")
for name, family in FAMILIES.items():
    bias = np.mean([relative.mean() for relative, _, _ in drawn(family, LARGE_ROWS, LARGE_LOGS)])
    relative, misses, fits = zip(*drawn(family, ROWS, LOGS), strict=True)
    row(
        name.replace("_", " "),
        f"{bias:+.2%}",
        f"{np.sqrt(np.mean([np.mean(one**2) for one in relative])):.1%}",
        f"{np.mean([np.mean(np.abs(one) < 1) for one in misses]):.1%}",
        sum(1.96 * np.abs(one).max() > 4 for one in misses),
        f"{np.mean([fit.diagnostics.memory != 1 for fit in fits]):.0%}",
    )
