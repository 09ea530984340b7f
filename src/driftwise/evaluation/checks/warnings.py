"""The reasons to distrust a fit, in words that a user can act on."""

from collections.abc import Iterator

import numpy as np

from driftwise.core.arrays import Floats
from driftwise.core.units import duration_text
from driftwise.evaluation.checks.refusals import MANY_TIES
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.estimators.scores import Scores
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.passes import Log
from driftwise.logs.summary import Summary

#: Ten horizons fix the mean value to about a third of the value's spread.
_LEAST_HORIZONS = 10
#: The usual least for a regression's intervals to hold: this many steps in all, and this many to a degree of freedom.
_LEAST_STEPS, _STEPS_PER_FREEDOM = 30, 5
#: Where more than this share of a value rests on a hazard that nobody saw, its error is no longer nearly linear in it.
_UNSEEN = 0.25
#: A log is compared with itself in this many stretches, each long enough to be nearly independent.
_ERAS = 16
#: A t statistic passes these on under one clean log in 30,000: with the 14 degrees of freedom that the eras leave, and
#: with the many that the blocks do.
_ERAS_DIFFER, _BLOCKS_DIFFER = 6.0, 4.5
#: A relative error below this is not worth a warning, however significant.
_MATERIAL = 0.1
#: An era that holds this share of the slow variation has thirteen times its due.
_EXCURSION = 0.8
#: Residuals that correlate with earlier ones by the first do so materially if that is significant, and by the second
#: whatever the test says. Fitting m functions to n rows causes up to the third times √(m / n) by itself.
_SLIGHT, _PLAIN, _FROM_FITTING = 0.02, 0.3, 0.6
#: The value's correlation over a step below which order 2 errs by 5%, and higher orders do.
_COARSE_AT_ORDER_2, _COARSE = 0.45, 0.3
#: Noise puts a few values a little past the allowed range. This share, by that share of their spread, is a fault.
_OUTSIDE_SHARE, _OUTSIDE_MARGIN = 0.02, 0.05


def fit_warnings(log: TrainingLog, estimate: Estimate, values: Floats) -> Iterator[str]:
    """`values` are the fit's, at some of the logged states."""
    yield from log.warnings
    yield from _about_the_log(log.data, log.summary, estimate)
    yield from _about_the_halves(estimate.scores)
    yield from _about_excursions(estimate.scores)
    yield from _about_the_state(estimate)
    if estimate.rule.spacing.kind == "sampled" and np.ptp(log.summary.rate_range) > 0:
        yield from _about_the_steps(estimate)
    if estimate.growing < 0.5:
        yield from _about_the_range(log.summary, log.beta, values)


def _about_the_log(data: Log, summary: Summary, estimate: Estimate) -> Iterator[str]:
    spacing = estimate.rule.spacing
    horizons = estimate.rule.beta * spacing.duration
    if horizons + summary.deaths < _LEAST_HORIZONS:
        yield (
            f"The log is too short for the horizon: it covers {horizons:.2g} horizons, where {_LEAST_HORIZONS} or more "
            "are needed. The value is little more than the mean reward times the horizon, and its interval is too "
            "narrow. Record for longer, or raise the discount rate, and check its unit."
        )
    if spacing.steps < max(_STEPS_PER_FREEDOM * estimate.freedom, _LEAST_STEPS):
        yield (
            f"The log has too few rows: {spacing.steps:,} steps for {estimate.freedom:.0f} degrees of freedom. "
            "Record more, or use a smaller basis."
        )
    if spacing.gaps and data.gap is None:
        yield (
            f"The log has {spacing.gaps:,} gap(s) longer than {duration_text(spacing.gap.min(), data.time_unit)}, far "
            "too long for their state. Each was treated as a break in the recording, so the value takes no account of "
            "what happens during them. To overrule that, give gap (--gap)."
        )
    if spacing.censoring is not None and spacing.censoring.unseen > _UNSEEN:
        yield (
            f"The follow-up is too short: in some states {spacing.censoring.unseen:.0%} of the discounted weight lies "
            "past the longest wait watched, where the hazard was still rising. Lives there are overstated, perhaps "
            "by more than the interval. Give a row for each year or visit, with age as a state, or follow for longer."
        )
    if summary.has_lumps and summary.deaths > summary.terminals:
        yield (
            "In a survival table a lump is paid at its row's own time, and not at the end. For a payment at the end, "
            "add a terminal row at that time, with the lump on it."
        )
    if min(data.breaks, data.dropped) > _MATERIAL * summary.steps:
        yield (
            f"Dropped rows break the recording in {data.breaks:,} places. The value is right only if they are missing "
            "at random, and not because of what was paid or happened there."
        )
    if summary.ties > MANY_TIES * summary.steps:
        yield (
            f"In {summary.ties / summary.steps:.0%} of the steps no time passes, and each was read as a jump. "
            "If rows with tied times belong to different series, name the episode column."
        )


