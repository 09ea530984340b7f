import warnings

import numpy as np
import pytest

import driftwise as dw
from driftwise.problems import OrnsteinUhlenbeck, Oscillator, Reward, Torus

LINEAR = OrnsteinUhlenbeck(Reward(1))
LOG = LINEAR.simulate(40_000, 0.05)
LATE = np.arange(40_000) >= 20_000


def changed(states=LOG.states[:, 0], rewards=None, times=LOG.times):
    return dw.Trajectories(times, states, states if rewards is None else rewards)


def hidden_velocity():
    log = Oscillator().simulate(40_000, 0.05)
    return changed(log.states[:, 0])


def excursion():
    x = LOG.states[:, 0] + np.maximum(np.arange(40_000) - 39_000, 0) * 0.05
    return changed(x, -(x**2))


@pytest.mark.parametrize(
    ("log", "settings", "words"),
    [
        (lambda: LOG, {"discount_rate": 0.001}, "too short for the horizon"),
        (lambda: changed(LOG.states[:, 0] + 2 * LATE), {}, "halves of the log disagree"),
        (
            lambda: changed(
                np.where(
                    LATE,
                    OrnsteinUhlenbeck(rate=4, volatility=8**0.5).simulate(40_000, 0.05).states[:, 0],
                    LOG.states[:, 0],
                )
            ),
            {},
            "halves of the log disagree",
        ),
        (hidden_velocity, {}, "not Markov"),
        (lambda: changed(rewards=LINEAR.simulate(40_000, 0.05, seed=1).rewards), {}, "not Markov"),
        (lambda: LINEAR.simulate(5000, 2.0), {}, "too coarse"),
        (excursion, {}, "one-off excursion"),
        (excursion, {"basis": dw.Polynomial(2), "order": 2}, "outside what the rewards allow"),
        (lambda: changed(times=np.floor(LOG.times * 5)), {}, "no time passes"),
        (lambda: LINEAR.simulate(60, 0.3), {"basis": dw.Spline(30), "order": 2}, "too few rows"),
    ],
)
def test_each_doubt_is_raised_and_kept(log, settings, words):
    with pytest.warns(dw.DriftwiseWarning, match=words) as caught:
        fit = dw.evaluate(log(), **{"discount_rate": 1} | settings)
    assert words in str(fit.diagnostics)
    assert caught[0].filename == __file__


def test_a_clean_log_raises_nothing_and_states_its_units():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = dw.evaluate(dw.Trajectories(LOG.times, LOG.states, LOG.rewards, time_unit="hour"), discount_rate="12/day")
        fit.interval([-2, 0, 2])
    assert "a rate per hour" in repr(fit)
    assert "a horizon of 2 hours" in repr(fit)


@pytest.mark.parametrize("width", [2, 5])
def test_a_state_that_is_usual_in_each_column_but_not_jointly_is_extrapolation(width):
    x = OrnsteinUhlenbeck(dimension=width).simulate(20_000, 0.1).states
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    fit = dw.evaluate(dw.Trajectories(LOG.times[:20_000], x, x[:, 0]), discount_rate=1)
    with pytest.warns(dw.DriftwiseWarning, match="1 of the 2 states"):
        fit.gradient([[1.5, 1.5, 0, 0, 0][:width], [1.5, -1.5, 0, 0, 0][:width]])


def test_effective_dimension_on_the_torus():
    """A wave α has H₁ / H₀ = 1 + 4π²|α|² / 12, since the standardised state is √12 · x."""
    fit = dw.evaluate(Torus(volatility=1).simulate(50_000, 0.05), discount_rate=1, basis=dw.Fourier(8), order=2)
    assert fit.diagnostics.effective_dimension == pytest.approx(
        np.sum(1 / (1 + np.pi**2 * np.arange(-8, 9) ** 2 / 3)), rel=0.02
    )
