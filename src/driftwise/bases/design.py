"""What the estimators ask of a basis at a batch of states."""

from typing import Protocol

from driftwise.maths.arrays import Array, Floats, Ints


class Design(Protocol):
    """The functions ψₖ = ψ(Xₖ) at each row k of a batch, held in whatever form suits the basis."""

    def combine(self, coefficients: Floats) -> Floats:
        """θ·ψₖ for each row."""

    def quadratic(self, matrix: Floats) -> Floats:
        """ψₖᵀ M ψₖ for each row."""

    def add_sums(self, out: Floats, edges: Ints, blocks: Ints, lag: int, weight: Floats) -> None:
        """out[blocks[i]] += Σ weightₖ ψₖ₋lag, over the rows from edges[i] up to edges[i + 1]."""

    def add_gram(self, out: Floats, rows: slice, lag: int, weight: Floats) -> None:
        """out += Σ weightₖ ψₖ₋lag ψₖ₋lagᵀ, for weights that are not negative."""

    def add_moments(self, out: Floats, rows: slice, lag: int, span: Array, discount: Floats) -> None:
        """out += Σ ψₖ₋lag (ψₖ − discountₖ ψₖ₊spanₖ)ᵀ, over the rows whose span is not zero."""
