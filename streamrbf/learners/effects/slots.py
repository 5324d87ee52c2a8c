"""A hash table of statistics by key, in bounded memory: the rarest and stalest keys give way."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.numerics.compile.jit import batch_entry_point, compiled, inlined
from streamrbf.numerics.state import Array, State, array, whole

# What a slot holds for each target. The first three belong to the additive models in `backfitting`.
RESIDUAL, LABEL, GROWTH, MEAN_SQUARE, MEAN, COUNT, LAST_LABEL, FAST_LABEL, FAST_RESIDUAL = range(9)
VARIANCE, SQUARED_ERROR, N_STATISTICS = range(9, 12)  # lately: of the labels, and of the model

NO_KEY, NO_SLOT = 0, -1

_PROBES = 16  # a key lives within so many slots of its home, and competes with those alone
_STALE_ROWS = 200_000.0  # so many rows without a label cost a key a factor e of its count


class Slots(State):
    clock: int = whole()  # rows learned
    used: int = whole(at_most="slots")
    keys: Array = array("slots", dtype=np.int64)
    last_seen: Array = array("slots", dtype=np.int64)
    label_worth: Array = array("slots", dtype=np.float32)  # of one label: more, the more it tells
    statistics: Array = array("slots", "targets", N_STATISTICS)

    def check(self) -> None:
        if not len(self.keys) or (self.statistics[:, :, COUNT] < 0).any():
            raise ValueError("the table of keys is empty, or holds a negative count")

    def rehashed(self, n_slots: int) -> Slots:
        """A table of another size, with as many of these keys as it can hold."""
        table = Slots(slots=n_slots, targets=self.statistics.shape[1])
        pool_into(table, self)
        return table

    def take_out(self, part: Slots) -> None:
        """Undo `pool_into`, for the means of labels and residuals and for their counts."""
        _, own, others = np.intersect1d(self.keys, part.keys, return_indices=True)
        whole, taken = self.statistics[own], part.statistics[others]
        left = whole[..., COUNT] - taken[..., COUNT]
        left *= left >= 0.5  # half a label: less is rounding, or has been forgotten
        for mean in RESIDUAL, LABEL, MEAN:
            excess = taken[..., COUNT] * (whole[..., mean] - taken[..., mean])
            whole[..., mean] = (left > 0) * (whole[..., mean] + excess / np.maximum(left, 0.5))
        whole[..., COUNT] = left
        self.statistics[own] = whole


def bytes_per_slot(n_targets: int) -> int:
    return 20 + 8 * n_targets * N_STATISTICS


@inlined
def _home(table: Slots, key: int) -> int:
    return (((key >> 32) & 0xFFFFFFFF) * len(table.keys)) >> 32


@inlined
def _after(table: Slots, slot: int) -> int:
    return slot + 1 if slot + 1 < len(table.keys) else 0


@inlined
def find(table: Slots, key: int) -> int:
    slot = _home(table, key)
    for _ in range(_PROBES):
        if table.keys[slot] == NO_KEY:
            break
        if table.keys[slot] == key:
            return slot
        slot = _after(table, slot)
    return NO_SLOT


@inlined
def _worth(table: Slots, slot: int) -> float:
    count = 0.0
    for target in range(table.statistics.shape[1]):
        count = max(count, table.statistics[slot, target, COUNT])
    worth = count * table.label_worth[slot]
    return math.log(worth) + table.last_seen[slot] / _STALE_ROWS if worth > 0.0 else -math.inf


@compiled
def claim(table: Slots, key: int, worth: float) -> int:
    """An empty slot for a new key, or that of the least of the keys that are worth less.

    The keys of the row being learned, which have been seen at `clock`, never give way.
    """
    slot, chosen = _home(table, key), NO_SLOT
    for _ in range(_PROBES):
        if table.keys[slot] == NO_KEY:
            table.keys[slot], table.used = key, min(table.used + 1, len(table.keys))
            return slot
        slot = _after(table, slot)
    slot = _home(table, key)
    for _ in range(_PROBES):
        own = _worth(table, slot)
        if own < worth and table.last_seen[slot] != table.clock:
            chosen, worth = slot, own
        slot = _after(table, slot)
    if chosen != NO_SLOT:
        table.keys[chosen], table.last_seen[chosen] = key, 0
        table.statistics[chosen] = 0.0
    return chosen


@batch_entry_point
def pool_into(table: Slots, other: Slots) -> None:
    """Add what another table knows. What is recent comes from the one that saw the key last."""
    table.clock = max(table.clock, other.clock)
    for source in range(len(other.keys)):
        key = other.keys[source]
        if key == NO_KEY:
            continue
        slot = find(table, key)
        if slot == NO_SLOT:
            slot = claim(table, key, _worth(other, source))
        if slot == NO_SLOT:
            continue
        is_later = other.last_seen[source] >= table.last_seen[slot]
        if is_later:
            table.last_seen[slot] = other.last_seen[source]
            table.label_worth[slot] = other.label_worth[source]
        for target in range(table.statistics.shape[1]):
            own, added = table.statistics[slot, target], other.statistics[source, target]
            if added[COUNT] > 0.0:
                share = added[COUNT] / (own[COUNT] + added[COUNT])
                for mean in range(COUNT):
                    own[mean] += share * (added[mean] - own[mean])
                if is_later or own[COUNT] == 0.0:
                    for recent in range(LAST_LABEL, N_STATISTICS):
                        own[recent] = added[recent]
                own[COUNT] += added[COUNT]
