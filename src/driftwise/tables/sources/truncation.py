"""Telling a text that was cut short from one that merely lacks a final line break."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from driftwise.core.arguments import QUOTED
from driftwise.tables.sources.headers import used_positions
from driftwise.tables.sources.layout import Layout, split

#: Enough of a file's end for several hundred rows.
TAIL_SIZE = 1 << 16
#: A writer that drops trailing zeros gives this many numbers the same decimals less than one time in a hundred.
_FIXED_ROWS = 50
#: A float that is written so as to lose nothing nearly always has more digits than this.
_FLOAT_DIGITS = 15
#: Some writers leave out empty fields, so the last row lacks one only if it has fewer than each of this many above.
_NEAR_ROWS = 8
#: A number that was not cut is taken for short at most one time in this many.
_SHORTEST_OF = 10
_NUMBER = re.compile(r"\W*(?P<whole>\d+)(?:[.,](?P<decimals>\d*(?:[eE][+-]?\d*)?))?")


class Sign(Enum):
    #: A line break ends the text.
    CLOSED = auto()
    #: The last cell is not a number in use, or has all the decimals that its column always has.
    WHOLE = auto()
    #: It is as long as others in a column whose numbers vary in length.
    UNKNOWN = auto()
    #: It is shorter than nine in ten of them.
    SHORT = auto()
    #: It lacks decimals that its column always has.
    CUT = auto()


class Tail(NamedTuple):
    path: Path
    sign: Sign
    last: str


def tail_of(tail: bytes, layout: Layout, wanted: Sequence[str], path: Path) -> Tail:
    """What the last bytes of a text show. A last row that lacks whole fields is refused at once."""
    *earlier, last = tail[-TAIL_SIZE:].decode(errors="ignore").split("\n")
    if not last:
        return Tail(path, Sign.CLOSED, last)
    cells, rows = split(last, layout.separator), [split(line, layout.separator) for line in earlier[1:]]
    if re.match(r"\W*\d", last) and len(cells) < min([len(layout.header), *map(len, rows[-_NEAR_ROWS:])]):
        raise ValueError(
            f"{path} seems cut short: it stops within a row, at {last[:QUOTED]!r}. Mend or remove that row"
        )
    column = len(cells) - 1
    above = [one for row in rows if len(row) > column >= 0 and (one := _NUMBER.fullmatch(row[column].rstrip()))]
    number = above and last[-1] not in '" \t' and _NUMBER.fullmatch(cells[-1])
    if not number or column not in used_positions(layout.header, wanted):
        return Tail(path, Sign.WHOLE, last)
    part = "decimals" if 2 * sum(bool(one["decimals"]) for one in above) > len(above) else "whole"
    length, lengths = len(number[part] or ""), sorted(len(one[part] or "") for one in above)
    if part == "decimals" and lengths[0] == lengths[-1] and len(lengths) >= _FIXED_ROWS:
        return Tail(path, Sign.CUT if length < lengths[0] else Sign.WHOLE, last)
    digits = sorted(map(_digits, above))
    if digits[len(digits) // 2] > _FLOAT_DIGITS:  # Floats in full vary less in their digits than in their decimals.
        length, lengths = _digits(number), digits
    return Tail(path, Sign.SHORT if length < lengths[len(lengths) // _SHORTEST_OF] else Sign.UNKNOWN, last)


def _digits(number: re.Match[str]) -> int:
    return len((number["whole"] + (number["decimals"] or "")).lstrip("0"))


def truncation_warnings(tails: Sequence[Tail]) -> list[str]:
    """Refuse a text that was cut within its last number, and return a warning for each that may have been.

    If other files end with a line break, their writer closes its lines, and a weaker sign is enough.
    """
    closed = any(tail.sign is Sign.CLOSED for tail in tails)
    refused, suspected = ({Sign.CUT, Sign.SHORT}, Sign.UNKNOWN) if closed else ({Sign.CUT}, Sign.SHORT)
    for path, sign, last in tails:
        if sign in refused:
            raise ValueError(
                f"{path} seems cut short: it has no final line break, and the last number of {last[-QUOTED:]!r} is "
                "shorter than those above it. Restore the file, or add the line break if that row is whole"
            )
    return [
        f"{path} ends at {last[-QUOTED:]!r} with no line break. Check that it was not cut short within that number."
        for path, sign, last in tails
        if sign is suspected
    ]
