"""CSV and its kin: any common separator, with anything above the header."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import polars as pl

from driftwise.data.numerals import decimal_mark
from driftwise.data.table import HEADER_SEARCH_ROWS, Table, clean_header, find_header, first_row

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
HEAD_SIZE = 1 << 22

_SEPARATORS = ",;\t| "
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WHOLE, _REAL = re.compile(r"-?\d{1,19}|"), re.compile(r"-?\d*\.?\d*([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Layout:
    """What the top of a file shows. The separator and the header row are those that reveal the wanted columns."""

    separator: str
    header: list[str]
    #: The lines down to the end of the header.
    skipped: int
    decimal: str | None
    #: The columns that begin with plain numbers, and their types.
    types: dict[int, Any]

    @classmethod
    def of(cls, content: bytes, wanted: Sequence[str], path: Path) -> "Layout":
        if not content or content.isspace():
            raise ValueError(f"{path} is empty")
        lines = islice(io.BytesIO(content), HEADER_SEARCH_ROWS + 50)
        head = b"".join(lines)[:HEAD_SIZE].decode(errors="ignore").split("\n")
        present = [separator for separator in _SEPARATORS if any(separator in line for line in head)]
        readings = {
            separator: [_split(line, separator) for line in head] for separator in dict.fromkeys([",", *present])
        }
        found = {separator: find_header(rows, wanted) for separator, rows in readings.items()}
        # Spaces also occur inside names, so they separate only where that finds more of the wanted ones.
        separator = max(
            found, key=lambda s: (found[s][0][0], s != " " and len(readings[s][found[s][1]]) > 1, found[s][0])
        )
        top = found[separator][1]
        while head[top].count('"') % 2 and top and sum(line.count('"') for line in head[:top]) % 2:
            top -= 1  # A quoted name holds a line break.
        records = csv.reader((_unmarked(line, separator) + "\n" for line in head[top:]), **_dialect(separator))
        header = clean_header(next(records))
        body = readings[separator][top + records.line_num :]
        sample = pl.Series([cell for row in body for cell in row], dtype=pl.String)
        plain = separator != ";" and not sample.str.contains(r"\d,\d").any()
        decimal = decimal_mark(sample) or ("." if plain else None)
        types = {
            column: dtype
            for pattern, dtype in ((_REAL, pl.Float64), (_WHOLE, pl.Int64))
            for column in range(len(header) if decimal == "." else 0)
            if all(pattern.fullmatch(row[column]) for row in body if len(row) > column)
        }
        return cls(separator, header, top + records.line_num, decimal, types)

    def table(self, content: bytes, path: Path, lines_before: Callable[[], int] | None = None) -> Table:
        """The file from its top or, with `lines_before`, some whole lines from further down."""
        body = _Body(content, self.skipped if lines_before is None else 0, self.separator)

        def place(row: int) -> str:
            return f"line {(self.skipped if lines_before is None else lines_before()) + row + 1} of {path.name}"

        def load(columns: Sequence[int], reals: Collection[int], time: int | None) -> list[pl.Series]:
            self._refuse_short_end(content, path)
            types = {column: pl.Float64 for column in reals if column in self.types}
            types |= {time: self.types[time]} if time in self.types else {}
            *cells, surplus = body.columns([*columns, len(self.header)], types, time)
            if surplus.null_count() < len(surplus):
                self._refuse_surplus(surplus, body.columns([0], {}, None)[0], place)
            return cells

        return Table(path.name, self.header, load, place, lambda: self.decimal)

    def _refuse_surplus(self, surplus: pl.Series, lead: pl.Series, place: Callable[[int], str]) -> None:
        row = first_row((surplus.str.strip_chars() != "") & ~lead.fill_null("").str.contains(r"^\s*#"))
        # A footnote may hold any number of separators. It starts with a word, and no data follows it.
        if row is not None and (re.match(r"\W*\d", lead[row] or "") or lead.slice(row + 1).str.contains(r"\d").any()):
            raise ValueError(
                f"{place(row)} has more fields than the {len(self.header)} of the header. "
                f"Name every column, and quote values that contain {self.separator!r}"
            )

    def _refuse_short_end(self, content: bytes, path: Path) -> None:
        *earlier, last = content[-(1 << 16) :].decode(errors="ignore").rsplit("\n", 9)
        fields = [len(_split(line, self.separator)) for line in earlier[-8:] or [self.separator.join(self.header)]]
        if re.match(r"\W*\d", last) and len(_split(last, self.separator)) < min(len(self.header), *fields):
            raise ValueError(
                f"{path} seems cut short: it stops within a row, at {last[:80]!r}. Mend or remove that row"
            )


def open_delimited(path: Path, wanted: Sequence[str], encoding: str | None) -> Table:
    """Read a whole text table."""
    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        content = as_utf8(file.read(), encoding, path)
    return Layout.of(content, wanted, path).table(content, path)


def as_utf8(content: bytes, encoding: str | None, path: Path) -> bytes:
    """Text whose lines end in one way."""
    matches = charset_normalizer.from_bytes(content, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=10)
    # A table of numbers has too few words to judge by, so any Unicode reading beats the Western one.
    best = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if best is None:
        raise ValueError(f"{path} is not text in {encoding or 'a usual encoding'}; give encoding (--encoding)")
    text = (content if best.encoding == "utf_8" and not best.bom else str(best).encode()).rstrip(b"\x1a")
    return text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _dialect(separator: str) -> dict[str, Any]:
    return {"delimiter": separator, "skipinitialspace": True}


def _unmarked(line: str, separator: str) -> str:
    """The line without a leading `#`, unless that is a name of its own."""
    line = line.replace("\t", " ").strip() if separator == " " else line
    return re.sub(r"^ *#+ *(?=[^,;|\t])", "", line)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([_unmarked(line[: csv.field_size_limit()], separator)], **_dialect(separator)), [])


@dataclass(frozen=True)
class _Body:
    """Rows of data, after some lines that are not."""

    content: bytes
    skipped: int
    separator: str

    def columns(self, columns: Sequence[int], types: dict[int, Any], time: int | None) -> list[pl.Series]:
        """Of these `types` if their cells allow, or else as text. Absent fields are null."""
        inner_quote = f'[^{self.separator}\n"]"[^{self.separator}\n"]'.encode()
        start = sum(map(len, islice(io.BytesIO(self.content), self.skipped)))
        quoted = self.content.find(b'"', start) >= 0
        if self.separator != " " and not (quoted and re.compile(inner_quote).search(self.content, start)):
            with suppress(pl.exceptions.ComputeError):
                cells = self._parsed(columns, types)
                stamps = cells[columns.index(time)] if time in types else pl.Series([0])
                # A row without a time may be a note, and a large real stamp has digits that a float would lose.
                if not stamps.has_nulls() and (stamps.dtype.is_integer() or stamps.is_between(-1e6, 1e6).all()):
                    return cells
                return self._parsed(columns, {column: dtype for column, dtype in types.items() if column != time})
            with suppress(pl.exceptions.ComputeError):  # Polars is strict about quotes, where spreadsheets are not.
                return self._parsed(columns, {})
        rows = [[row[c] if c < len(row) else None for c in columns] for row in self._records(start)]
        return pl.DataFrame(rows, {str(i): pl.String for i in range(len(columns))}, orient="row").get_columns()

    def _parsed(self, columns: Sequence[int], types: dict[int, Any]) -> list[pl.Series]:
        frame = pl.scan_csv(
            self.content,
            has_header=False,
            skip_lines=self.skipped,
            separator=self.separator,
            schema={f"column_{column}": types.get(column, pl.String) for column in range(max(columns) + 1)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )
        return frame.select(pl.col(f"column_{c}").alias(str(i)) for i, c in enumerate(columns)).collect().get_columns()

    def _records(self, start: int) -> Iterator[list[str]]:
        text, separator = io.StringIO(self.content[start:].decode()), self.separator
        lines = (line.replace("\t", " ").strip() if separator == " " else line for line in text)
        for record in csv.reader(lines, **_dialect(separator)):
            swallowed = [cell for cell in record[-1:] if cell.count("\n") > 1 and cell.endswith("\n")]
            if swallowed and separator in swallowed[0]:
                raise csv.Error(f"a quote is never closed, at {swallowed[0][:40]!r}")
            yield record
