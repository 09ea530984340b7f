"""The design of any basis, held as a full matrix for a few thousand rows at a time."""

from dataclasses import dataclass

import numpy as np

from driftwise.core.arrays import Array, Floats, Ints
from driftwise.core.compiled import kernel


@dataclass(frozen=True)
class DenseDesign:
    """values[j, k] is function j at row k. If `active` is given, only those functions are listed; the rest are 0."""

    values: Floats
    active: Ints | None = None

    def combine(self, coefficients: Floats) -> Floats:
        return (coefficients if self.active is None else coefficients[self.active]) @ self.values

    def quadratic(self, matrix: Floats) -> Floats:
        part = matrix if self.active is None else matrix[np.ix_(self.active, self.active)]
        return np.einsum("jk,jk->k", part @ self.values, self.values)

    def add_sums(self, out: Floats, edges: Ints, blocks: Ints, weight: Floats) -> None:
        _add_sums(self.values, out, edges, blocks, weight)

    def add_gram(self, out: Floats, rows: slice, weight: Floats) -> None:
        scaled = self.values[:, rows] * np.sqrt(weight[rows])
        if self.active is None:
            out += scaled @ scaled.T
        else:
            np.add.at(out, np.ix_(self.active, self.active), scaled @ scaled.T)

    def add_moments(self, out: Floats, rows: slice, span: Array, mass: Floats, discount: Floats) -> None:
        out += self.values[:, rows] @ _differences(self.values, rows.start, rows.stop, span, mass, discount).T

    def add_traced_moments(self, out: Floats, rows: slice, decay: Floats, mass: Floats, discount: Floats) -> None:
        differences = _differences(self.values, rows.start, rows.stop, (discount != 0).view(np.uint8), mass, discount)
        out += differences @ _traces(self.values, rows.start, rows.stop, decay)


@kernel
def multiply_rows(table: Floats, index: Ints) -> Floats:
    """out[j] = the product of the rows table[index[j]]. Row 0 of the table is all ones, and pads short products."""
    out = np.empty((len(index), table.shape[1]))
    for j in range(len(index)):
        row, a, b = out[j], table[index[j, 0]], table[index[j, 1]]
        for k in range(len(row)):
            row[k] = a[k] * b[k]
        for factor in index[j, 2:]:
            if factor:
                c = table[factor]
                for k in range(len(row)):
                    row[k] *= c[k]
    return out


@kernel
def add_products(table: Floats, index: Ints, weights: Floats, out: Floats) -> None:
    """Add weights · multiply_rows(table, index) to the leading columns of `out`."""
    for j in range(len(index)):
        row, product = out[j], multiply_rows(table, index[j : j + 1])[0]
        for k in range(len(product)):
            row[k] += weights[k] * product[k]


@kernel
def _add_sums(values: Floats, out: Floats, edges: Ints, blocks: Ints, weight: Floats) -> None:
    for j in range(len(values)):
        for leg in range(len(blocks)):
            start = edges[leg]
            row, scale, result = values[j, start:], weight[start:], 0.0
            for k in range(edges[leg + 1] - start):
                result += row[k] * scale[k]
            out[blocks[leg], j] += result


@kernel
def _differences(values: Floats, start: int, stop: int, span: Array, mass: Floats, discount: Floats) -> Floats:
    """massₖ ψₖ − discountₖ ψₖ₊span: first as if every span were the longest, which vectorises; then the others."""
    out, spans = np.empty((len(values), stop - start)), span[start:stop]
    own, decay, longest = mass[start:stop], discount[start:stop], np.intp(spans.max())
    regular = max(min(stop, values.shape[1] - longest) - start, 0)
    others = np.flatnonzero(spans != longest)
    for j in range(len(values)):
        row, now, later = out[j], values[j, start:], values[j, start + longest :]
        for k in range(regular):
            row[k] = own[k] * now[k] - decay[k] * later[k]
        for i in others:
            row[i] = own[i] * now[i] - decay[i] * now[i + spans[i]]
    return out


@kernel
def _traces(values: Floats, start: int, stop: int, decay: Floats) -> Floats:
    """[row, function]: zₖ = ψₖ + decayₖ₋₁ zₖ₋₁."""
    out = np.ascontiguousarray(values[:, start:stop].T).copy()
    for k in range(1, stop - start):
        now, before, kept = out[k], out[k - 1], decay[start + k - 1]
        for j in range(len(now)):
            now[j] += kept * before[j]
    return out
