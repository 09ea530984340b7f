"""The error for an optional part of driftwise that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


@contextmanager
def requiring(extra: str, user: str) -> Iterator[None]:
    """Around imports from an extra: if one is missing, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{user} needs {error.name}, from the extra driftwise[{extra}]. "
            f'In your clone of driftwise, run: pip install ".[{extra}]"'
        ) from error
