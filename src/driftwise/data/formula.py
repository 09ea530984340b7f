"""Formulas over columns. They are parsed into a tree and walked; no user text is ever executed."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np

from driftwise.data.checks import find_column, matching_columns
from driftwise.data.history import History
from driftwise.maths.arrays import Floats

MAX_LENGTH, MAX_DEPTH = 4000, 200

_TOKEN = re.compile(r"`(?P<quoted>[^`]*)`|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<name>[^\W\d][\w.]*)")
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
    "phase": (History.phase, 1, 1),
}
_LOOKING_BACK = ("lag", "ewma", "phase")


@cache
def _parse(text: str) -> tuple[ast.expr, tuple[str, ...]]:
    """The tree, in which each name is replaced by `_i`, and those names. Any column name is then legal."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a formula may have at most {MAX_LENGTH} characters; this has {len(text)}")
    names: list[str] = []

    def rename(token: re.Match[str]) -> str:
        if token["number"] or token["name"] in ("and", "or", "not"):
            return f" {token[0]} "
        names.append(token["name"] or token["quoted"])
        return f" _{len(names) - 1} "

    source = " ".join(_TOKEN.sub(rename, text).replace("^", "**").replace("−", "-").split())
    try:
        if re.search(r"[#'\"\\]", source):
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
    tokens = [token for token in _TOKEN.finditer(text[:MAX_LENGTH]) if not token["number"]]
    called = [token for token in tokens if text[token.end() :].lstrip().startswith("(")]
    words = (*_CONSTANTS, "and", "or", "not")
    return [token["name"] or token["quoted"] for token in tokens if token not in called and token["name"] not in words]


Step = Callable[[Mapping[int, Floats], History], Any]


@dataclass(frozen=True)
class Formula:
    """A column or formula, bound to the columns of one table."""

    text: str
    columns: frozenset[int]
    _step: Step
    #: The functions that it calls.
    calls: frozenset[str] = frozenset()

    @classmethod
    def bind(cls, text: str, header: Sequence[str]) -> "Formula":
        """Check `text` against `header`. A column of exactly that name wins over reading it as a formula."""
        try:
            if matching_columns(text, header):
                raise SyntaxError
            tree, names = _parse(text)
            used: set[int] = set()
            step = _build(tree, names, header, used, 0)
        except SyntaxError:
            try:
                column = find_column(text, header)
            except ValueError as error:
                raise ValueError(
                    f"{error}\nAs a formula it is not valid either. Formulas take numbers, + - * / ^, comparisons "
                    "and functions; put `backticks` round a name with spaces or symbols"
                ) from None
            return cls(text, frozenset([column]), lambda values, _: values[column])
        except ValueError as error:
            raise ValueError(str(error) if mentions(text) == [text] else f"in {text[:200]!r}: {error}") from None
        called = [node.func.id for node in ast.walk(tree) if isinstance(node, ast.Call)]  # type: ignore[attr-defined]
        return cls(text, frozenset(used), step, frozenset(names[int(alias[1:])].lower() for alias in called))

    @property
    def looks_back(self) -> bool:
        return bool(self.calls & {"lag", "ewma"})

    @property
    def uses_calendar(self) -> bool:
        return "phase" in self.calls

    def __call__(self, values: Mapping[int, Floats], history: History) -> Floats:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._step(values, history), history.times.shape)


def _build(node: ast.expr, names: Sequence[str], header: Sequence[str], used: set[int], depth: int) -> Step:
    """A function that computes `node`. Anything outside the small grammar is a SyntaxError."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a formula may be nested at most {MAX_DEPTH} deep")

    def apply(function: Callable[..., Any] | None, operands: Sequence[ast.expr], looks_back: bool = False) -> Step:
        if function is None:
            raise SyntaxError
        steps = [_build(operand, names, header, used, depth + 1) for operand in operands]
        return lambda values, past: function(*[past][:looks_back], *[step(values, past) for step in steps])

    match node:
        case ast.Constant(value=int() | float() as number):
            constant = float(str(number))
            return lambda *_: constant
        case ast.Name(id=alias):
            name = names[int(alias[1:])]
            if name in _CONSTANTS and name not in header:
                return lambda *_: _CONSTANTS[name]
            column = find_column(name, header)
            used.add(column)
            return lambda values, _: values[column]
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
            name = names[int(alias[1:])].lower()
            if name not in _FUNCTIONS:
                if any(name in column.lower() for column in header if "(" in column):
                    raise SyntaxError  # A mistyped name such as "Price (USD)".
                raise ValueError(f"there is no function {name!r}. The functions are {', '.join(_FUNCTIONS)}")
            function, least, most = _FUNCTIONS[name]
            if not least <= len(arguments) <= most:
                wanted = least if least == most else f"{least} or {most if most < MAX_LENGTH else 'more'}"
                raise ValueError(f"{name} takes {wanted} argument(s); got {len(arguments)}")
            return apply(function, arguments, name in _LOOKING_BACK)
    raise SyntaxError
