"""The rows that have been asked about and wait for their labels, with what was said of each.

They lie in a ring, oldest first, and are found by a hash of the whole row. Each bucket of the hash
table is a circular list, also oldest first.
"""

from __future__ import annotations

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.head import N_SCALES, N_STAGES
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array, State, array, derived, scratch, whole

MOST_ROWS = 2**16
FIRST_SLOTS = 4
_NONE = -1

Integers = NDArray[np.int64]


class Pending(State):
    limit: int = whole(kept=False)  # the most slots: from then on the oldest rows give way
    first: int = whole(at_most="slots")
    span: int = whole(at_most="slots")  # slots from the oldest row to the newest, gaps included
    count: int = whole(kept=False)
    latest: int = whole(kept=False)  # the slot of the row last remembered
    identity: Integers = array("slots", dtype=np.int64)  # 0 in an empty slot
    asked_at: Integers = array("slots", dtype=np.int64)  # the rows learned by then
    copies: Integers = array("slots", dtype=np.int32)  # the most in one batch, less those labelled
    width: Integers = array("slots", dtype=np.uint16)  # the columns known by then
    answers: Array = array("slots", "targets", N_STAGES + 1, fill=math.nan)  # and the inputs' unit
    inputs: Array = array("slots", "targets", "inputs", dtype=np.float32)
    scales: Array = array("slots", "targets", N_SCALES)  # 0 where a target had none yet

    oldest: Integers = derived("slots", dtype=np.int32)  # in each bucket
    neighbours: Integers = derived("slots", 2, dtype=np.int32)  # the one before, and the one after
    in_batch: Integers = scratch("slots", dtype=np.int32)  # the copies in the batch in hand

    def __init__(self, **sizes: int) -> None:
        super().__init__(**sizes)
        self.restore()

    def check(self) -> None:
        outside = np.roll(self.identity, -self.first)[self.span :]
        if self.first >= len(self.identity) or outside.any() or np.any(self.identity < 0):
            raise ValueError("the rows that wait for labels are out of order")

    def restore(self) -> None:
        self.oldest[:] = _NONE
        if self.span:  # or a model that has none would wait for the compiler
            _link_all(self)

    def rows_within(self, n_bytes: float) -> int:
        slot = sum(getattr(self, f.name)[0].nbytes for f in self._arrays if f.axes[0] == "slots")
        return max(min(int(n_bytes / slot), MOST_ROWS), 1)

    def with_slots(self, n_slots: int) -> Self:
        """A copy of this size, with the newest rows and no gaps."""
        order = np.roll(np.arange(len(self.identity)), -self.first)
        kept = order[self.identity[order] > 0][-n_slots:]
        other = type(self)(**{**self._sizes, "slots": n_slots})
        for field in self._arrays:
            if field.kept:
                getattr(other, field.name)[: len(kept)] = getattr(self, field.name)[kept]
        other.span = len(kept)
        other.restore()
        return other


@inlined
def _term(column: int, value: float) -> np.uint64:
    """A column's part of a row's identity, by the SplitMix64 hash. A missing value has none."""
    if math.isnan(value):
        return np.uint64(0)
    bits = np.float64(value + 0.0).view(np.uint64) + np.uint64(column + 2) * np.uint64(
        0x9E3779B97F4A7C15
    )
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _sum_terms(values: Array, ignored: float) -> np.uint64:
    total = _term(-1, ignored)
    for column in range(len(values)):
        total += _term(column, values[column])
    return total


@inlined
def _identity(total: np.uint64) -> int:
    return np.int64(total >> np.uint64(2)) + 1  # type: ignore[return-value]


@compiled
def _link(pending: Pending, slot: int) -> None:
    bucket, neighbours = pending.identity[slot] % len(pending.oldest), pending.neighbours
    if pending.oldest[bucket] == _NONE:
        pending.oldest[bucket] = neighbours[slot, 0] = slot
    oldest = pending.oldest[bucket]
    newest = neighbours[oldest, 0]
    neighbours[slot, 0], neighbours[slot, 1] = newest, oldest
    neighbours[newest, 1] = neighbours[oldest, 0] = slot
    pending.count += 1


@entry_point
def _link_all(pending: Pending) -> None:
    pending.count = 0
    for offset in range(pending.span):
        slot = (pending.first + offset) % len(pending.identity)
        if pending.identity[slot]:
            _link(pending, slot)


