"""The generator of a controlled diffusion, and the advantage rate that follows from it.

Arrays of the model may have leading axes, such as one over candidate actions, before the n states.
"""

import numpy as np

from driftwise.core.arrays import Floats


def diffusion_matrix(volatility: Floats) -> Floats:
    """Λ = σσᵀ (Mou, equation 10): (n, d, d) from σ (n, d, w), or its diagonal (n, d) from independent noises (n, d)."""
    return volatility**2 if volatility.ndim == 2 else volatility @ volatility.transpose(0, 2, 1)


def generator(drift: Floats, covariance: Floats, gradient: Floats, hessian: Floats | None) -> Floats:
    """LᵃV = drift·∇V + ½ Tr(Λ∇²V), shape (..., n) (Nguyen, section 2).

    `drift` is (..., n, d), and `covariance` is Λ (..., n, d, d) or its diagonal. `gradient` is (n, d) and `hessian`
    (n, d, d). Without a Hessian, the second term is left out.
    """
    rate = np.einsum("...ni,ni->...n", drift, gradient)
    if hessian is None:
        return rate
    trace = "...ni,nii->...n" if covariance.ndim == drift.ndim else "...nij,nij->...n"
    return rate + 0.5 * np.einsum(trace, covariance, hessian)


def advantage_rate(of_action: Floats, of_policy: Floats) -> Floats:
    """q(x, a) = h(x, a) − E_π h(x, ·) with h = r + LᵃV, from h at an action (n,) and at draws of π (draws, n).

    Where the action moves only the drift g, this is ∇V·(g(x, a) − b^π(x)): Mou, Proposition 1 and equation 13.
    """
    return of_action - of_policy.mean(axis=0)
