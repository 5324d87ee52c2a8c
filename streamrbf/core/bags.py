"""The sparse part of rows: words, tags and sparse numbers.

A *bag* is a list of entries, each a hashed name and a value. It belongs to a category's cell, whose
number is a hash of all that the bag was made from. So cells alone tell rows apart, and rows can be
shuffled, cut or stored with no care for their bags, which are looked up by that number.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.state import State, derived, setting

ENTRY = np.dtype([("name", "<u4"), ("value", "<f4")])

Bags = Mapping[int, bytes]  # the entries of each, under its cell's number XOR its cell's salt
NO_BAGS: Bags = {}


class PackedBags(State):
    """The bags of the rows in hand, as compiled code reads them."""

    count: int = setting()
    keys: NDArray[np.int64] = derived("bags", dtype=np.int64)  # in ascending order
    ends: NDArray[np.int64] = derived("bags", dtype=np.int64)
    entries: NDArray[np.uint32] = derived("bag_entries", 2, dtype=np.uint32)

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {axis: sizes.get(axis, 0) for axis in ("bags", "bag_entries")}


@inlined
def find(bags: PackedBags, cell: float, salt: int) -> tuple[int, int]:
    """Where the entries of a cell's bag start and stop. It may have none."""
    key, low, high = int(cell) ^ salt, 0, bags.count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if bags.keys[middle] < key else (low, middle)
    if low == bags.count or bags.keys[low] != key:
        return 0, 0
    return bags.ends[low - 1] if low else 0, bags.ends[low]


@inlined
def name_at(bags: PackedBags, entry: int) -> int:
    return np.int64(bags.entries[entry, 0])  # type: ignore[return-value]


@inlined
def value_at(bags: PackedBags, entry: int) -> float:
    return np.float64(np.uint32(bags.entries[entry, 1]).view(np.float32))
