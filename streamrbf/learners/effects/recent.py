"""The categories and moments of the last rows learned.

The learners' windows hold only the features made of them, which mean something else to every model.
With this beside a window, a merge has the raw rows again.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.calendar import NUMBER
from streamrbf.core.window import FIRST_ROWS, MOST_ROWS
from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.state import Array, State, array, whole

_SHARE = 0.25  # of the effects' budget, at most


class RecentRows(State):
    """A ring that doubles as it fills. Its columns are the cells that are not numbers."""

    written: int = whole()
    limit: int = whole(1, at_most=MOST_ROWS)
    x: Array = array("recent_rows", "raw_cells", fill=math.nan)

    def check(self) -> None:
        if not 0 < len(self.x) <= self.limit:
            raise ValueError("the last rows' categories do not fit their limit")

    @property
    def rows(self) -> Array:
        """Oldest first."""
        return self.x[np.arange(max(self.written - len(self.x), 0), self.written) % len(self.x)]

    @property
    def most_bytes(self) -> int:
        return self.limit * self.x.shape[1] * self.x.itemsize

    @property
    def needs_room(self) -> bool:
        return self.written == len(self.x) < self.limit

    def holding(self, rows: Array) -> RecentRows:
        """One with the same limit and the last of these rows."""
        rows = rows[-self.limit :]
        size = min(max(1 << len(rows).bit_length(), FIRST_ROWS), self.limit)
        recent = RecentRows(recent_rows=size, raw_cells=rows.shape[1])
        recent.x[: len(rows)], recent.written, recent.limit = rows, len(rows), self.limit
        return recent

    def widened(self, n_cells: int, budget: int) -> RecentRows:
        wider = self.resized(raw_cells=n_cells)
        affordable = int(_SHARE * budget / (self.x.itemsize * n_cells)) if n_cells else MOST_ROWS
        wider.limit = min(max(affordable, 1), MOST_ROWS)
        return wider.holding(wider.rows)


@inlined
def append(recent: RecentRows, role: Array, row: Array) -> bool:
    """Return whether it needs room."""
    entry, place = recent.x[recent.written % len(recent.x)], 0
    for cell in range(len(role) if len(entry) else 0):
        if role[cell] != NUMBER:
            entry[place], place = row[cell], place + 1
    recent.written += 1
    return recent.written == len(recent.x) < recent.limit
