"""The instructions behind `numerics.lanes`, in LLVM's terms."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from streamrbf.numerics.compile import arrays
from streamrbf.numerics.compile.lowering import WIDTH

Lanes = Any

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_MANTISSA_BITS = 52


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, _FLOATS)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _widen(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _lanes:
        return value
    number = context.cast(builder, value, value_type, types.float64)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * WIDTH)


def _lower(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))

    return generate


def _unary(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    return extending.intrinsic(lambda _, a: (result(a), _lower(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return extending.intrinsic(lambda _, a, b: (_lanes(a, b), _lower(emit)))


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        shape = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, shape, f"{name}.v{WIDTH}f64")
        return builder.call(function, vectors)

    return emit


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            low = _shuffle(builder, vector, list(range(half)))
            high = _shuffle(builder, vector, list(range(half, 2 * half)))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return emit


def _shift(instruction: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        bits = instruction(builder, builder.bitcast(vector, _BITS), _BITS(_MANTISSA_BITS))
        return builder.bitcast(bits, _FLOATS)

    return emit


def _on_bits(instruction: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = instruction(builder, builder.bitcast(a, _BITS), builder.bitcast(b, _BITS))
        return builder.bitcast(bits, _FLOATS)

    return emit


def _define_operator(function: Any, instruction: Callable[..., Any]) -> None:
    @extending.type_callable(function)
    def _type(context: Any) -> Any:
        return lambda a, b: _lanes if _lanes in (a, b) else None

    for pair in [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]:
        extending.lower_builtin(function, *pair)(_lower(instruction))


for _name in ("add", "sub", "mul", "truediv"):
    _instruction = getattr(ir.IRBuilder, "f" + _name.removeprefix("true"))
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)

broadcast = _unary(lambda builder, a: a)
sqrt = _unary(_call("llvm.sqrt"))
absolute = _unary(_call("llvm.fabs"))
maximum = _binary(_pick(">"))
minimum = _binary(_pick("<"))
total = _unary(_fold(ir.IRBuilder.fadd), types.float64)
largest = _unary(_fold(_pick(">")), types.float64)
mantissa_to_exponent = _unary(_shift(ir.IRBuilder.shl))
exponent_to_mantissa = _unary(_shift(ir.IRBuilder.lshr))
bitwise_or = _binary(_on_bits(ir.IRBuilder.or_))


@extending.intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has one."""
    return _lanes(a, b, c), _lower(_call("llvm.fmuladd"))


@extending.intrinsic
def where_above(_: Any, a: Any, b: Any, value: Any) -> Any:
    """`value` in the lanes where a > b, and 0 in the others."""

    def emit(builder: Any, a: Any, b: Any, value: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), value, _FLOATS(0.0))

    return _lanes(a, b, value), _lower(emit)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    return arrays.locate_vector(context, builder, values[0], start, _FLOATS)


def _is_row(row: Any) -> bool:
    return isinstance(row, types.Array) and (row.ndim, row.layout) == (1, "C")


@extending.intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    """`row[start : start + WIDTH]`, of a contiguous row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_locate(context, builder, signature, values), align=8)

    return (_lanes(row, start), generate) if _is_row(row) else None


@extending.intrinsic
def store(_: Any, row: Any, start: Any, value: Any) -> Any:
    """`row[start : start + WIDTH] = value`, in a contiguous row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _locate(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return (types.none(row, start, _lanes), generate) if _is_row(row) else None


@extending.intrinsic
def unit(_: Any, index: Any) -> Any:
    """1 in lane `index`, and 0 in the others."""

    def emit(builder: Any, indices: Any) -> Any:
        chosen = builder.fcmp_ordered("==", indices, _FLOATS([float(n) for n in range(WIDTH)]))
        return builder.select(chosen, _FLOATS(1.0), _FLOATS(0.0))

    return _lanes(index), _lower(emit)
