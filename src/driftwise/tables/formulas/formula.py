"""Formulas over columns. They are parsed into a tree and walked; no user text is ever executed."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from driftwise.core.arguments import QUOTED, find_column, matching_columns
from driftwise.core.arrays import Floats
from driftwise.tables.cells.numbers import Input
from driftwise.tables.formulas.history import History

#: Python's own parser stops at 200 brackets, and a tree that deep is still walked within its limit on recursion.
MAX_LENGTH, MAX_DEPTH = 4000, 200
_TOO_DEEP = f"a formula may be nested at most {MAX_DEPTH} deep"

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
    ast.And: _logical(lambda *values: reduce(np.logical_and, values)),
    ast.Or: _logical(lambda *values: reduce(np.logical_or, values)),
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
    except (RecursionError, MemoryError, SyntaxError) as error:
        if isinstance(error, SyntaxError) and "nested" not in str(error):
            raise
        raise ValueError(_TOO_DEEP) from None


def mentions(text: str) -> list[str]:
    """The columns that `text` would need as a formula, which is how a header row is recognised."""
    tokens = [token for token in _TOKEN.finditer(text[:MAX_LENGTH]) if not (token["number"] or token["text"])]
    called = [token for token in tokens if text[token.end() :].lstrip().startswith("(")]
    words = (*_CONSTANTS, "and", "or", "not")
    return [token["name"] or token["quoted"] for token in tokens if token not in called and token["name"] not in words]


Values = Mapping[Input, Floats]


class Call(NamedTuple):
    """A node of a formula's tree. Its leaves are inputs, and floats for constants."""

    #: Empty for an operator.
    name: str
    function: Callable[..., Any]
    arguments: list["Call | Input | float"]


Node = Call | Input | float


