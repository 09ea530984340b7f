"""Printing results, as text or as JSON."""

import json
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import driftwise

if TYPE_CHECKING:
    from driftwise.report.result import Result


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gather driftwise's warnings, each once, so that they are printed with the result."""
    messages: list[str] = []
    show = warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if category is not driftwise.DriftwiseWarning:
            show(message, category, *where)
        elif str(message) not in messages:
            messages.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", driftwise.DriftwiseWarning)
        warnings.showwarning = note  # type: ignore[assignment]
        yield messages


def write_outputs(result: "Result", report: Path | None, save: Path | None) -> None:
    if save:
        result.save(save)
    if report:
        result.report(report)


def printable(text: str) -> str:
    """Text from a file, without the control characters that could drive a terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def print_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, default=lambda array: array.tolist()))


def print_text(lines: Sequence[str], columns: Sequence[tuple[str, Any]] = (), messages: Sequence[str] = ()) -> None:
    """Some lines, a table of numbers, and the messages of warnings. Numbers are never cut short or wrapped."""
    print(printable("\n".join(lines)))
    if columns:
        print()
        cells = [
            [
                textwrap.shorten(name, 40, placeholder="...") if " " in name else name,
                *(f"{value:,}" if isinstance(value, int) else f"{value:.5g}" for value in values),
            ]
            for name, values in columns
        ]
        widths = [max(map(len, column)) for column in cells]
        for row in zip(*cells, strict=True):
            print(printable("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))))
    for message in messages:
        print("\n" + textwrap.fill(printable(f"Warning: {message}"), 100))
