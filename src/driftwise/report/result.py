"""What a fit, a solution and an agent share: a summary, a plot, a report and a saved file.

Importing this module needs NumPy alone. To make a frozen dataclass a result:

1. Derive its diagnostics from `Summary`, and write `facts`.
2. Derive it from `Result`, with `repr=False`. Set `kind`, and write `pack`, `plot`, `_heading` and `_sections`.
3. Import whatever draws inside `plot` and `_sections`, since Matplotlib is slow to load. Hand it arrays or the
   result's parts, never the result, so that the two files do not import each other.

A `report` with options of its own overrides this one, and calls `_write_page`. `agents/agent.py` is an example of the
rest.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from driftwise.core import container
from driftwise.report.page import Section, write_page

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
        write_page(path, self._title(), self.diagnostics.facts(), self.diagnostics.warnings, sections)
