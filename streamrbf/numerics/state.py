"""State that Python and compiled code share: named numbers and arrays behind one pointer.

A subclass of `State` declares its fields, and the axes of its arrays by name:

    class Sample(State):
        count: int = whole(at_most="slots")
        x: Array = array("slots", "features")

    sample = Sample(slots=64, features=3)

Both sides then write `sample.x[sample.count]`. Passing a state to compiled code costs the same
however many fields it has, and the declaration is enough to grow, copy, store and check it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamrbf.numerics.compile import lowering
from streamrbf.numerics.compile.lowering import WIDTH

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

_LINE = 8 * WIDTH  # bytes


class _Field:
    """A declared field: it owns `n_slots` eight-byte slots of its state's table, from `slot`."""

    name: str
    slot: int
    n_slots = 1
    kept = True
    is_lent = True  # a borrowed state shares it

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def assign(self, state: State, value: Any) -> None:
        raise NotImplementedError


class _Number(_Field):
    def __init__(self, initial: float, kept: bool, at_most: str | int | None = None) -> None:
        self.initial, self.at_most, self.kept, self.is_lent = initial, at_most, kept, kept
        self.view = "_reals" if isinstance(initial, float) else "_table"

    def __get__(self, state: State | None, owner: type) -> Any:
        return self if state is None else state.__dict__[self.view].item(self.slot)

    def assign(self, state: State, value: float) -> None:
        state.__dict__[self.view][self.slot] = value


class _Array(_Field):
    def __init__(
        self, axes: tuple[str | int, ...], fill: float, role: str, padded: bool, dtype: DTypeLike
    ) -> None:
        self.axes, self.fill, self.padded, self.dtype = axes, fill, padded, np.dtype(dtype)
        self.kept, self.is_lent = role == "kept", role != "scratch"
        self.n_slots = 1 + len(axes)

    def __get__(self, state: State | None, owner: type) -> Any:
        """Most arrays are never read from Python, so the view is made at first use."""
        if state is None:
            return self
        if self.is_lent and state._lender:
            return getattr(state._lender, self.name)
        shape, length, start = state._plan().places[self.name]
        values = np.ndarray(shape, self.dtype, state._memory, start)
        values = state.__dict__[self.name] = values[..., :length] if self.padded else values
        return values

    def assign(self, state: State, value: Any) -> None:
        # Compiled code holds the array's address, so assignment copies into it.
        getattr(state, self.name)[...] = value


class _Part(_Field):
    def __init__(self, kind: type[State], axes: dict[str, str], kept: bool) -> None:
        self.kind, self.axes, self.kept = kind, axes, kept

    def assign(self, state: State, value: State) -> None:
        state.__dict__[self.name] = value
        state._table[self.slot] = value._address

    def translate(self, sizes: Mapping[str, Any]) -> Mapping[str, Any]:
        if not self.axes:
            return sizes
        alike = {axis: size for axis, size in sizes.items() if axis not in self.axes}
        return alike | {own: sizes[to] for own, to in self.axes.items() if to in sizes}


