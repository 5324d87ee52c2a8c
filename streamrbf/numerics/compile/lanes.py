"""The instructions behind `numerics.lanes`, in LLVM's terms."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from streamrbf.numerics.compile import arrays
from streamrbf.numerics.compile.lowering import WIDTH

Lanes = Any


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype = dtype

    @property
    def vector(self) -> Any:
        is_single = self.dtype == types.float32
        return ir.VectorType(ir.FloatType() if is_single else ir.DoubleType(), WIDTH << is_single)


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, lanes_type.vector)


def _lanes(*operands: Any) -> _LanesType:
    """The type of the first that is `Lanes`. Plain numbers alone fill doubles."""
    return next((a for a in operands if isinstance(a, _LanesType)), _LanesType(types.float64))


def _as_bits(builder: Any, vector: Any) -> Any:
    count = vector.type.count
    return builder.bitcast(vector, ir.VectorType(ir.IntType(64 * WIDTH // count), count))


def _shuffle(builder: Any, vector: Any, order: list[int], following: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, following or vector, mask)


def _widen(context: Any, builder: Any, kind: _LanesType, value: Any, value_type: Any) -> Any:
    if isinstance(value_type, _LanesType):
        return value
    number = context.cast(builder, value, value_type, kind.dtype)
    first = builder.insert_element(kind.vector(None), number, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * kind.vector.count)


def _lower(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, pairs = _lanes(*signature.args), zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, kind, *pair) for pair in pairs))

    return generate


def _unary(emit: Callable[..., Any]) -> Any:
    return extending.intrinsic(lambda _, a: (_lanes(a)(a), _lower(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return extending.intrinsic(lambda _, a, b: (_lanes(a, b)(a, b), _lower(emit)))


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        shape = ir.FunctionType(kind, [kind] * len(vectors))
        own = f"{name}.v{kind.count}{kind.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, own), vectors)

    return emit


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _fold(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            low = _shuffle(builder, vector, list(range(half)))
            high = _shuffle(builder, vector, list(range(half, 2 * half)))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return extending.intrinsic(lambda _, a: (a.dtype(a), _lower(emit)))


def _shift(instruction: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        bits = _as_bits(builder, vector)
        mantissa = bits.type(np.finfo(f"float{bits.type.element.width}").nmant)
        return builder.bitcast(instruction(builder, bits, mantissa), vector.type)

    return emit


def _on_bits(instruction: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = instruction(builder, _as_bits(builder, a), _as_bits(builder, b))
        return builder.bitcast(bits, a.type)

    return emit


def _define_operator(function: Any, instruction: Callable[..., Any]) -> None:
    @extending.type_callable(function)
    def _type(context: Any) -> Any:
        return lambda a, b: _lanes(a, b) if _lanes(a, b) in (a, b) else None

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
total = _fold(ir.IRBuilder.fadd)
largest = _fold(_pick(">"))
mantissa_to_exponent = _unary(_shift(ir.IRBuilder.shl))
exponent_to_mantissa = _unary(_shift(ir.IRBuilder.lshr))
bitwise_or = _binary(_on_bits(ir.IRBuilder.or_))


@extending.intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has one."""
    return _lanes(a, b, c)(a, b, c), _lower(_call("llvm.fmuladd"))


@extending.intrinsic
def add_above(_: Any, sums: Any, a: Any, b: Any, value: Any) -> Any:
    """`sums`, plus `value` in the lanes where a > b."""

    def emit(builder: Any, sums: Any, a: Any, b: Any, value: Any) -> Any:
        added = builder.select(builder.fcmp_ordered(">", a, b), value, value.type(0.0))
        return builder.fadd(sums, added, flags=["nsz"])  # so it may be one masked addition

    return _lanes(sums, a, b, value)(sums, a, b, value), _lower(emit)


@extending.intrinsic
def totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The `total` of each, to the bit, in under half the instructions."""

    def halve(builder: Any, first: Any, second: Any, run: int, count: int) -> Any:
        """Add the two halves of each run of lanes, among the first `count` of both together."""
        low = [lane for lane in range(count) if lane % run < run // 2]
        masks = ([lane + shift for lane in low] for shift in (0, run // 2))
        return builder.fadd(*(_shuffle(builder, first, mask, second) for mask in masks))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        run = values[0].type.count
        first, second = (halve(builder, values[at], values[at + 1], run, 2 * run) for at in (0, 2))
        sums, run = halve(builder, first, second, run // 2, 2 * run), run // 4
        while run > 1:
            sums, run = halve(builder, sums, sums, run, 4 * run), run // 2
        found = [builder.extract_element(sums, ir.IntType(32)(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(a.dtype, 4)(a, b, c, d), generate


def _of(row: Any) -> _LanesType:
    return _LanesType(row.dtype)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    return arrays.locate_vector(context, builder, values[0], start, _of(signature.args[0]).vector)


def _is_row(row: Any) -> bool:
    return isinstance(row, types.Array) and (row.ndim, row.layout) == (1, "C")


@extending.intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    """`row[start : start + width(row)]`, of a contiguous row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_locate(context, builder, signature, values), align=4)

    return (_of(row)(row, start), generate) if _is_row(row) else None


@extending.intrinsic
def store(_: Any, row: Any, start: Any, value: Any) -> Any:
    """`row[start : start + width(row)] = value`, in a contiguous row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _locate(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return (types.none(row, start, _of(row)), generate) if _is_row(row) else None


@extending.intrinsic
def unit(_: Any, index: Any) -> Any:
    """1 in lane `index`, and 0 in the others."""

    def emit(builder: Any, indices: Any) -> Any:
        kind = indices.type
        chosen = builder.fcmp_ordered("==", indices, kind([float(n) for n in range(WIDTH)]))
        return builder.select(chosen, kind(1.0), kind(0.0))

    return _lanes()(index), _lower(emit)


@extending.intrinsic
def zeros(_: Any, array: Any) -> Any:
    """In the precision of an array."""
    return _of(array)(array), lambda *_: _of(array).vector(None)


@extending.intrinsic
def width(_: Any, array: Any) -> Any:
    """How many of an array's entries one `Lanes` holds."""
    return types.int64(array), lambda *_: ir.IntType(64)(_of(array).vector.count)
