import jax
import numpy as np
import pytest

from driftwise.networks.dense import forward, new_network, rescaled
from driftwise.networks.training import as_arrays, descend, from_arrays, new_optimiser, on_host

X = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]


def network(width=16):
    return new_network((1, width, 1), np.random.default_rng(0))


def test_a_network_trained_in_jax_runs_in_numpy():
    def loss(weights):
        return ((forward(weights, jax.numpy.asarray(X)) - abs(X)) ** 2).mean()

    step, state = jax.jit(lambda state: descend(loss, *state, 0.02)), (network(), new_optimiser(network()))
    for _ in range(300):
        state = step(state)
    fitted = forward(on_host(state[0]), X)
    assert isinstance(fitted, np.ndarray)
    np.testing.assert_allclose(fitted, abs(X), atol=0.05)


@pytest.mark.parametrize("normalised", [False, True])
def test_rescaling_multiplies_the_outputs(normalised):
    np.testing.assert_array_equal(forward(rescaled(network(), 4), X, normalised), 4 * forward(network(), X, normalised))


def test_arrays_of_other_shapes_are_refused():
    with pytest.raises(ValueError, match="other shapes"):
        from_arrays(as_arrays(network(8)), network())
