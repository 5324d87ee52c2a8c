"""The questions that wait for their labels, with the answer that each was given.

They lie in a ring, oldest first, and are found by a hash of the whole row, or of the user's id.
Each bucket of the hash table is a circular list, also oldest first.
"""

from __future__ import annotations

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.head import N_HORIZONS, N_SCALES, N_STAGES, Answer
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.hashing import split_mix
from streamrbf.numerics.state import Array, State, array, derived, scratch, whole
from streamrbf.numerics.vector import copy

MOST_ROWS = 2**16
FIRST_SLOTS = 4
NONE = -1

Integers = NDArray[np.int64]


class Pending(State):
    limit: int = whole(kept=False)  # the most slots: from then on the oldest questions give way
    first: int = whole(at_most="slots")
    span: int = whole(at_most="slots")  # slots from the oldest to the newest, gaps included
    count: int = whole(kept=False)  # without the repeats

    identity: Integers = array("slots", dtype=np.int64)  # 0 in an empty slot
    asked_at: Integers = array("slots", dtype=np.int64)  # the rows learned by then
    width: Integers = array("slots", dtype=np.uint16)  # the columns known by then
    cells: Array = array("slots", "features", fill=math.nan)
    turn: Integers = array("slots", dtype=np.int64)  # its number among all questions,
    serial: Integers = array("slots", dtype=np.int64)  # and among those that are no repeats
    repeats: Integers = array(
        "slots", dtype=np.int32
    )  # equal ones before it, with no label between
    lead: Array = array("slots")  # its time, less that of the last label; 0 without a clock
    horizon: Integers = array("slots", dtype=np.int8)
    answers: Array = array("slots", "targets", N_STAGES + 1, fill=math.nan)  # and the inputs' unit
    inputs: Array = array("slots", "targets", "inputs", dtype=np.float32)
    scales: Array = array("slots", "targets", N_SCALES)

    oldest: Integers = derived("slots", dtype=np.int32)  # in each bucket
    neighbours: Integers = derived("slots", 2, dtype=np.int32)  # the one before, and the one after
    in_batch: Integers = scratch("slots", dtype=np.int32)  # equal rows in the batch in hand

    def __init__(self, **sizes: int) -> None:
        super().__init__(**sizes)
        self.restore()

    def check(self) -> None:
        outside = np.roll(self.identity, -self.first)[self.span :]
        if self.first >= len(self.identity) or outside.any() or np.any(self.identity < 0):
            raise ValueError("the rows that wait for labels are out of order")
        if np.any(self.horizon >= N_HORIZONS):
            raise ValueError("a row that waits for its label has an unknown horizon")

    def restore(self) -> None:
        self.oldest[:] = NONE
        if self.span:  # or a model that has none would wait for the compiler
            _link_all(self)

    def rows_within(self, n_bytes: float) -> int:
        slot = sum(getattr(self, field.name)[0].nbytes for field in self._arrays)
        return max(min(int(n_bytes / slot), MOST_ROWS), 1)

    def with_slots(self, n_slots: int) -> Self:
        """A copy of this size, with the newest rows and no gaps."""
        order = np.roll(np.arange(len(self.identity)), -self.first)
        kept = order[self.identity[order] > 0][-n_slots:]
        other = type(self)(**{**self._sizes, "slots": n_slots})
        for field in self._arrays:
            if field.kept:
                getattr(other, field.name)[: len(kept)] = getattr(self, field.name)[kept]
        other.span, other.limit = len(kept), self.limit
        other.restore()
        return other


@inlined
def term(column: int, value: float) -> np.uint64:
    """A column's part of a row's hash. A missing value has none."""
    if math.isnan(value):
        return np.uint64(0)
    return split_mix(np.float64(value + 0.0).view(np.uint64), column + 2)


@inlined
def hash_row(cells: Array, ignored: float, key: float) -> np.uint64:
    """`ignored` is a hash of the ignored columns. `key`, unless it is 0, is one of an id."""
    if key:
        return term(-2, key)
    total = term(-1, ignored)
    for column in range(len(cells)):
        total += term(column, cells[column])
    return total


@inlined
def identity_of(total: np.uint64) -> int:
    return np.int64(total >> np.uint64(2)) + 1  # type: ignore[return-value]


@inlined
def slot_at(pending: Pending, offset: int) -> int:
    """The slot that is so many after the oldest."""
    slot = pending.first + offset
    return slot if slot < len(pending.identity) else slot - len(pending.identity)


@inlined
def _oldest_in_bucket(pending: Pending, identity: int) -> int:
    return pending.oldest[_bucket(pending, identity)]


@inlined
def _bucket(pending: Pending, identity: int) -> int:
    return ((identity & 0xFFFFFFFF) * len(pending.oldest)) >> 32


