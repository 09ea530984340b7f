"""The one place where an estimator is chosen."""

from driftwise.bases.families import Basis, require_basis
from driftwise.core.arguments import whole_number
from driftwise.evaluation.estimators.default import DefaultLSTD
from driftwise.evaluation.estimators.estimate import Estimator
from driftwise.evaluation.estimators.plain import PlainLSTD
from driftwise.maths.discount import MAX_ORDER


def choose_estimator(basis: Basis | None, order: int | None) -> Estimator:
    basis, order = require_basis(basis), None if order is None else whole_number(order, "order", 2, MAX_ORDER)
    return DefaultLSTD(basis, order) if basis is None or order is None else PlainLSTD(basis, order)
