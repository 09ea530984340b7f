"""The bases that users name. They compose by column, with `+` and `*`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from driftwise.bases.axes import Axis, FeatureAxis, FourierAxis, PolynomialAxis, SplineAxis
from driftwise.bases.space import MAX_FUNCTIONS, Space
from driftwise.core.arguments import real_array, whole_number
from driftwise.core.arrays import Floats, Ints
from driftwise.core.user_functions import checked
from driftwise.logs.domain import Columns, Domain


class Basis(ABC):
    """A family of functions. `a + b` holds the functions of both, and `a * b` all their products."""

    @abstractmethod
    def space(self, domain: Domain) -> Space:
        """The functions, placed over the states' range."""

    def leaves(self) -> Iterator["Basis"]:
        """The families that this one is composed of, from left to right."""
        yield self

    def __add__(self, other: "Basis") -> "Basis":
        return _Composite.of("+", self, other) if isinstance(other, Basis) else NotImplemented

    def __mul__(self, other: "Basis") -> "Basis":
        return _Composite.of("*", self, other) if isinstance(other, Basis) else NotImplemented

    def __radd__(self, other: int) -> "Basis":
        return self if other == 0 else NotImplemented  # So that sum() works.


@dataclass(frozen=True)
class Spline(Basis):
    """Cubic B-splines, `size` per state, as a tensor product with even knots over the range of the data.

    Beyond that range they continue as straight lines. `size` may have one entry per column.
    """

    size: int | Sequence[int]
    _: KW_ONLY
    columns: Columns = None

    def __post_init__(self) -> None:
        for size in np.ravel(self.size).tolist():
            whole_number(size, "the size of a cubic Spline", 4)

    def space(self, domain: Domain) -> Space:
        sizes = _per_column(self.size, "size", domain, self.columns)
        _refuse_if_large(math.prod(sizes.values()), self)
        axes = [SplineAxis(c, np.linspace(domain.low[c], domain.high[c], size - 2)) for c, size in sizes.items()]
        return reduce(mul, map(Space.along, axes), Space.constant())


@dataclass(frozen=True)
class Fourier(Basis):
    """Sines and cosines of 2π α·x / period, for all whole vectors α with ‖α‖₁ ≤ degree (Mou, section 3.3).

    `period` may have one entry per column.
    """

    degree: int
    period: float | Sequence[float] = 1.0
    _: KW_ONLY
    columns: Columns = None

    def __post_init__(self) -> None:
        whole_number(self.degree, "degree", 0)
        if not all(0 < period < math.inf for period in real_array(self.period, "period").flat):
            raise ValueError(f"period must be positive and finite; got {self.period}")

    def space(self, domain: Domain) -> Space:
        periods = _per_column(self.period, "period", domain, self.columns)
        d, degree = len(periods), int(self.degree)
        _refuse_if_large(sum(2**k * math.comb(d, k) * math.comb(degree, k) for k in range(d + 1)), self)
        # Products of one-state sines and cosines span the same functions as the plane waves.
        axes = [FourierAxis(column, degree, float(period)) for column, period in periods.items()]
        return _up_to_degree(axes, degree, 2)


@dataclass(frozen=True)
class Polynomial(Basis):
    """All polynomials up to a total degree, as products of Legendre polynomials over the range of the data."""

    degree: int
    _: KW_ONLY
    columns: Columns = None

    def __post_init__(self) -> None:
        whole_number(self.degree, "degree", 0)

    def space(self, domain: Domain) -> Space:
        columns, degree = domain.informative(self.columns), int(self.degree)
        _refuse_if_large(math.comb(len(columns) + degree, len(columns)), self)
        return _up_to_degree([PolynomialAxis(c, degree, domain.low[c], domain.high[c]) for c in columns], degree, 1)


@dataclass(frozen=True)
class Features(Basis):
    """Your own functions: `function` maps states (n, d) to (n, m), and `gradient` to (n, m, d).

    Without `gradient`, central differences stand in. No constant is added. Both may be called from several
    threads at once.
    """

    function: Callable[[Floats], Any]
    gradient: Callable[[Floats], Any] | None = None
    _: KW_ONLY
    columns: Columns = None

    def __post_init__(self) -> None:
        if not callable(self.function) or not (self.gradient is None or callable(self.gradient)):
            raise ValueError("Features takes a function of the states, and optionally one for its gradient")

    def space(self, domain: Domain) -> Space:
        columns = domain.positions(self.columns)
        size = checked(
            "the Features function", self.function, [(2, -1)], np.tile(domain.example[columns], (2, 1))
        ).shape[1]
        _refuse_if_large(size, "Features")
        steps = 1e-5 * domain.spread[columns]
        return Space.along(FeatureAxis(tuple(columns), size, steps, self.function, self.gradient))


@dataclass(frozen=True, repr=False)
class _Composite(Basis):
    operator: str
    parts: tuple[Basis, ...]

    @classmethod
    def of(cls, operator: str, *sides: Basis) -> "_Composite":
        groups = [side.parts if isinstance(side, cls) and side.operator == operator else (side,) for side in sides]
        return cls(operator, sum(groups, ()))

    def __repr__(self) -> str:
        return "(" + f" {self.operator} ".join(map(repr, self.parts)) + ")"

    def leaves(self) -> Iterator[Basis]:
        for part in self.parts:
            yield from part.leaves()

    def space(self, domain: Domain) -> Space:
        spaces = [part.space(domain) for part in self.parts]
        sizes = [space.size for space in spaces]
        _refuse_if_large(sum(sizes) if self.operator == "+" else math.prod(sizes), "the composed basis")
        return reduce(add if self.operator == "+" else mul, spaces)


def require_basis(basis: Any) -> Basis | None:
    """`basis`, if it is one or None."""
    if basis is not None and not isinstance(basis, Basis):
        raise ValueError(
            f"basis must be a Spline, Fourier, Polynomial or Features, or a sum or product of them; got {basis!r}"
        )
    return basis


def _per_column(setting: Any, name: str, domain: Domain, columns: Columns) -> dict[int, Any]:
    """A setting for each informative column, from one value or one per column."""
    positions, values = domain.positions(columns), np.ravel(setting).tolist()
    if len(values) not in (1, len(positions)):
        raise ValueError(f"{name} must be one number, or one for each of the {len(positions)} columns; got {setting}")
    settings = dict(zip(positions, values * len(positions), strict=False))
    return {column: settings[column] for column in domain.informative(columns)}


def _up_to_degree(axes: Sequence[Axis], degree: int, per_degree: int) -> Space:
    """All products whose degrees add up to at most `degree`. Each axis has `per_degree` functions of each degree."""
    if degree == 0:
        return Space.constant()
    products: list[tuple[tuple[int, ...], int]] = [((), degree)]
    for i, axis in enumerate(axes):
        products += [
            ((*rows, 1 + i * axis.size + j), left - 1 - j // per_degree)
            for rows, left in products
            for j in range(left * per_degree)
        ]
    depth = min(len(axes), degree)
    index: Ints = np.array([rows + (0,) * (depth - len(rows)) for rows, _ in products], np.int64)
    return Space.of(axes, index)


def _refuse_if_large(size: int, basis: object) -> None:
    if size > MAX_FUNCTIONS:
        count = f"{size:,}" if size < 10**15 else f"about 10^{math.log10(size):.0f}"
        raise ValueError(
            f"{basis} has {count} functions on these states, which is too large for memory: the limit is "
            f"{MAX_FUNCTIONS:,}. Use a smaller basis, a sum of bases over a few columns each, or the default"
        )
