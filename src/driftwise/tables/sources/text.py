"""A text file's bytes, as UTF-8 with one kind of line break."""

import bz2
import codecs
import gzip
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
#: Where no byte is past ASCII, the start of a file says all that the rest could.
_SAMPLE_BYTES = 1 << 16
#: No share of odd characters comes near this, so that a text which decodes is never turned down as noise.
_ANY_NOISE = 10


def opened(path: Path) -> BinaryIO:
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


def as_utf8(content: bytes, encoding: str | None, path: Path) -> bytes:
    try:
        codec = encoding or _detected(content)
        text = content if codec == "utf_8" else content.decode(codec).encode()
    except (LookupError, UnicodeError):
        raise ValueError(
            f"{path} is not text in {encoding or 'a usual encoding'}; give encoding (--encoding)"
        ) from None
    # Exports that were joined each bring their byte-order mark, and those from DOS end with Ctrl-Z.
    text = (text.replace(codecs.BOM_UTF8, b"") if b"\xef" in text else text).rstrip(b"\x1a")
    return text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _detected(content: bytes) -> str:
    """A table of numbers has too few words to judge by, so any Unicode reading beats the Western one."""
    sample = content[:_SAMPLE_BYTES] if content.isascii() else content
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=_ANY_NOISE)
    return sorted(matches, key=lambda match: match.encoding == "cp1252")[0].encoding
