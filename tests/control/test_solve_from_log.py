import numpy as np
import pytest
from truths import controlled

import driftwise as dw
from driftwise import problems

X = np.linspace(-0.8, 0.8, 9)[:, None]


def explored(known, rows, policy, seed=0):
    """Many short episodes of a known problem, on a clock whose steps differ by 15 to 1."""
    rng, problem, episodes = np.random.default_rng(seed), known.problem, 500
    x, now, parts = rng.uniform(*problem.state_range, (episodes, problem.dimension)), 0.0, []
    for _ in range(rows // episodes):
        a, step = policy(x, rng), 0.06 if rng.random() < 0.1 else 0.004
        parts.append((np.full(episodes, now), x, problem.rewards(x, a), a, np.arange(episodes)))
        x, now = problem.advance(x, a, step, rng), now + step
    times, states, rewards, actions, labels = map(np.concatenate, zip(*parts, strict=True))
    return dw.Trajectories(times, states, rewards, actions=actions, episodes=labels)


def test_the_optimal_policy_comes_from_a_poor_one():
    """The logged gain of 3 improves in one step to 1.67. The optimum is 1."""
    known = problems.lqr()
    best = dw.solve(explored(known, 1_200_000, lambda x, rng: 1.5 * rng.normal(size=x.shape) - 3 * x), discount_rate=1)
    np.testing.assert_allclose(best.act(X), known.act(X), atol=0.04)
    np.testing.assert_allclose(best.value(X), known.value(X), rtol=0.04)
    assert best.diagnostics.warnings == ()


def test_two_nonlinear_states_and_actions(tmp_path):
    known, x = problems.manufactured(2), np.column_stack([X, X[::-1] / 2]) * 0.8
    best = dw.solve(explored(known, 400_000, lambda x, rng: rng.uniform(-2.5, 2.5, x.shape) - x), discount_rate=1)
    best.save(tmp_path / "best.dw")
    for result in (best, dw.load(tmp_path / "best.dw")):
        np.testing.assert_allclose(result.act(x), known.act(x), atol=0.05)
        np.testing.assert_allclose(result.value(x), known.value(x), atol=0.03)


def test_the_policy_stays_among_the_logged_actions():
    times, x, a = controlled(100_000, 0.02, lambda x, draw: 0.3 * np.tanh(draw) - x)
    best = dw.solve(dw.Trajectories(times, x, x, actions=a), discount_rate=1)
    np.testing.assert_allclose(best.act(X), 0.3 - X, atol=0.02)


def test_an_optimum_beyond_the_data_is_pointed_out():
    times, x, a = controlled(50_000, 0.02, lambda x, draw: 2 * draw)
    with pytest.warns(dw.DriftwiseWarning, match="drives x above its logged range"):
        best = dw.solve(dw.Trajectories(times, x, x, actions=a), discount_rate=1)
    assert best.act([0.0])[0, 0] > 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda x: {"actions": None}, "needs its actions"),
        (lambda x: {"actions": -2 * x}, "deterministic controller"),
        (lambda x: {"terminal": np.arange(len(x)) == 900}, "terminal rows"),
    ],
)
def test_a_log_that_cannot_answer_is_refused(changes, message):
    times, x, a = controlled(5000, 0.02, lambda x, draw: draw)
    with pytest.raises(ValueError, match=message):
        dw.solve(dw.Trajectories(times, x, -(x**2), **{"actions": a} | changes(x)), discount_rate=1)
