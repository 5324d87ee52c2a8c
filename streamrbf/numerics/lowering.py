"""Teaches Numba to read a `State`. With `lanes` and `jit`, all that leans on Numba's internals."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

WIDTH = 8  # floats in one `Lanes`: a cache line, and one AVX-512 or two AVX2 registers

_SLOT = ir.IntType(64)


class StateType(types.Type):
    """To compiled code, a state is a pointer to its table of eight-byte slots."""

    # Looked up by name, so that Numba's cache stores the name alone.
    _kinds: ClassVar[dict[str, Any]] = {}

    def __init__(self, kind: Any) -> None:
        super().__init__(f"{kind.__module__}.{kind.__qualname__}")
        self._kinds[self.name] = kind

    @property
    def kind(self) -> Any:
        return self._kinds[self.name]


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def number_type(example: float) -> Any:
    return types.float64 if isinstance(example, float) else types.int64


def array_type(n_axes: int) -> Any:
    return types.Array(types.float64, n_axes, "C")


@extending.register_model(StateType)
class _StateModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, state_type: StateType) -> None:
        super().__init__(manager, state_type, _SLOT.as_pointer())


@extending.unbox(StateType)
def _unbox(state_type: StateType, state: Any, c: Any) -> Any:
    address = c.pyapi.number_long(state)
    table = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _SLOT.as_pointer())
    c.pyapi.decref(address)
    return extending.NativeValue(table)


@extending.infer_getattr
class _Attributes(AttributeTemplate):
    key = StateType

    def generic_resolve(self, state_type: StateType, name: str) -> Any:
        if layout := state_type.kind._layout(name):
            return layout[1]
        # A compiled function among the class's attributes: the state's type picks the callee.
        function = getattr(state_type.kind, name, None)
        return types.Dispatcher(function) if extending.is_jitted(function) else None


def _pointer(builder: Any, table: Any, slot: int, to: Any) -> Any:
    return builder.bitcast(builder.gep(table, [_SLOT(slot)]), to.as_pointer())


def _load_constant(builder: Any, pointer: Any) -> Any:
    """Load what cannot change during a call, so that LLVM may lift the load out of loops."""
    value = builder.load(pointer)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@extending.lower_getattr_generic(StateType)
def _get(context: Any, builder: Any, state_type: StateType, table: Any, name: str) -> Any:
    if not (layout := state_type.kind._layout(name)):
        return context.get_dummy_value()
    slot, field_type = layout
    if isinstance(field_type, StateType):
        return _load_constant(builder, _pointer(builder, table, slot, _SLOT.as_pointer()))
    if not isinstance(field_type, types.Array):
        return builder.load(_pointer(builder, table, slot, context.get_value_type(field_type)))
    data = _load_constant(builder, _pointer(builder, table, slot, ir.DoubleType().as_pointer()))
    shape = [
        _load_constant(builder, _pointer(builder, table, slot + 1 + axis, _SLOT))
        for axis in range(field_type.ndim)
    ]
    strides = [_SLOT(8)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    view = context.make_array(field_type)(context, builder)
    context.populate_array(
        view,
        data=data,
        shape=cgutils.pack_array(builder, shape),
        strides=cgutils.pack_array(builder, strides),
        itemsize=_SLOT(8),
        meminfo=None,
    )
    return view._getvalue()


@extending.lower_setattr_generic(StateType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (state_type, value_type), (table, value) = signature.args, arguments
    slot, field_type = state_type.kind._layout(name)
    if not isinstance(field_type, types.Number):
        raise TypeError(f"compiled code may assign numbers only, and {name} is none")
    value = context.cast(builder, value, value_type, field_type)
    builder.store(value, _pointer(builder, table, slot, value.type))
