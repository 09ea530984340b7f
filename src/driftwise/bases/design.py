"""What the estimators ask of a basis at a batch of states."""

from typing import Protocol

from driftwise.core.arrays import Array, Floats, Ints


class Design(Protocol):
    """The functions ψₖ = ψ(Xₖ) at each row k of a batch, held in whatever form suits the basis."""

    def combine(self, coefficients: Floats) -> Floats:
        """θ·ψₖ for each row."""

    def quadratic(self, matrix: Floats) -> Floats:
        """ψₖᵀ M ψₖ for each row."""

    def add_sums(self, out: Floats, edges: Ints, blocks: Ints, weight: Floats) -> None:
        """out[blocks[i]] += Σ weightₖ ψₖ, over the rows from edges[i] up to edges[i + 1]."""

    def add_gram(self, out: Floats, rows: slice, weight: Floats) -> None:
        """out += Σ weightₖ ψₖ ψₖᵀ, for weights that are not negative."""

    def add_moments(self, out: Floats, rows: slice, span: Array, mass: Floats, discount: Floats) -> None:
        """out += Σ ψₖ (massₖ ψₖ − discountₖ ψₖ₊spanₖ)ᵀ."""

    def add_traced_moments(self, out: Floats, rows: slice, decay: Floats, mass: Floats, discount: Floats) -> None:
        """out += Σ (massₖ ψₖ − discountₖ ψₖ₊₁) zₖᵀ, for the trace zₖ = ψₖ + decayₖ₋₁ zₖ₋₁ that starts with `rows`."""
