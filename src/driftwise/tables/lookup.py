"""The states that a table holds, found by their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftwise.core.arguments import matching_columns
from driftwise.core.arrays import Floats
from driftwise.tables.columns import text_test
from driftwise.tables.formula import NEEDING_TIMES, Formula
from driftwise.tables.history import History
from driftwise.tables.numerals import parse_numbers
from driftwise.tables.request import Request
from driftwise.tables.sources import open_tables, reporting_unreadable


def is_table(value: Any) -> bool:
    """Whether this has columns with names. A single Series is an array."""
    arrow = hasattr(value, "__arrow_c_stream__") and not hasattr(value, "dtype") and not hasattr(value, "type")
    return isinstance(value, dict) or hasattr(value, "collect_schema") or hasattr(value, "columns") or arrow


def states_from_table(table: Any, names: Sequence[str]) -> Floats:
    """(n, d) from a pandas, Polars or Arrow table: each state's own column, or else those that its formula needs."""
    if not is_table(table):
        raise ValueError(f"expected a pandas, Polars or Arrow table of states; got {type(table).__name__}")
    opened = next(open_tables(table, Request(time=names[0], state=names, reward="0")))
    formulas = [_bound(name, opened.header) for name in names]
    inputs = frozenset().union(*(formula.inputs for formula in formulas))
    needed = sorted(frozenset().union(*(formula.columns for formula in formulas)))
    with reporting_unreadable(opened.name):
        cells = dict(zip(needed, opened.load(needed, (), None), strict=True))
    values = {
        key: parse_numbers(cells[key], opened.header[key], opened.place, None, opened.decimal)
        if isinstance(key, int)
        else text_test(cells[key[0]], key, inputs)
        for key in inputs
    }
    history = History(np.zeros(len(cells[needed[0]])))
    states = np.column_stack([formula(values, history) for formula in formulas])
    for row, state in np.argwhere(~np.isfinite(states))[:1].tolist():
        raise ValueError(
            f"the state {names[state]!r} has no finite value at {opened.place(row)}. Correct or remove the row"
        )
    return states


def _bound(name: str, header: Sequence[str]) -> Formula:
    remedy = "Give the table a column of that name, or pass an array with the states in order"
    try:
        formula = Formula.bind(name, header)
    except ValueError as error:
        if matching_columns(name, header):
            raise
        raise ValueError(f"the table lacks the state {name!r}. {remedy} ({str(error).splitlines()[0]})") from None
    if not formula.inputs and not formula.calls & NEEDING_TIMES:  # A name such as pandas' 0 is no constant.
        raise ValueError(f"the table lacks the state {name!r}. {remedy}")
    if formula.calls & NEEDING_TIMES:
        raise ValueError(
            f"the state {name!r} uses {min(formula.calls & NEEDING_TIMES)}, which needs the times and rows of an "
            f"episode, so it cannot be computed from a table of states. {remedy}"
        )
    return formula
