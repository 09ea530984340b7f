"""Memory and time of `scan`, alone and on Dask. Give a folder with 6 GB free, or else a temporary one is used."""

import json
import os
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from agent_runs import in_process
from scipy.signal import lfilter
from timing import fastest, header, row, timed

import driftwise as dw
from driftwise.tables.streaming.runner import Runner

COLUMNS = {"time": "t", "state": "x", "reward": "r"}
FILE_ROWS = 2_500_000


def write(folder, files):
    """An Ornstein–Uhlenbeck path with a call option's payoff, on an even clock."""
    rng, last = np.random.default_rng(0), np.zeros(1)
    for i in range(files):
        x, last = lfilter([0.2], [1, -0.98], rng.standard_normal(FILE_ROWS), zi=last)
        times = 0.02 * np.arange(i * FILE_ROWS, (i + 1) * FILE_ROWS)
        pl.DataFrame({"t": times, "x": x, "r": np.maximum(x - 0.5, 0)}).write_parquet(folder / f"{i:02}.parquet")


def streamed(source, client=None):
    return dw.evaluate(dw.scan(source, **COLUMNS), discount_rate=1, client=client)


def measured(source):
    fit, seconds = timed(lambda: streamed(source))
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return fit.diagnostics.rows, seconds, int(peak.split()[1]) // 1024


def traffic(source):
    """For each stage and task: its partitions, and the bytes that it takes and returns."""
    original, stages = Runner.run, {}

    def run(self, stage, task, *more):
        def counted(share):
            result = task(share)
            stages.setdefault(stage, []).append((len(share), len(pickle.dumps(share)), len(pickle.dumps(result))))
            return result

        return original(self, stage, counted, *more)

    Runner.run = run
    streamed(source)
    Runner.run = original
    return {stage: np.array(tasks) for stage, tasks in stages.items()}


def memory(folder):
    pl.scan_parquet(folder / "[01]?.parquet").sink_parquet(folder / "huge.pq")
    pl.scan_parquet(folder / "0[01].parquet").sink_csv(folder / "small.csv")
    pl.scan_parquet(folder / "0?.parquet").sink_csv(folder / "huge.csv")
    header("Source", "Rows", "Seconds", "Peak MB")
    for source in ("0[01].parquet", "*.parquet", "huge.pq", "small.csv", "huge.csv"):
        rows, seconds, peak = in_process(__file__, str(folder / source))
        row(source, f"{rows:,}", seconds, peak)


def speed(folder):
    source = str(folder / "[01]?.parquet")
    stages, data = traffic(source), dw.read(source, **COLUMNS)
    header("Stage", "Partitions", "Tasks", "kB sent per partition", "kB returned per task")
    for stage, tasks in stages.items():
        partitions, sent, returned = tasks.sum(axis=0)
        row(stage, partitions, len(tasks), sent / partitions / 1e3, returned / len(tasks) / 1e3)
    passes = sum(tasks[:, 0].sum() == stages["ordering the files"][:, 0].sum() for tasks in stages.values())
    fit = fastest(lambda: dw.evaluate(data, discount_rate=1), 3)[1]
    read = fastest(lambda: len(pl.read_parquet(source)), 3)[1]
    stream = fastest(lambda: streamed(source), 3)[1]
    header("Rows", "In-memory fit", "Polars read", "Passes", "Streamed", "Streamed ÷ (fit + passes × read)")
    row(f"{len(data):,}", fit, read, passes, stream, stream / (fit + passes * read))


def cluster(folder):
    from distributed import Client, LocalCluster

    header("One-core workers", "Seconds for 100M rows")
    cores, source = sorted(os.sched_getaffinity(0)), str(folder / "[0-3]?.parquet")
    os.environ["POLARS_MAX_THREADS"] = "1"
    for count in (1, 2):
        settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=count, **settings) as workers, Client(workers) as client:
            for core, process in zip(cores, client.run(os.getpid).values(), strict=False):
                for thread in os.listdir(f"/proc/{process}/task"):
                    os.sched_setaffinity(int(thread), {core})
            row(count, fastest(lambda client=client: streamed(source, client), 2)[1])


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("["):
        print(json.dumps(measured(*json.loads(sys.argv[1]))))
    else:
        with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as name:
            write(Path(name), 80)
            for part in (memory, speed, cluster):
                part(Path(name))
