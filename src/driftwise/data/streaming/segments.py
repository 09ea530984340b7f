"""How the segments of all the pieces follow one another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from driftwise.data.clock import Clock
from driftwise.data.labels import episode_ranks, label_doubts
from driftwise.data.request import Request
from driftwise.data.rows import clock_doubts
from driftwise.data.streaming.pieces import NotStreamableError, Piece
from driftwise.data.streaming.survey import Outline
from driftwise.maths.arrays import Flags, Ints


@dataclass(frozen=True)
class Segments:
    """Segments are numbered piece by piece. `order` lists them by episode and time."""

    clock: Clock
    #: The number of each piece's first segment, and then the total.
    bounds: Ints
    order: Ints
    #: Whether each segment, in `order`, is of the same episode as the one before it.
    continues: Flags
    doubts: list[str]

    def piece_of(self, segments: Ints) -> Ints:
        return self.bounds.searchsorted(segments, "right") - 1


def order_segments(pieces: Sequence[Piece], outlines: Sequence[Outline | None], request: Request) -> Segments:
    full = [(piece, outline) for piece, outline in zip(pieces, outlines, strict=True) if outline is not None]
    if not full:
        raise ValueError("the files have no rows of data")
    _refuse_other_types([piece for piece, _ in full], [outline.segments for _, outline in full], request)
    clock = Clock.shared([outline.clock for _, outline in full])
    table = pl.concat([outline.segments for _, outline in full], how="vertical_relaxed")
    bounds = np.cumsum([0, *(0 if outline is None else len(outline.segments) for outline in outlines)])
    doubts = clock_doubts(request, table["first"])
    if request.episode is not None:
        doubts += label_doubts(table["label"], request.episode)
    ranks = np.zeros(len(table)) if request.episode is None else np.nan_to_num(episode_ranks(table["label"]))
    # A segment without any time stays after the one that it follows in the files.
    near = pl.col("last").forward_fill().over("rank").fill_null(pl.col("first").min())
    table = table.with_columns(rank=ranks).with_columns(pl.col("first", "last").fill_null(near))
    first, last = (clock.times(table[name], request.time_unit) for name in ("first", "last"))
    if request.episode is None and request.terminal is not None:
        ranks = _restarts(first, last, table["ends"].to_numpy())
    order = np.lexsort((last, first, ranks))
    segments = Segments(clock, bounds, order, np.append(False, np.diff(ranks[order]) == 0), doubts)
    for at in np.flatnonzero(segments.continues[1:] & (first[order[1:]] < last[order[:-1]]))[:1]:
        one, other = (pieces[i].path for i in segments.piece_of(order[at : at + 2]))
        where = f"{one} has rows out of order" if one == other else f"{one} and {other} cover the same times"
        episode = "" if request.episode is None else f" in episode {table['label'][int(order[at])]!r}"
        raise NotStreamableError(
            f"{where}{episode}, from {table['first'][int(order[at + 1])]} on. If these are separate recordings, "
            "give them their own labels in an episode column (--episode). If not, sort the rows by time"
        )
    return segments


def _restarts(first: np.ndarray, last: np.ndarray, ends: Flags) -> np.ndarray:
    """Episode numbers where there are no labels, by the rule that holds between rows."""
    back = first[1:] < last[:-1]
    return np.append(0, np.cumsum(back)) if ends[:-1][back].all() else np.zeros(len(first))


def _refuse_other_types(pieces: list[Piece], tables: list[pl.DataFrame], request: Request) -> None:
    def kind(table: pl.DataFrame) -> str:
        dtype = table["first"].dtype
        zone = f" in the zone {dtype.time_zone}" if isinstance(dtype, pl.Datetime) and dtype.time_zone else ""
        return "durations" if dtype == pl.Duration else f"dates{zone}" if dtype.is_temporal() else "plain numbers"

    for piece, table in zip(pieces, tables, strict=True):
        if kind(table) != kind(tables[0]):
            raise ValueError(
                f"column {request.time!r} holds {kind(tables[0])} in {pieces[0].path}, "
                f"but {kind(table)} in {piece.path}"
            )
