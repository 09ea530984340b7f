"""A line on the terminal that shows what a long job is doing."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

Progress = Callable[[str], None]

_QUIET_SECONDS = 2.0


@contextmanager
def progress_line(job: str) -> Iterator[Progress]:
    """A function to call with each new stage. Nothing shows until the job proves slow, or without a terminal."""
    start, line = time.monotonic(), None
    with ExitStack() as stack:

        def show(stage: str) -> None:
            nonlocal line
            seconds = time.monotonic() - start
            if seconds > _QUIET_SECONDS:
                if line is None:
                    from rich.console import Console

                    line = stack.enter_context(Console(stderr=True).status(job))
                line.update(f"{job}: {stage} ({seconds:.0f} s)")

        yield show
