"""Teaches Numba to read a `State`, and to call by address."""

from __future__ import annotations

import ctypes
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from streamrbf.numerics.compile import arrays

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


class Typed:
    """Gives each subclass a `StateType`, under the name that Numba's dispatcher looks for."""

    _numba_type_: ClassVar[StateType]

    def __init_subclass__(cls) -> None:
        cls._numba_type_ = StateType(cls)


def type_of(kind: type[Typed]) -> StateType:
    return kind._numba_type_


def address_of(array: np.ndarray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))  # quicker than NumPy's ways


def cython_address(module: str, name: str) -> int:
    return extending.get_cython_function_address(module, name)


def number_type(example: float) -> Any:
    return types.float64 if isinstance(example, float) else types.int64


def array_type(dtype: np.dtype, n_axes: int) -> Any:
    return types.Array(from_dtype(dtype), n_axes, "C")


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
        layout = state_type.kind._layout(name)
        return layout and layout[1]


def _pointer(builder: Any, table: Any, slot: int, to: Any) -> Any:
    return builder.bitcast(builder.gep(table, [_SLOT(slot)]), to.as_pointer())


def _load_constant(builder: Any, pointer: Any) -> Any:
    """Load what cannot change during a call, so that LLVM may lift the load out of loops."""
    value = builder.load(pointer)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@extending.lower_getattr_generic(StateType)
def _get(context: Any, builder: Any, state_type: StateType, table: Any, name: str) -> Any:
    slot, field_type = state_type.kind._layout(name)
    if isinstance(field_type, StateType):
        return _load_constant(builder, _pointer(builder, table, slot, _SLOT.as_pointer()))
    if not isinstance(field_type, types.Array):
        return builder.load(_pointer(builder, table, slot, context.get_value_type(field_type)))
    item = context.get_data_type(field_type.dtype)
    data = _load_constant(builder, _pointer(builder, table, slot, item.as_pointer()))
    shape = [
        _load_constant(builder, _pointer(builder, table, slot + 1 + axis, _SLOT))
        for axis in range(field_type.ndim)
    ]
    return arrays.view(context, builder, field_type, data, shape)


@extending.lower_setattr_generic(StateType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (state_type, value_type), (table, value) = signature.args, arguments
    slot, field_type = state_type.kind._layout(name)
    if not isinstance(field_type, types.Number):
        raise TypeError(f"compiled code may assign numbers only, and {name} is none")
    value = context.cast(builder, value, value_type, field_type)
    builder.store(value, _pointer(builder, table, slot, value.type))


def state_reader(kind: Any) -> Any:
    """A function for compiled code that turns an address into the state of this kind there."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], _SLOT.as_pointer())

    return extending.intrinsic(lambda _, address: (kind._numba_type_(types.int64), generate))


@extending.intrinsic
def call(_: Any, address: Any, first: Any, second: Any) -> Any:
    """Call the machine code at `address`, from `jit.address_of`, with two states."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, states = context.call_conv, signature.args[1:]
        shape = convention.get_function_type(types.none, states)
        function = builder.inttoptr(values[0], shape.as_pointer())
        status, _ = convention.call_function(builder, function, types.none, states, values[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, first, second), generate