@compiled
def before(pending: Pending, identity: int, slot: int) -> int:
    """The question with this identity that came last before `slot`, or for `NONE` the newest."""
    oldest = _oldest_in_bucket(pending, identity)
    while slot != oldest:
        slot = pending.neighbours[oldest if slot == NONE else slot, 0]
        if pending.identity[slot] == identity:
            return slot
    return NONE


@compiled
def oldest_of(pending: Pending, identity: int) -> int:
    """The oldest question with this identity, of which there must be one."""
    slot = _oldest_in_bucket(pending, identity)
    while pending.identity[slot] != identity:
        slot = pending.neighbours[slot, 1]
    return slot


@compiled
def _link(pending: Pending, slot: int) -> None:
    bucket, neighbours = _bucket(pending, pending.identity[slot]), pending.neighbours
    if pending.oldest[bucket] == NONE:
        pending.oldest[bucket] = neighbours[slot, 0] = slot
    oldest = pending.oldest[bucket]
    newest = neighbours[oldest, 0]
    neighbours[slot, 0], neighbours[slot, 1] = newest, oldest
    neighbours[newest, 1] = neighbours[oldest, 0] = slot
    pending.count += not pending.repeats[slot]


@entry_point
def _link_all(pending: Pending) -> None:
    pending.count = 0
    for offset in range(pending.span):
        if pending.identity[slot_at(pending, offset)]:
            _link(pending, slot_at(pending, offset))


@compiled
def release(pending: Pending, slot: int) -> None:
    """Leave no trace, so that a prompt label leaves the state as if the row was never asked."""
    bucket, neighbours = _bucket(pending, pending.identity[slot]), pending.neighbours
    earlier, later = neighbours[slot, 0], neighbours[slot, 1]
    neighbours[earlier, 1], neighbours[later, 0] = later, earlier
    if pending.oldest[bucket] == slot:
        pending.oldest[bucket] = NONE if later == slot else later
    pending.count -= not pending.repeats[slot]
    pending.identity[slot] = pending.asked_at[slot] = pending.width[slot] = 0
    pending.turn[slot] = pending.serial[slot] = pending.horizon[slot] = 0
    pending.repeats[slot] = pending.in_batch[slot] = 0
    pending.cells[slot] = pending.answers[slot] = math.nan
    pending.lead[slot] = pending.inputs[slot] = pending.scales[slot] = 0.0
    while pending.span and not pending.identity[slot_at(pending, pending.span - 1)]:
        pending.span -= 1
    while pending.span and not pending.identity[pending.first]:
        pending.first, pending.span = slot_at(pending, 1), pending.span - 1


@inlined
def needs_room(pending: Pending) -> bool:
    return pending.span == len(pending.identity) < pending.limit


@compiled
def add(pending: Pending, identity: int, cells: Array, repeats: int, answer: Answer) -> int:
    """Keep a question and its answer. Return its slot."""
    size = len(pending.identity)
    if pending.span == size and pending.identity[pending.first]:
        release(pending, pending.first)
    slot = slot_at(pending, pending.span)
    pending.span = min(pending.span + 1, size)
    pending.identity[slot], pending.asked_at[slot] = identity, answer.example.rows
    pending.width[slot], pending.horizon[slot] = len(cells), answer.horizon
    pending.repeats[slot] = repeats
    copy(pending.cells[slot], cells)
    _link(pending, slot)
    for target in range(len(answer.predictions)):
        # Inputs are kept in single precision, whose range is less than a target's may be.
        inputs, unit = answer.predictions[target, N_STAGES:], 1e-290
        for index in range(len(inputs)):
            unit = max(unit, abs(inputs[index]))
        copy(pending.answers[slot, target], answer.predictions[target, :N_STAGES])
        pending.answers[slot, target, N_STAGES] = unit
        for index in range(len(inputs)):
            pending.inputs[slot, target, index] = inputs[index] * (1.0 / unit)
        copy(pending.scales[slot, target], answer.given_scales[target])
    return slot


@compiled
def recall(pending: Pending, slot: int, answer: Answer) -> None:
    """Tell the head what it said then. For a newer target, that is what it says now."""
    answer.delay = max(answer.example.rows - pending.asked_at[slot], 1)
    answer.asked_horizon = pending.horizon[slot]
    for target in range(len(answer.asked)):
        kept, asked = pending.answers[slot, target], answer.asked[target]
        copy(answer.asked_scales[target], pending.scales[slot, target])
        if math.isnan(kept[N_STAGES]):
            copy(asked, answer.predictions[target])
            continue
        copy(asked, kept[:N_STAGES])
        for index in range(len(asked) - N_STAGES):
            asked[N_STAGES + index] = kept[N_STAGES] * pending.inputs[slot, target, index]
