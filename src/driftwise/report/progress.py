"""A line on the terminal that shows what a long job is doing."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

#: A job shorter than this would only flash a bar, and pay for importing Rich.
_QUIET_SECONDS = 2.0


class Progress(Protocol):
    def __call__(self, stage: str, share: float | None = None, /) -> None:
        """Name the stage, and the share of the job that is done if that is known."""


@contextmanager
def progress_line(job: str) -> Iterator[Progress]:
    """A function to call as work goes on. Nothing shows until the job proves slow, or without a terminal."""
    start = time.monotonic()
    bar: Any = None
    with ExitStack() as stack:

        def show(stage: str, share: float | None = None) -> None:
            nonlocal bar
            seconds = time.monotonic() - start
            if seconds > _QUIET_SECONDS:
                bar = bar or stack.enter_context(_bar())
                text = f"{job}: {stage} ({seconds:.0f} s)"
                bar.update(0, description=text, completed=share, total=None if share is None else 1)

        try:
            yield show
        finally:
            start = math.inf  # Work that was put off until later stays quiet.


def _bar() -> Any:
    from rich import console, progress

    screen, text = console.Console(stderr=True), progress.TextColumn("{task.description}", markup=False)
    shown = screen.is_terminal or screen.is_jupyter
    columns = progress.BarColumn(20), progress.TaskProgressColumn(), text
    bar = progress.Progress(
        *columns, console=screen, transient=True, redirect_stdout=False, refresh_per_second=4, disable=not shown
    )
    bar.add_task("", total=None)
    return bar
