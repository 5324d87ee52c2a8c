"""The last rows of a stream. The step fills one window, and any learner may read it."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.state import Array, Indices, State, array, real, whole
from streamrbf.numerics.vector import copy

FIRST_ROWS = 64
# A pass over the window has to fit in the time of a few rows. Columns whose length is a large
# power of two would compete for the same lines of the cache.
MOST_ROWS = 8160
NEGLIGIBLE = 0.01  # a row that has faded below this weight is dropped
FADE_STEP = 0.9  # steady forgetting is applied in steps, each of which is a pass


class Window(State):
    """A ring of rows. A weight of 1 is that of the stream's average row."""

    count: int = whole(at_most="rows")
    next_slot: int = whole(at_most="rows")
    slot: int = whole(kept=False)  # of the row that is being learned
    pending_fade: float = real(1.0)
    x: Array = array("features", "rows")
    y: Array = array("rows", "targets", fill=math.nan)
    weight: Array = array("rows")

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"rows": sizes.get("rows", 0)}

    @property
    def capacity(self) -> int:
        return len(self.weight)

    def check(self) -> None:
        if self.next_slot >= max(self.capacity, 1):
            raise ValueError("a window of rows has no slot for the next one")

    def oldest_first(self) -> Indices:
        return np.roll(np.arange(self.count), -self.next_slot)

    def rows(self) -> Rows:
        return Rows(self.x.T, self.y, self.weight).take(self.oldest_first())

    @staticmethod
    def of(rows: Rows, capacity: int) -> Window:
        """One that holds the last of these rows."""
        x, y, w = rows.take(slice(-capacity, None))
        window = Window(rows=capacity, features=x.shape[1], targets=y.shape[1])
        window.count, window.next_slot = len(w), len(w) % capacity
        window.x[:, : len(w)], window.y[: len(w)], window.weight[: len(w)] = x.T, y, w
        return window

    def forget(self, factor: float, fresh_rows: int) -> None:
        old = self.oldest_first()[: max(self.count - fresh_rows, 0)]
        faded = factor * self.weight[old]
        self.weight[old] = faded * (faded >= NEGLIGIBLE)


@compiled
def admit(window: Window, x: Array, y: Array, weight: float, forgetting: float) -> bool:
    """Put a row in the oldest one's slot. Return whether that was the last of the ring."""
    window.pending_fade *= forgetting
    if window.pending_fade < FADE_STEP:
        for row in range(window.count):
            faded = window.weight[row] * window.pending_fade
            window.weight[row] = faded if faded >= NEGLIGIBLE else 0.0
        window.pending_fade = 1.0
    slot, capacity = window.next_slot, len(window.weight)
    for feature in range(len(x)):
        window.x[feature, slot] = x[feature]
    copy(window.y[slot], y)
    window.slot, window.weight[slot] = slot, weight
    window.count, window.next_slot = min(window.count + 1, capacity), (slot + 1) % capacity
    return not window.next_slot
