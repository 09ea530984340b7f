"""Write one small file of each kind at the present format version, with the answers that it must go on giving.

Run this once for each new version. The folders of earlier versions never change.
"""

import json
import sys
from pathlib import Path

import driftwise as dw
from driftwise.core.container import FORMAT_VERSION

sys.path.insert(0, str(Path(__file__).parents[1]))
from environments import Regulator
from truths import SMALL_AGENT, answers, controlled

folder = Path(__file__).parent / f"version-{FORMAT_VERSION}"
folder.mkdir()
times, x, a = controlled(20_000, 0.05, lambda x, draw: draw - x)
dw.evaluate(dw.Trajectories(times, x, -(x**2) - a**2, actions=a), discount_rate=1, basis=dw.Spline(8)).save(
    folder / "fit.dw"
)
dw.solve(dw.problems.lqr().problem, discount_rate=1).save(folder / "solution.dw")
dw.train(Regulator, discount_rate=1, algorithm=dw.CTSAC(**SMALL_AGENT), steps=3000, directory=folder)
(folder / "log.csv").unlink()
known = {kind: answers(dw.load(folder / f"{kind}.dw")) for kind in ("fit", "solution", "agent")}
(folder / "answers.json").write_text(json.dumps(known, indent=1) + "\n")
