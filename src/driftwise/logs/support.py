"""Where the log has been: for placing knots, drawing its density, and noticing extrapolation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from driftwise.core.arrays import Flags, Floats, Ints
from driftwise.core.compiled import frozen, kernel
from driftwise.logs.chunks import Chunk
from driftwise.logs.domain import Domain
from driftwise.logs.passes import Log, sweep

#: Enough for a state's quantiles to be finer than its knots.
BINS = 1024
#: A state is far from the data beyond this share of a column's range.
_MARGIN = 0.03
#: The joint grid has a thousand cells for two states, and four thousand for three.
_GRID_BITS = {2: 5, 3: 4}
#: With more states, far means this many times the largest logged distance from the mean.
_FAR_RADIUS = 1.25
#: Histograms zoom in while all but this share of the rows, at each end, lie in that few bins. Each zoom gains a
#: factor of ten or more.
_TAIL, _CROWDED, _MAX_ZOOMS = 0.01, 32, 4


@dataclass(frozen=True, eq=False)
class Support:
    """Histograms of the states. Two or three states also have a joint grid; more have an enclosing ellipsoid."""

    domain: Domain
    #: [column, bin]. The bins are even, except that the end ones stretch to hold any far outliers.
    counts: Ints
    edges: Floats
    grid: Ints
    radius: float
    #: Some of the logged states, for placing knots. They are never saved.
    sample: Floats | None = None

    def quantiles(self, levels: Floats) -> Floats:
        """Shape (len(levels), d): each column's own quantiles."""
        shares = np.pad(np.cumsum(self.counts, axis=1), ((1, 0),) * 2)[1:] / self.counts[0].sum()
        return np.column_stack([np.interp(levels, *pair) for pair in zip(shares, self.edges, strict=True)])

    def central(self, levels: Sequence[float]) -> Floats:
        """Typical states: quantiles of the first column that varies, with the others where they tend to be then."""
        domain, quantiles = self.domain, self.quantiles(np.array([*levels, 0.5]))
        lead = (domain.informative() or [0])[0]
        slopes = domain.covariance[lead] / (domain.covariance[lead, lead] or 1.0)
        line = quantiles[-1] + np.outer(quantiles[:-1, lead] - quantiles[-1, lead], slopes)
        return np.clip(line, domain.low, domain.high)

    def pack(self) -> dict[str, Any]:
        """Plain content for a saved file. The mean stands in for the example state, which is a row of the log."""
        domain = vars(self.domain) | {"example": self.domain.mean}
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "sample"} | {
            "domain": domain
        }

    @classmethod
    def unpack(cls, content: dict[str, Any]) -> "Support":
        domain: Any = Domain(**content["domain"] | {"names": tuple(content["domain"]["names"])})
        return cls(**content | {"domain": domain})

    def extrapolation(self, x: Floats, what: str) -> str | None:
        """A warning, if any of `x` is far from the data."""
        far = self.far(x)
        if not far.any():
            return None
        first = ", ".join(
            f"{name} = {value:.4g}" for name, value in zip(self.domain.names, x[np.argmax(far)], strict=True)
        )
        return (
            f"Extrapolation: {far.sum():,} of the {len(x):,} {what} asked about lie outside the data "
            f"or in a hole in it, such as {first}. The answer there is a guess."
        )

    def far(self, x: Floats) -> Flags:
        """Which states lie away from everything that the log visited."""
        far = np.zeros(len(x), bool)
        for column, bounds in enumerate(self._stretches):
            far |= np.searchsorted(bounds, x[:, column], side="right") % 2 == 0
        if self.grid.ndim > 1:
            side, span = len(self.grid), self.domain.high - self.domain.low
            cells = np.clip((x - self.domain.low) / np.where(span > 0, span, 1) * side, 0, side - 1).astype(int)
            far |= ~self._near_grid[tuple(cells.T)]
        elif self.radius:
            far |= _radii(x, self.domain) > _FAR_RADIUS * self.radius
        return far

    @cached_property
    def _stretches(self) -> list[Floats]:
        """For each column, the ends of the stretches that are near the data, in turn low and high."""
        stretches = []
        for counts, edges in zip(self.counts, self.edges, strict=True):
            margin = _MARGIN * (edges[-2] - edges[1]) + 1e-9 * np.abs(edges).max() + 1e-300
            lows, highs = edges[:-1][counts > 0] - margin, edges[1:][counts > 0] + margin
            apart = lows[1:] > highs[:-1]
            stretches.append(np.column_stack([lows[np.append(True, apart)], highs[np.append(apart, True)]]).ravel())
        return stretches

    @cached_property
    def _near_grid(self) -> Flags:
        reach = len(self.grid) // 16
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(self.grid > 0, reach), (2 * reach + 1,) * self.grid.ndim
        )
        return np.asarray(windows.any(axis=tuple(range(self.grid.ndim, 2 * self.grid.ndim))))


