"""Formulas over columns. They are parsed into a tree and walked; no user text is ever executed."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from driftwise.core.arguments import find_column, matching_columns
from driftwise.core.arrays import Floats
from driftwise.tables.history import History

MAX_LENGTH, MAX_DEPTH = 4000, 200

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)`|(?P<text>"[^"]*"|'[^']*'|“[^”]*”)"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<name>[^\W\d][\w.]*)"
)
_CONSTANTS = {"pi": np.pi, "e": np.e}


def _logical(function: Callable[..., Any]) -> Callable[..., Any]:
    """A test that gives 1 or 0, and stays missing where an input is missing."""
    return lambda *values: np.where(reduce(np.logical_or, map(np.isnan, values)), np.nan, function(*values))


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: _logical(np.logical_not),
    ast.And: _logical(np.logical_and),
    ast.Or: _logical(np.logical_or),
    ast.Lt: _logical(np.less),
    ast.LtE: _logical(np.less_equal),
    ast.Gt: _logical(np.greater),
    ast.GtE: _logical(np.greater_equal),
    ast.Eq: _logical(np.equal),
    ast.NotEq: _logical(np.not_equal),
}
_UNARY = "abs sign floor ceil sqrt exp log log10 log1p sin cos tan asin acos atan sinh cosh tanh"
# Each name maps to the function and its least and greatest number of arguments.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int, int]] = {
    **{name: (getattr(np, name), 1, 1) for name in _UNARY.split()},
    "atan2": (np.arctan2, 2, 2),
    "max": (lambda *values: reduce(np.maximum, values), 2, MAX_LENGTH),
    "min": (lambda *values: reduce(np.minimum, values), 2, MAX_LENGTH),
    "clip": (np.clip, 3, 3),
    "where": (lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no)), 3, 3),
    "lag": (History.lag, 1, 2),
    "ewma": (History.ewma, 2, 2),
    "cumsum": (History.cumsum, 1, 1),
    "diff": (History.diff, 1, 1),
    "age": (History.age, 0, 0),
    "last": (History.last, 0, 0),
    "phase": (History.phase, 1, 1),
}
SPANNING_ROWS = frozenset(["lag", "ewma", "cumsum", "diff", "age", "last"])
NEEDING_TIMES = SPANNING_ROWS | {"phase"}


@cache
def _parse(text: str) -> tuple[ast.expr, tuple[str, ...]]:
    """The tree, in which each name is replaced by `_i` and each text by "i", and those. Any name is then legal."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a formula may have at most {MAX_LENGTH} characters; this has {len(text)}")
    names: list[str] = []

    def rename(token: re.Match[str]) -> str:
        if token["number"] or token["name"] in ("and", "or", "not"):
            return f" {token[0]} "
        if token["text"]:
            names.append(token["text"][1:-1])
            return f' ("{len(names) - 1}") '
        names.append(token["name"] or token["quoted"])
        return f" _{len(names) - 1} "

    source = " ".join(_TOKEN.sub(rename, text).replace("^", "**").replace("−", "-").split())
    try:
        if re.search(r"[#'\"\\]", _TOKEN.sub("", text)):
            raise SyntaxError
        return ast.parse(source, mode="eval").body, tuple(names)
    except (RecursionError, MemoryError):
        raise ValueError(f"a formula may be nested at most {MAX_DEPTH} deep") from None
    except SyntaxError as error:
        if "nested" in str(error):
            raise ValueError(f"a formula may be nested at most {MAX_DEPTH} deep") from None
        raise SyntaxError from None


def mentions(text: str) -> list[str]:
    """The columns that `text` would need as a formula, which is how a header row is recognised."""
    tokens = [token for token in _TOKEN.finditer(text[:MAX_LENGTH]) if not (token["number"] or token["text"])]
    called = [token for token in tokens if text[token.end() :].lstrip().startswith("(")]
    words = (*_CONSTANTS, "and", "or", "not")
    return [token["name"] or token["quoted"] for token in tokens if token not in called and token["name"] not in words]


#: What a formula reads: a column of numbers, by its position, or whether a column's cells equal some text.
Input = int | tuple[int, str]
Values = Mapping[Input, Floats]
Step = Callable[[Values, History], Any]


@dataclass(frozen=True)
class Formula:
    """A column or formula, bound to the columns of one table."""

    text: str
    inputs: frozenset[Input]
    _step: Step
    #: The functions that it calls, and those that it calls within a `diff`.
    calls: frozenset[str] = frozenset()
    calls_in_diff: frozenset[str] = frozenset()
    #: The inputs that it only adds up with `cumsum`.
    summed: frozenset[Input] = frozenset()
    #: The column, if it is just that.
    bare: int | None = None

    @classmethod
    def bind(cls, text: str, header: Sequence[str]) -> "Formula":
        """Check `text` against `header`. A column of exactly that name wins over reading it as a formula."""
        try:
            if matching_columns(text, header):
                raise SyntaxError
            tree, names = _parse(text)
            builder = _Builder(names, header)
            step = builder.build(tree, 0)
        except SyntaxError:
            try:
                column = find_column(text, header)
            except ValueError as error:
                raise ValueError(
                    f"{error}\nAs a formula it is not valid either. Formulas take numbers, + - * / ^, comparisons "
                    'and functions; put `backticks` round a name with spaces or symbols, and test text as x == "text"'
                ) from None
            return cls(text, frozenset([column]), lambda values, _: values[column], bare=column)
        except ValueError as error:
            raise ValueError(str(error) if mentions(text) == [text] else f"in {text[:200]!r}: {error}") from None
        used, calls = frozenset(builder.inputs), frozenset(builder.calls)
        summed = frozenset(key for key in used if builder.inputs.count(key) == builder.summed.count(key))
        bare = next((key for key in used if isinstance(tree, ast.Name) and isinstance(key, int)), None)
        return cls(text, used, step, calls, frozenset(builder.calls_in_diff), summed, bare)

    @property
    def columns(self) -> frozenset[int]:
        return frozenset(key if isinstance(key, int) else key[0] for key in self.inputs)

    @property
    def spans_rows(self) -> bool:
        """Whether its value at a row depends on other rows of the episode."""
        return bool(self.calls & SPANNING_ROWS)

    @property
    def uses_calendar(self) -> bool:
        return "phase" in self.calls

    def __call__(self, values: Values, history: History) -> Floats:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._step(values, history), history.times.shape)


