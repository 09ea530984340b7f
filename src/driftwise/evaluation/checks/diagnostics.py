"""What a fit did, and why it may deserve doubt, in words that a user can act on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.core.units import duration_text
from driftwise.evaluation.checks.notes import notes
from driftwise.evaluation.checks.refusals import MANY_TIES
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.estimators.scores import Scores
from driftwise.evaluation.training_log import TrainingLog
from driftwise.logs.passes import Log
from driftwise.logs.summary import GAP_RATIO, Summary
from driftwise.report import result

_LEAST_HORIZONS = 10
_ERAS = 16


@dataclass(frozen=True)
class Diagnostics(result.Summary):
    """Facts about a log and its fit. `warnings` is empty when nothing calls for doubt."""

    #: Rows kept, and rows dropped for a missing value.
    rows: int
    dropped: int
    gaps: int
    #: Recorded time without the gaps, and 1 / discount_rate, both in `time_unit`.
    duration: float
    horizon: float
    time_unit: str | None
    reward_kind: str
    order: int
    functions: int
    #: How many functions' worth of freedom the smoothing leaves.
    degrees_of_freedom: float
    #: Mou's Tr(H₁⁻¹H₀), on standardised states. The squared H¹ error grows as this over the duration.
    effective_dimension: float
    warnings: tuple[str, ...]
    #: What the reward does between rows: "sampled", "held" or "amount"; or "lump" where there are only lumps.
    between_rows: str
    #: The estimator's memory in rows: 1 if the states passed as Markov, and None if it regressed on realised returns.
    memory: float | None
    #: What was inferred about the time between rows and after them, and what the witness found.
    notes: tuple[str, ...]

    @classmethod
    def unpack(cls, content: dict[str, Any]) -> "Diagnostics":
        """From a saved file. Format 1 interpolated every rate, and looked back a fixed number of rows."""
        if "noise_lag" in content:
            content = dict(content, between_rows=content["reward_kind"].replace("rate", "sampled"), notes=())
            content["memory"] = 1.0 + content.pop("noise_lag")
        texts: dict[str, Any] = {name: tuple(content[name]) for name in ("warnings", "notes")}
        return cls(**content | texts)

    def facts(self) -> list[str]:
        """The summary, a line per topic."""
        per = f"per {self.time_unit or 'unit of time'}"
        reward = {
            "sampled": f"a rate {per}, sampled at the rows and interpolated between them",
            "held": f"a rate {per}, held from each row to the next",
            "amount": "the amount earned until the next row",
            "lump": "paid in lumps, at the rows",
        }[self.between_rows]
        return [
            f"{self.rows:,} rows kept and {self.dropped:,} dropped, "
            f"covering {duration_text(self.duration, self.time_unit)}.",
            f"The reward is {reward}.",
            f"The discount rate is {1 / self.horizon:.4g} {per}, "
            f"a horizon of {duration_text(self.horizon, self.time_unit)}.",
            *self.notes,
            f"Order {self.order}, {self.functions:,} functions, {self.degrees_of_freedom:.1f} degrees of freedom, "
            f"effective dimension {self.effective_dimension:.1f}.",
        ]


def diagnose(log: TrainingLog, estimate: Estimate, function: EstimatedFunction) -> Diagnostics:
    """Collect the facts, and run every check."""
    data, summary, rule, spacing = log.data, log.summary, estimate.rule, estimate.rule.spacing
    sample = summary.thinned(2 * function.space.size)
    warnings = (
        *log.warnings,
        *_about_the_log(data, summary, estimate),
        *_about_the_halves(estimate.scores),
        *_about_excursions(estimate.scores),
        *_about_the_state(estimate),
        *(_about_the_steps(estimate) if spacing.kind == "sampled" and np.ptp(summary.rate_range) > 0 else ()),
        *(_about_the_range(summary, rule.beta, function.value(sample)) if estimate.growing < 0.5 else ()),
    )
    return Diagnostics(
        rows=len(data),
        dropped=data.dropped,
        gaps=spacing.gaps,
        duration=spacing.duration,
        horizon=1 / rule.beta,
        time_unit=data.time_unit,
        reward_kind=data.reward_kind,
        order=rule.order,
        functions=function.space.size,
        degrees_of_freedom=float(estimate.freedom),
        effective_dimension=effective_dimension(function.space, sample, summary.domain.spread),
        warnings=warnings,
        between_rows=spacing.kind,
        memory=rule.memory if np.isfinite(rule.memory) else None,
        notes=tuple(notes(data, summary, estimate)),
    )


def effective_dimension(space: Space, states: Floats, spread: Floats) -> float:
    """Tr(H₁⁻¹H₀), with H₀ = Σψψᵀ and H₁ = H₀ + Σ∇ψ∇ψᵀ over `states`, measured in units of `spread`."""
    plain, slopes = np.zeros((2, space.size, space.size))
    for first in range(0, len(states), space.batch_rows):
        batch = states[first : first + space.batch_rows]
        rows, ones = slice(0, len(batch)), np.ones(len(batch))
        space.design(batch).add_gram(plain, rows, ones)
        for column, design in space.slopes(batch):
            design.add_gram(slopes, rows, ones * spread[column] ** 2)
    slopes += plain
    size = np.einsum("ii->i", slopes)
    size += 1e-9 * size + (size == 0)
    inverse = np.triu(lapack.dpotri(lapack.dpotrf(slopes)[0])[0])
    return float(2 * np.vdot(inverse, plain) - np.diag(inverse) @ np.diag(plain))


def _about_the_log(data: Log, summary: Summary, estimate: Estimate) -> Iterator[str]:
    spacing = estimate.rule.spacing
    horizons = estimate.rule.beta * spacing.duration
    if horizons + summary.deaths < _LEAST_HORIZONS:
        yield (
            f"The log is too short for the horizon: it covers {horizons:.2g} horizons, where {_LEAST_HORIZONS} or more "
            "are needed. The value is little more than the mean reward times the horizon, and its interval is too "
            "narrow. Record for longer, or raise the discount rate, and check its unit."
        )
    if spacing.steps < max(5 * estimate.freedom, 30):
        yield (
            f"The log has too few rows: {spacing.steps:,} steps for {estimate.freedom:.0f} degrees of freedom. "
            "Record more, or use a smaller basis."
        )
    if spacing.gaps and data.gap is None:
        yield (
            f"The log has {spacing.gaps:,} gap(s) longer than {duration_text(spacing.gap.min(), data.time_unit)}, over "
            f"{GAP_RATIO} times the usual step for their state. Each was treated as a break in the recording, so the "
            "value takes no account of what happens during them. To overrule that, give gap (--gap)."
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
    advice = "The process may have changed or may still be drifting: fit the recent part, or add the missing state."
    if abs(first - second) > 6 * error + 1e-6 * abs(first):
        yield (
            f"The halves of the log disagree: the mean value is {first:.3g} in the first "
            f"and {second:.3g} in the second. {advice}"
        )
        return
    first, second, error = _ratio_by_halves(tallies["value_residual"], tallies["value_fall"])
    varies = scores.total("value2") > 1e-12 * scores.total("windows") * (gain.sum() / horizon.sum()) ** 2
    if varies and abs(first - second) > max(4.5 * error, 0.1):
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
    if stretches.max() > 0.8 * departures.sum() > 1e-12 * np.sum(tallies["horizon"] * rates**2):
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
    from_fitting = 0.6 * np.sqrt(estimate.space.size / (scores.total("windows") + 1))
    persistent = abs(correlation) > (max(0.02, from_fitting) if abs(test) > 4.5 else 0.3 + from_fitting)
    cause = "The state is not Markov: it leaves something out, or carries measurement noise."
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
    higher = ", or use a higher order" if rule.order == 2 and kept > 0.3 else ""
    if estimate.step_bias > 0.1 or kept < (0.45 if rule.order == 2 else 0.3):
        yield (
            "The steps are too coarse: the state changes so much between rows that the reward in between is a guess. "
            f"Record more often{higher}, or log reward amounts."
        )


def _about_the_range(summary: Summary, beta: float, values: Floats) -> Iterator[str]:
    low, high = summary.value_range(beta)
    margin = 0.05 * np.ptp(np.quantile(values, [0.1, 0.9])) + 1e-6 * np.abs(values).mean()
    share = np.mean((values < low - margin) | (values > high + margin))
    if share > 0.02:
        yield (
            f"At {share:.0%} of the logged states the value is outside what the rewards allow, "
            f"{low:.3g} to {high:.3g}. A one-off excursion or a drifting state can bend the whole fit: "
            "cut that stretch, or mark where it ends as terminal."
        )
