"""What halving and doubling a threshold of `train` does to a regulator's gain. Name some to run only those."""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from timing import header, row

import driftwise as dw
from driftwise.agents import evaluator, learner, run, scales
from driftwise.agents.algorithms import ct_td3
from driftwise.networks import dense

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from environments import Regulator


class Unstable(Regulator):
    duration = 12


#: For each plant: how to make it, and the steps of training.
PLANTS = {
    "stable": (lambda: Regulator(noise=0.1), 30_000),
    "unstable": (lambda: Unstable(a=0.45, noise=0.1), 40_000),
    "fine clock": (lambda: Regulator(noise=0.1, steps=(5e-4, 5e-4)), 40_000),
}
THRESHOLDS = {
    "_RUNAWAY": (scales, "unstable"),
    "_CLIP": (scales, "unstable"),
    "_LONGEST_STEP": (run, "fine clock"),
    "_SMALL_MOVE": (run, "fine clock"),
    "_UPDATES_PER_CALL": (run, "stable"),
    "_LAST_LAYER_GAIN": (dense, "stable"),
    "_TOLERANCE": (evaluator, "stable"),
    "_NOISE_CLIP": (ct_td3, "stable"),
}


def gains(plant, algorithm):
    """The least and the most, over three seeds, of the learned gain over the true one."""
    (make, steps), x = PLANTS[plant], np.linspace(-1, 1, 21)
    learner.compiled.cache_clear()
    agents = [dw.train(make, discount_rate=1, algorithm=algorithm, steps=steps, seed=seed) for seed in range(3)]
    found = [np.polyfit(x, agent.act(x)[:, 0], 1)[0] / -make().riccati(1) for agent in agents]
    return f"{min(found):.2f} to {max(found):.2f}"


header("Threshold", "Value", "Plant", "Halved", "As it is", "Doubled")
for name in sys.argv[1:] or THRESHOLDS:
    (module, plant), cells = THRESHOLDS[name], []
    value = getattr(module, name)
    for factor in (0.5, 1, 2):
        with patch.object(module, name, type(value)(factor * value)):
            cells.append(gains(plant, "ct-td3" if module is ct_td3 else "ct-sac"))
    row(name, value, plant, *cells)
