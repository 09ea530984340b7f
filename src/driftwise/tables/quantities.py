"""A request's formulas, bound to a table, and what each makes of an empty cell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from driftwise.core.arrays import Flags, Floats
from driftwise.logs.records import Columns
from driftwise.tables.formula import NEEDING_TIMES, SPANNING_ROWS, Formula, Input, Values, any_empty
from driftwise.tables.history import History
from driftwise.tables.request import Request, listed


@dataclass(frozen=True)
class Quantities:
    reward: Formula | None
    lump: Formula | None
    terminal: Formula | None
    end: Formula | None
    states: list[Formula]
    actions: list[Formula]
    amounts: bool

    @classmethod
    def of(cls, request: Request, header: Sequence[str]) -> "Quantities":
        reward, lump, terminal, end = (
            None if text is None else Formula.bind(str(text), header)
            for text in (request.reward, request.lump, request.terminal, request.end_formula)
        )
        states, actions = (
            [Formula.bind(t, header) for t in listed(texts)] for texts in (request.state, request.action)
        )
        found = cls(reward, lump, terminal, end, states, actions, request.reward_kind == "amount")
        if end is not None and end.calls & NEEDING_TIMES:
            raise ValueError(f"end is read from one row, so it cannot use {min(end.calls & NEEDING_TIMES)}")
        if reward is not None and found.metered and (reward.calls_in_diff & NEEDING_TIMES or request.end is not None):
            trouble = (
                "is unknown from the last row to end" if request.end is not None else "takes only that row's cells"
            )
            raise ValueError(
                f"in an amount, diff is the change to the next row, which {trouble}. "
                f"Give {reward.text!r} as lump (--lump), which pays each change at the row that shows it"
            )
        return found

    @property
    def of_rows(self) -> list[Formula]:
        """Those whose inputs are numbers and texts: all but the end, and a terminal flag that is just a column."""
        flag = self.terminal if self.terminal is not None and self.terminal.bare is None else None
        return [one for one in (self.reward, self.lump, *self.states, *self.actions, flag) if one is not None]

    @property
    def inputs(self) -> list[Input]:
        return sorted(frozenset().union(*(formula.inputs for formula in self.of_rows)), key=str)

    @property
    def spans_rows(self) -> bool:
        return any(formula.spans_rows for formula in self.of_rows)

    @property
    def looks_back(self) -> bool:
        return any(formula.calls & (SPANNING_ROWS - {"last"}) for formula in self.of_rows)

    @property
    def uses_calendar(self) -> bool:
        return any(formula.uses_calendar for formula in self.of_rows)

    @property
    def metered(self) -> bool:
        """Whether the reward needs the next row."""
        return self.amounts and self.reward is not None and "diff" in self.reward.calls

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


@dataclass(frozen=True)
class Computation:
    """Formulas at work on some rows. `place` names a row."""

    values: Values
    history: History
    place: Callable[[int], str]

    def columns(
        self, formulas: Quantities, placed: Flags, complete: Flags, over: Flags | None, beyond: Mapping[int, Floats]
    ) -> Columns:
        """NaN where a row has no value. `over` marks terminal rows; `beyond` has the inputs after an episode's last."""
        if formulas.reward is None:
            rewards: Floats = np.zeros(len(placed))
        else:
            if formulas.metered:
                self.history.following = {
                    key: self.history.next_rows(self.values[key], {i: row[at] for i, row in beyond.items()})
                    for at, key in enumerate(formulas.inputs)
                }
            rewards = self._needed(formulas.reward, complete, over if formulas.amounts else None)
            self.history.following = None
        states = stacked([self._needed(formula, complete) for formula in formulas.states])
        actions = stacked([self._optional(one, complete) for one in formulas.actions]) if formulas.actions else None
        lumps = None
        if formulas.lump is not None:
            paying = complete if over is None else complete | (over & placed)
            lumps = self._paid(formulas.lump, self._raw(formulas.lump)[0], paying)
        return Columns(self.history.times, states, rewards, actions, None, lumps)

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

    def _needed(self, formula: Formula, complete: Flags, paying: Flags | None = None) -> Floats:
        """A state or reward on the `complete` rows, and an amount on the terminal rows that are `paying` it."""
        raw, early = self._raw(formula)
        result = _only(raw, complete)
        if not np.isfinite(raw).all():
            self._refuse(formula, raw, complete & ~early)
        return result if paying is None else np.where(paying, self._paid(formula, raw, paying), result)

    def _optional(self, formula: Formula, complete: Flags) -> Floats:
        """An action, which is NaN where a cell that it needs is empty."""
        raw = self._raw(formula)[0]
        if not np.isfinite(raw).all():
            unknown = self._unknown(formula, raw)
            self._refuse(formula, raw, complete & ~unknown)
            raw = np.where(np.isfinite(raw), raw, np.nan)
        return _only(raw, complete)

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

    def _refuse(self, formula: Formula, result: Floats, required: Flags) -> None:
        for row in np.flatnonzero(required & ~np.isfinite(result))[:1]:
            raise ValueError(
                f"the formula {formula.text!r} is {result[row]} at {self.place(int(row))}. "
                "Guard it, as in log(max(x, 0.01)), or remove the row"
            )


def stacked(columns: Sequence[Floats]) -> Floats:
    return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)


def _only(values: Floats, rows: Flags) -> Floats:
    return np.ascontiguousarray(values) if rows.all() else np.where(rows, values, np.nan)


def _zeroed(values: Floats) -> Floats:
    empty = np.isnan(values)
    return np.where(empty, 0.0, values) if empty.any() else values
