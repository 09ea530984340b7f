"""Traces against a few plain lines, and the witness against logs whose states leave something out."""

import numpy as np
import pytest
from log_families import ornstein_uhlenbeck
from truths import monomials, splines

import driftwise as dw
from driftwise.bases.layout import layout_for
from driftwise.evaluation.checks.calibration import calibration
from driftwise.evaluation.checks.witness import Witness
from driftwise.evaluation.estimators.moments import gather_moments
from driftwise.evaluation.estimators.scores import gather_scores
from driftwise.logs.between.spacing import find_spacing
from driftwise.logs.between.windows import Rule
from driftwise.logs.summary import summarise


def two_factors(rows, seed=0):
    rng, times = np.random.default_rng(seed), np.arange(rows) * 0.02
    y = ornstein_uhlenbeck(rng, times, 5) + ornstein_uhlenbeck(rng, times, 0.2)
    return dw.Trajectories(times, y, y)


def traced_equations(data, features, beta, memory):
    """A and b for held rates, one row at a time."""
    decay = np.exp(-beta * np.diff(data.times)) * (np.diff(data.episodes) == 0)
    gain, traces, trace = data.rewards[:-1] * (1 - decay) / beta * (decay > 0), [], 0
    for row, kept in zip(features[:-1], decay * (1 - 1 / memory), strict=True):
        traces.append(trace := trace + row)
        trace = trace * kept
    traces = np.array(traces)
    return traces.T @ ((features[:-1] - decay[:, None] * features[1:]) * (decay > 0)[:, None]), traces.T @ gain


@pytest.mark.parametrize("memory", [3, 500, np.inf])
@pytest.mark.parametrize(
    ("basis", "features"), [(dw.Spline(5), splines), (dw.Features(lambda x: monomials(x, 3)), monomials)]
)
def test_traces_are_carried_exactly_across_chunks_blocks_and_threads(basis, features, memory):
    log = dw.problems.OrnsteinUhlenbeck(dimension=2).simulate(70_000, 0.001, clock="random", episodes=3)
    data = dw.Trajectories(log.times, log.states, log.rewards, episodes=log.episodes, reward_kind="held", gap=np.inf)
    summary = summarise(data, 0.1)
    layout, spacing = layout_for(basis.space(summary.domain), len(data)), find_spacing(data, summary, 0.1).unweighted()
    matrix, vector = traced_equations(data, features(data.states, 5 if features is splines else 3), 0.1, memory)
    moments = gather_moments(data, layout, Rule(0.1, 2, spacing, memory=memory))
    np.testing.assert_allclose(moments.matrix, matrix, atol=1e-8 * np.abs(matrix).max())
    np.testing.assert_allclose(moments.vector, vector, atol=1e-8 * np.abs(vector).max())
    theta = np.linspace(0, 1, len(vector))
    scores = gather_scores(data, layout, Rule(0.1, 2, spacing, memory=memory), theta, 0.0)
    np.testing.assert_allclose(scores.blocks.sum(axis=0), vector - matrix @ theta, atol=1e-8 * np.abs(matrix).max())


def test_the_witness_adds_up_the_same_equations_for_its_own_functions():
    log = dw.problems.OrnsteinUhlenbeck(dimension=4).simulate(9000, 0.01, clock="random", episodes=3)
    data = dw.Trajectories(log.times, log.states, log.rewards, episodes=log.episodes, reward_kind="held", gap=np.inf)
    summary = summarise(data, 0.1)
    space, rule = dw.Features(np.sin).space(summary.domain), Rule(0.1, 2, find_spacing(data, summary, 0.1).unweighted())
    columns = np.column_stack([np.sin(data.states).sum(axis=1), data.states])
    witness = Witness.of(data.states, columns[:, 0], [0, 1, 2, 3], 1000, 8, 1)
    scores = gather_scores(data, layout_for(space, 9000), rule, np.ones(4), 0.0, witness=witness)
    scaled = 2 * (columns - columns.min(axis=0)) / np.ptp(columns, axis=0) - 1
    functions = np.column_stack([np.ones(9000), scaled[:, 0], scaled[:, 0] ** 2, scaled[:, 1:], columns[:, 0]])
    for rung, memory in enumerate(witness.memories):
        matrix, vector = traced_equations(data, functions, 0.1, memory)
        expected = np.column_stack([matrix[:-1, :-1], (vector - matrix[:, -1])[:-1]])
        np.testing.assert_allclose(scores.hausman.sums.sum(axis=0)[..., rung], expected, rtol=1e-6, atol=1e-6)


def test_a_hidden_factor_is_mended_by_default_and_only_reported_for_a_fixed_method():
    """Given y, each factor is y / 2 on average, so the slope is (1 / 5.5 + 1 / 0.7) / 2."""
    data = two_factors(1_000_000)
    fit, plain = (dw.evaluate(data, discount_rate=0.5, **mode) for mode in ({}, {"basis": dw.Spline(6), "order": 2}))
    assert np.diff(fit.value([-1, 1]))[0] / 2 == pytest.approx(0.805, rel=0.04)
    assert np.diff(plain.value([-1, 1]))[0] / 2 == pytest.approx(0.33, rel=0.04)
    assert "its memory is" in str(fit.diagnostics)
    assert "may be wrong" in str(plain.diagnostics)
    mended, wrong = (calibration(one.provenance, one.function) for one in (fit, plain))
    assert np.abs((mended.realised - mended.fitted) / mended.error).max() < 3
    assert (wrong.realised - wrong.fitted)[-1] > 10 * wrong.error[-1]
    np.testing.assert_allclose(mended.rows, 100_000, rtol=0.1)


def test_quick_noise_needs_only_a_short_memory_when_the_horizon_is_long():
    rng, times = np.random.default_rng(0), np.arange(100_000) * 0.1
    x = ornstein_uhlenbeck(rng, times, 1)
    fit = dw.evaluate(dw.Trajectories(times, x + 0.3 * rng.normal(size=len(x)), x), discount_rate=0.002)
    assert 1 < fit.diagnostics.memory < 5000
    assert fit.gradient([0])[0, 0] == pytest.approx(1 / 1.09 / 1.002, rel=0.15)


def test_lasting_offsets_that_outlive_the_recordings_widen_the_interval():
    """Each unit is watched for half a horizon, so no return shows all that its offset is worth."""
    rng, times = np.random.default_rng(0), np.arange(100_000) * 0.1
    x = ornstein_uhlenbeck(rng, times, 1) + np.repeat(0.5 * rng.normal(size=2000), 50)
    fit = dw.evaluate(dw.Trajectories(times, x, x, episodes=np.arange(100_000) // 50), discount_rate=0.1)
    low, high = fit.interval([1], level=0.99)
    assert low < (1 / 1.1 + 0.25 / 0.1) / 1.25 < high


def test_lives_that_differ_unseen_are_averaged_over_rows():
    """Every machine lasts 20 steps, and the state does not tell its age. One step at a time would give it 20 more."""
    age, unit = np.tile(np.arange(21.0), 400), np.repeat(np.arange(400), 21)
    fit = dw.evaluate(dw.Trajectories(age, 0 * age, 1 + 0 * age, episodes=unit, terminal=age == 20), discount_rate=0.01)
    assert fit.value([0])[0] == pytest.approx(np.mean(-np.expm1(-0.01 * np.arange(1, 21)) / 0.01), rel=1e-3)
