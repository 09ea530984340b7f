"""`scan` must give what `read` gives, however the rows are split."""

import gzip
import json
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from truths import controlled

import driftwise as dw
from driftwise.evaluation.estimators import plain
from driftwise.evaluation.tuning import order
from driftwise.logs.passes import sample_of
from driftwise.tables.streaming import direct, partitions

COLUMNS = {"time": "t", "state": "x", "reward": "x^2"}


def table(rows=12_000, episodes=1, seed=0, interleaved=False, dimension=1):
    process = dw.problems.OrnsteinUhlenbeck(dimension=dimension)
    logs = [process.simulate(rows // episodes, 0.05, clock="bursty", seed=100 * seed + i) for i in range(episodes)]
    frame = pl.concat(
        pl.DataFrame({"t": log.times, **dict(zip("xyzw", log.states.T, strict=False))}).with_columns(
            e=pl.lit(f"u{7 * i % 101}")
        )
        for i, log in enumerate(logs)
    )
    return frame.sort("t", maintain_order=True) if interleaved else frame


def write(frame, folder, cuts=(), suffix="parquet", names=None):
    edges = [0, *sorted(cuts), len(frame)]
    for i, name in enumerate(names or range(len(edges) - 1)):
        getattr(frame[edges[i] : edges[i + 1]], f"write_{suffix}")(folder / f"{name:03}.{suffix}")
    return str(folder / f"*.{suffix}")


def assert_same(source, whole=None, client=None, fixed=None, **columns):
    columns, fixed = COLUMNS | columns, fixed or {}
    data = dw.read(source if whole is None else whole, **columns)
    expected = dw.evaluate(data, discount_rate=1, **fixed)
    found = dw.evaluate(dw.scan(source, **columns), discount_rate=1, client=client, **fixed)
    x = sample_of(data, 9, lambda chunk, rows: chunk.states[rows])
    for answer in ("value", "gradient", "interval", "gradient_interval"):
        np.testing.assert_allclose(getattr(found, answer)(x), getattr(expected, answer)(x), rtol=1e-6, atol=1e-7)
    for fact in ("rows", "dropped", "gaps", "order", "functions", "warnings"):
        assert getattr(found.diagnostics, fact) == getattr(expected.diagnostics, fact)
    return found, expected


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 4096)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 150_000)


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    cuts=st.lists(st.integers(0, 3000) | st.integers(1500, 1520), max_size=8),
    episodes=st.sampled_from([1, 3, 30]),
    interleaved=st.booleans(),
    holes=st.booleans(),
    ends=st.booleans(),
    kind=st.sampled_from(["rate", "amount"]),
    state=st.sampled_from(["x", "x + lag(x, 3) / 4", "x + ewma(lag(ewma(x, 2), 2), 0.3) + lag(phase(1)) / 9"]),
    fixed=st.sampled_from([None, {"basis": dw.Spline(6), "order": 6}]),
    seed=st.integers(0, 99),
)
def test_any_split_gives_the_same_answer(
    tmp_path_factory, cuts, episodes, interleaved, holes, ends, kind, state, fixed, seed
):
    frame, rng = table(3000, episodes, seed, interleaved), np.random.default_rng(seed)
    near = abs(np.arange(3000) - 1510) < 12
    missing = pl.Series(holes & (rng.random(3000) < np.where(near, 0.4, 0.01)))
    frame = frame.with_columns(
        x=pl.when(~missing).then("x"), end=pl.Series(rng.random(3000) < np.where(near, 0.1, 0.003))
    )
    source = write(frame, tmp_path_factory.mktemp("split"), cuts)
    assert_same(source, fixed=fixed, state=state, episode="e", terminal="end" if ends else None, reward_kind=kind)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("newest_first", [False, True])
def test_one_large_file_is_read_in_partitions(tmp_path, small_partitions, suffix, newest_first):
    frame = table(episodes=2, interleaved=True).with_columns(note=pl.lit('two\n"lines", here'))
    source = write(frame.reverse() if newest_first else frame, tmp_path, suffix=suffix)
    assert len(dw.scan(source, episode="e", **COLUMNS)._index.keys) >= 3
    assert_same(source, episode="e", state=["x", "ewma(x, 1)"])


def test_a_pass_over_clean_parquet_files_does_not_clean_them_again(tmp_path, monkeypatch):
    frame = table()
    scan = dw.scan(write(frame, tmp_path, [5000]), **COLUMNS)
    assert len(scan) == 12_000
    monkeypatch.setattr(partitions.Partition, "cells", None)
    np.testing.assert_array_equal(sample_of(scan, 12_000, lambda chunk, rows: chunk.times[rows]), frame["t"])


def test_the_names_of_files_need_not_follow_time(tmp_path):
    frame = table()
    assert_same(write(frame, tmp_path, [2000, 2003, 9000], names=[3, 0, 2, 1]), frame, state="x + lag(x, 5) / 5")