def find_support(data: Log, domain: Domain, of: str = "states") -> Support:
    """Histogram the states, zooming in where outliers leave nearly all of them in a few bins."""
    width = len(domain.names)
    counts, grid, radius = _histograms(data, of, domain, domain.low, domain.high)
    grid = grid.reshape((1 << _GRID_BITS[width],) * width) if width in _GRID_BITS else grid
    edges = np.linspace(domain.low, domain.high, BINS + 1, axis=1)
    for _ in range(_MAX_ZOOMS):
        shares = np.cumsum(counts, axis=1) / counts[0].sum()
        first, last = (shares < _TAIL).sum(axis=1), (shares < 1 - _TAIL).sum(axis=1) + 1
        crowded = (last - first < _CROWDED) & (domain.high > domain.low)
        if not crowded.any():
            break
        first, last = np.where(crowded, 3 * first - 2 * last, 0), np.where(crowded, 3 * last - 2 * first, BINS)
        low, high = (edges[np.arange(width), np.clip(end, 0, BINS)] for end in (first, last))
        counts, edges = _histograms(data, of, domain, low, high)[0], np.linspace(low, high, BINS + 1, axis=1)
    edges[:, 0], edges[:, -1] = domain.low, domain.high
    return Support(domain, counts, edges, grid, radius)


def _histograms(data: Log, of: str, domain: Domain, low: Floats, high: Floats) -> tuple[Ints, Ints, float]:
    def merged(one: tuple[Ints, Ints, float], other: tuple[Ints, Ints, float]) -> tuple[Ints, Ints, float]:
        return one[0] + other[0], one[1] + other[1], max(one[2], other[2])

    work = partial(_counted, of, domain, low, BINS / np.where(high > low, high - low, 1))
    return sweep(data, work, merge=merged, rows=(1 << 17) // max(len(low), 2), only=of)


def _counted(of: str, domain: Domain, low: Floats, scale: Floats, chunks: Iterator[Chunk]) -> tuple[Ints, Ints, float]:
    width, bits = len(low), _GRID_BITS.get(len(low), 0)
    counts, grid, radius = np.zeros((width, BINS), np.int64), np.zeros(1 << (bits * width), np.int64), 0.0
    for chunk in chunks:
        states = chunk.observed(of)
        _count(states, frozen(low), frozen(scale), bits, counts, grid)
        if width > max(_GRID_BITS):
            radius = float(_radii(states, domain).max(initial=radius))
    return counts, grid, radius


def _radii(x: Floats, domain: Domain) -> Floats:
    """Mahalanobis distances from the mean."""
    variances, directions = np.linalg.eigh(domain.covariance / np.outer(domain.spread, domain.spread))
    white = (x - domain.mean) @ (directions / np.sqrt(np.abs(variances) + 1e-6) / domain.spread[:, None])
    return np.sqrt(np.einsum("ki,ki->k", white, white))


@kernel
def _count(states: Floats, low: Floats, scale: Floats, bits: int, counts: Ints, grid: Ints) -> None:
    cells = np.zeros(len(states) if bits else 0, np.uint16)
    for i in range(len(low)):
        # The nudge keeps round-valued states in one bin, whatever their unit does to the last digit.
        row, reference, factor = counts[i], low[i] - 1e-7 / scale[i], scale[i]
        for k in range(len(states)):
            slot = np.uint32(min(max((states[k, i] - reference) * factor, 0.0), BINS - 1.0))
            row[slot] += 1
            if bits:
                cells[k] = (cells[k] << bits) | ((slot << bits) // BINS)
    for cell in cells:
        grid[cell] += 1
