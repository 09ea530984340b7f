"""The lines of a summary that say what was inferred, and how to overrule it."""

from collections.abc import Iterator

import numpy as np

from driftwise.core.units import duration_text
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.logs.passes import Log
from driftwise.logs.summary import Summary


def notes(data: Log, summary: Summary, estimate: Estimate) -> Iterator[str]:
    rule, spacing, hausman = estimate.rule, estimate.rule.spacing, estimate.scores.hausman
    unused = set(range(len(data.state_names))) - set(summary.domain.informative())
    if unused:
        names = ", ".join(data.state_names[column] for column in sorted(unused))
        yield f"Left out, as constant or a combination of the other states: {names}."
    if spacing.pace and spacing.pace.triggered:
        yield "Rows come sooner or later as the path moves, and the interpolation allows for that."
    if spacing.events:
        names = " or ".join(data.state_names[column] for column in spacing.events)
        yield f"It is held up to a change in {names}, and interpolated over other steps. reward_kind overrules that."
    elif spacing.kind == "held" and data.reward_kind == "rate":
        yield 'It is taken as held because rows come when something changes. reward_kind="sampled" overrules that.'
    if summary.has_lumps and spacing.kind == "amount":
        yield "A lump is paid at its row's own instant, and so is an amount on a terminal row or over no time."
    elif summary.has_lumps and spacing.kind != "lump":
        yield "Lumps are paid as well, each at its row's own instant."
    if spacing.gaps and data.gap is not None:
        yield f"{spacing.gaps:,} step(s) longer than {duration_text(data.gap, data.time_unit)} are breaks, as given."
    if summary.deaths:
        yield f"{summary.deaths:,} episode(s) ended for good."
    survivors = summary.follow_ups - (summary.deaths - summary.terminals)
    if data.end_kind == "inferred":
        yield f"{survivors:,} episode(s) are taken to have been watched until the log's last time. end overrules that."
    elif survivors:
        yield f"{survivors:,} episode(s) were still going at the end of their observation."
    censoring, stopped = spacing.censoring, summary.lost - data.breaks
    if censoring is not None and censoring.lost is None and censoring.error is not None:
        yield "Past the longest waits that were watched, the last hazard is taken to go on."
    if censoring is not None and censoring.lost is not None and stopped > 1:
        yield (
            f"{stopped:,} recordings are taken to have stopped at some time before their next row was due, and "
            "the finished steps are weighted to make up for those. end overrules that."
        )
    if rule.proportion is not None:
        name = data.state_names[rule.proportion.column]
        yield f"{name} moves in proportion to its level, and errors are weighted to match."
    if estimate.growing > 0.5:
        yield "The state is not seen to revert, so its trend is taken to go on. Fixing basis and order overrules that."
    if rule.memory > 1:
        memory = f"{rule.memory:,.0f} rows" if np.isfinite(rule.memory) else "the whole return"
        yield f"The rewards that really followed disagree with a one-step fit, so its memory is {memory}."
    elif hausman is None or not hausman.is_suspect:
        yield "The rewards that really followed show no significant bias in the fit."
    elif not hausman.is_contradicted:
        yield "The rewards that really followed hint at a bias in the fit, which is within chance."
