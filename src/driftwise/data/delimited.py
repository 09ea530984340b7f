"""CSV and its kin: any common separator, with anything above the header."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import polars as pl

from driftwise.data.numerals import decimal_mark
from driftwise.data.table import HEADER_SEARCH_ROWS, Table, clean_header, find_header, first_row

_SEPARATORS = ",;\t| "
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_HEAD_CHARACTERS = 1 << 22


def open_delimited(path: Path, wanted: Sequence[str], encoding: str | None) -> Table:
    """Read a text table. The separator and the header row are those that reveal the wanted columns."""
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        encodings = [encoding] if encoding else _ENCODINGS
        matches = charset_normalizer.from_bytes(file.read(), cp_isolation=encodings, threshold=10)
    # A table of numbers has too few words to judge by, so any Unicode reading beats the Western one.
    decoded = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if decoded is None:
        raise ValueError(f"{path} is not text in {encoding or 'a usual encoding'}; give encoding (--encoding)")
    text = str(decoded).rstrip("\x1a")
    if not text or text.isspace():
        raise ValueError(f"{path} is empty")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")

    head = text[:_HEAD_CHARACTERS].split("\n", HEADER_SEARCH_ROWS + 50)[: HEADER_SEARCH_ROWS + 50]
    readings = {separator: [_split(line, separator) for line in head] for separator in _SEPARATORS}
    found = {separator: find_header(rows, wanted) for separator, rows in readings.items()}
    # Spaces also occur inside names, so they separate only where that finds more of the wanted ones.
    separator = max(found, key=lambda s: (found[s][0][0], s != " " and len(readings[s][found[s][1]]) > 1, found[s][0]))
    top = found[separator][1]
    while head[top].count('"') % 2 and top and sum(line.count('"') for line in head[:top]) % 2:
        top -= 1  # A quoted name holds a line break.
    records = csv.reader((_unmarked(line, separator) + "\n" for line in head[top:]), **_dialect(separator))
    header = clean_header(next(records))
    skipped = top + records.line_num
    body = text[sum(len(line) + 1 for line in head[:skipped]) :]

    def place(row: int) -> str:
        return f"line {skipped + row + 1} of {path.name}"

    def load(columns: Sequence[int]) -> list[pl.Series]:
        *cells, lead, surplus = _columns(body, separator, [*columns, 0, len(header)])
        row = first_row((surplus.str.strip_chars() != "") & ~lead.fill_null("").str.contains(r"^\s*#"))
        # A footnote may hold any number of separators. It starts with a word, and no data follows it.
        if row is not None and (re.match(r"\W*\d", lead[row] or "") or lead.slice(row + 1).str.contains(r"\d").any()):
            raise ValueError(
                f"{place(row)} has more fields than the {len(header)} of the header. "
                f"Name every column, and quote values that contain {separator!r}"
            )
        return cells

    def decimal() -> str | None:
        sample = pl.Series([cell for row in readings[separator][skipped:] for cell in row], dtype=pl.String)
        plain = separator != ";" and not sample.str.contains(r"\d,\d").any()
        return decimal_mark(sample) or ("." if plain else None)

    return Table(path.name, header, load, place, decimal)


def _dialect(separator: str) -> dict[str, Any]:
    return {"delimiter": separator, "skipinitialspace": True}


def _unmarked(line: str, separator: str) -> str:
    """The line without a leading `#`, unless that is a name of its own."""
    line = line.replace("\t", " ").strip() if separator == " " else line
    return re.sub(r"^ *#+ *(?=[^,;|\t])", "", line)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([_unmarked(line[: csv.field_size_limit()], separator)], **_dialect(separator)), [])


def _columns(body: str, separator: str, columns: Sequence[int]) -> list[pl.Series]:
    """Some columns of the body, as text. Fields past the end of a row are null."""
    if separator != " " and not ('"' in body and re.search(f'[^{separator}\n"]"[^{separator}\n"]', body)):
        names = [f"column_{column}" for column in range(max(columns) + 1)]
        try:
            frame = pl.scan_csv(
                body.encode(),
                has_header=False,
                separator=separator,
                schema=dict.fromkeys(names, pl.String),
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
                raise_if_empty=False,
            ).select(pl.col(names[column]).alias(str(i)) for i, column in enumerate(columns))
            return frame.collect().get_columns()
        except pl.exceptions.ComputeError:
            pass  # Polars is strict about quotes, where spreadsheets and the csv module are not.
    rows = [[row[c] if c < len(row) else None for c in columns] for row in _records(body, separator)]
    return pl.DataFrame(rows, {str(i): pl.String for i in range(len(columns))}, orient="row").get_columns()


def _records(body: str, separator: str) -> Iterator[list[str]]:
    lines = (line.replace("\t", " ").strip() if separator == " " else line for line in io.StringIO(body))
    for record in csv.reader(lines, **_dialect(separator)):
        swallowed = [cell for cell in islice(reversed(record), 1) if cell.count("\n") > 1 and cell.endswith("\n")]
        if swallowed and separator in swallowed[0]:
            raise csv.Error(f"a quote is never closed, at {swallowed[0][:40]!r}")
        yield record