class _Plan:
    """Where a state's arrays lie in one block of memory, each from the start of a cache line.

    The table comes first, and then the arrays that are kept. Like states share a plan.
    """

    def __init__(self, kind: type[State], lengths: tuple[int, ...], is_borrowed: bool) -> None:
        sizes: dict[Any, Any] = dict(zip(kind._axes, lengths, strict=True))
        self.places: dict[str, tuple[list[int], int, int]] = {}  # padded shape, length and start
        table, is_address = [0] * kind._n_slots, [0] * kind._n_slots
        end = kept_end = self.n_used = 8 * kind._n_slots
        for field in kind._arrays:
            if not (is_borrowed and field.is_lent):
                shape, size = list(map(sizes.get, field.axes, field.axes)), field.dtype.itemsize
                self.n_used += size * math.prod(shape)
                length, start = shape[-1], end + -end % _LINE
                shape[-1] += field.padded * (-length % (_LINE // size))
                self.places[field.name] = shape, length, start
                table[field.slot : field.slot + field.n_slots] = start, *shape
                is_address[field.slot], end = 1, start + size * math.prod(shape)
                kept_end = end if field.kept else kept_end
        self.n_bytes, self.kept = end, slice(8 * kind._n_slots, kept_end)
        self.table, self.is_address = np.array([table, is_address], np.int64)
        self.table += kind._initial  # as it would be if the block began at address 0


_shared_plan: Any = functools.lru_cache(maxsize=1024)(_Plan)


def real(initial: float = 0.0, *, kept: bool = True) -> Any:
    """Declare a float. A field that is not `kept` is never copied or stored."""
    return _Number(float(initial), kept)


def whole(initial: int = 0, *, at_most: str | int | None = None, kept: bool = True) -> Any:
    """Declare an integer that is never negative. `at_most` is a number or the name of an axis."""
    return _Number(int(initial), kept, at_most)


def setting() -> Any:
    """Declare an integer that the owner writes from its parameters. It is not stored."""
    field = _Number(0, kept=False)
    field.is_lent = True
    return field


def array(
    *axes: str | int, fill: float = 0.0, padded: bool = False, dtype: DTypeLike = float
) -> Any:
    """Declare an array; new entries hold `fill`.

    Compiled code sees the last axis of a `padded` array extended with zeros to whole cache lines,
    which for floats are whole `Lanes`. Stored integers are checked by `State.check` alone.
    """
    return _Array(axes, fill, "kept", padded, dtype)


def scratch(*axes: str | int, padded: bool = False, dtype: DTypeLike = float) -> Any:
    """Declare an array of working space."""
    return _Array(axes, 0.0, "scratch", padded, dtype)


def derived(*axes: str | int, padded: bool = False, dtype: DTypeLike = float) -> Any:
    """Declare an array that is never stored, because `State.restore` works it out again."""
    return _Array(axes, 0.0, "derived", padded, dtype)


def part(kind: type[State], *, kept: bool = True, **axes: str) -> Any:
    """Declare a nested state. `axes` gives the owner's name for axes that the part names anew."""
    return _Part(kind, axes, kept)


class State(lowering.Typed):
    """Fields that live where compiled code can reach them. See the module's docstring."""

    _fields: ClassVar[dict[str, Any]] = {}
    _arrays: ClassVar[list[_Array]] = []
    _axes: ClassVar[list[str]] = []  # of those
    _parts: ClassVar[list[_Part]] = []
    _numbers: ClassVar[list[_Number]] = []
    _kept_slots: ClassVar[Indices]  # of the numbers
    _lent_slots: ClassVar[Indices]
    _initial: ClassVar[NDArray[np.int64]]  # the table, with only the numbers
    _n_slots: ClassVar[int] = 0

    _sizes: dict[Any, int]
    _lengths: tuple[int, ...]  # of `_axes`
    _lender: State | None
    _memory: NDArray[np.uint8]
    _address: int
    _table: NDArray[np.int64]

    def __init_subclass__(cls) -> None:
        cls._fields = dict(cls._fields)
        for name, field in list(vars(cls).items()):
            if isinstance(field, _Field):
                if name in cls._fields:  # code that holds the base class would read an empty slot
                    raise TypeError(f"{cls.__name__} declares the field {name} again")
                field.slot, cls._fields[name] = cls._n_slots, field
                cls._n_slots += field.n_slots
        fields = cls._fields.values()
        arrays = [field for field in fields if isinstance(field, _Array)]
        cls._arrays = sorted(arrays, key=lambda field: not field.kept)
        cls._axes = list({a: 0 for each in cls._arrays for a in each.axes if isinstance(a, str)})
        cls._parts = [field for field in fields if isinstance(field, _Part)]
        cls._numbers = [field for field in fields if isinstance(field, _Number)]
        cls._kept_slots = np.array([field.slot for field in cls._numbers if field.kept], np.intp)
        cls._lent_slots = np.flatnonzero([f.is_lent for f in fields for _ in range(f.n_slots)])
        cls._initial = np.zeros(cls._n_slots, np.int64)
        for number in cls._numbers:
            cls._initial.view(type(number.initial))[number.slot] = number.initial
        super().__init_subclass__()

    def __init__(self, **sizes: int) -> None:
        self._allocate(sizes)
        self._fill()
        for nested in self._parts:
            if nested.kept:
                nested.assign(self, nested.kind(**nested.translate(self._sizes)))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fields:
            self._fields[name].assign(self, value)
        else:
            super().__setattr__(name, value)

    def _plan(self) -> _Plan:
        return _shared_plan(type(self), self._lengths, self._lender is not None)

    def _allocate(self, sizes: Mapping[str, int]) -> None:
        sizes = {**sizes, **self.derived_sizes(sizes)}
        lengths = tuple(map(sizes.__getitem__, self._axes))
        self.__dict__.update(_sizes=sizes, _lengths=lengths, _lender=None)
        self._take_memory()
        for nested in self._parts:
            if not nested.kept:
                nested.assign(self, nested.kind(**nested.translate(sizes)))

    def _take_memory(self) -> None:
        plan = self._plan()
        memory = np.zeros(plan.n_bytes + _LINE, np.uint8)
        address = lowering.address_of(memory)
        memory, address = memory[-address % _LINE :], address + -address % _LINE
        table = np.ndarray(self._n_slots, np.int64, memory)
        np.add(plan.table, address * plan.is_address, table)
        self.__dict__.update(
            _memory=memory, _address=address, _table=table, _reals=table.view(float)
        )

    def _fill(self) -> None:
        for field in self._arrays:
            if field.fill:
                field.assign(self, field.fill)

    @classmethod
    def _layout(cls, name: str) -> tuple[int, Any] | None:
        """The first slot and the Numba type of a field."""
        field = cls._fields.get(name)
        if isinstance(field, _Number):
            return field.slot, lowering.number_type(field.initial)
        if isinstance(field, _Array):
            return field.slot, lowering.array_type(field.dtype, len(field.axes))
        return None if field is None else (field.slot, lowering.type_of(field.kind))

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        """The lengths of axes that follow from the others."""
        return {}

    def restore(self) -> None:
        """Work out the derived arrays."""

    def check(self) -> None:
        """Raise `ValueError` if stored fields disagree in a way that their axes do not show."""

    def resized(self, **sizes: int) -> Self:
        """A deep copy in which the named axes are longer or shorter."""
        copy = object.__new__(type(self))
        copy._allocate({**self._sizes, **sizes})
        sizes |= self.derived_sizes(copy._sizes)
        copy._table[self._kept_slots] = self._table[self._kept_slots]
        if (plan := copy._plan()) is self._plan():
            copy._memory[plan.kept] = self._memory[plan.kept]
        else:
            copy._fill()
            for field in self._arrays:
                if field.kept and 0 not in map(self._sizes.get, field.axes):
                    _copy_overlap(getattr(copy, field.name), getattr(self, field.name))
        for nested in self._parts:
            if nested.kept:
                nested.assign(copy, getattr(self, nested.name).resized(**nested.translate(sizes)))
        copy.restore()
        return copy

    def copy(self) -> Self:
        return self.resized()

    def reset(self, axis: str, index: int) -> None:
        """Make entry `index` as new, in every array of this state's own that starts with `axis`."""
        for name, field in self._fields.items():
            if isinstance(field, _Array) and field.axes[0] == axis:
                getattr(self, name)[index] = field.fill

    def reorder(self, orders: Mapping[str, Any]) -> None:
        """Put the entries along the named axes of every stored array in these orders."""
        for name, field in self._fields.items():
            value = getattr(self, name)
            if isinstance(field, _Part) and field.kept:
                value.reorder(field.translate(orders))
            elif field.kept and isinstance(field, _Array):
                for position, axis in enumerate(field.axes):
                    if isinstance(axis, str) and axis in orders:
                        value[...] = value.take(orders[axis], position)

    def borrow(self) -> Self:
        """A twin for another thread to read: it shares every array but the working space."""
        twin = object.__new__(type(self))
        own = {name: value for name, value in vars(self).items() if name not in self._fields}
        twin.__dict__.update(own, _lender=self)
        twin._take_memory()
        twin._table[self._lent_slots] = self._table[self._lent_slots]
        for nested in self._parts:
            nested.assign(twin, getattr(self, nested.name).borrow())
        return twin

    @property
    def nbytes(self) -> int:
        """The memory that the fields take."""
        return self._plan().n_used + sum([getattr(self, each.name).nbytes for each in self._parts])

    def __int__(self) -> int:
        return self._address

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_arrays, (self.to_arrays(), {})

    def to_arrays(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        """Every kept field under its dotted name, without padding."""
        arrays = {}
        for name, field in self._fields.items():
            if isinstance(field, _Part) and field.kept:
                arrays.update(getattr(self, name).to_arrays(f"{prefix}{name}."))
            elif field.kept:
                arrays[prefix + name] = np.array(getattr(self, name), order="C")
        return arrays

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, NDArray[Any]], sizes: Mapping[str, int], prefix: str = ""
    ) -> Self:
        """Undo `to_arrays`, refusing whatever could send compiled code out of bounds.

        `sizes` holds the lengths of the axes that are already known. A migration may give `None`
        for a field that the older format lacked, which then starts as it is declared.
        """
        sizes = dict(sizes)
        cls._measure(arrays, prefix, sizes, {})
        for axis, length in cls.derived_sizes(sizes).items():
            if sizes.get(axis, length) != length:
                raise ValueError(f"{prefix}* has {sizes[axis]} {axis}, where {length} are needed")
        state = object.__new__(cls)
        state._allocate(sizes)
        state._fill()
        for name, field in cls._fields.items():
            if arrays.get(prefix + name, ()) is None:
                if isinstance(field, _Part):
                    setattr(state, name, field.kind(**field.translate(state._sizes)))
            elif isinstance(field, _Part) and field.kept:
                nested = field.kind.from_arrays(
                    arrays, field.translate(state._sizes), f"{prefix}{name}."
                )
                setattr(state, name, nested)
            elif field.kept:
                _check_values(prefix + name, field, arrays[prefix + name], sizes)
                setattr(state, name, arrays[prefix + name])
        state.check()
        state.restore()
        return state

    @classmethod
    def _measure(
        cls,
        arrays: Mapping[str, NDArray[Any]],
        prefix: str,
        sizes: dict[str, int],
        names: Mapping[str, str],
    ) -> None:
        """Read the length of each axis into `sizes`; all arrays that share an axis must agree."""
        for name, field in cls._fields.items():
            if arrays.get(prefix + name, ()) is None:
                continue
            if isinstance(field, _Part) and field.kept:
                inner = {own: names.get(to, to) for own, to in field.axes.items()}
                field.kind._measure(arrays, f"{prefix}{name}.", sizes, {**names, **inner})
            elif field.kept:
                if prefix + name not in arrays:
                    raise ValueError(f"{prefix}{name} is missing")
                axes, shape = getattr(field, "axes", ()), arrays[prefix + name].shape
                expected = [
                    sizes.setdefault(names.get(axis, axis), length)
                    if isinstance(axis, str)
                    else axis
                    for axis, length in zip(axes, shape, strict=False)
                ]
                if len(axes) != len(shape) or expected != list(shape):
                    raise ValueError(f"{prefix}{name} has the wrong shape, {shape}")


def _copy_overlap(target: NDArray[Any], source: NDArray[Any]) -> None:
    if target.shape == source.shape:
        target[...] = source
    else:
        shared = tuple(map(slice, map(min, source.shape, target.shape)))
        target[shared] = source[shared]


def _check_values(name: str, field: Any, values: NDArray[Any], sizes: Mapping[str, int]) -> None:
    is_whole = isinstance(field, _Number) and isinstance(field.initial, int)
    if values.dtype != getattr(field, "dtype", np.int64 if is_whole else np.float64):
        raise ValueError(f"{name} has the wrong type, {values.dtype}")
    if is_whole:
        highest = sizes[field.at_most] if isinstance(field.at_most, str) else field.at_most
        if not 0 <= values <= (2**62 if highest is None else highest):
            raise ValueError(f"{name} is out of range: {values}")
    elif np.isinf(values).any() or (
        np.isnan(values).any() and not math.isnan(getattr(field, "fill", 0.0))
    ):
        raise ValueError(f"{name} holds values that are not finite")
