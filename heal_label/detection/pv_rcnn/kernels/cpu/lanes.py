"""Sixteen float32 values as one numba value.

numba cannot keep an array of running sums in registers, and a matrix product that reads scattered
rows is several times faster when they stay there. LLVM maps this type to whatever vector unit the
machine has. Inside a kernel it supports +, - and *, also with a scalar on the left.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)
_LanesType: Any = type(
    "Lanes", (types.Type,), {"__module__": __name__, "__qualname__": "_LanesType"}
)
_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, type_: models.PrimitiveModel(manager, type_, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _is_matrix(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.ndim == 2 and array.layout == "C")


def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_lanes(matrix, row, column), emit) if _is_matrix(matrix) else None


def _store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return (types.void(matrix, row, column, _lanes), emit) if _is_matrix(matrix) else None


def _spread(_: Any, scalar: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[0], scalar, types.float32)
        first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    return _lanes(scalar), emit


def _binary(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda _, builder, __, args: instruction(builder, *args)

    return intrinsic(typed)


load = intrinsic(_load)
"""load(matrix, row, column): the values from `column` on. Bounds are not checked."""
store = intrinsic(_store)
"""store(matrix, row, column, value)"""
spread = intrinsic(_spread)
"""spread(scalar): the same value in every lane."""
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define(python_operator: Any, instruction: str) -> None:
    # "contract" lets LLVM fuse a product and a sum into one instruction.
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def implement(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        if right != _lanes:
            return None
        if left == _lanes:
            return lambda left, right: apply(left, right)
        return lambda left, right: apply(spread(left), right)

    overload(python_operator)(implement)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
