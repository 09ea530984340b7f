"""States such as prices, whose noise grows with their level.

Unweighted, the rows at the highest level would decide the whole fit, and a price that grows has few of those. Weights
that depend only on the state leave the value unchanged, and let every doubling count alike.
"""

from dataclasses import dataclass

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.logs.steps import LIVE, StepSample

#: Over a narrower range of levels, weights gain next to nothing.
_LEAST_RATIO = 1.5
#: Over a wider one, their squares would use up the digits of a float.
_MOST_RATIO = 1e5
#: A state is proportional if its moves grow as its level to a power above this: midway between a square root, as in
#: a queue or a short rate, and 1.
_PROPORTIONAL = 0.75
#: With fewer steps, the sizes of the moves at low and high levels are uncertain by over a fifth.
_LEAST_STEPS = 100


@dataclass(frozen=True)
class Proportion:
    """The reward's moves grow as one state to some power, between the levels `low` and `high`."""

    column: int
    low: float
    high: float
    power: float

    def weights(self, states: Floats) -> Floats:
        return (states[:, self.column].clip(self.low, self.high) / self.low) ** (-2 * self.power)


def find_proportion(sample: StepSample, lows: Floats) -> Proportion | None:
    """The positive state that sets the size of both its own moves and the reward's, if there is one."""
    columns = np.flatnonzero(lows > 0).tolist()
    steps = sample.take(np.flatnonzero(sample.outcomes == LIVE)[:: len(sample.lengths) // 4096 + 1])
    found = []
    for column in columns if len(steps.lengths) >= _LEAST_STEPS else ():
        levels = steps.levels[:, column]
        low, lower, upper, high = np.quantile(levels, [0.001, 0.3, 0.7, 0.999])
        series = np.abs(np.column_stack([levels, steps.moves[:, column], steps.moves[:, -1]]))
        sizes = np.array([series[side].mean(axis=0) for side in (levels <= lower, levels >= upper)])
        if high > _LEAST_RATIO * low and lower < upper and sizes.all():
            level, own, reward = np.log(sizes[1] / sizes[0])
            # The value need not follow a reward that is steeper than its state, such as an option's.
            power = min(round(2 * reward / level) / 2, 1.0)
            if own > _PROPORTIONAL * level and power > 0:
                found.append((reward, column, Proportion(column, max(low, high / _MOST_RATIO), high, power)))
    return max(found)[2] if found else None
