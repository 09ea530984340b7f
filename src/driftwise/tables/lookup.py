"""The states that a table holds, found by their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftwise.core.arguments import matching_columns
from driftwise.core.arrays import Floats
from driftwise.tables.cells.numbers import parse_inputs
from driftwise.tables.formulas.formula import NEEDING_TIMES, Formula, bind
from driftwise.tables.formulas.history import History
from driftwise.tables.sources.forks import require_live_polars
from driftwise.tables.sources.frames import open_frame


def is_table(value: Any) -> bool:
    """Whether this has columns with names. A single Series is an array."""
    arrow = hasattr(value, "__arrow_c_stream__") and not hasattr(value, "dtype") and not hasattr(value, "type")
    return isinstance(value, dict) or hasattr(value, "collect_schema") or hasattr(value, "columns") or arrow


def states_from_table(table: Any, names: Sequence[str]) -> Floats:
    """(n, d) from a pandas, Polars or Arrow table: each state's own column, or else those that its formula needs."""
    require_live_polars()
    opened = open_frame(table, names)
    formulas = [_bound(name, opened.header) for name in names]
    columns = opened.columns({column for formula in formulas for column in formula.columns})
    values = parse_inputs(columns, {key for formula in formulas for key in formula.inputs})
    history = History(np.zeros(len(next(iter(values.values())))))
    states = np.column_stack([formula(values, history) for formula in formulas])
    for row, state in np.argwhere(~np.isfinite(states))[:1].tolist():
        raise ValueError(
            f"the state {names[state]!r} has no finite value at {opened.place(row)}. Correct or remove the row"
        )
    return states


def _bound(name: str, header: Sequence[str]) -> Formula:
    """The state as a formula that needs only one row of the table."""
    remedy = "Give the table a column of that name, or pass an array with the states in order"
    try:
        formula = bind(name, tuple(header))
    except ValueError as error:
        if matching_columns(name, header):
            raise
        raise ValueError(f"the table lacks the state {name!r}. {remedy} ({str(error).splitlines()[0]})") from None
    if formula.calls & NEEDING_TIMES:
        raise ValueError(
            f"the state {name!r} uses {min(formula.calls & NEEDING_TIMES)}, which needs the times and rows of an "
            f"episode, so it cannot be computed from a table of states. {remedy}"
        )
    if not formula.inputs:  # A name such as pandas' 0 is no constant.
        raise ValueError(f"the table lacks the state {name!r}. {remedy}")
    return formula
