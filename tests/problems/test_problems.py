import numpy as np
import pytest

from driftwise.problems import CIR, DoubleWell, OrnsteinUhlenbeck, Oscillator, Reward, Torus

WAVE = Reward(0.5, 1, [(1, 2, 0.3)])


def test_truths_match_closed_forms():
    x = np.array([0.2, 1.0, 1.7])
    np.testing.assert_allclose(OrnsteinUhlenbeck().value(x, 1), x**2 / 3 + 2 / 3, rtol=1e-9)
    np.testing.assert_allclose(CIR().value(x, 2), (x - 1) / 3 + 0.5, rtol=1e-7)
    rate = 1 + 0.045 * (2 * np.pi) ** 2 - 0.2j * np.pi
    np.testing.assert_allclose(Torus().value(x, 1), (np.exp(2j * np.pi * x) / rate).real, rtol=1e-9)


def test_the_grid_and_the_gaussian_integral_agree():
    x = np.linspace(-2, 2, 9)[:, None]
    grid, integral = OrnsteinUhlenbeck(WAVE.__call__).truth(x, 0.5), OrnsteinUhlenbeck(WAVE).truth(x, 0.5)
    np.testing.assert_allclose(np.column_stack(grid), np.column_stack(integral), atol=1e-5)


@pytest.mark.parametrize(
    "process",
    [OrnsteinUhlenbeck(WAVE, 2), CIR(WAVE), DoubleWell(WAVE), Oscillator(WAVE), Torus(dimension=2)],
    ids=lambda p: type(p).__name__,
)
def test_simulated_returns_average_to_the_true_value(process):
    start, times = np.full((4000, process.dimension), 0.6), np.arange(250) * 0.02
    paths = process.paths(start, np.tile(np.diff(times), (4000, 1)), np.random.default_rng(0))
    rewards = process.reward(paths.reshape(-1, process.dimension)).reshape(4000, -1)
    returns = np.trapezoid(rewards * np.exp(-2 * times), times)
    assert returns.mean() == pytest.approx(process.value(start[:1], 2)[0], abs=4 * returns.std() / 4000**0.5)
