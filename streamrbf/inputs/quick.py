"""The quick way to read a dict that has every known name, and nothing that needs a new cell.

It lets infinity pass, and raises `KeyError` or `TypeError` at anything else that needs checking.
"""

from __future__ import annotations

import decimal
import math
import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from streamrbf.core.bags import NO_BAGS, Bags
from streamrbf.inputs import kinds
from streamrbf.inputs.columns import Columns, Name, Record, feature_of, getter
from streamrbf.inputs.kinds import Kind, Part

Row = tuple[Sequence[Any], Bags]  # cells, and the bags of some

_MEMO_BYTES, _ENTRY_BYTES, _CHARACTER_BYTES = 2**21, 200, 4
# Other types convert to floats too, and should not: NumPy's dates would become nanoseconds.
_NUMBER_TYPES = frozenset(
    {float, int, bool, decimal.Decimal, *(np.dtype(code).type for code in "?bhilqBHILQefd")}
)


class _Cells(dict[Any, list[float]]):
    """The cells of a value of one kind, which has been read in these parts and has these marks.

    Text is remembered, since categories come again and again. Like columns of all models share
    one memory, so that no model grows by it.
    """

    def __init__(self, kind: Kind, parts: Sequence[Part], marks: Sequence[Part]) -> None:
        self._read, self._parts, self._n_bytes = kind.read, parts, 0
        self._places = dict.fromkeys(marks, range(0))
        self._size = 0
        for part in parts:
            self._places[part] = range(self._size, self._size + len(part))
            self._size += len(part)

    def read(self, value: Any) -> list[float]:
        found = self._read(value)
        if len(found) == 1 == len(self._parts) and found[0][0] == self._parts[0]:
            return [found[0][1]] * self._size
        cells = [math.nan] * self._size
        for part, number in found:
            for place in self._places[part]:
                cells[place] = number
        return cells

    def __missing__(self, value: Any) -> list[float]:
        cells = self.read(value)
        if type(value) is str or value is None:  # other values may be equal, yet read otherwise
            self._n_bytes += _ENTRY_BYTES + _CHARACTER_BYTES * len(value or "")
            self[value] = cells
            if self._n_bytes > _MEMO_BYTES:
                self.clear()
                self._n_bytes = 0
        return cells


_shared: weakref.WeakValueDictionary[Any, _Cells] = weakref.WeakValueDictionary()


def _parts_of(features: Columns, name: Name, kind: Kind) -> tuple[Part, ...]:
    """Those that have their cells."""
    known = features.position.keys()
    return tuple(part for part in kind.parts if known >= set(kinds.names_of(name, part)))


def _cell_reader(features: Columns, name: Name, kind: Kind) -> Callable[[Any], list[float]]:
    marks = tuple((mark.cell,) for mark in features.marks if mark.feature == name)
    key = kind, _parts_of(features, name, kind), marks
    cells = _shared.setdefault(key, _Cells(*key))
    return cells.__getitem__ if kind in (kinds.TEXT, kinds.LABEL) else cells.read


def _number(value: Any) -> float:
    if value is not None:
        raise TypeError
    return math.nan


def remembering(read: Callable[[Record], Row]) -> Callable[[Record], Row]:
    """A row to learn is often the one last asked about. Its values must be immutable."""
    names: list[Name] | None = None
    values: list[Any] = []
    found: Row = (), NO_BAGS

    def read_unless_last(x: Record) -> Row:
        nonlocal names, values, found
        if not (all(map(operator.is_, x.values(), values)) and list(x) == names):
            found, names, values = read(x), list(x), list(x.values())
        return found

    return read_unless_last


def reader(
    features: Columns, known: Mapping[Name, Kind], salts: Mapping[Name, int]
) -> Callable[[Record], Row]:
    """For columns of these kinds. Those that have bags have `salts`."""
    others = {n: kind for n, kind in known.items() if kind not in (kinds.NUMBER, kinds.SPARSE)}
    readers = [(name, _cell_reader(features, name, kind)) for name, kind in others.items()]
    places = [
        cell
        for name, kind in others.items()
        for part in _parts_of(features, name, kind)
        for cell in kinds.names_of(name, part)
    ]
    numbers = [cell for cell in features.names if known.get(cell) is kinds.NUMBER]
    values_of = getter(numbers)

    def read_numbers(x: Record) -> Row:
        values = values_of(x)
        try:  # A sum is the quickest test of types, and one that starts at NaN cannot overflow.
            if isinstance(sum(values, math.nan), float):
                return values, NO_BAGS
        except (TypeError, OverflowError):
            pass
        return [each if type(each) in _NUMBER_TYPES else _number(each) for each in values], NO_BAGS

    found = {cell: place for place, cell in enumerate([*numbers, *places], 1)}
    in_order = getter([found.get(cell, 0) for cell in features.names])
    # A column's category comes first among its cells.
    firsts = {feature_of(cell): found[cell] for cell in reversed(places)}
    bagged = [(name, firsts[name], salt) for name, salt in salts.items() if name in firsts]

    def read_row(x: Record) -> Row:
        cells = [math.nan, *read_numbers(x)[0]]
        for name, read in readers:
            cells += read(x[name])
        bags = {}
        for name, place, salt in bagged:
            if cells[place] == cells[place]:
                bags[int(cells[place]) ^ salt] = kinds.bag_of(x[name])
        return in_order(cells), bags

    return read_numbers if len(numbers) == len(features) else read_row
