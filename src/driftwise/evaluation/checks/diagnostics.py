"""`Diagnostics`: what a fit did, and what its checks found."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.space import Space
from driftwise.core.arrays import Floats
from driftwise.core.units import duration_text
from driftwise.evaluation.checks.notes import notes
from driftwise.evaluation.checks.warnings import fit_warnings
from driftwise.evaluation.estimators.estimate import Estimate
from driftwise.evaluation.training_log import TrainingLog
from driftwise.report import result


@dataclass(frozen=True)
class Diagnostics(result.Summary):
    """Facts about a log and its fit. `warnings` is empty when no check found anything."""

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
        warnings=tuple(fit_warnings(log, estimate, function.value(sample))),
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
