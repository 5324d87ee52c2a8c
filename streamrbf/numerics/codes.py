"""Vector instructions on rows of 16-bit codes, a cache line at a time.

Numba widens integers to 64 bits, and its own loops over codes are several times slower.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from streamrbf.numerics import arrays

LINE = 32  # codes; a padded row has a whole number of lines

_CODES = ir.VectorType(ir.IntType(16), LINE)
_ROW = types.Array(types.uint16, 1, "C")


def _repeat(builder: Any, code: Any) -> Any:
    first = builder.insert_element(_CODES(None), code, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LINE)(0))


@extending.intrinsic
def add_gaps(_: Any, sums: Any, codes: Any, start: Any, own: Any) -> Any:
    """sums += |codes − own| over the line from `start`, stopping at the largest code."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, source = (
            arrays.locate_vector(context, builder, row, values[2], _CODES) for row in values[:2]
        )
        a, b = builder.load(source, align=2), _repeat(builder, values[3])
        is_above = builder.icmp_unsigned(">", a, b)
        gaps = builder.sub(builder.select(is_above, a, b), builder.select(is_above, b, a))
        shape = ir.FunctionType(_CODES, [_CODES, _CODES])
        add = cgutils.get_or_insert_function(builder.module, shape, f"llvm.uadd.sat.v{LINE}i16")
        builder.store(builder.call(add, [builder.load(target, align=2), gaps]), target, align=2)
        return context.get_dummy_value()

    return types.none(_ROW, _ROW, types.intp, types.uint16), generate


@extending.intrinsic
def keep_least(_: Any, least: Any, codes: Any, start: Any) -> Any:
    """least = min(least, the line of `codes` from `start`), where `least` is one line."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = arrays.locate_vector(context, builder, values[0], values[2].type(0), _CODES)
        source = arrays.locate_vector(context, builder, values[1], values[2], _CODES)
        a, b = builder.load(target, align=2), builder.load(source, align=2)
        builder.store(builder.select(builder.icmp_unsigned("<", a, b), a, b), target, align=2)
        return context.get_dummy_value()

    return types.none(_ROW, _ROW, types.intp), generate


@extending.intrinsic
def find_below(_: Any, codes: Any, start: Any, limit: Any) -> Any:
    """A whole number with bit n set if codes[start + n] < limit, for the line from `start`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line = builder.load(
            arrays.locate_vector(context, builder, values[0], values[1], _CODES), align=2
        )
        is_below = builder.icmp_unsigned("<", line, _repeat(builder, values[2]))
        return builder.zext(builder.bitcast(is_below, ir.IntType(LINE)), ir.IntType(64))

    return types.int64(_ROW, types.intp, types.uint16), generate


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
