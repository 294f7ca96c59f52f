"""Sixteen float32 values, or twice as many, as one numba value.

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

_LanesType: Any = type(
    "Lanes", (types.Type,), {"__module__": __name__, "__qualname__": "_LanesType"}
)
_lanes, _wide = _LanesType("Lanes"), _LanesType("WideLanes")
_VECTORS = {x: ir.VectorType(ir.FloatType(), n) for x, n in ((_lanes, LANES), (_wide, 2 * LANES))}
register_model(_LanesType)(lambda manager, x: models.PrimitiveModel(manager, x, _VECTORS[x]))


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, _VECTORS[kind].as_pointer())


def _is_matrix(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.ndim == 2 and array.layout == "C")


def _load_like(_: Any, matrix: Any, row: Any, column: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, like), align=4)

    return (like(matrix, row, column, like), emit) if _is_matrix(matrix) else None


def _load(context: Any, matrix: Any, row: Any, column: Any) -> Any:
    typed = _load_like(context, matrix, row, column, _lanes)
    return typed and (_lanes(matrix, row, column), typed[1])


def _store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args, value), align=4)

    return (types.void(matrix, row, column, value), emit) if _is_matrix(matrix) else None


def _spreading(kind: Any) -> Any:
    def typed(_: Any, scalar: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, vector = context.cast(builder, args[0], scalar, types.float32), _VECTORS[kind]
            first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
            zeros = ir.VectorType(ir.IntType(32), vector.count)(None)
            return builder.shuffle_vector(first, first, zeros)

        return kind(scalar), emit

    return intrinsic(typed)


def _binary(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, left: Any, right: Any) -> Any:
        return right(right, right), lambda _, builder, __, args: instruction(builder, *args)

    return intrinsic(typed)


load = intrinsic(_load)
"""load(matrix, row, column): the values from `column` on. Bounds are not checked."""
load_like = intrinsic(_load_like)
"""load_like(matrix, row, column, like): as many of them as `like` has."""
store = intrinsic(_store)
"""store(matrix, row, column, value)"""
spread, spread_wide = _spreading(_lanes), _spreading(_wide)
"""spread(scalar): the same value in every lane."""
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define(python_operator: Any, instruction: str) -> None:
    # "contract" lets LLVM fuse a product and a sum into one instruction.
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def implement(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        if right not in _VECTORS:
            return None
        if left == right:
            return lambda left, right: apply(left, right)
        widen = spread if right == _lanes else spread_wide
        return lambda left, right: apply(widen(left), right)

    overload(python_operator)(implement)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
