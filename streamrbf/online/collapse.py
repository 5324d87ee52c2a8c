"""Notices when the stream's scale has changed out of all proportion, as after a change of units.

Either the stream is now a speck in its former range, so that every row looks the same, or all that
was learned is a speck in the present one. A sensor that is merely stuck looks like the first, but
leaves the errors as they were, and is no reason to start again.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.numerics.jit import inlined
from streamrbf.numerics.state import Array, State, array
from streamrbf.online.scales import OPENING, Scales

WINDOW = 1024
_SPECK = 1e-4
_UNSEEN = 1e300


class Extent(State):
    """The range of each column over the present window of rows."""

    low: Array = array("columns", fill=_UNSEEN)
    high: Array = array("columns", fill=-_UNSEEN)
    # The span of all rows before this window, and before the last: a leap may come at its very end.
    earlier_spans: Array = array("columns", 2)

    def has_speck(self, scales: Scales) -> bool:
        span, (before, long_before) = self.high - self.low, self.earlier_spans.T
        # A column that only ever rises, as a timestamp does, is always at the top of its range.
        is_inside = self.high < scales.high
        has_shrunk = is_inside & (span > 0) & (span < _SPECK * before)
        has_leapt = (long_before > 0) & (long_before < _SPECK * span)
        return bool(np.any(has_shrunk | has_leapt))

    def impose(self, scales: Scales) -> None:
        """Make `scales` describe this window alone."""
        varied = self.high > self.low
        low, high = self.low[varied], self.high[varied]
        scales.low[varied], scales.high[varied], scales.count[varied] = low, high, OPENING
        scales.mean[varied], scales.variance[varied] = (low + high) / 2, (high - low) ** 2 / 12

    def clear(self, scales: Scales) -> None:
        self.earlier_spans = np.column_stack([scales.high - scales.low, self.earlier_spans[:, 0]])
        self.low[:], self.high[:] = _UNSEEN, -_UNSEEN


class Collapse(State):
    # Squared errors: of this window, and of the last two in which the scale held.
    errors: Array = array("targets", 3)

    def judge(self, has_speck_in_features: bool, has_speck_in_targets: bool) -> bool:
        """At the end of a window: whether the model should start again."""
        errors = self.errors
        # The window in which the scale changed has large errors, hence the better of two.
        usual = errors[:, 1:].min(axis=1, where=errors[:, 1:] > 0, initial=_UNSEEN)
        is_worse = np.any(errors[:, 0] > 2.0 * usual)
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
