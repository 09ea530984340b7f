import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from truths import weights

from driftwise.core.compiled import frozen
from driftwise.logs.between.windows import MAX_SWING
from driftwise.maths.discount import step_gains, window_gains


def window(times, rewards, beta):
    gain, swing = np.empty((2, len(times)))
    window_gains(frozen(times), frozen(rewards), beta, len(times), gain, swing)
    return gain[0], swing[0]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(0.2, 3), min_size=1, max_size=5), st.floats(-12, 1.3))
def test_weights_match_quadrature_for_any_steps_and_discount(steps, power):
    times, beta = np.cumsum([3.0, *steps]), 10**power
    found = [window(times, unit, beta)[0] for unit in np.eye(len(times))]
    expected = weights(times, beta)
    np.testing.assert_allclose(found, expected, atol=1e-10 * np.abs(expected).max())


@pytest.mark.parametrize("order", range(2, 7))
def test_even_steps_never_fall_back_to_a_lower_order(order):
    swings = [window(np.arange(order), np.ones(order), beta)[1] for beta in np.geomspace(1e-9, 1e4, 300)]
    assert np.max(swings) < MAX_SWING


@pytest.mark.parametrize("step", [0.0, 1e-14, 1e-3, 0.999, 1.001, 40.0, 1e6])
def test_an_amount_is_spread_evenly_over_its_step(step):
    decay, gain = np.empty((2, 2))
    step_gains(frozen([0, step]), frozen([3, 99]), 1.0, True, False, decay, gain)
    assert decay[0] == pytest.approx(np.exp(-step), rel=1e-14)
    assert gain[0] == pytest.approx(-3 * np.expm1(-step) / step if step else 3, rel=1e-14)