def _about_the_halves(scores: Scores) -> Iterator[str]:
    """Each half of the log should call for the same mean value, and the same scale for the value's shape."""
    tallies = scores.tallies
    if len(tallies) < _ERAS:
        return
    starts = np.arange(_ERAS) * len(tallies) // _ERAS
    gain, horizon = (np.add.reduceat(tallies[name], starts) for name in ("gain", "horizon"))
    first, second, error = _ratio_by_halves(gain, horizon)
    advice = "The process may drift, or differ by episode: fit the part that matters, or add the missing state."
    if abs(first - second) > _ERAS_DIFFER * error + 1e-6 * abs(first):
        yield (
            f"The halves of the log disagree: the mean value is {first:.3g} in the first "
            f"and {second:.3g} in the second. {advice}"
        )
        return
    first, second, error = _ratio_by_halves(tallies["value_residual"], tallies["value_fall"])
    varies = scores.total("value2") > 1e-12 * scores.total("windows") * (gain.sum() / horizon.sum()) ** 2
    if varies and abs(first - second) > max(_BLOCKS_DIFFER * error, _MATERIAL):
        yield (
            f"The halves of the log disagree: the first calls for {1 + first:.2f} times the fitted gradient, "
            f"and the second for {1 + second:.2f} times. {advice}"
        )


def _about_excursions(scores: Scores) -> Iterator[str]:
    tallies = scores.tallies[scores.tallies["horizon"] > 0]
    if len(tallies) < 2 * _ERAS:
        return
    rates = tallies["gain"] / tallies["horizon"]
    departures = tallies["horizon"] * (rates - np.median(rates)) ** 2
    stretches = np.convolve(departures, np.ones(len(rates) // _ERAS), "same")
    if stretches.max() > _EXCURSION * departures.sum() > 1e-12 * np.sum(tallies["horizon"] * rates**2):
        yield (
            f"A one-off excursion dominates the log: a stretch about {np.argmax(stretches) / len(rates):.0%} of the "
            "way through holds nearly all the variation in the reward, and it bends the whole fit. Cut it, or "
            "record more such events."
        )


def _ratio_by_halves(top: Floats, bottom: Floats) -> tuple[float, float, float]:
    """Σtop / Σbottom in each half, and the standard error of their difference."""
    ratios, variance = [], 0.0
    for above, below in zip(np.array_split(top, 2), np.array_split(bottom, 2), strict=True):
        total = below.sum() or np.inf
        ratios.append(above.sum() / total)
        variance += np.sum(((above - ratios[-1] * below) / total) ** 2) * len(above) / (len(above) - 1)
    return ratios[0], ratios[1], float(np.sqrt(variance))


def _about_the_state(estimate: Estimate) -> Iterator[str]:
    scores = estimate.scores
    correlation, test = scores.persistence()
    from_fitting = _FROM_FITTING * np.sqrt(estimate.space.size / (scores.total("windows") + 1))
    persistent = abs(correlation) > (
        max(_SLIGHT, from_fitting) if abs(test) > _BLOCKS_DIFFER else _PLAIN + from_fitting
    )
    cause = "The state is not Markov: it leaves something out, carries measurement noise, or mixes episodes."
    remedy = "what is missing as a state, such as a velocity, lag(x), ewma(x, half_life) or phase(period)"
    if scores.is_contradicted:
        yield (
            f"{cause} The rewards that really followed disagree with the fit, so the value and its interval may be "
            f"wrong. Leave basis or order unset to have that mended, or add {remedy}."
        )
    elif estimate.rule.memory > 1 or persistent:
        yield (
            f"{cause} The value is the mean over the logged rows with that state, and its gradient is not the effect "
            f"of changing the state. For a sharper answer, add {remedy}."
        )


def _about_the_steps(estimate: Estimate) -> Iterator[str]:
    scores, rule = estimate.scores, estimate.rule
    if scores.total("value2") <= 1e-12 * scores.total("windows") * estimate.centre**2:
        return
    kept = max(scores.correlation(), 0.0)
    higher = ", or use a higher order" if rule.order == 2 and kept > _COARSE else ""
    if estimate.step_bias > _MATERIAL or kept < (_COARSE_AT_ORDER_2 if rule.order == 2 else _COARSE):
        yield (
            "The steps are too coarse: the state changes so much between rows that the reward in between is a guess. "
            f"Record more often{higher}, or log reward amounts."
        )


def _about_the_range(summary: Summary, beta: float, values: Floats) -> Iterator[str]:
    low, high = summary.value_range(beta)
    margin = _OUTSIDE_MARGIN * np.ptp(np.quantile(values, [0.1, 0.9])) + 1e-6 * np.abs(values).mean()
    share = np.mean((values < low - margin) | (values > high + margin))
    if share > _OUTSIDE_SHARE:
        yield (
            f"At {share:.0%} of the logged states the value is outside what the rewards allow, "
            f"{low:.3g} to {high:.3g}. A one-off excursion or a drifting state can bend the whole fit: "
            "cut that stretch, or mark where it ends as terminal."
        )
