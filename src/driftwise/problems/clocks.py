"""Even and uneven clocks."""

import numpy as np

from driftwise.core.arrays import Floats

CLOCKS = ("even", "jittered", "random", "bursty")


def clock(kind: str, rows: int, step: float, rng: np.random.Generator) -> Floats:
    """The times of `rows` rows whose mean step is `step`.

    "jittered" steps are within 50% of it, "random" ones are exponential, and of "bursty" ones a tenth are
    15 times as long as the rest.
    """
    match kind:
        case "even":
            return np.arange(rows, dtype=float) * step
        case "jittered":
            steps = rng.uniform(0.5, 1.5, rows)
        case "random":
            steps = rng.exponential(size=rows)
        case "bursty":
            steps = np.where(rng.random(rows) < 0.1, 15.0, 1.0) / 2.4  # Their mean.
        case _:
            raise ValueError(f"clock must be one of {', '.join(CLOCKS)}; got {kind!r}")
    return (np.cumsum(steps) - steps[0]) * step