@pytest.mark.parametrize("episodes", [1, 5, 100])
@pytest.mark.parametrize("fixed", [None, {"basis": dw.Fourier(3, 20.0), "order": 3}])
def test_passes_that_sample_the_log_agree_too(tmp_path, monkeypatch, episodes, fixed):
    monkeypatch.setattr(plain, "SCORE_ROWS", 40_000)
    monkeypatch.setattr(order, "_SAMPLE_ROWS", 4096)
    monkeypatch.setattr(direct, "_WINDOW", 11_110)
    frame = table(150_000, episodes, interleaved=episodes == 5)
    assert_same(write(frame, tmp_path, [33_333, 99_999]), fixed=fixed, episode="e")


def test_a_sample_of_many_short_episodes_does_not_depend_on_their_order(tmp_path):
    log = dw.problems.OrnsteinUhlenbeck().simulate(140_000, 0.3, clock="bursty")
    labels = np.random.default_rng(0).permutation(7000).repeat(20)
    frame = pl.DataFrame({"t": log.times, "x": log.states[:, 0], "e": labels})
    found, _ = assert_same(write(frame, tmp_path, [70_010]), episode="e")
    arrays = dw.evaluate(dw.Trajectories(log.times, log.states, log.rewards, episodes=labels), discount_rate=1)
    np.testing.assert_allclose(arrays.interval([0, 1]), found.interval([0, 1]), rtol=1e-6)


def test_measurement_noise_and_many_states_stream(tmp_path):
    frame = table(40_000, dimension=4)
    source = write(
        frame.with_columns(noisy=frame["x"] + np.random.default_rng(0).normal(0, 0.2, 40_000)), tmp_path, [9, 25_000]
    )
    assert_same(source, state="noisy")
    assert_same(source, state=list("xyzw"), reward="x * y + z")


@pytest.mark.parametrize(
    ("stamps", "clock"),
    [
        (pl.col("ns").cast(pl.Datetime("ns")), {"time_unit": "second", "time_zone": "Asia/Tokyo"}),
        (pl.col("ns").cast(pl.Datetime("ns")).dt.to_string("%Y-%m-%d %H:%M:%S%.9f"), {"time_unit": "second"}),
        (pl.col("ns"), {"time_unit": "second", "time_format": "epoch-ns"}),
        (pl.col("ns").cast(pl.String).str.replace(r"(\d{9})$", ".${1}"), {}),
    ],
)
def test_every_kind_of_clock_keeps_its_digits(tmp_path, stamps, clock):
    frame = table().with_columns(ns=(pl.col("t") * 1e9).cast(pl.Int64) + 1_700_000_000 * 10**9)
    source = write(frame.with_columns(t=stamps), tmp_path, [1, 5000], "csv")
    found, _ = assert_same(source, **clock)
    plain = dw.evaluate(dw.read(frame, **COLUMNS), discount_rate=1)
    np.testing.assert_allclose(found.value([0, 1]), plain.value([0, 1]), rtol=1e-6)


def test_a_clock_that_restarts_after_terminal_rows_marks_episodes(tmp_path):
    frame = table(episodes=40).with_columns(end=pl.col("e").ne_missing(pl.col("e").shift(-1)))
    assert_same(write(frame, tmp_path, [300, 450, 7777]), terminal="end")


def test_the_advantage_and_the_report_come_from_a_scan_too(tmp_path):
    frame = pl.DataFrame(dict(zip("txa", controlled(30_000, 0.05, lambda x, draw: draw - x), strict=True)))
    found, expected = assert_same(write(frame, tmp_path, [5, 20_000]), reward="-x^2 - a^2", action="a")
    np.testing.assert_allclose(found.advantage([0, 1], 0.3), expected.advantage([0, 1], 0.3), rtol=1e-6)
    found.report(tmp_path / "fit.html")
    assert "a backtest needs the log in memory" in (tmp_path / "fit.html").read_text()


def test_files_as_people_save_them(tmp_path):
    frame = table()
    (tmp_path / "a.csv").write_text(
        "My log\n\n" + frame[:5000].write_csv(separator=";").replace(".", ","), newline="\r\n"
    )
    (tmp_path / "b.csv").write_text(frame[5000:7000].select(X="x", T="t").write_csv(separator="\t") + "\n\n", "utf-16")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(frame[7000:].write_csv().encode()))
    (tmp_path / "d.csv").write_text("t,x\n")
    assert_same(str(tmp_path / "*"), frame)


def spoil_overlap(path, frame):
    frame[3000:5000].write_csv(path)


