"""Finding a later header in a text of joined exports, where it has the columns in another order."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

from driftwise.core.arguments import matching_columns
from driftwise.tables.request import Request
from driftwise.tables.sources.headers import asked_names, clean_header, used_positions
from driftwise.tables.sources.layout import Layout, split
from driftwise.tables.sources.text import as_utf8


class HeaderFinder:
    """Follows a text from block to block. It need only agree with ASCII, so a file is searched without decoding it."""

    def __init__(self, first: Layout, request: Request, encoding: str | None, path: Path) -> None:
        self._separator, self._encoding, self._path = first.separator, encoding, path
        self._asked, self._first = asked_names(request.wanted), first.header
        self._used = [first.header[column] for column in used_positions(first.header, request.wanted)]
        self._shape = (self._positions(first.header), sum(map(bool, first.header)))
        words = [name for name in self._used if request.header and any(map(str.isalpha, name))]
        self._word = max(words, key=lambda name: (name.isascii(), len(name)), default="")

    def starts(self, block: bytes, start: int = 0) -> Iterator[int]:
        """The offsets of lines that put the columns in use in other positions than the header before, or add some."""
        for at in sorted(self._lines_with_word(block, start)):
            line = as_utf8(block[at : block.find(b"\n", at) + 1 or None], self._encoding, self._path).decode()
            names = clean_header(split(line.rstrip("\n"), self._separator), self._asked)
            positions = self._positions(names)
            # A comment may mention the columns too, but mostly holds other words.
            known = sum(bool(matching_columns(name, self._first)) for name in names)
            plain = not line.lstrip().startswith("#") or 2 * known > len(names)
            # Below R's row names, the same header again is one field short of its rows.
            shape = (positions, sum(map(bool, names)))
            if plain and all(positions) and (shape != self._shape or (names[0] and not self._first[0])):
                self._shape = shape
                yield at

    def _positions(self, names: list[str]) -> list[list[int]]:
        return [matching_columns(name, names) for name in self._used]

    def _lines_with_word(self, block: bytes, start: int) -> set[int]:
        """The offsets of the lines in which a cell is the longest name in use, in any usual letter case."""
        forms = (self._word, self._word.lower(), self._word.upper(), self._word.title())
        ending, lines = re.escape(self._separator).encode(), set()
        for word in {form.encode(self._encoding or "utf-8", "ignore").removeprefix(BOM_UTF8) for form in forms}:
            # Looking for one letter is many times faster than for a word, and most logs lack some of them.
            if word and all(block.find(letter, start) >= 0 for letter in set(word)):
                cell = re.compile(rb'%b(?<!\w%b)(?=[ "]*[%b\t\r\n])' % (re.escape(word), re.escape(word), ending))
                lines |= {block.rfind(b"\n", 0, hit.start()) + 1 for hit in cell.finditer(block, start)}
        return lines
