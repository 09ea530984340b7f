"""The files that a path or a glob names, and the columns that their key=value folders add."""

import glob
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from driftwise.core.arguments import matching_columns
from driftwise.tables.sources.table import Table
from driftwise.tables.sources.text import OPENERS

PARQUET = (".parquet", ".pq", ".parq")

_TEXTS = (".csv", ".tsv", ".txt")
#: What Spark and Dask write beside the files of a table.
_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata")
_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"


def find_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file, the files of a partitioned table, or what matches a pattern, in the order of their names."""
    name = os.path.expanduser(source)
    matches = map(Path, [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True)))
    paths = [
        file
        for path in matches
        if path.name not in _MARKERS
        for file in (_table_files(path) if path.is_dir() else [path])
    ]
    if not paths:
        raise ValueError(f"there is no file {name}")
    return list(dict.fromkeys(paths))


def _table_files(folder: Path) -> list[Path]:
    """Parquet files or, failing those, texts in key=value folders. Any other text may be a note or an output."""
    if (folder / "_delta_log").exists():
        raise ValueError(f"{folder} is a Delta table, which keeps rows that were deleted; pass polars.scan_delta of it")
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and all(part[0] not in "._" or "=" in part for part in path.relative_to(folder).parts)
    ]
    files = [path for path in found if path.suffix.lower() in PARQUET] or [
        path for path in found if "=" in path.absolute().parent.name and _inner_suffix(path) in _TEXTS
    ]
    if not files:
        raise ValueError(
            f"{folder} is a folder with no Parquet files or key=value folders; "
            f"give a file, or a pattern such as '{folder / '*.csv'}'"
        )
    return files


def _inner_suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def folder_keys(path: Path, header: Sequence[str]) -> dict[str, str | None]:
    """The keys of the folders that hold a file, other than those that it has as columns of its own."""
    pairs = [folder.partition("=") for folder in Path(os.path.abspath(path)).parent.parts]
    keys = {unquote(key): None if value == _MISSING_KEY else unquote(value) for key, sign, value in pairs if sign}
    return {key: value for key, value in keys.items() if key and not matching_columns(key, header)}


def with_folder_keys(table: Table, path: Path) -> Table:
    """The table of a file, with a column for each of its `folder_keys` after its own."""
    keys, width = folder_keys(path, table.header), len(table.header)

    def load(columns: Sequence[int], reals: Collection[int], time: int | None) -> list[pl.Series]:
        own = [column for column in columns if column < width] or [0]
        cells = dict(zip(own, table.load(own, reals, time), strict=True))
        # A blank line stays blank, and is not taken for a row with missing values.
        filled = pl.any_horizontal(column.is_not_null() for column in cells.values())
        for column, value in enumerate(keys.values(), width):
            if column in columns:
                cells[column] = pl.select(pl.when(filled).then(pl.lit(value, pl.String))).to_series()
        return [cells[column] for column in columns]

    return table._replace(header=[*table.header, *keys], load=load) if keys else table