class Formula:
    """A column or formula, bound to the columns of one table."""

    def __init__(self, text: str, tree: Node) -> None:
        self.text, self._tree = text, tree
        self.inputs, self.calls = _inputs(tree), _calls(tree)
        self.columns = frozenset(key if isinstance(key, int) else key[0] for key in self.inputs)
        #: Whether its value at a row depends on other rows of the episode.
        self.spans_rows = bool(self.calls & SPANNING_ROWS)
        #: The column, if it is just that.
        self.bare = tree if isinstance(tree, int) else None
        #: The inputs that it only adds up with `cumsum`.
        self.summed = self.inputs - _inputs(tree, outside="cumsum")
        differences = (node for node in _nodes(tree) if isinstance(node, Call) and node.name == "diff")
        self.calls_in_diff = frozenset().union(*(_calls(node.arguments[0]) for node in differences))

    def __call__(self, values: Values, history: History) -> Floats:
        """Its value at each row, (n,)."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(_value(self._tree, values, history), history.times.shape)


@lru_cache
def bind(text: str, header: tuple[str, ...]) -> Formula:
    """Check `text` against `header`. A column of exactly that name wins over reading it as a formula."""
    try:
        if not matching_columns(text, header):
            return Formula(text, _tree(*_parse(text), header, 0))
    except SyntaxError:
        pass
    except ValueError as error:
        raise ValueError(str(error) if mentions(text) == [text] else f"in {text[:QUOTED]!r}: {error}") from None
    try:
        return Formula(text, find_column(text, header))
    except ValueError as error:
        raise ValueError(
            f"{error}\nAs a formula it is not valid either. Formulas take numbers, + - * / ^, comparisons "
            'and functions; put `backticks` round a name with spaces or symbols, and test text as x == "text"'
        ) from None


def _tree(node: ast.expr, names: Sequence[str], header: Sequence[str], depth: int) -> Node:
    """What `_parse` gave, with its columns found. Anything outside the small grammar is a SyntaxError."""
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    name, function, operands = "", None, list[ast.expr]()
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(str(number))
        case ast.Name(id=alias):
            name = names[int(alias[1:])]
            return _CONSTANTS[name] if name in _CONSTANTS and name not in header else find_column(name, header)
        case ast.Compare(
            ast.Name(id=alias), [ast.Eq() | ast.NotEq() as test], [ast.Constant(value=str() as text)]
        ) | ast.Compare(ast.Constant(value=str() as text), [ast.Eq() | ast.NotEq() as test], [ast.Name(id=alias)]):
            equal = find_column(names[int(alias[1:])], header), names[int(text)].strip()
            return equal if isinstance(test, ast.Eq) else Call("", np.subtract, [1.0, equal])
        case ast.UnaryOp(op=operator, operand=operand):
            function, operands = _OPERATORS.get(type(operator)), [operand]
        case ast.BinOp(op=operator, left=left, right=right):
            function, operands = _OPERATORS.get(type(operator)), [left, right]
        case ast.BoolOp(op=operator, values=operands):
            function = _OPERATORS[type(operator)]
        case ast.Compare(left=left, ops=tests, comparators=others) if all(type(t) in _OPERATORS for t in tests):
            function, operands = partial(_chained, [_OPERATORS[type(test)] for test in tests]), [left, *others]
        case ast.Call(func=ast.Name(id=alias), args=operands, keywords=[]):
            name = names[int(alias[1:])].lower()
            function = _function(name, len(operands), header)
    if function is None:
        raise SyntaxError
    return Call(name, function, [_tree(operand, names, header, depth + 1) for operand in operands])


def _chained(tests: Sequence[Callable[..., Any]], *values: Any) -> Any:
    """Comparisons in a row, as in 0 < x <= 1."""
    return reduce(np.multiply, [test(*values[i : i + 2]) for i, test in enumerate(tests)])


def _function(name: str, arguments: int, header: Sequence[str]) -> Callable[..., Any]:
    if name not in _FUNCTIONS:
        if any(name in column.lower() for column in header if "(" in column):
            raise SyntaxError  # A mistyped name such as "Price (USD)".
        raise ValueError(f"there is no function {name!r}. The functions are {', '.join(_FUNCTIONS)}")
    function, least, most = _FUNCTIONS[name]
    if not least <= arguments <= most:
        wanted = least if least == most else f"{least} or {most if most < MAX_LENGTH else 'more'}"
        raise ValueError(f"{name} takes {wanted} argument(s); got {arguments}")
    return function


def _nodes(tree: Node, outside: str | None = None) -> Iterator[Node]:
    """Every node, but those within a call of `outside`."""
    yield tree
    for argument in tree.arguments if isinstance(tree, Call) and tree.name != outside else ():
        yield from _nodes(argument, outside)


def _inputs(tree: Node, outside: str | None = None) -> frozenset[Input]:
    return frozenset(node for node in _nodes(tree, outside) if not isinstance(node, Call | float))


def _calls(tree: Node) -> frozenset[str]:
    return frozenset(node.name for node in _nodes(tree) if isinstance(node, Call))


def _value(node: Node, values: Values, history: History) -> Any:
    if not isinstance(node, Call):
        return node if isinstance(node, float) else values[node]
    arguments = [_value(argument, values, history) for argument in node.arguments]
    if node.name == "diff" and history.following is not None:  # An amount is what a meter counts up to the next row.
        later = _value(node.arguments[0], history.following, history)
        return np.where(np.isnan(later), arguments[0], later) - arguments[0]
    if (
        node.name == "cumsum"
    ):  # An empty cell adds nothing. A term that is undefined otherwise stays so, to be reported.
        arguments = [np.where(np.isnan(arguments[0]) & any_empty(values, _inputs(node)), 0.0, arguments[0])]
    return node.function(history, *arguments) if node.name in NEEDING_TIMES else node.function(*arguments)


def any_empty(values: Values, inputs: Iterable[Input]) -> Any:
    """The rows in which one of these inputs is missing."""
    return np.logical_or.reduce([np.isnan(values[key]) for key in inputs])