@pytest.mark.parametrize(
    ("suffix", "spoil", "message"),
    [
        ("csv", spoil_overlap, "cover the same times"),
        ("csv", lambda path, frame: frame[4000:8000].rename({"x": "y"}).write_csv(path), "no column 'x'"),
        ("parquet", lambda path, frame: frame[4000:8000].drop("t").write_parquet(path), "no column 't'"),
        (
            "parquet",
            lambda path, frame: frame.with_columns(pl.col("t").cast(pl.Date)).write_parquet(path),
            "dates|Date",
        ),
        ("parquet", lambda path, _: os.truncate(path, path.stat().st_size // 2), "cannot read"),
        ("csv", lambda path, _: os.truncate(path, path.stat().st_size - 3), "cut short"),
        ("csv", lambda path, _: os.truncate(path, path.stat().st_size - 30), "cut short"),
        ("csv", lambda path, _: os.truncate(path, 0), "is empty"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, suffix, spoil, message):
    frame = table().drop("e")
    source = write(frame, tmp_path, [4000, 8000], suffix)
    spoil(tmp_path / f"001.{suffix}", frame)
    with pytest.raises(ValueError, match=message) as error:
        dw.evaluate(dw.scan(source, time_unit="day", **COLUMNS), discount_rate=1)
    assert f"001.{suffix}" in str(error.value)


def test_a_bad_cell_deep_in_a_file_is_placed(tmp_path, small_partitions):
    frame = table().with_columns(pl.col("x").cast(pl.String))
    frame[9000, "x"] = "broken"
    with pytest.raises(ValueError, match=r"line 9002 of 000.csv has 'broken'"):
        len(dw.scan(write(frame, tmp_path, suffix="csv"), **COLUMNS))


def test_shuffled_rows_and_changed_files_are_refused(tmp_path, small_partitions):
    with pytest.raises(ValueError, match=r"000.parquet has rows out of order"):
        len(dw.scan(write(table().sample(fraction=1, shuffle=True, seed=0), tmp_path), **COLUMNS))
    scanned = dw.scan(write(table(), tmp_path), **COLUMNS)
    assert len(scanned) == 12_000
    write(table(11_000), tmp_path)
    with pytest.raises(ValueError, match=r"000.parquet changed"):
        dw.evaluate(scanned, discount_rate=1)


@pytest.fixture(scope="module")
def client():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
            Client(cluster) as client,
        ):
            yield client


def test_workers_read_the_files_and_give_the_same_answer(tmp_path, client, monkeypatch):
    source = write(table(episodes=3, interleaved=True), tmp_path, range(3000, 12_000, 3000), "csv")
    monkeypatch.setattr(partitions.Partition, "table", None)  # This process can no longer read a partition.
    assert_same(source, client=client, episode="e", state="x + ewma(x, 1) / 5")


def test_a_workers_error_names_the_file(tmp_path, client):
    frame = table()
    frame[9000, "x"] = np.inf
    with pytest.raises(ValueError, match=r"row 1001 of .*001.parquet"):
        dw.evaluate(dw.scan(write(frame, tmp_path, [8000]), **COLUMNS), discount_rate=1, client=client)


def test_killing_a_worker_leaves_the_answer_unchanged(tmp_path, client):
    source, marker, local = write(table(), tmp_path, range(500, 12_000, 500)), tmp_path / "killed", os.getpid()

    def features(x):
        if os.getpid() != local and x[0, 0] > 1 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return x ** np.arange(3)

    assert_same(source, client=client, fixed={"basis": dw.Features(features), "order": 2})
    assert marker.exists()


def test_the_command_line_uses_a_scheduler(tmp_path, client):
    source, before = (
        write(table(), tmp_path, [5000]),
        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks),
    )
    options = f"--time t --state x --reward x^2 --discount-rate 1 --at 1 --json --scheduler {client.scheduler.address}"
    done = subprocess.run(
        [sys.executable, "-m", "driftwise", "evaluate", source, *options.split()], capture_output=True
    )
    expected = dw.evaluate(dw.read(source, **COLUMNS), discount_rate=1).value(1)
    assert json.loads(done.stdout)["value"] == pytest.approx(expected, rel=1e-6)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before


def test_workers_follow_up_episodes_that_span_files(tmp_path, client):
    frame = table(episodes=40, interleaved=True).with_columns(
        stop=pl.col("t").max().over("e") + 0.1, fate=pl.when(pl.col("e") < "u5").then(pl.lit("died")).otherwise("e")
    )
    source = write(frame, tmp_path, range(3000, 12_000, 3000), "csv")
    assert_same(source, client=client, episode="e", end="stop", terminal='fate == "died"', lump="diff(x) / 9")


def test_a_scan_can_be_pickled_before_and_after_its_first_use(tmp_path, client):
    scan = dw.scan(write(table(), tmp_path, [5000]), **COLUMNS)
    unused = pickle.dumps(scan)
    expected = dw.evaluate(scan, discount_rate=1).value([0, 1])
    for copy in (unused, pickle.dumps(scan), pickle.dumps(scan.running_on(client, lambda *_: None))):
        np.testing.assert_allclose(dw.evaluate(pickle.loads(copy), discount_rate=1).value([0, 1]), expected)
