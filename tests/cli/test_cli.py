import json
import os
import subprocess
import sys
from dataclasses import fields
from inspect import signature

import numba
import numpy as np
import polars as pl
import pytest
from truths import DATA, controlled, needs_data

import driftwise as dw
from driftwise.cli.main import main
from driftwise.cli.options import Log
from driftwise.problems import OrnsteinUhlenbeck


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    log = OrnsteinUhlenbeck(dimension=2).simulate(40_000, 0.05, clock="jittered")
    frame = pl.DataFrame({"t": log.times, "x": log.states[:, 0], "y": log.states[:, 1]})
    frame[5, "x"] = None
    monkeypatch.chdir(tmp_path)
    frame.write_csv("log.csv")

    def run(command, *more):
        monkeypatch.setattr(sys, "argv", ["driftwise", *command.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return run


LOG = "log.csv --time t --state x --discount-rate 1"


def test_json_holds_the_answer_and_the_warnings(run):
    result = json.loads(run(f"evaluate {LOG} --state y --reward x+2*y --at 1,0 --at -1,1 --at 90,0 --json"))
    assert (result["rows"], result["dropped"], result["at"][1]) == (39_999, 1, [-1, 1])
    np.testing.assert_allclose(result["value"][:2], [0.5, 0.5], atol=0.1)
    np.testing.assert_allclose(result["gradient"][:2], [[0.5, 1]] * 2, atol=0.1)
    assert np.all(np.array(result["low"]) < result["high"])
    assert [text[:13] for text in result["warnings"]] == ["Extrapolation"]


def test_the_default_points_are_quantiles(run):
    result = json.loads(run(f"evaluate {LOG} --reward x --basis spline:5 --order 4 --json"))
    np.testing.assert_allclose(np.ravel(result["at"]), [-1.64, -0.67, 0, 0.67, 1.64], atol=0.1)
    assert (result["functions"], result["order"]) == (5, 4)


def test_save_report_compare_and_backtest(run, tmp_path):
    assert "39,999 rows kept and 1 dropped" in run(f"evaluate {LOG} --reward x --save a.dw --report a.html")
    assert "Backtest" in (tmp_path / "a.html").read_text(encoding="utf-8")
    run(f"evaluate {LOG} --reward x+3 --save b.dw")
    assert json.loads(run("compare a.dw b.dw --json"))["difference"] == pytest.approx(-3, abs=0.01)
    assert "The second is higher" in run("compare a.dw b.dw --at 0,1")
    assert json.loads(run(f"backtest {LOG} --reward x --json"))["error"] == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--reward xx", "Did you mean 'x'"),
        ("--reward x --at one", "--at must hold numbers"),
        ("--reward x --state y --at 1", "must give 2 numbers"),
        ("--reward x --basis cubic", "--basis must be"),
        ("--reward x --save log.csv", "different files"),
        ("--reward x --report nowhere/a.html", "folder that exists"),
        ("--reward x --discount-rate -1", "must be positive"),
    ],
)
def test_bad_input_ends_with_a_message(run, more, message):
    result = run(f"evaluate {LOG} {more}")
    assert result.startswith("Error: ")
    assert message in result


def test_the_demo_finds_the_true_value(run):
    table = np.array([line.split() for line in run("demo").splitlines()[-5:]], float)
    np.testing.assert_allclose(table[:, 2], table[:, 0] ** 2 / 3 + 2 / 3, rtol=0.05)


@needs_data
def test_oil(run):
    text = run(
        "evaluate --time Date --time-unit year --state Price --discount-rate 1",
        str(DATA / "wti-daily.csv"),
        "--reward",
        "max(Price - 60, 0)",
    )
    assert "10,226 rows kept" in text
    assert "a horizon of 1 year" in text


def test_help_imports_no_numerics():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "driftwise", "--help"], capture_output=True)
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert b"evaluate" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "numba", "polars"}


