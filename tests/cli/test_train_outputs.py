"""No output of `driftwise train` replaces an input, or a file of the run."""

from pathlib import Path

import pytest

import driftwise as dw
from driftwise.cli import agents

SAVED = Path(__file__).parents[1] / "saved" / "version-1"


class TrainingBeganError(Exception):
    pass


@pytest.fixture
def train(tmp_path, monkeypatch):
    def begin(*_, **__):
        raise TrainingBeganError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dw, "train", begin)
    Path("plant.py").write_text("Plant = None\n")
    Path("prices.csv").write_text("t,x\n")
    Path("old.html").write_text("<!doctype html>\n")
    for kind in "agent", "fit":
        Path(f"{kind}.dw").write_bytes((SAVED / f"{kind}.dw").read_bytes())
    return lambda **paths: agents.train(
        "Pendulum-v1", "1", directory=Path("run"), **{option: Path(path) for option, path in paths.items()}
    )


@pytest.mark.parametrize(
    "outputs",
    [
        *({option: name} for option in ("save", "report") for name in ("plant.py", "prices.csv", "fit.dw", "run")),
        *({option: name} for option in ("save", "report") for name in ("run/../run/checkpoint.dw", "run/log.csv")),
        {"report": "run/agent.dw"},
        {"save": "run/report.html"},
        {"save": "both", "report": "both"},
    ],
    ids=str,
)
def test_a_harmful_output_is_refused_before_training(train, outputs):
    with pytest.raises(ValueError, match="would replace"):
        train(**outputs)


@pytest.mark.parametrize("save", ["new.dw", "agent.dw", "run/agent.dw"])
def test_earlier_outputs_may_be_replaced(train, save):
    with pytest.raises(TrainingBeganError):
        train(save=save, report="old.html")
