"""How the segments of all the pieces follow one another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from driftwise.core.arrays import Flags, Ints
from driftwise.logs.follow_up import inferred_end, outer_rows
from driftwise.tables.clock import Clock
from driftwise.tables.hours import undated
from driftwise.tables.labels import episode_ranks, label_doubts
from driftwise.tables.request import Request
from driftwise.tables.stamps import kind_of, refuse_date_numbers
from driftwise.tables.streaming.pieces import NotStreamableError, Piece
from driftwise.tables.streaming.survey import Outline


@dataclass(frozen=True)
class Segments:
    """Segments are numbered piece by piece. `order` lists them by episode and time."""

    clock: Clock
    #: The number of each piece's first segment, and then the total.
    bounds: Ints
    order: Ints
    #: Whether each segment, in `order`, is of the same episode as the one before it.
    continues: Flags
    #: Whether it also starts at the instant at which that one stops; and whether its episode has later rows.
    touches: Flags
    unfinished: Flags
    inferred_end: float | None
    #: Two pieces, if a terminal row in one is tied with a live row of the other at the end of their episode.
    tied_death: Ints | None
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
    refuse_date_numbers(request, pl.concat([table["first"], table["last"]]))
    doubts = [] if request.episode is None else label_doubts(table["label"], request.episode)
    ranks = np.zeros(len(table)) if request.episode is None else np.nan_to_num(episode_ranks(table["label"]))
    timed = table["first"].is_not_null().to_numpy() & (request.episode is None or ranks > 0)
    # A segment without any time stays after the one that it follows in the files.
    near = pl.col("last").forward_fill().over("rank").fill_null(pl.col("first").min())
    table = table.with_columns(rank=ranks).with_columns(pl.col("first", "last").fill_null(near))
    first, last = (clock.times(table[name], request.time_unit) for name in ("first", "last"))
    if request.episode is None and request.terminal is not None:
        ranks = _restarts(first, last, table["ends"].to_numpy())
    order = np.lexsort((last, first, ranks))
    continues = np.append(False, np.diff(ranks[order]) == 0)
    if (
        continues.any()
        and undated(table["first"])
        and (not undated(table["last"]) or (np.diff(order)[continues[1:]] < 0).any())
    ):
        raise NotStreamableError(
            "the times of day seem to pass midnight, in a log of several pieces. Add the dates to them"
        )
    episodes, firsts, lasts = outer_rows(np.flatnonzero(~continues), len(order), timed[order])
    final = np.full(np.count_nonzero(~continues), -1)
    final[episodes] = lasts
    final = final[np.cumsum(~continues) - 1]
    unfinished = np.arange(len(order)) < final
    touches = continues & np.append(False, first[order[1:]] == last[order[:-1]])
    end = inferred_end(first[order[firsts]], last[order[lasts]]) if request.infers_end else None
    dying, living = (table[name].to_numpy()[order] for name in ("dying", "living"))
    lives = np.cumsum(living)
    tied = np.flatnonzero(dying & unfinished & (last[order] == last[order[final]]) & (living | (lives[final] > lives)))
    pair = bounds.searchsorted(order[[tied[0], final[tied[0]]]], "right") - 1 if len(tied) else None
    segments = Segments(clock, bounds, order, continues, touches, unfinished, end, pair, doubts)
    for at in np.flatnonzero(segments.continues[1:] & (first[order[1:]] < last[order[:-1]]))[:1]:
        one, other = (pieces[i].path for i in segments.piece_of(order[at : at + 2]))
        where = f"{one} has rows out of order" if one == other else f"{one} and {other} cover the same times"
        episode = "" if request.episode is None else f" in episode {table['label'][int(order[at])]!r}"
        raise NotStreamableError(
            f"{where}{episode}, from {table['first'][int(order[at + 1])]} on. If these are separate recordings, "
            "give them their own labels in an episode column (--episode). If not, sort the rows by time and remove "
            "any that two exports share"
        )
    return segments


def _restarts(first: np.ndarray, last: np.ndarray, ends: Flags) -> np.ndarray:
    """Episode numbers where there are no labels, by the rule that holds between rows."""
    back = first[1:] < last[:-1]
    return np.append(0, np.cumsum(back)) if ends[:-1][back].all() else np.zeros(len(first))


def _refuse_other_types(pieces: list[Piece], tables: list[pl.DataFrame], request: Request) -> None:
    kinds = [kind_of(table["first"].dtype) for table in tables]
    for piece, kind in zip(pieces, kinds, strict=True):
        if kind != kinds[0]:
            raise ValueError(
                f"column {request.time!r} holds {kinds[0]} in {pieces[0].path}, but {kind} in {piece.path}"
            )