def test_solve(run, tmp_path):
    """For dX = (a − X) dt + dW and reward −x² − a², the best action is −0.303x."""
    times, x, a = controlled(100_000, 0.02, lambda x, draw: draw)
    pl.DataFrame({"t": times, "x": x, "u": a}).write_parquet("log.parquet")
    command = "solve log.parquet --time t --state x --action u --reward -x^2-u^2 --discount-rate 1"
    result = json.loads(run(f"{command} --at -1,1 --json --report a.html --save a.dw"))
    np.testing.assert_allclose(np.ravel(result["action"]), [0.303, -0.303], atol=0.03)
    assert "best u" in run(command)
    assert "two files from evaluate" in run("compare a.dw a.dw")


def test_large_files_are_streamed_unasked_with_the_same_answer(run, monkeypatch):
    whole = json.loads(run(f"evaluate {LOG} --reward x^2 --json"))
    monkeypatch.setattr("driftwise.tables.streaming.scan._LARGE_BYTES", 1_000_000)
    monkeypatch.setattr("driftwise.read", None)
    streamed = json.loads(run(f"evaluate {LOG} --reward x^2 --json"))
    for key in ("rows", "dropped", "at", "value", "low"):
        np.testing.assert_allclose(streamed[key], whole[key], rtol=1e-6)


def test_large_files_that_cannot_be_streamed_are_read_whole_if_they_may_fit(run, monkeypatch):
    pl.read_csv("log.csv").sample(fraction=1, shuffle=True, seed=0).write_csv("log.csv")
    monkeypatch.setattr("driftwise.tables.streaming.partitions.PARTITION_BYTES", 500_000)
    monkeypatch.setattr("driftwise.tables.streaming.scan._LARGE_BYTES", 1_000_000)
    assert json.loads(run(f"evaluate {LOG} --reward x --json"))["rows"] == 39_999
    assert "log.csv has rows out of order" in run(f"evaluate {LOG} --reward x --stream")


@pytest.mark.skipif(not hasattr(numba.config, "CACHE_LOCATOR_CLASSES"), reason="this Numba cannot be denied a cache")
def test_without_any_writable_cache_kernels_compile_and_say_so():
    code = "import driftwise as dw; table = {'t': [0, 1], 'x': [0, 2]}\n"
    code += "print(dw.read(table, time='t', state='ewma(x, 1)', reward='x').states[1])"
    settings = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    settings["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"  # And none is provided.
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=settings)
    assert done.stdout.strip() == "[1.]" and done.stderr.count("compiling") == 1


def test_every_argument_of_read_is_an_option():
    assert {field.name for field in fields(Log)} - {"file"} == set(signature(dw.read).parameters) - {"source"}


def test_the_options_for_events_reach_the_log(run, tmp_path, monkeypatch):
    (tmp_path / "sales.csv").write_text("2024-01-01,06:00,5,new\n2024-01-02,06:00,7,old\n")
    opened = []
    monkeypatch.setattr(Log, "open", lambda log, _: sys.exit(opened.append(log.read())))
    options = "--time column_1 --time column_2 --state column_4=='old' --lump column_3 --end 2024-01-03 --gap inf"
    run(f"evaluate sales.csv --no-header {options} --time-unit hour --discount-rate 1")
    (data,) = opened
    assert (data.states.tolist(), data.lumps.tolist(), data.follow_up[-1], data.gap) == ([[0], [1]], [5, 7], 18, np.inf)


@pytest.mark.parametrize("source", ["data/*/*.csv", "data", "data/**/*.csv"])
@pytest.mark.parametrize("output", ["data/day=2/a.csv", "data/day=1/../day=2/a.csv", "soft", "hard", "log.csv"])
def test_no_output_replaces_an_input(run, tmp_path, source, output):
    for day in (1, 2):
        (tmp_path / f"data/day={day}").mkdir(parents=True)
    (tmp_path / "data/day=1/a.csv").symlink_to(tmp_path / "log.csv")
    (tmp_path / "data/day=2/a.csv").write_text("t,x\n")
    (tmp_path / "soft").symlink_to("data/day=2/a.csv")
    (tmp_path / "hard").hardlink_to("data/day=2/a.csv")
    assert "different files" in run(
        f"evaluate {source} --time t --state x --reward x --discount-rate 1 --save {output}"
    )
    assert (tmp_path / output).read_text().startswith("t,x")