@compiled
def release(pending: Pending, slot: int) -> None:
    """Leave no trace, so that a prompt label leaves the state as if the row was never asked."""
    size, neighbours = len(pending.identity), pending.neighbours
    bucket, before, after = pending.identity[slot] % size, neighbours[slot, 0], neighbours[slot, 1]
    neighbours[before, 1], neighbours[after, 0] = after, before
    if pending.oldest[bucket] == slot:
        pending.oldest[bucket] = _NONE if after == slot else after
    pending.identity[slot] = pending.asked_at[slot] = pending.width[slot] = 0
    pending.copies[slot] = pending.in_batch[slot] = 0
    pending.answers[slot], pending.inputs[slot], pending.scales[slot] = math.nan, 0.0, 0.0
    pending.count -= 1
    while pending.span and not pending.identity[(pending.first + pending.span - 1) % size]:
        pending.span -= 1
    while pending.span and not pending.identity[pending.first]:
        pending.first, pending.span = (pending.first + 1) % size, pending.span - 1


@inlined
def count_copy(pending: Pending) -> None:
    """After `remember`: equal rows of one batch are separate rows, and each will bring a label."""
    slot = pending.latest
    pending.in_batch[slot] += 1
    pending.copies[slot] = max(pending.copies[slot], pending.in_batch[slot])


@inlined
def settle(pending: Pending, slot: int) -> None:
    """One of the slot's rows has had its label."""
    pending.copies[slot] -= 1
    if pending.copies[slot] <= 0:
        release(pending, slot)


@inlined
def needs_room(pending: Pending) -> bool:
    return pending.span == len(pending.identity) < pending.limit


@compiled
def remember(pending: Pending, values: Array, ignored: float, rows: int, predictions: Array) -> int:
    """Keep a row's `predictions`, unless it has been asked since the last row was learned.

    Returns its slot.
    """
    identity, size = _identity(_sum_terms(values, ignored)), len(pending.identity)
    slot = oldest = pending.oldest[identity % size]
    while slot != _NONE:
        slot = pending.neighbours[slot, 0]
        if pending.asked_at[slot] == rows and pending.identity[slot] == identity:
            return slot
        if pending.asked_at[slot] != rows or slot == oldest:
            break
    if pending.span == size and pending.identity[pending.first]:
        release(pending, pending.first)
    slot = (pending.first + pending.span) % size
    pending.span = min(pending.span + 1, size)
    pending.identity[slot], pending.asked_at[slot], pending.width[slot] = (
        identity,
        rows,
        len(values),
    )
    _link(pending, slot)
    for target in range(len(predictions)):
        # Inputs are kept in single precision, whose range is less than a target's may be.
        inputs, unit = predictions[target, N_STAGES:], 1e-290
        for index in range(len(inputs)):
            unit = max(unit, abs(inputs[index]))
        for index in range(N_STAGES):
            pending.answers[slot, target, index] = predictions[target, index]
        pending.answers[slot, target, N_STAGES] = unit
        for index in range(len(inputs)):
            pending.inputs[slot, target, index] = inputs[index] * (1.0 / unit)
    return slot


@compiled
def find(pending: Pending, values: Array, ignored: float) -> int:
    """The slot of the oldest row like this one, or -1."""
    if not pending.count:
        return _NONE
    total, width = _sum_terms(values, ignored), len(values)
    while True:
        identity = _identity(total)
        slot = oldest = pending.oldest[identity % len(pending.oldest)]
        while slot != _NONE:
            if pending.identity[slot] == identity and (
                width == len(values) or pending.width[slot] <= width
            ):
                return slot
            slot = pending.neighbours[slot, 1]
            if slot == oldest:
                break
        # It may have been asked before its last columns were known.
        if width <= pending.width[pending.first]:
            return _NONE
        width -= 1
        total -= _term(width, values[width])


@compiled
def recall(pending: Pending, slot: int, predictions: Array, asked: Array) -> None:
    """Fill `asked` with that row's predictions, or for a newer target with the present ones."""
    for target in range(len(predictions)):
        answers, recalled = pending.answers[slot, target], asked[target]
        is_known = not math.isnan(answers[N_STAGES])
        for index in range(len(recalled)):
            if not is_known:
                recalled[index] = predictions[target, index]
            elif index < N_STAGES:
                recalled[index] = answers[index]
            else:
                recalled[index] = answers[N_STAGES] * pending.inputs[slot, target, index - N_STAGES]
