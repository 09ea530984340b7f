"""Training runs on disk: checkpoints, resuming, saved agents and the commands."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from environments import Regulator, Spoiled

import driftwise as dw
from driftwise.core import container

X = np.linspace(-1, 1, 21)
SOURCE = f"{Path(__file__).parents[1] / 'environments.py'}:Regulator"


def train(directory, env=Regulator, **settings):
    return dw.train(env, directory=directory, **{"discount_rate": 1, "steps": 4000} | settings)


def checkpoint(directory):
    return container.read(directory / "checkpoint.dw")[1]


def command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "driftwise", *map(str, arguments)], capture_output=True, text=True, **options
    )


def test_resuming_restores_everything_learned(tmp_path):
    first = train(tmp_path)
    before = checkpoint(tmp_path)
    again = train(tmp_path)
    np.testing.assert_equal(checkpoint(tmp_path)["run"], before["run"])
    np.testing.assert_array_equal(again.act(X), first.act(X))
    assert again.history == first.history and again.steps == first.steps

    later, after = train(tmp_path, steps=4200), checkpoint(tmp_path)["run"]
    assert 4200 <= later.steps < 4300 and later.history[:-1] == first.history
    np.testing.assert_array_equal(after["replay"][: len(before["run"]["replay"])], before["run"]["replay"])
    adam_steps = [int(array) for array in after["networks"] if array.dtype.kind == "i"]
    assert adam_steps == [later.diagnostics.updates // 2, later.diagnostics.updates]
    assert later.temperature == pytest.approx(first.temperature, rel=0.2)
    with (tmp_path / "log.csv").open() as log:
        assert [float(entry["total"]) for entry in csv.DictReader(log)] == [entry["total"] for entry in later.history]


@pytest.mark.parametrize(
    "change", [{"discount_rate": 2}, {"seed": 1}, {"algorithm": "ct-td3"}, {"env": lambda: Regulator(gear=2)}]
)
def test_other_settings_are_refused_and_nothing_is_lost(tmp_path, change):
    train(tmp_path, steps=100)
    saved = (tmp_path / "checkpoint.dw").read_bytes()
    with pytest.raises(ValueError, match="other settings"):
        train(tmp_path, **change)
    assert (tmp_path / "checkpoint.dw").read_bytes() == saved


def test_a_users_own_files_are_not_overwritten(tmp_path):
    (tmp_path / "log.csv").write_text("mine")
    with pytest.raises(ValueError, match="no checkpoint"):
        train(tmp_path)
    assert (tmp_path / "log.csv").read_text() == "mine"


def test_ctrl_c_saves_the_run(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, lambda: Spoiled(Regulator(), interrupt, at=450), steps=10**6)
    stopped = dw.load(tmp_path / "agent.dw")
    assert stopped.diagnostics.updates > 0
    assert train(tmp_path, steps=stopped.steps + 500).diagnostics.updates > stopped.diagnostics.updates


def test_ctrl_c_during_learning_leaves_a_run_that_resumes(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("driftwise.agents.learner.compiled", interrupt)
        train(tmp_path)
    assert train(tmp_path).diagnostics.updates > 0


def test_a_killed_run_resumes_from_its_checkpoint(tmp_path):
    arguments = ["train", SOURCE, "--discount-rate", "1", "--directory", str(tmp_path)]
    with subprocess.Popen([sys.executable, "-m", "driftwise", *arguments, "--seconds", "100"]) as process:
        while process.poll() is None and not (tmp_path / "agent.dw").exists():
            time.sleep(0.05)
        process.kill()
    steps = dw.load(tmp_path / "agent.dw").steps
    (tmp_path / ".checkpoint.dw.0123.part").write_text("half written")
    result = json.loads(command(*arguments, "--steps", steps + 500, "--json").stdout)
    assert 500 <= result["steps"] - steps < 600 and result["seconds"] > 10
    assert sorted(os.listdir(tmp_path)) == ["agent.dw", "checkpoint.dw", "log.csv", "report.html"]
    scored = json.loads(command("score", tmp_path, SOURCE, "--episodes", 3, "--json").stdout)
    assert scored["total"] == dw.load(tmp_path / "agent.dw").score(Regulator, episodes=3).total.mean()


def test_compiling_after_a_resume_does_not_shorten_the_evaluations(tmp_path):
    arguments = ["train", SOURCE, "--discount-rate", "1", "--directory", tmp_path, "--json"]
    first = json.loads(command(*arguments, "--steps", 2000).stdout)
    later = first
    while later["steps"] == first["steps"]:  # On a busy machine, starting up can take the whole budget.
        later = json.loads(command(*arguments, "--seconds", later["seconds"] + 3).stdout)
    assert later["history"][-1]["episode_steps"] == first["history"][-1]["episode_steps"]


def test_seconds_bound_a_run_however_slow_the_environment():
    class Slow(Regulator):
        def step(self, action):
            time.sleep(0.01)
            return *super().step(action)[:3], False, {"dt": 0.1}

    agent = dw.train(Slow, discount_rate=1, seconds=1)
    assert agent.steps <= 101 and agent.history[-1]["episode_steps"] <= 2


def without(modules, code, directory):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({modules.split()}))\n"
    return subprocess.run([sys.executable, "-c", blocked + code], capture_output=True, text=True, cwd=directory)


@pytest.mark.parametrize("algorithm", ["ct-sac", "ct-td3"])
def test_a_saved_agent_acts_the_same_with_numpy_alone(tmp_path, algorithm):
    agent = dw.train(
        lambda: Regulator(shift=50.0, zoom=9.0, centre=10.0), discount_rate=1, algorithm=algorithm, steps=3000
    )
    agent.save(tmp_path / "agent.dw")
    code = "import driftwise as dw; a = dw.load('agent.dw'); print([*a.act(47)[0], *a.value(47), *a.advantage(47, 9)])"
    printed = without("jax optax gymnasium numba scipy polars matplotlib jinja2 rich", code, tmp_path).stdout
    assert printed.strip() == str([*agent.act(47)[0], *agent.value(47), *agent.advantage(47, 9)])
    with pytest.raises(ValueError, match="observations and actions"):
        agent.score("Pendulum-v1")


@pytest.mark.parametrize(("module", "extra"), [("jax", "agents"), ("gymnasium", "agents"), ("dm_control", "mujoco")])
def test_a_missing_extra_says_how_to_install_it(tmp_path, module, extra):
    code = (
        "from driftwise.cli.main import main; sys.argv[1:] = ['train', 'cheetah-run', '--discount-rate', '1']; main()"
    )
    result = without(module, code, tmp_path)
    assert result.returncode == 1 and f'pip install ".[{extra}]"' in result.stderr and "Traceback" not in result.stderr
