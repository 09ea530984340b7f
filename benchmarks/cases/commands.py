import os
import shutil
import subprocess
import sys
from pathlib import Path

from cases.inputs import fit, table
from cases.training import ENV, agent

WTI = Path(__file__).parents[3] / "shared" / "data" / "wti-daily.csv"
NUMERICS = "numpy, scipy.linalg, polars, numba"
LOG = "log.csv --time t --state x --reward r --discount-rate 1.7"
PRICES = f"{WTI} --time Date --time-unit year --state Price --reward max(Price-60,0) --discount-rate 1"


def command(line, imports=NUMERICS, setup=lambda size, folder: None, cold=False):
    def prepare(size, folder):
        def run(*arguments, **variables):
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True, env=os.environ | variables
            )

        def ours():
            for made in ("runs", "cache"):
                shutil.rmtree(folder / made, ignore_errors=True)
            run(
                "-m",
                "driftwise",
                *line.format(size).split(),
                **{"NUMBA_CACHE_DIR": str(folder / "cache")} if cold else {},
            )

        setup(size, folder)
        return ours, lambda: run("-c", f"import {imports}")

    return prepare


def write_log(rows, folder):
    table(rows).write_csv(folder / "log.csv")


def write_fits(_, folder):
    fit(2).save(folder / "a.dw")
    fit(2, 20_000).save(folder / "b.dw")


IMPORTS, SIZES = "importing NumPy, SciPy, Polars, Numba", (20_000, 200_000)
CASES = [
    ("driftwise --help", (0,), "importing Typer", command("--help", "typer")),
    *[("driftwise evaluate, WTI", (0,), IMPORTS, command(f"evaluate {PRICES}"))] * WTI.exists(),
    ("driftwise evaluate, first run", (20_000,), IMPORTS, command(f"evaluate {LOG}", setup=write_log, cold=True)),
    ("driftwise evaluate", SIZES, IMPORTS, command(f"evaluate {LOG}", setup=write_log)),
    ("driftwise backtest", SIZES, IMPORTS, command(f"backtest {LOG}", setup=write_log)),
    ("driftwise solve", SIZES, IMPORTS, command(f"solve {LOG} --action a", setup=write_log)),
    ("driftwise compare", (0,), IMPORTS, command("compare a.dw b.dw", setup=write_fits)),
    ("driftwise demo", (100_000, 1_000_000), IMPORTS, command("demo --rows {}")),
    (
        "driftwise train",
        (3000, 30_000),
        "importing Optax and Gymnasium",
        command(f"train {ENV} --discount-rate 0.4 --steps {{}}", "optax, gymnasium"),
    ),
    (
        "driftwise score",
        (2, 20),
        "importing Gymnasium",
        command(f"score agent.dw {ENV} --episodes {{}}", "gymnasium", lambda _, at: agent().save(at / "agent.dw")),
    ),
]
