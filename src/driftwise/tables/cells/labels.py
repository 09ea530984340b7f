"""Episode labels, as people write them."""

import numpy as np
import polars as pl

from driftwise.core.arrays import Floats
from driftwise.tables.cells.column import is_text


def episode_ranks(cells: pl.Series) -> Floats:
    """Each label's rank, or NaN where it is missing. Labels that are whole numbers sort as numbers."""
    if cells.null_count() == len(cells):
        return np.full(len(cells), np.nan)
    cells = cells.cast(pl.String) if is_text(cells) else cells
    stretches = cells.rle().struct.unnest()
    distinct = stretches["value"].unique().drop_nulls()
    labels = _tidied(distinct)
    if labels.dtype == pl.String:
        whole = labels.cast(pl.Int64, strict=False)
        labels = whole if (whole.null_count(), whole.n_unique()) == (labels.null_count(), labels.n_unique()) else labels
    ranks = stretches["value"].replace_strict(distinct, labels.rank("dense"), default=None, return_dtype=pl.Float64)
    return np.repeat(ranks.to_numpy(), stretches["len"].to_numpy())


def label_warnings(cells: pl.Series, name: str) -> list[str]:
    """Refuse a column without labels, and return a warning if some differ only slightly."""
    labels = _tidied(cells.unique()).drop_nulls().unique().sort()
    if labels.is_empty():
        raise ValueError(f"column {name!r} has no values: every cell is empty")
    if labels.dtype != pl.String:
        return []
    alike = labels.filter(labels.str.to_lowercase().str.strip_chars_end(".").is_duplicated()).head(4).to_list()
    return [
        f"Column {name!r} has labels that differ only in letter case or a final dot, such as {alike}. "
        "They were kept as separate episodes."
    ] * bool(alike)


def _tidied(labels: pl.Series) -> pl.Series:
    if is_text(labels):  # Only an empty cell is missing here, because "NA" and "None" are fair names for episodes.
        return labels.cast(pl.String).str.normalize("NFKC").str.strip_chars().replace("", None)
    return labels.fill_nan(None) if labels.dtype.is_float() else labels
