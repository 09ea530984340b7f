import json
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from environments import Regulator
from truths import SMALL_AGENT, answers

import driftwise as dw
from driftwise.core import container
from driftwise.problems import OrnsteinUhlenbeck

OWN = dw.Features(lambda x: np.sin(x * [1, 2]), columns=0) + dw.Polynomial(1)


@pytest.fixture
def saved(tmp_path):
    dw.evaluate(OrnsteinUhlenbeck().simulate(2000, 0.1), discount_rate=1).save(tmp_path / "fit.dw")
    return tmp_path / "fit.dw"


@pytest.mark.parametrize(
    ("width", "basis"),
    [(1, None), (2, None), (5, None), (2, dw.Fourier(2, 9.0, columns=0) * dw.Polynomial(2, columns=1)), (2, OWN)],
)
def test_a_loaded_fit_answers_as_the_original(width, basis, tmp_path):
    log = OrnsteinUhlenbeck(dimension=width).simulate(3000, 0.1)
    fit = dw.evaluate(log, discount_rate=0.01, basis=basis)
    fit.save(tmp_path / "fit.dw")
    loaded, x = dw.load(tmp_path / "fit.dw", basis=basis), 3 * log.states[:50]
    for method in ("value", "gradient", "interval", "gradient_interval"):
        np.testing.assert_array_equal(getattr(loaded, method)(x), getattr(fit, method)(x))
    assert loaded.diagnostics == fit.diagnostics
    if basis is OWN:
        with pytest.raises(ValueError, match="Supply the same basis"):
            dw.load(tmp_path / "fit.dw")


@pytest.mark.filterwarnings("error::driftwise.DriftwiseWarning")
def test_a_fit_whose_middle_is_a_hole_in_the_data_loads_quietly(tmp_path):
    rng = np.random.default_rng(0)
    x = np.exp(2j * np.pi * rng.random((4000, 1))).view(float)  # A ring.
    a = rng.choice([-1.0, 1.0], 4000)
    with warnings.catch_warnings(action="ignore"):
        fit = dw.evaluate(dw.Trajectories(np.arange(4000) / 10, x, x[:, 0] + a, actions=a), discount_rate=1)
        fit.save(tmp_path / "fit.dw")
    assert fit.support.far(fit.support.central((0.5,))).all()
    np.testing.assert_array_equal(dw.load(tmp_path / "fit.dw").advantage(x[:5], 1), fit.advantage(x[:5], 1))


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            if name != "checksum":
                archive.writestr(name, content)
        archive.writestr("checksum", container.seal(archive))
    return path


def test_a_newer_format_is_refused(saved):
    with pytest.raises(ValueError, match="version 99, from a newer"):
        dw.load(rewritten(saved, lambda members: members.update({"driftwise.json": json.dumps({"version": 99})})))


def test_a_pickle_is_never_opened(saved, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(ValueError, match=r"damaged.*allow_pickle"):
        dw.load(rewritten(saved, lambda members: members.update({"0.npy": (tmp_path / "objects.npy").read_bytes()})))


def test_damage_is_named(saved):
    whole = saved.read_bytes()
    for broken in (b"", whole[: len(whole) // 2], whole[:3000] + b"\xff" * 8 + whole[3008:]):
        saved.write_bytes(broken)
        with pytest.raises(ValueError, match=r"fit\.dw is damaged"):
            dw.load(saved)


def test_a_failed_save_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match="allow_pickle"):
        container.write(saved, "fit", {"good": np.ones(3), "bad": np.array([{}])})
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


VERSIONS = [Path(__file__).parents[1] / "saved" / f"version-{n + 1}" for n in range(container.FORMAT_VERSION)]


@pytest.mark.parametrize("kind", ["fit", "solution", "agent"])
@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_files_of_every_version_give_the_answers_they_gave(folder, kind, tmp_path):
    loaded, expected = dw.load(folder / f"{kind}.dw"), json.loads((folder / "answers.json").read_text())[kind]
    assert answers(loaded) == {name: pytest.approx(values, rel=1e-4, abs=1e-4) for name, values in expected.items()}
    loaded.report(tmp_path / "page.html")


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_checkpoints_of_every_version_resume(folder, tmp_path):
    shutil.copy(folder / "checkpoint.dw", tmp_path)
    agent = dw.train(Regulator, discount_rate=1, algorithm=dw.CTSAC(**SMALL_AGENT), steps=3100, directory=tmp_path)
    saved = dw.load(folder / "agent.dw")
    assert agent.history[:-1] == saved.history
    before, after = (container.read(home / "checkpoint.dw")[1]["run"]["networks"] for home in (folder, tmp_path))
    np.testing.assert_allclose(after[0], before[0], atol=0.05)  # A few updates have moved the actor's first weights.
    assert agent.diagnostics.updates > saved.diagnostics.updates
