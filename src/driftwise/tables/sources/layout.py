"""What the top of a text table shows: its separator, its header and its kinds of column."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from statistics import mode
from typing import Any

import polars as pl

from driftwise.tables.cells.numbers import decimal_mark
from driftwise.tables.request import Request
from driftwise.tables.sources import headers

#: The top of a text is the lines that may hold its header and some rows below, in at most this many bytes.
HEAD_SIZE, _HEAD_LINES = 1 << 22, headers.HEADER_SEARCH_ROWS + 50

_SEPARATORS = ",;\t| "
_WHOLE, _REAL = re.compile(r"-?\d{1,19}|"), re.compile(r"-?\d*\.?\d*([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Layout:
    """The separator and the header row are those that reveal the wanted columns."""

    separator: str
    header: list[str]
    #: The lines above the data.
    skipped: int
    decimal: str | None
    #: The columns that begin with plain numbers, and their types.
    types: dict[int, Any]
    warnings: list[str]

    @classmethod
    def of(cls, content: bytes, request: Request, path: Path) -> "Layout":
        if not content or content.isspace():
            raise ValueError(f"{path} is empty")
        lines = islice(io.BytesIO(content), _HEAD_LINES)
        head = b"".join(lines)[:HEAD_SIZE].decode(errors="ignore").split("\n")
        separator, names, skipped = _named(head, request.wanted, path) if request.header else _unnamed(head)
        body, warnings = [split(line, separator) for line in head[skipped:]], []
        if request.header and _has_row_names(names, head[skipped:], separator):
            names = ["", *names]
            if not head[skipped].startswith('"'):
                warnings = [
                    f"The rows of {path.name} have one more field than its header. The first is taken as a row name."
                ]
        sample = pl.Series([cell for row in body for cell in row], dtype=pl.String)
        plain = separator != ";" and not sample.str.contains(r"\d,\d").any()
        decimal = decimal_mark(sample) or ("." if plain else None)
        types = {
            column: dtype
            for pattern, dtype in ((_REAL, pl.Float64), (_WHOLE, pl.Int64))
            for column in range(len(names) if decimal == "." else 0)
            if all(pattern.fullmatch(row[column]) for row in body if len(row) > column)
        }
        return cls(separator, names, skipped, decimal, types, warnings)


def split(line: str, separator: str) -> list[str]:
    """The fields of one line, which may be prose or half a row."""
    return next(_records([line], separator), [])


def _records(lines: Sequence[str], separator: str) -> Any:
    """Without a leading `#` that would be a field of its own, or hide a quote."""
    if separator == " ":
        lines = [re.sub(r"^#+ +", "", line.replace("\t", " ").strip()) for line in lines]
    lines = [re.sub(r'^ *#+ *(?=")', "", line[: csv.field_size_limit() - 1]) + "\n" for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _named(head: list[str], wanted: Sequence[str], path: Path) -> tuple[str, list[str], int]:
    """The separator, the names, and the lines down to the end of the header."""
    present = [separator for separator in _SEPARATORS if any(separator in line for line in head)]
    readings = {separator: [split(line, separator) for line in head] for separator in dict.fromkeys([",", *present])}
    found = {separator: headers.find_header(rows, wanted) for separator, rows in readings.items()}
    # Spaces also occur inside names, so they separate only where that finds more of the wanted ones.
    separator = max(found, key=lambda s: (found[s].score[0], s != " " and len(found[s].names) > 1, found[s].score))
    header, top = found[separator], found[separator].top
    if len(header.names) > 1:
        headers.require_header(header, readings[separator], wanted, path)
    elif " " in found:
        headers.require_header(found[" "], readings[" "], wanted, path)
    if header.end > top + 1 or head[top].count('"') % 2 == 0:
        return separator, header.names, header.end
    while top and head[top].count('"') % 2 and sum(line.count('"') for line in head[:top]) % 2:
        top -= 1  # A quoted name holds a line break.
    records = _records(head[top:], separator)
    return separator, headers.clean_header(next(records), headers.asked_names(wanted)), top + records.line_num


def _unnamed(head: list[str]) -> tuple[str, list[str], int]:
    """As `_named`, for a table without a header. Commas and spaces also occur within cells, so they come last."""
    lines = [line for line in head if re.search(r"\d", line) and not line.lstrip().startswith("#")] or head
    spaced = sum(bool(re.fullmatch(r"\s*[-+\d,eE]+(\s+[-+\d,eE]+)+\s*", line)) and ", " not in line for line in lines)
    widths = {s: mode(len(split(line, s)) for line in reversed(lines)) for s in "\t;|, "}
    separator = next((s for s in widths if widths[s] > 1 and (s != "," or 2 * spaced <= len(lines))), ",")
    rows = [[] if line.lstrip().startswith("#") else split(line, separator) for line in head]
    top = headers.first_data_row([row if len(row) >= widths[separator] else [] for row in rows])
    return separator, headers.numbered(widths[separator]), top


def _has_row_names(names: Sequence[str], lines: Sequence[str], separator: str) -> bool:
    """R's write.table starts each row with a name that has no column: a word, a quoted number, or 1, 2, 3.

    Any other surplus field may be half of a number such as 1,000.5, and is refused later.
    """
    # The last line may be cut, and another export may follow.
    lines = [line for line in lines[:-1] or lines if line.strip()]
    rows = list(takewhile(lambda row: not set(row) >= set(names), (split(line, separator) for line in lines)))
    lines = lines[: len(rows)]
    if {len(row) for row in rows} != {len(names) + 1} or not any(row[-1].strip() for row in rows):
        return False
    labels = [row[0] for row in rows]
    counted = labels == [str(number + 1) for number in range(len(rows))]
    named = all(re.match(r'"\d+(\.\d+)?"|"?[^\W\d]', line) for line in lines) and len(set(labels)) == len(labels)
    return counted or named
