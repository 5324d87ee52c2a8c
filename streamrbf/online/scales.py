"""Running centre, spread and range of each column, and the fence that keeps wild values out."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.learners.protocol import Scale
from streamrbf.numerics.jit import compiled, inlined
from streamrbf.numerics.state import Array, array, real

OPENING = 16  # a column's first values are judged together, since any of them may be the wild one
LARGEST = 1e75  # beyond this a value is always wild: its fourth power would overflow

# The fence stands this many spans outside a column's range.
TOLERANCE = 10.0
TEXTBOOK_TOLERANCE = 1e6  # when the user has fixed the formula, only the absurd is kept out

_DOUBT_GROWTH = 4.0  # each wild value moves the fence out by this factor
_RECURRING = 1e4  # up to here the fence stays out for long, so rare large values are believed
_FLAT_SPAN = 1e5  # a column that has never varied is given this span, times its size


class Scales(Scale):
    """What is known of each column, features or targets, from its believed values."""

    tolerance: float = real(TOLERANCE)
    slack: Array = array("columns", fill=1.0)  # how far wild values have pushed the fence
    settled: Array = array("columns")  # 1 once the opening values have been judged
    opening: Array = array("columns", OPENING)

    def describe(self, column: int, values: Array, weights: Array | None = None) -> bool:
        """Settle a column on `values`, of which NaN are missing. Return whether any was wild."""
        present = ~np.isnan(values)
        low, high = plausible_range(values[present], self.tolerance)
        believed = (low <= values) & (values <= high)
        values, weights = values[believed], None if weights is None else weights[believed]
        self.count[column] = len(values)
        if len(values):
            self.settled[column] = self.live[column] = 1
            self.low[column], self.high[column] = low, high
            # Measured from `low`, so that a constant column has no variance from rounding.
            mean = low + np.average(values - low, weights=weights)
            self.mean[column] = mean
            self.variance[column] = np.average((values - mean) ** 2, weights=weights)
        return len(values) < present.sum()

    def opened_with(self, column: int) -> Array:
        """The values of a column that has not yet settled."""
        return self.opening[column, : int(self.count[column])]

    def reopen(self, column: int, values: Array) -> None:
        """Make it as if a column that has not yet settled had seen only `values`."""
        was_live = self.live[column]
        self.reset("columns", column)
        self.describe(column, values)
        self.opening[column, : len(values)] = values
        self.settled[column], self.live[column] = 0, was_live

    def believed(self, values: Array) -> Array:
        """Rows of values, with NaN for those outside the fence."""
        reach = self.tolerance * _span(self.low, self.high)
        inside = (self.low - reach <= values) & (values <= self.high + reach)
        return np.where(inside, values, np.nan)


def _span(low: Array, high: Array) -> Array:
    return np.where(high > low, high - low, _FLAT_SPAN * np.maximum(1.0, np.abs(low)))


def plausible_range(values: Array, tolerance: float) -> tuple[float, float]:
    """Grow a range from the middle half of `values` until only wild ones are left outside."""
    values = np.sort(values[np.abs(values) <= LARGEST])
    if not len(values):
        return 0.0, 0.0
    low, high = _grow_from_middle(values, tolerance)
    if low == high and len(distinct := np.unique(values)) > 3:
        # A column that is mostly one value takes its scale from the others.
        others = _grow_from_middle(distinct, tolerance)
        return min(low, others[0]), max(high, others[1])
    return low, high


def _grow_from_middle(values: Array, tolerance: float) -> tuple[float, float]:
    start = (len(values) - 1) // 4 + (len(values) in (3, 4))
    stop = len(values) - start
    while outside := len(values) - (stop - start):
        low, high = values[start], values[stop - 1]
        slack = min(_DOUBT_GROWTH ** min(outside - 1, 20), _RECURRING)
        reach = tolerance * slack * _span(low, high)
        wider = np.searchsorted(values, low - reach), np.searchsorted(values, high + reach, "right")
        if wider == (start, stop):
            break
        start, stop = map(int, wider)
    return values[start], values[stop - 1]


@inlined
def fence(scales: Scales, column: int, value: float) -> float:
    """`value`, or the fence if it lies beyond."""
    low, high = scales.low[column], scales.high[column]
    if low <= value <= high:
        return value
    if scales.settled[column]:
        span = high - low if high > low else _FLAT_SPAN * max(1.0, abs(low))
        reach = scales.tolerance * scales.slack[column] * span
        value = min(max(value, low - reach), high + reach)
    return min(max(value, -LARGEST), LARGEST)


@compiled
def doubt(scales: Scales, column: int) -> None:
    """Note a wild value. Should they persist, the fence soon lets them in as a real shift."""
    scales.slack[column] = min(scales.slack[column] * _DOUBT_GROWTH, LARGEST)


@inlined
def admit(scales: Scales, column: int, value: float) -> bool:
    """Count a believed value. Return whether it completes the column's opening."""
    count = scales.count[column] + 1.0
    scales.count[column] = count
    step, share = value - scales.mean[column], 1.0 / count
    scales.mean[column] += share * step
    scales.variance[column] = (1.0 - share) * (scales.variance[column] + share * step * step)
    first, streak = count == 1.0, scales.streak[column]
    side = 0.0 if first else math.copysign(1.0, step)
    scales.streak[column] = side + (streak if streak * step > 0.0 else 0.0)
    scales.low[column] = value if first else min(scales.low[column], value)
    scales.high[column] = value if first else max(scales.high[column], value)
    slack = scales.slack[column]
    if slack > 1.0 and scales.high[column] > scales.low[column]:
        scales.slack[column] = max(1.0, 0.5 * slack, min(0.999 * slack, _RECURRING))
    if scales.settled[column] or not 1.0 <= count <= OPENING:
        return False
    scales.opening[column, int(count) - 1] = value
    return count == OPENING
