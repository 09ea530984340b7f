"""A request's formulas, bound to a table, and what each makes of an empty cell."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.core.arrays import Flags, Floats
from driftwise.logs.ordering import Place
from driftwise.logs.records import Columns
from driftwise.tables.formulas.formula import NEEDING_TIMES, SPANNING_ROWS, Formula, Values, any_empty, bind
from driftwise.tables.formulas.history import History
from driftwise.tables.request import Request, listed


class Quantities:
    """The formulas of a request. Their inputs count among `names`, the columns of `header` that any of them uses."""

    def __init__(self, request: Request, header: Sequence[str]) -> None:
        used = {column for text in request.formulas for column in bind(text, tuple(header)).columns}
        self.request, self.names = request, tuple(header[column] for column in sorted(used))
        self.reward, self.lump, self.terminal, self.end = (
            None if text is None else bind(str(text), self.names)
            for text in (request.reward, request.lump, request.terminal, request.end_formula)
        )
        self.states = [bind(text, self.names) for text in request.states]
        self.actions = [bind(text, self.names) for text in listed(request.action)]
        # The end, and a terminal flag that is just a column, are parsed in their own ways.
        flag = self.terminal if self.terminal and self.terminal.bare is None else None
        numeric = list(filter(None, (self.reward, self.lump, *self.states, *self.actions, flag)))
        self.inputs = sorted({key for formula in numeric for key in formula.inputs}, key=str)
        self.calls = {name for formula in numeric for name in formula.calls}
        self.spans_rows = bool(self.calls & SPANNING_ROWS)
        #: Whether the reward needs the next row.
        self.metered = request.reward_kind == "amount" and self.reward is not None and "diff" in self.reward.calls

        if self.end and self.end.calls & NEEDING_TIMES:
            raise ValueError(f"end is read from one row, so it cannot use {min(self.end.calls & NEEDING_TIMES)}")
        if self.reward and self.metered and (self.reward.calls_in_diff & NEEDING_TIMES or request.end is not None):
            trouble = "takes only that row's cells" if request.end is None else "is unknown from the last row to end"
            raise ValueError(
                f"in an amount, diff is the change to the next row, which {trouble}. "
                f"Give {self.reward.text!r} as lump (--lump), which pays each change at the row that shows it"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """The trees hold functions that have no name to be pickled by."""
        return Quantities, (self.request, self.names)

    def filled(self, values: Values) -> Values:
        """With 0 in the empty cells of a column of lumps, for every formula that uses it."""
        column = None if self.lump is None else self.lump.bare
        return values if column is None else {**values, column: _zeroed(values[column])}

    def complete(self, values: Values, live: Flags) -> Flags:
        """The `live` rows that have every cell which the states and the reward need."""
        for formula in filter(None, (self.reward, *self.states)):
            for key in formula.inputs - (formula.summed & self.lump.inputs if self.lump else frozenset()):
                live = live if np.isfinite(values[key]).all() else live & ~np.isnan(values[key])
        return live


class Computation(NamedTuple):
    """Formulas at work on some rows."""

    values: Values
    history: History
    place: Place

    def columns(self, formulas: Quantities, next_inputs: Mapping[int, Floats]) -> Columns:
        """NaN where a row has no value. `next_inputs` has the row after each episode's last here."""
        history, terminal = self.history, self.history.terminal
        if formulas.metered:
            history.following = {
                key: history.next_rows(self.values[key], {i: row[at] for i, row in next_inputs.items()})
                for at, key in enumerate(formulas.inputs)
            }
        paying = terminal if formulas.request.reward_kind == "amount" else None
        rewards = np.zeros(len(history.times)) if formulas.reward is None else self._needed(formulas.reward, paying)
        history.following, lumps = None, None
        states = stacked([self._needed(formula) for formula in formulas.states])
        actions = stacked([self._optional(formula) for formula in formulas.actions]) if formulas.actions else None
        if formulas.lump is not None:
            rows = history.complete if terminal is None else history.complete | (terminal & history.indexed)
            lumps = self._paid(formulas.lump, self._raw(formulas.lump)[0], rows)
        return Columns(history.times, states, rewards, actions, None, lumps)

    def flags(self, formula: Formula) -> Flags:
        """A terminal formula. Where it has no value, it is false."""
        result = self._raw(formula)[0]
        for row in np.flatnonzero((result != 0) & (result != 1) & ~np.isnan(result))[:1]:
            raise ValueError(
                f"terminal must be true or false, but {formula.text!r} is {result[row]:g} at {self.place(int(row))}. "
                "Make it a comparison"
            )
        return result == 1

    def _raw(self, formula: Formula) -> tuple[Floats, Flags]:
        """The result, and the rows that are too early in their episode to have one."""
        return formula(self.values, self.history), self.history.warming_up()

    def _needed(self, formula: Formula, paying: Flags | None = None) -> Floats:
        """A state or reward on the complete rows, and an amount on the terminal rows that are `paying` it."""
        raw, early = self._raw(formula)
        if not np.isfinite(raw).all():
            self._refuse(formula, raw, self.history.complete & ~early)
        result = self._on_complete_rows(raw)
        return result if paying is None else np.where(paying, self._paid(formula, raw, paying), result)

    def _optional(self, formula: Formula) -> Floats:
        """An action, which is NaN where a cell that it needs is empty."""
        raw = self._raw(formula)[0]
        if not np.isfinite(raw).all():
            self._refuse(formula, raw, self.history.complete & ~self._unknown(formula, raw))
            raw = np.where(np.isfinite(raw), raw, np.nan)
        return self._on_complete_rows(raw)

    def _paid(self, formula: Formula, raw: Floats, paying: Flags) -> Floats:
        """What is paid at a row. Empty cells count as 0 beside others that are not, as in sales - refunds."""
        if np.isfinite(raw).all():
            return np.ascontiguousarray(raw)
        self._refuse(formula, raw, paying & ~self._unknown(formula, raw))
        if not formula.spans_rows:  # An empty reading of a meter is not 0.
            stated = np.logical_or.reduce([~np.isnan(self.values[key]) for key in formula.inputs])
            raw = np.where(stated, formula({key: _zeroed(self.values[key]) for key in formula.inputs}, self.history), 0)
        return np.where(np.isfinite(raw), raw, 0.0)

    def _unknown(self, formula: Formula, raw: Floats) -> Flags:
        """The rows where the formula lacks a cell, in that row or in one that it looks back to."""
        return any_empty(self.values, formula.inputs) | (np.isnan(raw) & formula.spans_rows)

    def _on_complete_rows(self, values: Floats) -> Floats:
        rows = self.history.complete
        return np.ascontiguousarray(values) if rows.all() else np.where(rows, values, np.nan)

    def _refuse(self, formula: Formula, result: Floats, required: Flags) -> None:
        for row in np.flatnonzero(required & ~np.isfinite(result))[:1]:
            raise ValueError(
                f"the formula {formula.text!r} is {result[row]} at {self.place(int(row))}. "
                "Guard it, as in log(max(x, 0.01)), or remove the row"
            )


def stacked(columns: Sequence[Floats]) -> Floats:
    """Shape (n, k). A single column is not copied."""
    return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)


def _zeroed(values: Floats) -> Floats:
    empty = np.isnan(values)
    return np.where(empty, 0.0, values) if empty.any() else values
