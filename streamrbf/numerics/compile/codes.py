"""The instructions behind `numerics.codes`, in LLVM's terms."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from streamrbf.numerics.compile import arrays

LINE = 32  # codes; a padded row has a whole number of lines

_CODES = ir.VectorType(ir.IntType(16), LINE)
_ROW = types.Array(types.uint16, 1, "C")


class _LineType(types.Type):
    def __init__(self) -> None:
        super().__init__("Line")


_line = _LineType()


@extending.register_model(_LineType)
class _LineModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, line_type: _LineType) -> None:
        super().__init__(manager, line_type, _CODES)


@extending.intrinsic
def repeat(_: Any, code: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_CODES(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LINE)(0))

    return _line(types.uint16), generate


@extending.intrinsic
def load(_: Any, codes: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = arrays.locate_vector(context, builder, values[0], values[1], _CODES)
        return builder.load(source, align=2)

    return _line(_ROW, types.intp), generate


@extending.intrinsic
def store(_: Any, codes: Any, start: Any, line: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = arrays.locate_vector(context, builder, values[0], values[1], _CODES)
        builder.store(values[2], target, align=2)
        return context.get_dummy_value()

    return types.none(_ROW, types.intp, _line), generate


def _call(builder: Any, name: str, *operands: Any) -> Any:
    shape = ir.FunctionType(_CODES, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{LINE}i16")
    return builder.call(function, operands)


@extending.intrinsic
def add_gap(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total + |a − b| for a and b below 2¹⁵, stopping at the largest code."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        gap = _call(builder, "abs", builder.sub(values[2], values[1]), cgutils.false_bit)
        return _call(builder, "uadd.sat", values[0], gap)

    return _line(_line, _line, _line), generate


@extending.intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _line(_line, _line), lambda _, builder, __, values: _call(builder, "umin", *values)


@extending.intrinsic
def below(_: Any, a: Any, b: Any) -> Any:
    """A whole number whose bit n is set if a[n] < b[n]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_below = builder.icmp_unsigned("<", *values)
        return builder.zext(builder.bitcast(is_below, ir.IntType(LINE)), ir.IntType(64))

    return types.int64(_line, _line), generate


@extending.intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), generate


@extending.intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), generate
