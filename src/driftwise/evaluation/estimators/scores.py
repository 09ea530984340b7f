"""Pass 3: the residuals of a fit, added up per block of the log. They give the intervals and the diagnostics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from driftwise.bases.layout import Layout
from driftwise.core.arrays import Array, Flags, Floats, Ints
from driftwise.core.compiled import kernel
from driftwise.evaluation.checks.witness import HausmanTest, Witness
from driftwise.evaluation.estimators.traces import Joints, Legs, add_traced_sums, retention
from driftwise.logs.between.windows import Rule, cut_windows, has_past, residuals
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import Log, stride_for, sweep

#: The residual δ is tested against that of the window before, plus that of this many rows before.
_EARLIER_ROWS = 16
#: The sums kept per block, with V measured from its mean and V′ at the end of the window.
TALLIES = np.dtype(
    [
        ("windows", float),
        ("horizon", float),  # Σ (mass − discount)
        ("gain", float),
        ("residual2", float),  # Σ δ²
        ("value2", float),  # Σ mass · V²
        ("value_residual", float),  # Σ Vδ
        ("value_fall", float),  # Σ V (mass · V − discount · V′)
        ("residual", float),
        ("move2", float),  # Σ mass · (V − V at the next row)²
        ("weighted_move2", float),  # The same with mass², to be set beside δ².
        ("probe", float),  # Σ δp, for the earlier residuals p
        ("probe2", float),
        ("overlap", float),  # Σ δδ′, over pairs of windows that touch
    ]
)
#: With a memory, what the states leave out can link blocks far apart. They are merged into this many groups, the
#: fewest that keep an interval within 10% of its width under a known variance.
TRACED_GROUPS = 16
#: Blocks that correlate with their neighbours by this many standard errors are merged, down to the least number.
_LINKED, _LEAST_GROUPS = 2.5, 16
#: A block is long beside a window, because overlapping windows share their noise. The most blocks give a variance to a
#: tenth, and the least to a half.
_WINDOWS_PER_BLOCK, _LEAST_BLOCKS, _MOST_BLOCKS = 16, 8, 256
#: However uneven the blocks, a variance has a degree of freedom for this many relaxations, and at least that many.
_RELAXATIONS_PER_FREEDOM, _LEAST_FREEDOM = 20, 4
#: On a noisy path, δ² is about the squared move of the value. Under this share of that, the path has no noise.
_NOISELESS = 0.02
#: Every row counts as at least this share as noisy as the average, so that a few quiet ones cannot decide the fit.
_NOISE_FLOOR = 0.1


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
    """Sums over the windows, of the residuals δ = gain + discount · V′ − mass · V."""

    #: [block, function]: Σ zδ, which is b − Aθ for that block.
    blocks: Floats
    #: [2, function]: standard errors of their total, from what was guessed about unfinished steps and about the clock.
    guess_error: Floats
    tallies: Array
    #: An estimate of the covariance of Σψδ, if a noise model was given.
    noise: Floats
    traced: bool
    hausman: HausmanTest | None = None

    def total(self, name: str) -> float:
        return float(self.tallies[name].sum())

    @cached_property
    def groups(self) -> int:
        """Into how many stretches the log can be cut, with residuals that are independent from one to the next."""
        count = min(len(self.tallies), TRACED_GROUPS) if self.traced else len(self.tallies)
        while count >= 2 * _LEAST_GROUPS and not self.is_noiseless:
            sums = self.centred(self.tallies["residual"][:, None], count)[:, 0]
            products = sums[1:] * sums[:-1]
            if products.sum() <= _LINKED * np.linalg.norm(products):
                break
            count = max(count // 4, _LEAST_GROUPS)
        return count

    def centred(self, sums: Floats, groups: int) -> Floats:
        """Sums per block, merged into groups that add up to zero. Their products estimate the total's covariance."""
        starts = np.arange(groups) * len(sums) // groups
        share = np.add.reduceat(self.tallies["windows"], starts) / self.total("windows")
        sums = sums if groups == len(sums) else np.add.reduceat(sums, starts)
        return (sums - np.outer(share, sums.sum(axis=0))) * np.sqrt(groups / max(groups - 1, 1))

    def errors(self) -> Floats:
        """Rows whose products add up to the covariance of b − Aθ."""
        return np.vstack([self.centred(self.blocks, self.groups), self.guess_error])

    def relaxations(self) -> float:
        """How many times over the log the value forgets where it was, by discount or by moving."""
        return abs(self.total("value_fall")) / (self.total("value2") + 1e-300) * self.total("windows")

    def degrees_of_freedom(self) -> float:
        """For Student's t. A variance that a few blocks dominate is less certain (Satterthwaite).

        That stops mattering once the log spans many times the memory of the value.
        """
        squares = self.tallies["value_residual"] / (np.abs(self.tallies["value_residual"]).max() or 1.0)
        squares **= 2
        even = max(self.groups - 1, 1)
        freedom = max(
            len(squares) * squares.mean() ** 2 / (squares.var() + 1e-300), self.relaxations() / _RELAXATIONS_PER_FREEDOM
        )
        return float(np.clip(freedom, min(_LEAST_FREEDOM, even), even))

    def correlation(self) -> float:
        """The autocorrelation of the value over one step."""
        return 1 - self.total("move2") / (2 * self.total("value2") + 1e-300)

    @cached_property
    def is_noiseless(self) -> bool:
        """Whether the residual is only the basis's own small, smooth error, which is not worth testing."""
        level = abs(self.total("gain")) / np.sqrt(self.total("windows") + 1e-300)
        return self.total("residual2") < max(_NOISELESS * self.total("weighted_move2"), 1e-14 * level**2, 1e-300)

    @property
    def is_contradicted(self) -> bool:
        return self.hausman is not None and self.hausman.is_contradicted

    def persistence(self) -> tuple[float, float]:
        """The correlation of the residual with earlier ones, and the t statistic of that."""
        sums = self.tallies["probe"]
        if len(sums) < _LEAST_BLOCKS or self.is_noiseless:
            return 0.0, 0.0
        size = np.sqrt(self.total("probe2") * self.total("residual2"))
        error = np.sqrt(len(sums) * sums.var() * (1 + 4 / len(sums)))
        return sums.sum() / (size + 1e-300), sums.sum() / (error + 1e-300)


