"""The default's error against the best fixed spline in hindsight, the coverage of its intervals, and many states."""

import numpy as np
from timing import header, row, timed

import driftwise as dw
from driftwise.problems import CIR, DoubleWell, OrnsteinUhlenbeck, Oscillator, Reward, Torus


def wave(frequency):
    return Reward(waves=[(1, frequency, 0.7)])


PROCESSES = {
    "OU, x²": OrnsteinUhlenbeck(),
    "OU, cos 3x": OrnsteinUhlenbeck(wave(3)),
    "OU, max(x, 0)": OrnsteinUhlenbeck(lambda x: np.maximum(x[:, 0], 0)),
    "CIR, x": CIR(),
    "CIR, cos 4x": CIR(wave(4)),
    "double well, x": DoubleWell(),
    "double well, cos 4x": DoubleWell(wave(4)),
    "torus, cos 2πx": Torus(),
    "torus, cos 6πx": Torus(wave(6 * np.pi)),
    "oscillator, x² + v²": Oscillator(),
    "oscillator, cos 2(x + v)": Oscillator(wave(2)),
}
STEP, FIRST_SEED = 0.03, 1000


def error_ratios():
    lengths = {3000: 100, 30_000: 60, 300_000: 24, 2_000_000: 10}
    header("Process and reward", *(f"{rows:,} rows" for rows in lengths))
    for name, process in PROCESSES.items():
        error, cells = process.scorer(1), []
        sizes = (4, 5, 6, 7, 8, 10, 12, 16, 20, 28, 40) if process.dimension == 1 else (4, 5, 6, 8, 11, 15)
        modes = [{}, *({"basis": dw.Spline(size), "order": 2} for size in sizes)]
        for rows, seeds in lengths.items():
            logs = (process.simulate(rows, STEP, seed=FIRST_SEED + seed) for seed in range(seeds))
            default, *fixed = np.mean(
                [[error(dw.evaluate(log, discount_rate=1, **mode)) for mode in modes] for log in logs], axis=0
            )
            cells.append(f"{default / min(fixed):.2f} ({sizes[np.argmin(fixed)]})")
        row(name, *cells)


def coverage():
    designs = {
        "even, 3,000 rows": (3000, "even", 1),
        "bursty, 20,000 rows": (20_000, "bursty", 1),
        "random, 400 episodes of 50": (20_000, "random", 400),
    }
    header("Process and reward", *designs, "Fits with a warning")
    for name, process in PROCESSES.items():
        x = process.sample(200, np.random.default_rng(1))
        truths, cells, doubts = process.truth(x, 1), [], []
        for rows, clock, episodes in designs.values():
            covered = []
            for seed in range(400):
                log = process.simulate(rows, STEP, clock=clock, episodes=episodes, seed=FIRST_SEED + seed)
                fit = dw.evaluate(log, discount_rate=1)
                pairs = zip((fit.interval(x), fit.gradient_interval(x)), truths, strict=True)
                covered.append([np.mean((low < truth) & (truth < high)) for (low, high), truth in pairs])
                doubts.append(bool(fit.diagnostics.warnings))
            cells.append("{:.1%} / {:.1%}".format(*np.mean(covered, axis=0)))
        row(name, *cells, f"{np.mean(doubts):.1%}")


def many_states():
    header("States", "Rows", "Functions", "Seconds", "Error in value", "Error in H¹")
    for width in (10, 30):
        unit, rng = np.eye(width), np.random.default_rng(0)
        waves = [(1, unit[i], i) for i in range(width)] + [(1, unit[i] - unit[i + 1], 0) for i in range(0, width, 2)]
        process = OrnsteinUhlenbeck(Reward(0.5, 0.5 * unit + 0.4 * np.eye(width, k=3), waves), width)
        dw.evaluate(process.simulate(2000, STEP), discount_rate=1)
        log, x = process.simulate(1_000_000, STEP), process.sample(2000, rng)
        fit, seconds = timed(lambda log=log: dw.evaluate(log, discount_rate=1))
        truth = process.value(x, 1)
        errors = np.linalg.norm(fit.value(x) - truth) / np.linalg.norm(truth), process.scorer(1)(fit) ** 0.5
        row(width, f"{len(log):,}", fit.diagnostics.functions, seconds, *(f"{error:.1%}" for error in errors))


if __name__ == "__main__":
    many_states()
    coverage()
    error_ratios()
