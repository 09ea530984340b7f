"""What a fit, a solution and an agent share: a summary, a plot, a report and a saved file.

This module needs NumPy alone. A result is a frozen dataclass with `repr=False` that derives from `Result`, and its
diagnostics derive from `Summary`. It imports whatever draws inside `plot` and `_sections`, since Matplotlib is slow to
load, and hands it arrays or its own parts, never itself. A `report` with options of its own calls `_write_page`.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from driftwise.core import container
from driftwise.report.page import Section, page_text

if TYPE_CHECKING:
    from driftwise.report.figures import Picture


class Summary(ABC):
    """How a result was found, in words, and the reasons to distrust it."""

    warnings: Sequence[str]

    @abstractmethod
    def facts(self) -> list[str]:
        """The summary, a line per topic."""

    def __str__(self) -> str:
        return "\n".join([*self.facts(), *(f"Warning: {text}" for text in self.warnings)])


class Result(ABC):
    """What `evaluate`, `solve` and `train` return."""

    #: The name by which `load` knows a saved file of this class.
    kind: ClassVar[str]
    diagnostics: Summary

    @abstractmethod
    def pack(self) -> dict[str, Any]:
        """What `save` writes: nested dictionaries, lists, numbers, text and arrays."""

    @abstractmethod
    def plot(self) -> "Picture":
        """A Matplotlib figure."""

    @abstractmethod
    def _heading(self) -> str:
        """The first line of the summary."""

    def _title(self) -> str:
        """The title of the report."""
        return self._heading()

    @abstractmethod
    def _sections(self) -> list[Section]:
        """What the report shows below the summary and the warnings."""

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.diagnostics}"

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained HTML page."""
        self._write_page(path, self._sections())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `driftwise.load` opens. It holds no code."""
        container.write(path, self.kind, self.pack())

    def _write_page(self, path: str | os.PathLike[str], sections: Sequence[Section]) -> None:
        text = page_text(self._title(), self.diagnostics.facts(), self.diagnostics.warnings, sections)
        with container.replacing(path) as file:
            file.write(text.encode())
