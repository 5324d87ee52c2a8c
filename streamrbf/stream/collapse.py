"""Notices when the stream has shrunk to a speck of its former range, as after a change of units.

To scales learned before, every row is then the same row, and nothing can be learned. A sensor that
is merely stuck looks alike, but leaves the errors as they were, and is no reason to start again.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.numerics.jit import inlined
from streamrbf.numerics.state import Array, State, array
from streamrbf.stream.scales import OPENING, Scales

WINDOW = 1024
_SPECK = 1e-4
_UNSEEN = 1e300


class Extent(State):
    """The range of each column over the present window of rows."""

    low: Array = array("columns", fill=_UNSEEN)
    high: Array = array("columns", fill=-_UNSEEN)

    def has_speck(self, scales: Scales) -> bool:
        span = self.high - self.low
        # A column that only ever rises, as a timestamp does, is always at the top of its range.
        is_inside = self.high < scales.high
        return bool(np.any(is_inside & (span > 0) & (span < _SPECK * (scales.high - scales.low))))

    def impose(self, scales: Scales) -> None:
        """Make `scales` describe this window alone."""
        varied = self.high > self.low
        low, high = self.low[varied], self.high[varied]
        scales.low[varied], scales.high[varied], scales.count[varied] = low, high, OPENING
        scales.mean[varied], scales.variance[varied] = (low + high) / 2, (high - low) ** 2 / 12

    def clear(self) -> None:
        self.low[:], self.high[:] = _UNSEEN, -_UNSEEN


class Collapse(State):
    # Squared errors: of this window, and of the last two in which nothing had shrunk.
    errors: Array = array("targets", 3)

    def judge(self, has_speck_in_features: bool, has_speck_in_targets: bool) -> bool:
        """At the end of a window: whether the model should start again."""
        errors = self.errors
        # The window in which the stream shrank has large errors, hence the better of two.
        usual = errors[:, 1:].min(axis=1)
        is_worse = np.any((errors[:, 0] > 2.0 * usual) & (usual > 0))
        if not has_speck_in_features:
            errors[:, 1:] = errors[:, :2].copy()
        errors[:, 0] = 0.0
        return has_speck_in_features and (has_speck_in_targets or bool(is_worse))


@inlined
def extend(extent: Extent, values: Array) -> None:
    for column in range(len(values)):
        if not math.isnan(values[column]):
            extent.low[column] = min(extent.low[column], values[column])
            extent.high[column] = max(extent.high[column], values[column])
