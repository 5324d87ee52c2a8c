"""What is known of each term, found by its hash. Terms never share a slot: rare ones give way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.numerics.compile.jit import entry_point, inlined
from streamrbf.numerics.state import Array, Indices, State, array, derived, whole
from streamrbf.numerics.vector import copy

NO_SLOT = -1

# A slot's `usage`: in how many rows it came, the first and the last, and its values' moments.
COUNT, FIRST_ROW, LAST_ROW, MEAN, VARIANCE, N_USAGES = range(6)

Singles = NDArray[np.float32]


class HashTable(State):
    used: int = whole(at_most="slots")
    keys: NDArray[np.int64] = array("slots", dtype=np.int64)
    usage: Array = array("slots", N_USAGES)
    weight: Singles = array("slots", "targets", dtype=np.float32)
    variance: Singles = array("slots", "targets", dtype=np.float32, fill=1.0)  # of the weight
    # For numbers, a weight that corrects the base. For classes, the rows of each that had the term.
    second: Singles = array("slots", "targets", dtype=np.float32)
    index: NDArray[np.int32] = derived("places", dtype=np.int32)  # slots, by linear probing

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"places": 1 << (2 * sizes["slots"]).bit_length()}

    def __init__(self, **sizes: int) -> None:
        super().__init__(**sizes)
        self.restore()

    def restore(self) -> None:
        self.index[:] = NO_SLOT
        if self.used:  # or a model that has no terms would wait for the compiler
            _index_all(self)

    @staticmethod
    def slots_within(n_bytes: float, n_targets: int) -> int:
        return int(n_bytes / (8 + 8 * N_USAGES + 12 * n_targets + 16))

    def holding(self, slots: Indices, capacity: int) -> Self:
        """A table of this size, with only these slots."""
        other = type(self)(slots=capacity, targets=self.weight.shape[1])
        for name in "keys", "usage", "weight", "variance", "second":
            getattr(other, name)[: len(slots)] = getattr(self, name)[slots]
        other.used = len(slots)
        other.restore()
        return other

    def likeliest(self, count: int, now: float) -> Indices:
        """The slots that are most likely to be needed again, by how often and how lately."""
        usage = self.usage[: self.used]
        rate = usage[:, COUNT] / (now - usage[:, LAST_ROW] + 1.0)
        return np.sort(np.argsort(-rate, kind="stable")[:count])

    @classmethod
    def pooled(cls, tables: Sequence[Self], ages: Sequence[int], sums_second: bool) -> Self:
        """The terms of tables that have learned so many rows each, all of them different.

        A weight is the mean of the tables' own, by what each has learned of it. Their product, as
        of independent evidence, would count twice what terms that come together have in common.
        """

        def joined(name: str) -> Any:
            return np.concatenate([getattr(table, name)[: table.used] for table in tables])

        keys, slot = np.unique(joined("keys"), return_inverse=True)

        def total(values: Array) -> Any:
            sums = np.zeros((len(keys), *values.shape[1:]))
            np.add.at(sums, slot, values)
            return sums

        def mean(values: Array, weights: Array) -> Any:
            return total(weights * values) / np.maximum(total(weights), 1e-300)

        pooled = cls(slots=len(keys), targets=tables[0].weight.shape[1])
        learned, second = 1.0 / joined("variance") - 1.0, joined("second")
        pooled.keys, pooled.used = keys, len(keys)
        pooled.weight = mean(joined("weight"), learned)
        pooled.variance = 1.0 / (1.0 + total(learned))
        pooled.second = total(second) if sums_second else mean(second, learned)

        (count, first, last, centre, variance), usage = joined("usage").T, pooled.usage.T
        age = np.repeat(ages, [table.used for table in tables])
        usage[COUNT], usage[MEAN] = total(count), mean(centre, count)
        usage[VARIANCE] = mean(variance + (centre - usage[MEAN][slot]) ** 2, count)
        usage[FIRST_ROW] = sum(ages) - total(age - first)
        usage[LAST_ROW] = sum(ages) - mean(age - last, count)
        pooled.restore()
        return pooled


@inlined
def _place(table: HashTable, key: int) -> int:
    """Where the index has this key's slot, or would have it."""
    mask = len(table.index) - 1
    place = (key >> 1) & mask
    while table.index[place] != NO_SLOT and table.keys[table.index[place]] != key:
        place = (place + 1) & mask
    return place


@entry_point
def _index_all(table: HashTable) -> None:
    for slot in range(table.used):
        table.index[_place(table, table.keys[slot])] = slot


@inlined
def find(table: HashTable, key: int) -> int:
    return np.int64(table.index[_place(table, key)])  # type: ignore[return-value]


@inlined
def claim(table: HashTable, key: int, row: int, variance: Array) -> int:
    """A slot for a key that has none; `NO_SLOT` if the table is full."""
    slot = table.used
    if slot == len(table.keys):
        return NO_SLOT
    table.index[_place(table, key)] = slot
    table.keys[slot], table.usage[slot, FIRST_ROW], table.usage[slot, LAST_ROW] = key, row, row
    copy(table.variance[slot], variance)
    table.used += 1
    return slot
