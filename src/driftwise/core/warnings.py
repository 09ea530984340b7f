"""The warning class for results that deserve doubt."""

import warnings


class DriftwiseWarning(UserWarning):
    """A result was returned, but something in the data makes it doubtful."""


def warn(message: str, depth: int = 1) -> None:
    """Warn, pointing at the user's line, which is `depth` calls above the caller."""
    warnings.warn(message, DriftwiseWarning, stacklevel=depth + 2)
