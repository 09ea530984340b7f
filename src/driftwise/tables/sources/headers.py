"""Finding the row, or the two rows, that name a table's columns."""

import re
from collections.abc import Collection, Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple

from driftwise.core.arguments import matching_columns
from driftwise.tables.formulas.formula import mentions

#: Titles and notes above a header are rarely more than a page or two.
HEADER_SEARCH_ROWS = 200

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    names: list[str]
    #: The row that it starts in, and the first row below it.
    top: int
    end: int
    #: To compare readings of a file: the wanted columns that it has, whether data follows, and its words.
    score: tuple[int, bool, int]


def is_figure(cell: str) -> bool:
    """Whether a cell starts as a number or a date does."""
    return re.match(r"\s*[+-]?\.?\d", cell) is not None


def asked_names(wanted: Sequence[str]) -> set[str]:
    """Whatever in these names and formulas could be a column."""
    return set(wanted).union(*map(mentions, wanted))


def used_positions(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Which of a header's names the wanted columns and formulas mention."""
    return sorted({column for name in asked_names(wanted) for column in matching_columns(name, names)})


def numbered(width: int) -> list[str]:
    """The names of columns that have none."""
    return [f"column_{column + 1}" for column in range(width)]


def clean_header(cells: Sequence[object], asked: Collection[str] = ()) -> list[str]:
    """Trimmed names. A `#` that opens the row is dropped, unless it is `asked` for or tells two names apart."""
    names = [str(cell).strip().lstrip("\ufeff") for cell in cells]
    if names and names[0].startswith("#"):
        bare = names[0].lstrip("#").strip()
        if not (bare and bare in names) and not any(matching_columns(name, names[:1]) for name in asked):
            names[0] = bare
    return names


def find_header(rows: Rows, wanted: Sequence[str]) -> Header:
    """The row that names the most of the wanted columns. Where none does, the best guess serves to list the others."""
    needs, asked = {text: set(mentions(text)) for text in wanted}, asked_names(wanted)

    def scored(names: list[str], top: int, end: int) -> Header:
        words = [name for name in names if name[:1].isalpha() or name in asked]
        if not words:
            return Header(names, top, end, (0, False, 0))
        below = next((cells for cells in rows[end:] if any(cells)), [])
        found = {name for name in asked if matching_columns(name, words)}
        named = sum(text in found or (bool(needed) and needed <= found) for text, needed in needs.items())
        return Header(names, top, end, (named, len(names) > 1 and any(map(is_figure, below)), len(words)))

    best = Header(clean_header(rows[0], asked), 0, 1, (0, False, 0))
    for top, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        header = scored(clean_header(row, asked), top, top + 1)
        # A header with data below it keeps its rows, even if an export with more columns follows.
        settled = best.score[0] > 1 and best.score[1] and not any(map(is_figure, best.names))
        if header.score > best.score and not (settled and header.score[0] == best.score[0]):
            best = header
    pairs = [
        scored(_joined(rows[top], rows[top + 1], asked), top, top + 2)
        for top in (best.top, best.top - 1)
        if 0 <= top < len(rows) - 1 and not any(map(is_figure, rows[top + 1]))
    ]
    best = max([best, *pairs], key=lambda header: header.score[0])
    return best._replace(end=best.end + any(_is_coded(row, best, wanted[0]) for row in rows[best.end : best.end + 1]))


def _is_coded(row: Sequence[str], header: Header, time: str) -> bool:
    """Whether a row has no time, and units or codes that would be taken for bad numbers, as m3 and 1.8.0 would."""
    timeless = any(not "".join(row[column : column + 1]).strip() for column in matching_columns(time, header.names))
    return timeless and any(re.search(r"[^\W\d]\^?\d\b|\d\.\d\.\d", cell) for cell in row)


def _joined(upper: Sequence[str], lower: Sequence[str], asked: Collection[str]) -> list[str]:
    """Each column by both its rows, as in "Import kWh", or by the one that is asked for."""
    pairs = list(zip_longest(clean_header(upper, asked), clean_header(lower, asked), fillvalue=""))
    groups = accumulate([above for above, _ in pairs], lambda left, above: above or left, initial="")
    names = []
    for group, (above, below) in zip(list(groups)[1:], pairs, strict=True):
        forms = [f"{group} {below}".strip() if below and below != above else above, below, above]
        names.append(next((form for form in forms if any(matching_columns(name, [form]) for name in asked)), forms[0]))
    return names


def first_data_row(rows: Rows) -> int:
    """Where a table without a header starts, below any titles."""
    return next((top for top, row in enumerate(rows[:HEADER_SEARCH_ROWS]) if _is_data(row)), 0)


def _is_data(row: Sequence[str]) -> bool:
    return any(map(is_figure, row)) and not row[0].lstrip().startswith("#")


def require_header(header: Header, rows: Rows, wanted: Sequence[str], name: object) -> None:
    """Refuse a table whose supposed header lacks the time, and looks like the row below it."""
    row, *below = rows[header.top : header.top + 2]
    alike = _is_data(row) and any(list(map(is_figure, row)) == list(map(is_figure, cells)) for cells in below)
    if alike and not matching_columns(wanted[0], header.names):
        raise ValueError(
            f"{name} has no column {wanted[0]!r}, and seems to have no header: it starts {list(row[:4])}. "
            "Give header=False (--no-header), and call the columns column_1, column_2 and so on"
        )
