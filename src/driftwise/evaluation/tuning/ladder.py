"""The ladder of penalties, by which the default estimator chooses how much to smooth.

Each candidate solves (A + penalty) θ = b. The penalty sits in the LSTD equations themselves, and not in a
least-squares fit to them: A and b share their noise, so such a fit is biased towards flat values by an
amount that grows with the size of the basis.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from driftwise.bases.modes import FREE_DEGREE, Modes
from driftwise.core.arrays import Floats
from driftwise.core.threads import in_threads

#: What a degree of freedom must take off the misfit to be worth having. Akaike's rule has 2.
PRICE = 3.0
#: This many degrees of freedom past the cubic, the price falls by the rebate.
_DEAR_FREEDOM, _REBATE = 6, 1.3
#: Each rung's penalty is this many times weaker, which adds about 15% to the freedom along a state.
_RATIO = 3.0
#: The ladder starts this far above the penalty that halves the smoothest rough mode, and ends this far below the one
#: that halves the roughest. The ends are then a cubic and an unpenalised fit, in all but name.
_ABOVE, _BELOW = 10, 3000
#: A fraction of a row per function, spread evenly, keeps wiggles out of regions without data.
_PRIOR_ROWS = 0.3
#: This many rungs span more than the digits of a float; and this many span all the freedom that a finer space may want.
_MAX_CANDIDATES, _NEAR_RUNGS = 60, 9
#: A smaller matrix is factored sooner than a thread is woken.
_THREADS_ABOVE = 150


@dataclass(frozen=True)
class Ladder:
    """Solutions from the smoothest up: a line, a quadratic, a cubic, then ever weaker penalties on roughness.

    Everything is in terms of modes. Arrays have one row per candidate.
    """

    matrix: Floats
    penalties: Floats
    solutions: Floats
    #: Effective degrees of freedom: the trace of (A + penalty)⁻¹A.
    freedom: Floats
    #: b − Aθ.
    leftovers: Floats
    #: How many of the candidates are plain polynomials.
    polynomials: int

    @classmethod
    def climb(cls, matrix: Floats, vector: Floats, modes: Modes, rows: int, near: float | None = None) -> "Ladder":
        """Solve for every candidate or, to save time, only for those `near` some degrees of freedom."""
        size = np.abs(np.diag(matrix))
        size = np.where(size > 0, size, size.max())
        size = np.where(modes.degree > 0, np.maximum(size, 1e-4 * np.median(size)), size)
        # Too faint to matter, except to choose the lowest degree where the data cannot tell functions apart.
        faint = size * 1e-13 * 30.0 ** np.minimum(modes.degree, FREE_DEGREE + 1)
        faint[0] *= matrix[0, 0] == 0  # The first mode is the constant, which must be free for V = r / β to be exact.
        degrees = [d for d in range(1, FREE_DEGREE + 1) if (modes.degree == d).any()] or [0]
        penalties = [faint + 1e12 * size * (modes.degree > d) for d in degrees]
        rough = modes.roughness > 0
        if rough.any():
            faint += rough * size * _PRIOR_ROWS * len(size) / rows
            halving = size[rough] / modes.roughness[rough]
            count = min(
                int(np.log(_ABOVE * _BELOW * halving.max() / halving.min()) / np.log(_RATIO)) + 1, _MAX_CANDIDATES
            )
            strengths = _ABOVE * halving.max() / _RATIO ** np.arange(count)
            if near is not None:  # Counting mode by mode overstates the freedom, by less than a factor of two.
                start = max(int(np.searchsorted([np.sum(1 / (1 + s / halving)) for s in strengths], 0.7 * near)) - 1, 0)
                strengths = strengths[min(start, count - 2) :][:_NEAR_RUNGS]
            penalties += [faint + strength * modes.roughness for strength in strengths]
        matrix = np.asfortranarray(matrix)

        def rung(penalty: Floats) -> tuple[Floats, float]:
            factors, pivots = _factor(matrix, penalty)
            return lapack.dgetrs(factors, pivots, vector)[0], np.log(np.abs(np.diag(factors))).sum()

        rungs = in_threads(rung, penalties) if len(vector) > _THREADS_ABOVE else map(rung, penalties)
        solutions, logs = map(np.array, zip(*rungs, strict=True))
        freedom = np.array([np.count_nonzero(modes.degree <= d) for d in degrees], float)
        if rough.any():  # The trace is the slope of the log-determinant, which the factors give for nothing.
            traces = len(vector) + np.gradient(logs[len(degrees) :]) / np.log(_RATIO)
            freedom = np.append(freedom, np.maximum(np.sort(traces), freedom[-1]))
        return cls(matrix, np.array(penalties), solutions, freedom, vector - solutions @ matrix.T, len(degrees))

    def nearest(self, freedom: float) -> int:
        """The first candidate with at least that many degrees of freedom, or the last."""
        return min(int(np.searchsorted(self.freedom, freedom)), len(self.freedom) - 1)

    def misfits(self, noise: Floats) -> Floats:
        """Each candidate's (b − Aθ)ᵀ noise⁻¹ (b − Aθ), which is chi-squared if it is right."""
        return np.sum(
            solve_triangular(noise_root(noise), self.leftovers.T, lower=True, check_finite=False) ** 2, axis=0
        )

    def fees(self, price: float = PRICE) -> Floats:
        """What each candidate pays for its freedom.

        The full price protects a polynomial from chance wiggles. Once the value is clearly not one, too little
        freedom costs more in the gradient than too much, and the price falls.
        """
        beyond = np.maximum(self.freedom - self.freedom[self.polynomials - 1] - _DEAR_FREEDOM, 0)
        return price * self.freedom - _REBATE * beyond

    def weights(self, misfits: Floats, price: float = PRICE) -> Floats:
        """Akaike weights. Averaging over candidates keeps the answer from jumping between them."""
        cost = misfits + self.fees(price)
        # Candidates that are nearly the same function share one vote.
        votes = np.minimum(np.gradient(self.freedom), 1.0) + 1e-3 if len(cost) > 1 else 1.0
        weights = votes * np.exp((cost.min() - cost) / 2)
        return weights / weights.sum()

    def solve(self, candidate: int, columns: Floats) -> Floats:
        """(A + penalty)⁻¹ columns."""
        return lapack.dgetrs(*_factor(self.matrix, self.penalties[candidate]), columns)[0]


def noise_root(noise: Floats) -> Floats:
    """The Cholesky factor of a covariance that may be singular."""
    size = np.diag(noise)
    return np.linalg.cholesky(noise + np.diag(1e-9 * size + 1e-20 * size.max() + 1e-300))


def _factor(matrix: Floats, penalty: Floats) -> tuple[Floats, Floats]:
    penalised = np.array(matrix, order="F")
    np.einsum("ii->i", penalised)[:] += penalty
    return lapack.dgetrf(penalised, overwrite_a=True)[:2]