class _Builder:
    """Turns a tree into a function, and lists what it meets. Anything outside the small grammar is a SyntaxError."""

    def __init__(self, names: Sequence[str], header: Sequence[str]) -> None:
        self._names, self._header = names, header
        self.inputs: list[Input] = []
        self.summed: list[Input] = []
        self.calls: list[str] = []
        self.calls_in_diff: list[str] = []

    def build(self, node: ast.expr, depth: int) -> Step:
        if depth > MAX_DEPTH:
            raise ValueError(f"a formula may be nested at most {MAX_DEPTH} deep")

        def apply(function: Callable[..., Any] | None, operands: Sequence[ast.expr]) -> Step:
            if function is None:
                raise SyntaxError
            steps = [self.build(operand, depth + 1) for operand in operands]
            return lambda values, history: function(*[step(values, history) for step in steps])

        match node:
            case ast.Constant(value=int() | float() as number):
                constant = float(str(number))
                return lambda *_: constant
            case ast.Name(id=alias):
                name = self._names[int(alias[1:])]
                if name in _CONSTANTS and name not in self._header:
                    return lambda *_: _CONSTANTS[name]
                return self._input(find_column(name, self._header))
            case ast.Compare(
                ast.Name(id=alias), [ast.Eq() | ast.NotEq() as test], [ast.Constant(value=str() as text)]
            ) | ast.Compare(ast.Constant(value=str() as text), [ast.Eq() | ast.NotEq() as test], [ast.Name(id=alias)]):
                column = find_column(self._names[int(alias[1:])], self._header)
                equal = self._input((column, self._names[int(text)].strip()))
                return equal if isinstance(test, ast.Eq) else lambda values, history: 1 - equal(values, history)
            case ast.UnaryOp(op=operator, operand=operand):
                return apply(_OPERATORS.get(type(operator)), [operand])
            case ast.BinOp(op=operator, left=left, right=right):
                return apply(_OPERATORS.get(type(operator)), [left, right])
            case ast.BoolOp(op=operator, values=operands):
                return apply(lambda *values: reduce(_OPERATORS[type(operator)], values), operands)
            case ast.Compare(left=left, ops=tests, comparators=others) if all(type(t) in _OPERATORS for t in tests):

                def chain(*values: Any) -> Any:
                    results = [_OPERATORS[type(test)](*values[i : i + 2]) for i, test in enumerate(tests)]
                    return reduce(np.multiply, results)

                return apply(chain, [left, *others])
            case ast.Call(func=ast.Name(id=alias), args=arguments, keywords=[]):
                return self._call(self._names[int(alias[1:])].lower(), arguments, depth)
        raise SyntaxError

    def _input(self, key: Input) -> Step:
        self.inputs.append(key)
        return lambda values, _: values[key]

    def _call(self, name: str, arguments: Sequence[ast.expr], depth: int) -> Step:
        if name not in _FUNCTIONS:
            if any(name in column.lower() for column in self._header if "(" in column):
                raise SyntaxError  # A mistyped name such as "Price (USD)".
            raise ValueError(f"there is no function {name!r}. The functions are {', '.join(_FUNCTIONS)}")
        function, least, most = _FUNCTIONS[name]
        if not least <= len(arguments) <= most:
            wanted = least if least == most else f"{least} or {most if most < MAX_LENGTH else 'more'}"
            raise ValueError(f"{name} takes {wanted} argument(s); got {len(arguments)}")
        self.calls.append(name)
        inputs, summed, calls = len(self.inputs), len(self.summed), len(self.calls)
        steps = [self.build(argument, depth + 1) for argument in arguments]
        if name == "diff":
            self.calls_in_diff += self.calls[calls:]
            return partial(_difference, steps[0])
        if name == "cumsum":
            self.summed[summed:] = self.inputs[inputs:]
            return partial(_sum_so_far, steps[0], frozenset(self.inputs[inputs:]))
        if name in NEEDING_TIMES:
            return lambda values, history: function(history, *[step(values, history) for step in steps])
        return lambda values, history: function(*[step(values, history) for step in steps])


def _difference(step: Step, values: Values, history: History) -> Floats:
    """An amount is what a meter counts from its row to the next. Anything else knows only the rows so far."""
    now = step(values, history)
    if history.following is None:
        return history.diff(now)
    later = step(history.following, history)
    return np.where(np.isnan(later), now, later) - now


def _sum_so_far(step: Step, inputs: frozenset[Input], values: Values, history: History) -> Floats:
    """An empty cell adds nothing. A term that is undefined for another reason stays so, to be reported."""
    terms = step(values, history)
    return history.cumsum(np.where(np.isnan(terms) & any_empty(values, inputs), 0.0, terms))


def any_empty(values: Values, inputs: Iterable[Input]) -> Any:
    """The rows in which one of these inputs is missing."""
    return np.logical_or.reduce([np.isnan(values[key]) for key in inputs])
