"""Scores of `train` on the published tasks. Name some of PARTS to run only those.

A longer budget resumes the shorter one's run. Each score is over 20 fresh episodes of the returned agent.
"""

import sys
import tempfile

import numpy as np
from agent_runs import ALGORITHMS, trained
from timing import header, row

VARIANTS = [name for name in ALGORITHMS if "paper" not in name]
#: For each part: task, algorithm, the kind of budget, its sizes, and the number of seeds.
PARTS = {
    "cheetah": [("cheetah-run", "CT-SAC", "seconds", (60, 180), 3)],
    "walker": [("walker-run", "CT-SAC", "seconds", (120, 600), 3)],
    "quadruped": [("quadruped-run", "CT-SAC", "seconds", (360,), 3)],
    "humanoid": [("humanoid-walk", "CT-SAC", "seconds", (900,), 1)],
    "td3": [(task, "CT-TD3", "seconds", (90,), 3) for task in ("cheetah-run", "walker-run")],
    "variants": [("cheetah-run", name, "steps", (400_000,), 3) for name in VARIANTS],
}


def shortfall(run):
    """How far the returned agent is below the run's best evaluation."""
    scores = {entry["steps"]: entry["rate_sum"] for entry in run["history"]}
    return 1 - scores[run["kept_steps"]] / max(scores.values())


header("Task", "Agent", "Seconds", "Steps", "Score", "Seeds", "Time integral", "Even clock", "Most below own best")
for part in sys.argv[1:] or PARTS:
    for task, algorithm, kind, sizes, seeds in PARTS[part]:
        with tempfile.TemporaryDirectory() as folder:
            for size in sizes:
                runs = [
                    trained(task, algorithm, **{kind: size}, seed=s, directory=f"{folder}/{s}") for s in range(seeds)
                ]
                score, integral, even = (np.mean([run[key] for run in runs]) for key in ("score", "integral", "even"))
                steps = np.mean([run["history"][-1]["steps"] for run in runs])
                each = ", ".join(f"{run['score']:.0f}" for run in runs)
                facts = f"{max(run['seconds'] for run in runs):.0f}", f"{steps / 1e6:.1f}M", f"{score:.0f}", each
                row(task, algorithm, *facts, integral, f"{even:.0f}", f"{max(map(shortfall, runs)):.0%}")
