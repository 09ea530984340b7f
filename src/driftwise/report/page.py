"""Self-contained HTML pages: no scripts, no outside files, and all text escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driftwise.report.figures import Picture


@dataclass(frozen=True)
class Section:
    """A heading and a paragraph, then perhaps a figure, and a table whose first row is its header."""

    title: str
    text: str
    figure: "Picture | None" = None
    table: Sequence[Sequence[str]] = ()

    @property
    def image(self) -> str:
        return "" if self.figure is None else base64.b64encode(self.figure._repr_png_()).decode()


def page_text(title: str, facts: Sequence[str], warnings: Sequence[str], sections: Sequence[Section]) -> str:
    import jinja2  # A result that is only loaded and used needs NumPy alone.

    environment = jinja2.Environment(loader=jinja2.PackageLoader("driftwise", "report"), autoescape=True)
    return environment.get_template("page.html").render(title=title, facts=facts, warnings=warnings, sections=sections)
