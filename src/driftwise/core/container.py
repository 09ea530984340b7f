"""The saved-file format: an uncompressed zip of NumPy arrays with a JSON header. It holds no pickle."""

import glob
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

FORMAT_VERSION = 2
_HEADER, _SEAL = "driftwise.json", "checksum"
#: A draft has this much of its file's name, so that with its own ending it fits in the usual limit of 255 bytes.
_DRAFT_CHARACTERS = 32


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside `path`, then move into place, so that a failure leaves the old file whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise ValueError(f"cannot write {path}: give a file name in a folder that exists")
    draft = target.with_name(f"{_draft_prefix(target)}{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Delete what a process that was killed while writing `path` left behind."""
    for draft in path.parent.glob(f"{glob.escape(_draft_prefix(path))}*.part"):
        draft.unlink()


def _draft_prefix(path: Path) -> str:
    return f".{path.name[:_DRAFT_CHARACTERS]}."


def write(path: str | os.PathLike[str], kind: str, content: dict[str, Any]) -> None:
    """Save nested dictionaries, lists, numbers, text and arrays."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store(value: np.ndarray | np.generic) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            name = f"{len(archive.namelist())}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)
            return {"$array": name}

        header = json.dumps({"version": FORMAT_VERSION, "kind": kind, "content": content}, default=store)
        archive.writestr(_HEADER, header)
        archive.writestr(_SEAL, seal(archive))


def seal(archive: zipfile.ZipFile) -> bytes:
    """A checksum of the members' own checksums. A file that was edited and zipped again no longer matches it."""
    members = sorted((member.filename, member.CRC) for member in archive.infolist() if member.filename != _SEAL)
    return b"%08x" % zlib.crc32(json.dumps(members).encode())


def read(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The kind and content of a saved file."""
    if not Path(path).expanduser().is_file():
        raise ValueError(f"there is no file {path}")
    with reporting_damage(path), zipfile.ZipFile(Path(path).expanduser()) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("it is compressed")
        unread = set(archive.namelist())

        def restore(entry: dict[str, Any]) -> Any:
            if "$array" not in entry:
                return entry
            unread.remove(entry["$array"])
            with archive.open(entry["$array"]) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # A member's checksum is tested when its end is reached.
            return array

        text = archive.read(_HEADER)
        version = json.loads(text)["version"]
        if version <= FORMAT_VERSION:
            if archive.read(_SEAL) != seal(archive):
                raise ValueError("it was changed after it was saved")
            header = json.loads(text, object_hook=restore)
            return header["kind"], header["content"]
    raise ValueError(
        f"{path} has format version {version}, from a newer driftwise; this one reads up to {FORMAT_VERSION}. "
        "Upgrade driftwise"
    )


@contextmanager
def reporting_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn any failure to make sense of a file into one error that names it."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{path} is damaged, or was not saved by driftwise ({error})") from error
