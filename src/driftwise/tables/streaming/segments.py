"""How the segments of all the partitions follow one another."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
import polars as pl

from driftwise.core.arrays import Array
from driftwise.logs.follow_up import inferred_end
from driftwise.logs.ordering import episode_numbers, outer_rows, unlabelled_episodes
from driftwise.tables.cells.labels import episode_ranks, label_warnings
from driftwise.tables.request import Request
from driftwise.tables.streaming.partitions import NotStreamableError, Partition
from driftwise.tables.streaming.summaries import TimeSummary
from driftwise.tables.times.clock import Clock
from driftwise.tables.times.hours import undated
from driftwise.tables.times.stamps import kind_of, refuse_date_numbers


class Segments:
    """Segments are numbered partition by partition. `order` sorts them by episode and time, and arrays follow it."""

    def __init__(self, partitions: Sequence[Partition], summaries: Sequence[TimeSummary], request: Request) -> None:
        self.partitions, self.copies = partitions, [summary.copies for summary in summaries]
        self.clock, table = _joined(partitions, summaries, request)
        self.warnings = [] if request.episode is None else label_warnings(table["label"], request.episode)
        labelled = request.episode is not None
        episodes: Array = np.nan_to_num(episode_ranks(table["label"])) if labelled else np.zeros(len(table))
        indexed = table["first"].is_not_null().to_numpy() & (not labelled or episodes > 0)
        # A segment without any time stays after the one that it follows in the files.
        near = pl.col("last").forward_fill().over("episode").fill_null(pl.col("first").min())
        table = table.with_columns(episode=episodes).with_columns(pl.col("first", "last").fill_null(near))
        first, last = (self.clock.times(table[name], request.time_unit) for name in ("first", "last"))
        if not labelled and (starts := unlabelled_episodes(first, last, table["ends"].to_numpy())) is not None:
            episodes = episode_numbers(starts, len(table))
        self.order = np.lexsort((last, first, episodes))
        table, first, last = table[self.order], first[self.order], last[self.order]

        #: The number of each partition's first segment, and then the total; and the partition of each segment.
        self.bounds = np.cumsum([0, *(len(summary.segments) for summary in summaries)])
        self.homes = self.bounds.searchsorted(self.order, "right") - 1
        #: Whether a segment is of the same episode as the one before; and also starts at the instant that one stops.
        self.continues = np.append(False, np.diff(episodes[self.order]) == 0)
        self.touches = self.continues & np.append(False, first[1:] == last[:-1])
        self._refuse_disorder(table, first, last)

        starts = np.flatnonzero(~self.continues)
        timed, firsts, lasts = outer_rows(starts, len(table), indexed[self.order])
        self.inferred_end = inferred_end(first[firsts], last[lasts]) if request.infers_end else None
        final = np.full(len(starts), -1)
        final[timed] = lasts
        final = final[episode_numbers(starts, len(table))]
        #: Whether its episode has later rows.
        self.unfinished = np.arange(len(table)) < final
        dying, living = table["dying"].to_numpy(), table["living"].to_numpy()
        lives = np.cumsum(living)
        tied = np.flatnonzero(dying & self.unfinished & (last == last[final]) & (living | (lives[final] > lives)))
        #: Two files, if a terminal row in one is tied with a live row of the other at the end of their episode.
        self.tied_death = [partitions[i].path for i in self.homes[np.append(tied[:1], final[tied[:1]])]]

    def waves(self, looks_back: bool) -> Iterator[list[int]]:
        """Groups of partitions that can be read at once. Where formulas look back, each waits for those before it."""
        sorter = TopologicalSorter(dict.fromkeys(range(len(self.partitions)), ()))
        if looks_back:
            links = np.column_stack([self.homes[1:], self.homes[:-1]])[self.continues[1:]]
            for later, earlier in np.unique(links, axis=0).tolist():
                sorter.add(later, earlier)
        try:
            sorter.prepare()
        except CycleError as error:
            one, other = (self.partitions[i].path for i in error.args[1][:2])
            raise NotStreamableError(
                f"formulas that look back need the files in one order, but some episodes pass from {one} to {other}, "
                "and others the other way. Split the files by time or by episode"
            ) from None
        while sorter.is_active():
            wave = sorted(sorter.get_ready())
            yield wave
            sorter.done(*wave)

    def _refuse_disorder(self, table: pl.DataFrame, first: Array, last: Array) -> None:
        """Refuse segments of one episode that cannot just be set one after another."""
        moved = (np.diff(self.order)[self.continues[1:]] < 0).any()
        if self.continues.any() and undated(table["first"]) and (moved or not undated(table["last"])):
            raise NotStreamableError(
                "the times of day seem to pass midnight, in a log of several partitions. Add the dates to them"
            )
        for at in np.flatnonzero(self.continues[1:] & (first[1:] < last[:-1]))[:1].tolist():
            one, other = (self.partitions[i].path for i in self.homes[at : at + 2])
            where = f"{one} has rows out of order" if one == other else f"{one} and {other} cover the same times"
            episode = f" in episode {table['label'][at]!r}" if "label" in table else ""
            raise NotStreamableError(
                f"{where}{episode}, from {table['first'][at + 1]} on. If these are separate recordings, "
                "give them their own labels in an episode column (--episode). If not, sort the rows by time and remove "
                "any that two exports share"
            )


def _joined(
    partitions: Sequence[Partition], summaries: Sequence[TimeSummary], request: Request
) -> tuple[Clock, pl.DataFrame]:
    """The log's clock, and one table of all the segments."""
    kinds = [kind_of(summary.clock.earliest.dtype) for summary in summaries]
    for partition, kind in zip(partitions, kinds, strict=True):
        if kind != kinds[0]:
            raise ValueError(
                f"column {request.time!r} holds {kinds[0]} in {partitions[0].path}, but {kind} in {partition.path}"
            )
    table = pl.concat([summary.segments for summary in summaries], how="vertical_relaxed")
    refuse_date_numbers(request, pl.concat([table["first"], table["last"]]))
    return Clock.shared([summary.clock for summary in summaries]), table
