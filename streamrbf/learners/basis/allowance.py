"""`Allowance`: how large an RBF network may grow within so many bytes.

A rebuild works on a copy, so everything is counted twice.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from streamrbf.learners.basis.pilot import MOST_COORDINATES
from streamrbf.learners.basis.reservoir import BACKLOG_SHARE, RESERVOIR_ROWS
from streamrbf.numerics.lanes import WIDTH

_FACTOR_SHARE = 0.25  # of the bytes, at most
_FEWEST_ROWS = 64


class Allowance(NamedTuple):
    n_bytes: float
    n_centers: int
    most_slopes: int  # over more features than this, the tail is a constant

    @staticmethod
    def of(n_bytes: float, n_centers: int) -> Allowance:
        n_weights = int(math.sqrt(_FACTOR_SHARE * n_bytes / 16))
        n_centers = min(n_centers, n_weights // 2)
        return Allowance(n_bytes, n_centers, n_weights - n_centers)

    def _count_bytes(self, n_features: int, n_targets: int) -> tuple[float, float]:
        """What it takes apart from the reservoir, and for each row of that."""
        n_weights = self.n_centers + min(n_features, self.most_slopes) + WIDTH
        n_points = 2 * (self.n_centers + min(n_features, MOST_COORDINATES) + WIDTH)
        floats = n_weights * (n_weights + 3 * n_targets + WIDTH)
        floats += (n_points + n_targets) * (n_features + WIDTH)
        return 16 * floats, 8 * (2 + BACKLOG_SHARE) * (n_features + n_targets + 3)

    def reservoir_rows(self, n_features: int, n_targets: int) -> int:
        fixed, per_row = self._count_bytes(n_features, n_targets)
        return max(min(int((self.n_bytes - fixed) / per_row), RESERVOIR_ROWS), _FEWEST_ROWS)

    def most_bytes(self, n_features: int, n_targets: int) -> int:
        fixed, per_row = self._count_bytes(n_features, n_targets)
        return int(fixed + per_row * self.reservoir_rows(n_features, n_targets))
