"""Four doubles in one register, for kernels.

A cubic spline touches four neighbouring functions. Numba vectorises long loops only, so these few operations
spell the four lanes out. Arrays must be contiguous, and indices count from their first element.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

_DOUBLES = ir.VectorType(ir.DoubleType(), 4)
_FLAGS = ("contract",)


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


_LANES = _Lanes("four doubles")


def _operation(function: Callable[..., Any]) -> Any:
    return intrinsic(function)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _DOUBLES.as_pointer())


@_operation
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + 4]."""
    return _LANES(array, types.intp), lambda c, b, s, a: b.load(_address(c, b, s, a), align=8, typ=_DOUBLES)


@_operation
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """array[index : index + 4] = lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _LANES), emit


@_operation
def spread(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.Constant(_DOUBLES, None)
        for lane in range(4):
            lanes = builder.insert_element(lanes, arguments[0], ir.IntType(32)(lane))
        return lanes

    return _LANES(types.float64), emit


@_operation
def times(_: Any, left: Any, right: Any) -> Any:
    """left · right."""
    return _LANES(_LANES, _LANES), lambda c, b, s, a: b.fmul(*a, flags=_FLAGS)


@_operation
def times_plus(_: Any, left: Any, right: Any, rest: Any) -> Any:
    """left · right + rest."""
    return _LANES(_LANES, _LANES, _LANES), lambda c, b, s, a: b.fadd(b.fmul(*a[:2], flags=_FLAGS), a[2], flags=_FLAGS)


@_operation
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = (builder.extract_element(arguments[0], ir.IntType(32)(lane)) for lane in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_LANES), emit
