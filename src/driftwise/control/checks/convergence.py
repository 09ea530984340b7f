"""How a solver's error is measured, and when it earns a warning or a refusal."""

import numpy as np

from driftwise.core.arrays import Floats

#: The manual's promises: an estimated error above the first is a warning, and above the second a failure.
WARN_ERROR, MAX_ERROR = 0.01, 0.05
#: A value that is nearly constant is measured against this share of its size, lest any error look large.
_LEAST_VARIATION = 0.1
#: An error of 1,000% is not worth quoting.
_MEANINGLESS = 10


class ConvergenceError(ValueError):
    """A solve did not reach an answer that can be trusted."""


def value_scale(values: Floats) -> float:
    """What errors are measured against: the value's variation over the range, but no more than its size."""
    size = np.abs(values).max()
    return float(np.clip(np.ptp(values), _LEAST_VARIATION * size, size)) or 1.0


def not_converged(error: float, basis_given: bool) -> ConvergenceError:
    """The refusal of a solve whose least estimated error was this."""
    verdict = f"its estimated error is {error:.0%}" if error < _MEANINGLESS else "no two attempts agree"
    return ConvergenceError(
        f"the solve did not converge: {verdict}. The value may be infinite, "
        "if the state or reward can grow faster than discount_rate. Otherwise try a narrower state_range, "
        "a positive temperature or some volatility to smooth the value, or "
        + ("a larger basis, or none" if basis_given else "a basis that suits the problem")
    )


def error_warnings(error: float, tolerance: float) -> tuple[str, ...]:
    if error <= max(WARN_ERROR, tolerance):
        return ()
    return (f"The value is uncertain by about {error:.1%}: it has kinks, or more detail than the solver can afford.",)
