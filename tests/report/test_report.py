import re

import numpy as np
import pytest

import driftwise as dw
from driftwise.problems import OrnsteinUhlenbeck

NAMES = ["<script>alert(1)</script>", r"$\oops$ & {{ 7*7 }}"]


@pytest.fixture(scope="module")
def fit():
    log = OrnsteinUhlenbeck(dimension=2).simulate(4000, 0.1)
    times = log.times + 99 * (np.arange(4000) > 3000)
    return dw.evaluate(dw.Trajectories(times, log.states, log.rewards, state_names=NAMES), discount_rate=1)


def test_the_plot_shows_each_state_with_the_others_at_their_medians(fit):
    axes = fit.plot().axes
    assert [(a.get_xlabel(), a.get_ylabel()) for a in axes] == [(n, y) for n in NAMES for y in ("value", "gradient")]
    x, value = axes[0].lines[0].get_data()
    np.testing.assert_allclose(value, fit.value(np.column_stack([x, 0 * x])), atol=0.1)


def test_the_report_is_complete_self_contained_and_escaped(fit, tmp_path):
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "{{ 7*7 }}" in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"] * 3
    assert "1 gap(s)" in page
    assert "by decile" in page
    assert "current reward × horizon" in page


def test_a_loaded_fit_still_reports(fit, tmp_path):
    fit.save(tmp_path / "fit.dw")
    dw.load(tmp_path / "fit.dw").report(tmp_path / "fit.html")
    assert "no log to test on" in (tmp_path / "fit.html").read_text(encoding="utf-8")
