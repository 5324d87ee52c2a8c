"""LLVM instructions on contiguous arrays: a few, where Numba's general ones take dozens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

_INDEX = ir.IntType(64)
_SIZE, _ITEM_SIZE, _DATA, _SHAPE, _STRIDES = range(2, 7)  # fields of Numba's record of an array


def view(context: Any, builder: Any, kind: Any, data: Any, shape: Sequence[Any]) -> Any:
    """An array of this Numba type, over the memory at `data`."""
    array, size = context.get_constant_null(kind), _INDEX(1)
    item_size = _INDEX(as_dtype(kind.dtype).itemsize)
    for axis, length in reversed(list(enumerate(shape))):
        array = builder.insert_value(array, length, [_SHAPE, axis])
        array = builder.insert_value(array, builder.mul(size, item_size), [_STRIDES, axis])
        size = builder.mul(size, length)
    for field, value in (_SIZE, size), (_ITEM_SIZE, item_size), (_DATA, data):
        array = builder.insert_value(array, value, field)
    return array


def lengths(builder: Any, array: Any) -> list[Any]:
    n_axes = array.type.elements[_SHAPE].count
    return [builder.extract_value(array, [_SHAPE, axis]) for axis in range(n_axes)]


def locate(context: Any, builder: Any, array: Any, indices: Sequence[Any]) -> Any:
    """A pointer to the first entry with these leading indices. None may be negative."""
    shape, offset = lengths(builder, array), indices[0]
    if context.enable_boundscheck:
        for index, length in zip(indices, shape, strict=False):
            cgutils.do_boundscheck(context, builder, index, length)
    for axis in range(1, len(shape)):
        offset = builder.mul(offset, shape[axis], flags=["nsw"])
        if axis < len(indices):
            offset = builder.add(offset, indices[axis], flags=["nsw"])
    return builder.gep(builder.extract_value(array, _DATA), [offset], inbounds=True)


def locate_vector(context: Any, builder: Any, row: Any, start: Any, vector: Any) -> Any:
    """A pointer to as many entries from `start` as the LLVM type `vector` holds."""
    if context.enable_boundscheck:
        locate(context, builder, row, [builder.add(start, _INDEX(vector.count - 1))])
    return builder.bitcast(locate(context, builder, row, [start]), vector.as_pointer())


def read(
    context: Any, builder: Any, kind: Any, array: Any, indices: Sequence[Any]
) -> tuple[Any, Any]:
    """The entry, or the smaller array, at these indices; and its Numba type."""
    pointer = locate(context, builder, array, indices)
    if len(indices) == kind.ndim:
        return context.unpack_value(builder, kind.dtype, pointer), kind.dtype
    part = kind.copy(ndim=kind.ndim - len(indices))
    return view(context, builder, part, pointer, lengths(builder, array)[len(indices) :]), part
