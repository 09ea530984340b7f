"""Pass 3: the residuals of a fit, added up per block of the log. They give the intervals and the diagnostics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from driftwise.bases.layout import Layout
from driftwise.data.chunks import Chunk
from driftwise.data.passes import Log, stride_for, sweep
from driftwise.evaluation.windows import Rule, cut_windows, has_past
from driftwise.maths.arrays import Array, Flags, Floats, Ints
from driftwise.maths.compiled import kernel

#: The residual δ is tested against the change in value over each of these numbers of earlier rows,
#: and then against earlier residuals. If the state is Markov and exact, none of them can predict it.
PROBE_ROWS = (1, 4, 16)
_PROBES = len(PROBE_ROWS) + 1
_SUMS = ("windows", "horizon", "gain", "residual2", "value2", "value_residual", "value_fall")
#: The sums kept per block, with V measured from its mean: Σ1, Σ(1 − discount), Σgain, Σδ², ΣV², ΣVδ and
#: ΣV(V − discount·V′); for each probe p, Σδp and Σp²; and Σδδ′ over pairs of windows that touch.
TALLIES = np.dtype(
    [*[(name, float) for name in _SUMS], ("probes", float, _PROBES), ("probes2", float, _PROBES), ("overlap", float)]
)
_FIRST_PROBE = len(_SUMS)


@dataclass(frozen=True)
class NoiseModel:
    """How to weigh a row in Σψψᵀδ²: by max(δ², share · δ_rigid²) + floor.

    In a thin tail, a flexible fit follows the few rows there and its residuals understate the noise.
    Those of a rigid fit do not.
    """

    rigid: Floats
    share: float
    floor: float


@dataclass(frozen=True)
class Scores:
    """Sums over the windows, of the residuals δ = gain + discount · V′ − V."""

    #: [block, function]: Σ ψδ, which is b − Aθ for that block.
    blocks: Floats
    tallies: Array
    #: An estimate of the covariance of b − Aθ, if a noise model was given.
    noise: Floats

    def total(self, name: str) -> float:
        return float(self.tallies[name].sum())

    def degrees_of_freedom(self) -> float:
        """For Student's t. A variance that a few blocks dominate is less certain (Satterthwaite).

        That stops mattering once the log spans many times the memory of the value.
        """
        squares = self.tallies["value_residual"] / (np.abs(self.tallies["value_residual"]).max() or 1.0)
        squares **= 2
        even = max(len(squares) - 1, 1)
        memories = self.total("value_fall") / (self.total("value2") + 1e-300) * self.total("windows")
        freedom = max(len(squares) * squares.mean() ** 2 / (squares.var() + 1e-300), memories / 20)
        return float(np.clip(freedom, min(4, even), even))

    def memory(self) -> Floats:
        """The autocorrelation of the value at each of PROBE_ROWS, or 1 where that cannot be told."""
        return 1 - self.tallies["probes2"].sum(axis=0)[:-1] / (2 * self.total("value2") + 1e-300)

    def probe_tests(self) -> tuple[Floats, Floats]:
        """For each probe, its correlation with the residual and the t statistic of that.

        Without noise, the residual is only the basis's own small, smooth error, and nothing is tested.
        """
        sums = self.tallies["probes"]
        level = abs(self.total("gain")) / np.sqrt(self.total("windows") + 1e-300)
        if len(sums) < 8 or self.total("residual2") < max(0.02 * self.tallies["probes2"][:, 0].sum(), 1e-14 * level**2):
            return np.zeros(_PROBES), np.zeros(_PROBES)
        sizes = np.sqrt(self.tallies["probes2"].sum(axis=0) * self.total("residual2"))
        errors = np.sqrt(len(sums) * sums.var(axis=0) * (1 + 4 / len(sums)))
        return sums.sum(axis=0) / (sizes + 1e-300), sums.sum(axis=0) / (errors + 1e-300)


def gather_scores(
    data: Log,
    layout: Layout,
    rule: Rule,
    coefficients: Floats,
    centre: float,
    model: NoiseModel | None = None,
    at_most: int | None = None,
) -> Scores:
    """The residuals of the function with these `coefficients`, whose mean is about `centre`."""
    # Blocks must be long beside a window, because overlapping windows share their noise.
    count = int(np.clip(len(data) // (16 * rule.order), min(len(data), 8), 256))
    stride = stride_for(len(data), at_most)
    work = partial(_sums, layout, rule, layout.working(coefficients), centre, model, count, stride)
    sums, table, noise = sweep(data, work, rows=layout.batch_rows, at_most=at_most, workers=layout.workers)
    tallies: Array = table.view(TALLIES)[:, 0]
    if model:
        noise = layout.square(noise) * max(1, 1 + 2 * tallies["overlap"].sum() / (tallies["residual2"].sum() + 1e-300))
    used = tallies["windows"] > 0
    return Scores(layout.rows(sums[used]), tallies[used], noise)


def _sums(
    layout: Layout,
    rule: Rule,
    working: Floats,
    centre: float,
    model: NoiseModel | None,
    count: int,
    stride: int,
    chunks: Iterator[Chunk],
) -> tuple[Floats, Floats, Floats]:
    sums, tallies = np.zeros((count, layout.size)), np.zeros((count, TALLIES.itemsize // 8))
    noise = layout.blank() if model else np.zeros(0)
    for chunk in chunks:
        windows, design = cut_windows(chunk, rule), layout.design(chunk.states)
        value, (edges, blocks) = design.combine(working), chunk.blocks(count, layout.batch_rows, stride)
        steps = windows.span, windows.discount, windows.gain
        residual = residuals(value, *steps)
        design.add_sums(sums, edges, blocks, rule.lag, residual)
        _tally(value, centre, residual, *steps, rule.order, edges, blocks, tallies)
        probes = [(value, 0, rows, -1.0) for rows in PROBE_ROWS] + [(residual, rule.order, PROBE_ROWS[-1], 1.0)]
        for slot, (series, near, far, sign) in enumerate(probes, _FIRST_PROBE):
            known = has_past(windows.linked, rule.lag + far)
            _probe(series, rule.lag + near, rule.lag + far, sign, known, residual, edges, blocks, tallies, slot)
        if model:
            weight = residuals(design.combine(layout.working(model.rigid)), *steps)
            _weigh(residual, windows.span, model.share, model.floor, weight)
            design.add_gram(noise, chunk.own, rule.lag, weight)
    return sums, tallies, noise


def noise_model(data: Log, layout: Layout, rule: Rule, pilots: Floats, unit: float) -> NoiseModel:
    """Set the model's scales from a sample of the residuals of two `pilots`, one rigid and one flexible.

    They are rounded to powers of 2 of `unit`².
    """
    work = partial(_squares, layout, rule, pilots, unit)
    sums = sweep(data, work, rows=min(layout.batch_rows, 1 << 13), at_most=1 << 15) + 1e-24
    share, floor = 2 ** np.round(np.log2([min(sums[1] / sums[0], 1), 0.1 * sums[1] / sums[2]]))
    return NoiseModel(pilots[0], float(share), float(floor * unit**2))


def _squares(layout: Layout, rule: Rule, pilots: Floats, unit: float, chunks: Iterator[Chunk]) -> Floats:
    sums = np.zeros(3)
    for chunk in chunks:
        windows, design = cut_windows(chunk, rule), layout.design(chunk.states)
        for i, coefficients in enumerate(pilots):
            value = design.combine(layout.working(coefficients))
            residual = residuals(value, windows.span, windows.discount, windows.gain)[chunk.own] / unit
            sums[i] += residual @ residual
        sums[2] += np.count_nonzero(windows.span[chunk.own])
    return sums


@kernel
def residuals(value: Floats, span: Array, discount: Floats, gain: Floats) -> Floats:
    """δ for each window, and 0 where there is none."""
    out = np.empty(len(value))
    for k in range(len(value)):
        out[k] = gain[k] + discount[k] * value[np.uintp(k + span[k])] - (value[k] if span[k] else 0.0)
    return out


@kernel
def _weigh(residual: Floats, span: Array, share: float, floor: float, rigid: Floats) -> None:
    for k in range(len(residual)):
        rigid[k] = max(residual[k] ** 2, share * rigid[k] ** 2) + (floor if span[k] else 0.0)


@kernel
def _tally(
    value: Floats,
    centre: float,
    residual: Floats,
    span: Array,
    discount: Floats,
    gain: Floats,
    order: int,
    edges: Ints,
    blocks: Ints,
    out: Floats,
) -> None:
    for piece in range(len(blocks)):
        start, stop = edges[piece], edges[piece + 1]
        v, e, s, d, g = value[start:], residual[start:], span[start:], discount[start:], gain[start:]
        windows = horizon = earned = second = square = moment = fall = overlap = 0.0
        for k in range(stop - start):
            live = 1.0 if s[k] else 0.0
            windows += live
            horizon += live - d[k]
            earned += g[k]
            second += e[k] * e[k]
            square += live * (v[k] - centre) ** 2
            moment += (v[k] - centre) * e[k]
            fall += (v[k] - centre) * (g[k] - e[k] - centre * (live - d[k]))
        for i, result in enumerate((windows, horizon, earned, second, square, moment, fall)):
            out[blocks[piece], i] += result
        for ahead in range(1, order):
            later = residual[start + ahead :]
            for k in range(min(stop - start, len(later))):
                overlap += e[k] * later[k] if s[k] >= ahead else 0.0
        out[blocks[piece], -1] += overlap


@kernel
def _probe(
    series: Floats,
    near: int,
    far: int,
    sign: float,
    known: Flags,
    residual: Floats,
    edges: Ints,
    blocks: Ints,
    out: Floats,
    slot: int,
) -> None:
    """Σ δₖpₖ and Σ pₖ², for the probe pₖ = series[k − near] + sign · series[k − far], where that past is known."""
    for piece in range(len(blocks)):
        start = max(edges[piece], far)
        recent, earlier, valid, e = series[start - near :], series[start - far :], known[start:], residual[start:]
        product = size = 0.0
        for k in range(edges[piece + 1] - start):
            probe = (recent[k] + sign * earlier[k]) * valid[k]
            product += probe * e[k]
            size += probe * probe
        out[blocks[piece], slot] += product
        out[blocks[piece], slot + _PROBES] += size
