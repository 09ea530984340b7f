"""The first reading of the files, which finds where each partition's rows fall in the log and what surrounds them."""

from functools import partial
from pathlib import Path

import numpy as np

from driftwise.logs.follow_up import Flag
from driftwise.logs.records import require_rows
from driftwise.logs.repeats import repeat_warning
from driftwise.tables.columns import spelling_warnings
from driftwise.tables.formulas.formula import SPANNING_ROWS
from driftwise.tables.request import Request
from driftwise.tables.sources.truncation import truncation_warnings
from driftwise.tables.streaming import partitions
from driftwise.tables.streaming.boundaries import Boundaries
from driftwise.tables.streaming.overlaps import repeats_across
from driftwise.tables.streaming.partitions import NotStreamableError
from driftwise.tables.streaming.reader import Reader
from driftwise.tables.streaming.runner import Runner
from driftwise.tables.streaming.segments import Segments
from driftwise.tables.streaming.spill import Spill
from driftwise.tables.streaming.summaries import TimeSummary, summarise_rows, summarise_times, with_times


class Index:
    """Partitions are read once. Those with very many segments, or whose rows depend on others, are read again."""

    def __init__(self, paths: list[Path], request: Request, runner: Runner) -> None:
        cut = partial(partitions.cut, request, (partitions.PARTITION_ROWS, partitions.PARTITION_BYTES))
        found = [partition for some in runner.each("opening the files", cut, paths) for partition in some]
        self.warnings = [*dict.fromkeys(text for one in found if one.layout for text in one.layout.warnings)]
        self.warnings += truncation_warnings([one.tail for one in found if one.tail])
        formulas = found[0].formulas(request) if found else None
        waiting, early, full, summaries = Spill(), dict[int, int](), found[:0], list[TimeSummary]()
        results = runner.each("ordering the files", partial(summarise_times, formulas), found) if formulas else []
        for partition, summary in zip(found, results, strict=True):
            if summary:
                early |= {len(full): waiting.put(summary.early)} if summary.early else {}
                full.append(partition)
                summaries.append(summary._replace(early=None))
        if not formulas or not full:
            raise ValueError("the files have no rows of data")
        segments = Segments(full, summaries, request)
        self.reader = reader = Reader(formulas, segments.clock)
        inputs = [summary.first_inputs for summary in summaries if summary.first_inputs is not None]

        def gathered(meaning: Flag) -> Boundaries:
            boundaries = Boundaries(segments, np.concatenate(inputs) if inputs else None, meaning)
            for i, key in early.items():
                boundaries.enter(i, with_times(reader, *waiting.get(key)))
            for wave in segments.waves(bool(formulas.calls & (SPANNING_ROWS - {"last"}))):
                late = [i for i in wave if i not in early]
                counted = runner.each("counting rows", partial(summarise_rows, reader), late, boundaries.needs)
                for i, rows in zip(late, counted, strict=True):
                    boundaries.enter(i, rows)
            return boundaries

        # Only all the rows together show a survival table, which must then be read again as one.
        boundaries = gathered(Flag.TERMINAL)
        if (meaning := boundaries.meaning_found()) is not Flag.TERMINAL:
            boundaries = gathered(meaning)
        elif segments.tied_death:
            one, other = segments.tied_death
            raise NotStreamableError(
                f"a terminal row in {one} has the same time as later rows of its episode in {other}, which must be "
                "sorted with it. Put the terminal row last, and in one file with them"
            )
        self.warnings += segments.warnings + spelling_warnings([summary.texts_found for summary in summaries])
        repeats = boundaries.repeats + repeats_across(segments, reader, meaning, runner)
        for i, row, _ in sorted(repeats)[:1]:
            self.warnings.append(
                repeat_warning(sum(count for *_, count in repeats), full[i].cells(formulas).place(row))
            )
        #: Each partition's `Task`, and its key there.
        self.spill = Spill()
        self.keys = [self.spill.put(task) for task in boundaries.tasks()]
        self.rows, self.dropped = int(boundaries.counts["rows"].sum()), boundaries.dropped
        self.runs = int(boundaries.counts["runs"].sum() - boundaries.joins().sum())
        self.breaks = self.runs - len(np.unique(np.cumsum(~segments.continues)[boundaries.counts["rows"] > 0]))
        self.first_live = boundaries.live and boundaries.live[1]
        self.end_kind = "given" if request.end is not None else None if segments.inferred_end is None else "inferred"
        require_rows(self.rows, self.dropped)
