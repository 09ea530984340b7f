import numpy as np
import pytest
from truths import DATA, controlled, needs_data

import driftwise as dw

X, A = (grid.ravel() for grid in np.meshgrid(np.linspace(-0.8, 0.8, 5), np.linspace(-1, 1, 5)))


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def explored():
    """Under a = −x + draw and r = −x² − a²/2, V = −0.3x² + constant."""
    times, x, a = controlled(1_500_000, 0.01, lambda x, draw: draw - x)
    return dw.evaluate(dw.Trajectories(times, x, -(x**2) - a**2 / 2, actions=a), discount_rate=1)


EXPECTED = -0.6 * X * (A + X) - (A**2 - X**2 - 1) / 2


def test_from_logged_actions_with_a_reward_that_depends_on_them(explored, tmp_path):
    # Holding an action for a step costs about 3%, and the noise has a deviation of under 2%.
    assert relative_error(explored.advantage(X, A), EXPECTED) < 0.08
    explored.save(tmp_path / "fit.dw")
    np.testing.assert_array_equal(dw.load(tmp_path / "fit.dw").advantage(X, A), explored.advantage(X, A))
    with pytest.warns(dw.DriftwiseWarning, match="actions asked about"):
        explored.advantage([0.0], [50.0])


def test_from_a_known_model(explored):
    slope = explored.gradient(X)[:, 0]
    np.testing.assert_allclose(explored.advantage(X, A, policy=lambda x: -x), slope * (A + X))
    np.testing.assert_allclose(
        explored.advantage(X, A, policy=lambda x: -x, drift=lambda x, a: 2 * a - x), 2 * slope * (A + X)
    )
    found = explored.advantage(
        X,
        A,
        policy=lambda x: -x[:, None] + [[-1], [1]],
        drift=lambda x, a: a - x,
        reward=lambda x, a: -(a[:, 0] ** 2) / 2,
    )
    assert relative_error(found, EXPECTED) < 0.06
    with pytest.raises(ValueError, match="drift must return shape"):
        explored.advantage(X, A, policy=lambda x: -x, drift=lambda x, a: np.zeros((25, 2)))


def test_noise_that_depends_on_the_action():
    """Under a = draw and r = x², V = x²/3 + constant, so q = 2xa/3 + (σ(a)² − Eσ²)/3."""
    times, x, a = controlled(600_000, 0.02, lambda x, draw: draw, volatility=lambda a: 1 + 0.5 * a)
    fit = dw.evaluate(dw.Trajectories(times, x, x**2, actions=a), discount_rate=1)
    expected = 2 * X * A / 3 + ((1 + 0.5 * A) ** 2 - 1.25) / 3
    assert relative_error(fit.advantage(X, A), expected) < 0.1
    known = fit.advantage(X, A, policy=lambda x: 0 * x[:, None] + [[-1], [1]], volatility=lambda x, a: 1 + 0.5 * a)
    assert relative_error(known, expected) < 0.1


def test_amounts_two_levels_and_a_dead_column():
    times, x, a = controlled(300_000, 0.02, lambda x, draw: 1.0 if draw > 0 else -1.0)
    data = dw.Trajectories(times, x, (x + a / 4) * 0.02, actions=np.column_stack([0 * a, a]), reward_kind="amount")
    found = dw.evaluate(data, discount_rate=1).advantage([0.0, 0.5], [[0, 1], [0, -1]])
    np.testing.assert_allclose(found, [0.75, -0.75], rtol=0.06)


@pytest.mark.parametrize(
    "controller",
    [lambda x: -x, lambda x: max(-1, min(1, -20 * x)), lambda x: -np.sign(x), lambda x: np.sin(3 * x), lambda x: 0.0],
    ids=["linear", "saturating", "switching", "wavy", "constant"],
)
def test_a_deterministic_controller_is_refused(controller, tmp_path):
    times, x, a = controlled(20_000, 0.02, lambda x, draw: controller(x))
    dw.evaluate(dw.Trajectories(times, x, x**2, actions=a), discount_rate=1).save(tmp_path / "fit.dw")
    with pytest.raises(ValueError, match=r"cannot identify.*(deterministic controller|never changes)"):
        dw.load(tmp_path / "fit.dw").advantage(X, A)


def test_a_log_that_was_overwritten_is_not_used():
    times, x, a = controlled(2000, 0.02, lambda x, draw: draw)
    fit = dw.evaluate(dw.Trajectories(times, x, x**2, actions=a), discount_rate=1)
    a *= 2
    with pytest.raises(ValueError, match="overwritten"):
        fit.advantage(X, A)


@needs_data
@pytest.mark.parametrize("kind", ["meas", "filt"])
def test_the_acrobot_is_refused(kind):
    states = [f"{what}_{kind}{joint}" for what in ("pos", "vel") for joint in (1, 2)]
    data = dw.read(
        DATA / "acrobot_trajectory.csv", time="time", state=states, action="tau_con2", reward="-(pos_meas1 - pi)^2"
    )
    with pytest.raises(ValueError, match="deterministic controller"):
        dw.evaluate(data, discount_rate=2).advantage(data.states[:1], [0.0])