def gather_scores(
    data: Log,
    layout: Layout,
    rule: Rule,
    coefficients: Floats,
    centre: float,
    model: NoiseModel | None = None,
    at_most: int | None = None,
    witness: Witness | None = None,
) -> Scores:
    """The residuals of the function with these `coefficients`, whose mean is about `centre`."""
    count = int(np.clip(len(data) // (_WINDOWS_PER_BLOCK * rule.order), min(len(data), _LEAST_BLOCKS), _MOST_BLOCKS))
    stride = stride_for(len(data), at_most)
    work = partial(_sums, layout, rule, layout.working(coefficients), centre, model, witness, count, stride)
    sums, table, noise, traced, seen, heard = sweep(
        data, work, rows=layout.batch_rows, at_most=at_most, workers=layout.workers
    )
    tallies: Array = table.view(TALLIES)[:, 0]
    if traced:
        Joints.joined(traced).add_to(sums)
    if model:
        noise = layout.square(noise) * max(1, 1 + 2 * tallies["overlap"].sum() / (tallies["residual2"].sum() + 1e-300))
    used = tallies["windows"] > 0
    scores = Scores(layout.rows(sums[:-2][used]), layout.rows(sums[-2:]), tallies[used], noise, rule.memory > 1)
    if witness is None or scores.is_noiseless:
        return scores
    return replace(scores, hausman=witness.hausman(seen, Joints.joined(heard)))


def _sums(
    layout: Layout,
    rule: Rule,
    working: Floats,
    centre: float,
    model: NoiseModel | None,
    witness: Witness | None,
    count: int,
    stride: int,
    chunks: Iterator[Chunk],
) -> tuple[Floats, Floats, Floats, list[Joints], Floats, list[Joints]]:
    sums, tallies = np.zeros((count + 2, layout.size)), np.zeros((count, TALLIES.itemsize // 8))
    noise, seen = layout.blank() if model else np.zeros(0), witness.blank(count) if witness else np.zeros(0)
    traced, heard = [], []
    for chunk in chunks:
        windows, design = cut_windows(chunk, rule), layout.design(chunk.states)
        legs = Legs.of(chunk, *chunk.blocks(count, layout.batch_rows, stride), windows.onward)
        value = design.combine(working)
        residual = residuals(value, windows)
        if rule.memory == 1:
            design.add_sums(sums, legs.edges, legs.blocks, residual)
        else:
            traced.append(add_traced_sums(design, legs, retention(rule.memory) * windows.onward, residual, sums))
        if windows.guess_error is not None:
            design.add_sums(sums, legs.edges[[0, -1]], np.array([count]), windows.guess_error * residual)
        if windows.gain_error is not None:
            design.add_sums(sums, legs.edges[[0, -1]], np.array([count + 1]), windows.gain_error)
        steps = windows.span, windows.mass, windows.discount, windows.gain, has_past(windows.linked, _EARLIER_ROWS)
        _tally(value, centre, residual, *steps, rule.order, legs.edges, legs.blocks, tallies)
        if witness:
            heard.append(witness.add(seen, legs, chunk.states, value, windows, residual))
        if model:
            weight = residuals(design.combine(layout.working(model.rigid)), windows)
            _weigh(residual, windows.mass, model.share, model.floor, weight)
            design.add_gram(noise, chunk.own, weight)
    return sums, tallies, noise, traced, seen, heard


def noise_model(data: Log, layout: Layout, rule: Rule, pilots: Floats, unit: float) -> NoiseModel:
    """Set the model's scales from a sample of the residuals of two `pilots`, one rigid and one flexible.

    They are rounded to powers of 2 of `unit`².
    """
    work = partial(_squares, layout, rule, pilots, unit)
    sums = sweep(data, work, rows=min(layout.batch_rows, 1 << 13), at_most=1 << 15) + 1e-24
    share, floor = 2 ** np.round(np.log2([min(sums[1] / sums[0], 1), _NOISE_FLOOR * sums[1] / sums[2]]))
    return NoiseModel(pilots[0], float(share), float(floor * unit**2))


def _squares(layout: Layout, rule: Rule, pilots: Floats, unit: float, chunks: Iterator[Chunk]) -> Floats:
    sums = np.zeros(3)
    for chunk in chunks:
        windows, design = cut_windows(chunk, rule), layout.design(chunk.states)
        for i, coefficients in enumerate(pilots):
            residual = residuals(design.combine(layout.working(coefficients)), windows)[chunk.own] / unit
            sums[i] += residual @ residual
        sums[2] += np.count_nonzero(windows.mass[chunk.own])
    return sums


@kernel
def _weigh(residual: Floats, mass: Floats, share: float, floor: float, rigid: Floats) -> None:
    for k in range(len(residual)):
        rigid[k] = max(residual[k] ** 2, share * rigid[k] ** 2) + (floor if mass[k] != 0.0 else 0.0)


@kernel
def _tally(
    value: Floats,
    centre: float,
    residual: Floats,
    span: Array,
    mass: Floats,
    discount: Floats,
    gain: Floats,
    known: Flags,
    order: int,
    edges: Ints,
    blocks: Ints,
    out: Floats,
) -> None:
    """Add up TALLIES. `known` marks the rows that have _EARLIER_ROWS before them."""
    for leg in range(len(blocks)):
        start, stop = edges[leg], edges[leg + 1]
        v, e, s, m, d, g = value[start:], residual[start:], span[start:], mass[start:], discount[start:], gain[start:]
        windows = horizon = earned = second = square = moment = fall = first = 0.0
        for k in range(stop - start):
            windows += 1.0 if m[k] != 0.0 else 0.0
            horizon += m[k] - d[k]
            earned += g[k]
            second += e[k] * e[k]
            square += m[k] * (v[k] - centre) ** 2
            moment += (v[k] - centre) * e[k]
            fall += (v[k] - centre) * (g[k] - e[k] - centre * (m[k] - d[k]))
            first += e[k]
        moves = weighted = product = size = overlap = 0.0
        after = value[start + 1 :]
        for k in range(min(stop - start, len(after))):
            move = m[k] * (after[k] - v[k]) ** 2 if s[k] else 0.0
            moves += move
            weighted += m[k] * move
        for ahead in range(1, order):
            later = residual[start + ahead :]
            for k in range(min(stop - start, len(later))):
                overlap += e[k] * later[k] if s[k] >= ahead else 0.0
        start = max(start, _EARLIER_ROWS)
        e, recent, earlier, valid = (
            residual[start:],
            residual[start - order :],
            residual[start - _EARLIER_ROWS :],
            known[start:],
        )
        for k in range(stop - start):
            probe = (recent[k] + earlier[k]) * valid[k]
            product += probe * e[k]
            size += probe * probe
        sums = windows, horizon, earned, second, square, moment, fall, first, moves, weighted, product, size, overlap
        for i, result in enumerate(sums):
            out[blocks[leg], i] += result
