"""The scaler: each column's location, scale and range, and which of its values are outliers.

A value far outside the range is an outlier, and is learned as missing. Whatever one value cannot
settle, the column's last few settle together: its first scale, whether a run of outliers is a real
shift, and whether its unit has changed.

A *counter* is a date, or a number that keeps advancing. Learners see it no further than a margin
beyond its range, and one row alone cannot take the range further than that.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamrbf.core.learner import Scale
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, array, real

RECENT = 32  # values that each column keeps
WARM_UP = 16  # a column's first values are judged together, since any of them may be the outlier
LARGEST = 1e75  # beyond this a value is always an outlier: its fourth power would overflow

Range = tuple[float, float]


class ScaleRules(NamedTuple):
    tolerance: float  # an outlier lies this many spans outside the range
    follows_units: bool  # whether a change of units, or a target's shift, starts the model over


ADAPTIVE = ScaleRules(10.0, True)
FIXED = ScaleRules(1e6, False)  # when the user has fixed the formula, only the absurd is kept out

_FLAT_SPAN = 1e5  # a column that has never varied is given this span, times its size

# Outliers that come apart and differ are a heavy tail, and each multiplies the tolerance.
_TAIL_GROWTH, _HEAVIEST_TAIL, _TAIL_DECAY = 4.0, 1e4, 0.999
SHIFT_ROWS = 24  # so many outliers running are a shift, if they vary as the column does
_STUCK_ROWS = 480  # and so many even if they do not, as a broken sensor's would not
COUNTER_REACH, _COUNTER_STEPS = 1 / 128, 2.0  # the margin: a share of the range, and mean steps

# A change of units shows in the typical step from one value to the next.
STEP_ROWS = 256  # between measurements of it
_NEW_UNIT = math.log(30.0)  # beyond the steps seen lately; the learners follow less by themselves
_STEP_DECAY = 0.1  # at each measurement, so that a day's quiet and busy hours both stay usual
_FEWEST_STEPS = 8


class Scaler(Scale):
    """Keeps the `Scale` of the features, or of the targets."""

    tolerance: float = real(ADAPTIVE.tolerance)
    indicator: Array = array("columns")  # 1 while it has only ever been seen as 1: missing is 0
    is_bounded: Array = array("columns")  # 1 if we made its values ourselves: none is an outlier
    recent: Array = array("columns", RECENT)  # a ring, outliers included
    seen: Array = array("columns")  # values that have entered the ring
    former_span: Array = array("columns")  # before a shift; it serves until the column varies
    changes: Array = array("columns")  # values that differed from the one before
    first_changes: Array = array("columns", WARM_UP)
    explained: Array = array("columns", 2, fill=math.nan)  # far values that the features predict
    gap: Array = array("columns", fill=math.nan)  # stands for a missing value, if not the mean
    heading: Array = array("columns")  # of a counter: 1 if it rises, and -1 if it falls
    reach: Array = array("columns", fill=COUNTER_REACH)

    run: Array = array("columns")  # successive outliers
    last_outlier: Array = array("columns", fill=math.nan)  # of the run before
    tail: Array = array("columns", fill=1.0)  # the factor on the tolerance
    repeats: Array = array("columns")  # the recent share of values that equal the one before
    log_steps: Array = array("columns", 2, fill=math.nan)  # the least and most that are usual
    unusual: Array = array("columns")  # successive measurements outside those

    def check(self) -> None:
        if np.any((self.seen < 0) | (self.seen > 2**53) | (self.changes < 0)):
            raise ValueError("a column's number of values is out of range")
        if np.any(self.variance < 0):
            raise ValueError("a column's variance is negative")

    def recent_values(self, column: int, most: int = RECENT) -> Array:
        """Oldest first."""
        seen = int(self.seen[column])
        return self.recent[column, np.arange(max(seen - min(most, RECENT), 0), seen) % RECENT]

    def describe(self, column: int, values: Array, weights: Array | None = None) -> int:
        """Take a column's scale from `values`, NaN being missing. Count the outliers."""
        present = ~np.isnan(values)
        low, high = self._inlying_range(column, values[present])
        inside = (low <= values) & (values <= high)
        values, weights = values[inside], None if weights is None else weights[inside]
        self.count[column] = len(values)
        if len(values):
            self.is_warm[column] = self.live[column] = 1
            self.low[column], self.high[column] = low, high
            # Measured from `low`, so that a constant column has no variance from rounding.
            mean = self.mean[column] = low + _average(values - low, weights)
            self.variance[column] = _average((values - mean) ** 2, weights)
            changed = values[np.concatenate(([True], values[1:] != values[:-1]))]
            self.repeats[column] = 1 - len(changed) / len(values)
            self.first_changes[column, : len(changed)] = changed[:WARM_UP]
            self.changes[column] = len(np.unique(changed) if self.heading[column] else changed)
            self.has_fractions[column] = np.any(changed != np.floor(changed))
        return int(present.sum()) - len(values)

    def _inlying_range(self, column: int, values: Array, leniency: float = 1.0) -> Range:
        tolerance = leniency * self._tolerances()[column]
        return inlying_range(values, tolerance, self.explained[column])

    def believe(self, column: int, low: float, high: float) -> None:
        """These values are no outliers, however far they lie from the others."""
        ends = np.r_[self.explained[column], low, high]
        self.explained[column], self.run[column] = (np.nanmin(ends), np.nanmax(ends)), 0
        if self.count[column]:
            self.low[column], self.high[column] = (
                min(self.low[column], low),
                max(self.high[column], high),
            )

    def spoiled(self) -> dict[int, Array]:
        """Columns that took in an outlier before they varied enough to tell, with their values."""
        found = {}
        for column in np.flatnonzero((self.changes == WARM_UP) * self.is_warm).tolist():
            # A column that seldom varies is likely to have a heavy tail.
            liveliness = max(int(np.count_nonzero(np.diff(self.recent_values(column)))), 1)
            values = self.first_changes[column]
            low, high = self._inlying_range(column, values, max(WARM_UP / liveliness, 1.0))
            if self.low[column] <= values.min() < low or self.high[column] >= values.max() > high:
                found[column] = values.copy()
        return found

    def rewind(self, column: int, values: Array) -> None:
        """Make it as if a column that is warming up had seen only `values`."""
        kept = self.live[column], self.indicator[column], self.heading[column]
        self.reset("columns", column)
        self.describe(column, values)
        self.recent[column, : len(values)], self.seen[column] = values, len(values)
        self.is_warm[column] = 0
        self.live[column], self.indicator[column], self.heading[column] = kept

    def start_from_zeros(self, column: int, n_rows: int) -> None:
        """Make it as if a new column had held zero in each of the earlier rows."""
        self.count[column] = self.seen[column] = n_rows
        self.is_warm[column] = n_rows >= WARM_UP
        self.live[column] = self.repeats[column] = 1

    def warmed_up(self, is_first: bool) -> list[int]:
        """The columns to describe now. The stream's first ones do not wait for each other."""
        enough = self.count >= np.where(is_first * self.live, 1, WARM_UP)
        return np.flatnonzero(enough & (self.is_warm == 0)).tolist()

    def shifted(self) -> list[int]:
        """The columns whose run of outliers is to be believed."""
        due = np.flatnonzero((self.run > 0) & (self.run % SHIFT_ROWS == 0)).tolist()
        return [column for column in due if self._is_shift(column)]

    def _is_shift(self, column: int) -> bool:
        values = self.recent_values(column, SHIFT_ROWS)
        changes = np.count_nonzero(np.diff(values[np.abs(values) <= LARGEST]))
        # A quarter of the usual changes, so that one in hundreds of rows need not be among these.
        is_lively = changes >= int(0.25 * (1.0 - self.repeats[column]) * len(values))
        is_finite = np.all(np.abs(values) <= LARGEST) and len(values) > 0
        return bool(is_finite and (is_lively or self.run[column] >= _STUCK_ROWS))

    def extend(self, column: int) -> None:
        """Believe a shift, and keep the range from before it."""
        low, high = inlying_range(self.recent_values(column, SHIFT_ROWS), self.tolerance)
        self.low[column], self.high[column] = (
            min(self.low[column], low),
            max(self.high[column], high),
        )
        self.run[column] = 0

    def rescaled(self) -> list[int]:
        """The columns whose steps were unusual twice running. From now on those are usual."""
        columns = np.flatnonzero(self.unusual >= 2).tolist()
        for column in columns:
            self._take_step_as_usual(column, self.recent_values(column))
        return columns

    def renew(self, column: int) -> None:
        """Take a column's scale from its last values alone."""
        values = self.recent_values(column, SHIFT_ROWS)
        self.former_span[column] = self.high[column] - self.low[column] or self.former_span[column]
        self.explained[column] = self.gap[column] = math.nan
        self.describe(column, values)
        self.log_steps[column] = math.nan
        self._take_step_as_usual(column, values)
        self.run[column], self.tail[column] = 0, 1.0

    def _take_step_as_usual(self, column: int, values: Array) -> None:
        step, (least, most) = typical_log_step.py_func(values), self.log_steps[column]  # type: ignore[attr-defined]
        self.log_steps[column], self.unusual[column] = (
            (np.fmin(least, step), np.fmax(most, step)),
            0,
        )

    def inliers(self, values: Array) -> Array:
        """Rows of values, with NaN for the outliers."""
        reach = self._tolerances() * _span(self.low, self.high)
        inside = (self.low - reach <= values) & (values <= self.high + reach)
        return np.where(inside, values, np.nan)

    def _tolerances(self) -> Array:
        return np.where(self.is_bounded, math.inf, self.tolerance)

    def stand_ins(self) -> Array:
        """What learners are given for each missing value."""
        return np.where(self.indicator > 0, 0.0, np.where(np.isnan(self.gap), self.mean, self.gap))


def _average(values: Array, weights: Array | None) -> float:
    return values.sum() / len(values) if weights is None else weights @ values / weights.sum()


def _span(low: Array, high: Array) -> Array:
    return np.where(high > low, high - low, _FLAT_SPAN * np.maximum(1.0, np.abs(low)))


def inlying_range(values: Array, tolerance: float, believed: Array | None = None) -> Range:
    """Grow a range from the middle half of `values`, and from the ends of `believed` unless those
    are NaN, until only outliers are left outside."""
    values = np.sort(values[np.abs(values) <= LARGEST])
    if not len(values):
        return 0.0, 0.0
    if believed is not None and not np.isnan(believed).any():
        ends = np.sort([*inlying_range(values, tolerance), *believed])[[0, -1]]
        return inlying_range(np.r_[values, np.repeat(ends, len(values) + 1)], tolerance)
    low, high = _grow_from_middle(values, tolerance)
    if values[len(values) // 4] == values[-1 - len(values) // 4] and values[0] < values[-1]:
        # A column that is mostly one value takes its scale from the others.
        usual = values[len(values) // 2]
        others = values[values != usual]
        low, high = _grow_from_middle(np.sort(np.r_[others, others * 0 + usual]), tolerance)
        return min(low, usual), max(high, usual)
    return low, high


def _grow_from_middle(values: Array, tolerance: float) -> tuple[float, float]:
    start = (len(values) - 1) // 4 + (len(values) in (3, 4))
    stop, tail = len(values) - start, 1.0
    while True:
        low, high = values[start], values[stop - 1]
        if stop - start == len(values):
            return low, high
        reach = tolerance * tail * (high - low or _span(low, high))
        wider = values.searchsorted(low - reach), values.searchsorted(high + reach, "right")
        if wider != (start, stop):
            (start, stop), tail = map(int, wider), 1.0
            continue
        # As on a stream, what is left outside may be a heavy tail, if it varies.
        distinct = len(np.unique(np.concatenate([values[:start], values[stop:]])))
        heavier = min(_TAIL_GROWTH ** min(distinct - 2, 20), _HEAVIEST_TAIL)
        if heavier <= tail:
            return low, high
        tail = heavier


@inlined
def nearest_inlier(scaler: Scaler, column: int, value: float) -> float:
    """`value`, unless it is an outlier."""
    low, high = scaler.low[column], scaler.high[column]
    if low <= value <= high:
        return value
    if scaler.is_warm[column] and not scaler.is_bounded[column]:
        span = high - low or scaler.former_span[column] or _FLAT_SPAN * max(1.0, abs(low))
        reach = scaler.tolerance * scaler.tail[column] * span
        value = min(max(value, low - reach), high + reach)
    return min(max(value, -LARGEST), LARGEST)


@inlined
def within_reach(scaler: Scaler, column: int, value: float) -> float:
    """`value`, unless it takes a counter beyond its margin."""
    if not (scaler.heading[column] and scaler.is_warm[column]):
        return value
    low, high = scaler.low[column], scaler.high[column]
    share = scaler.reach[column] + _COUNTER_STEPS / max(scaler.changes[column] - 1.0, 1.0)
    return min(max(value, low - share * (high - low)), high + share * (high - low))


@inlined
def is_outlier(scaler: Scaler, column: int, value: float) -> bool:
    if scaler.low[column] <= value <= scaler.high[column]:
        return False
    is_stray = within_reach(scaler, column, value) != value and not scaler.run[column]
    return is_stray or nearest_inlier(scaler, column, value) != value


@compiled
def read(scaler: Scaler, values: Array, learning: bool, x: Array) -> bool:
    """Fill `x` with the values as learners take them. Return whether that changed it."""
    has_changed = False
    for column in range(len(x)):
        value = values[column]
        if not scaler.live[column]:
            value = 0.0  # not the mean, which may yet hold an outlier
        elif math.isnan(value):
            value = 0.0 if scaler.indicator[column] else scaler.mean[column]
            value = value if math.isnan(scaler.gap[column]) else scaler.gap[column]
        elif not learning:  # a prediction should show that the row is far away
            value = within_reach(scaler, column, nearest_inlier(scaler, column, value))
        elif is_outlier(scaler, column, value):
            latest = scaler.high[column] if scaler.heading[column] > 0.0 else scaler.low[column]
            value = latest if scaler.heading[column] else scaler.mean[column]
        has_changed |= value != x[column]
        x[column] = value
    return has_changed


@inlined
def _record(scaler: Scaler, column: int, value: float) -> float:
    """Put a value in the ring, and return the one before it."""
    seen = int(scaler.seen[column])
    scaler.recent[column, seen % RECENT], scaler.seen[column] = value, seen + 1
    return scaler.recent[column, (seen - 1) % RECENT]


@inlined
def reject(scaler: Scaler, column: int, value: float) -> bool:
    """Note an outlier. Return whether the column is due for `shifted`."""
    _record(scaler, column, value)
    scaler.run[column] += 1.0
    return int(scaler.run[column]) % SHIFT_ROWS == 0


@inlined
def admit(scaler: Scaler, column: int, value: float) -> bool:
    """Count an inlier. Return whether the column is due for `warmed_up` or `spoiled`."""
    previous, count = _record(scaler, column, value), scaler.count[column] + 1.0
    scaler.count[column] = count
    step, share = value - scaler.mean[column], 1.0 / count
    scaler.mean[column] += share * step
    scaler.variance[column] = (1.0 - share) * (scaler.variance[column] + share * step * step)
    first, streak = count == 1.0, scaler.streak[column]
    side = 0.0 if first else math.copysign(1.0, step)
    scaler.streak[column] = side + (streak if streak * step > 0.0 else 0.0)
    scaler.low[column] = value if first else min(scaler.low[column], value)
    scaler.high[column] = value if first else max(scaler.high[column], value)
    scaler.repeats[column] += max(share, 1.0 / STEP_ROWS) * (
        (value == previous) - scaler.repeats[column] + 1e-200  # never subnormal, which is slow
    )
    tail = scaler.tail[column] * _TAIL_DECAY
    if scaler.run[column]:
        # A sentinel is always the same, and a counter has no tail.
        if abs(previous - scaler.last_outlier[column]) > 0.0 and not scaler.heading[column]:
            tail = min(tail * _TAIL_GROWTH, _HEAVIEST_TAIL)
        scaler.run[column], scaler.last_outlier[column] = 0.0, previous
    scaler.tail[column] = max(tail, 1.0)
    if first or value != previous:
        changes = scaler.changes[column] = scaler.changes[column] + 1.0
        if changes <= WARM_UP:
            scaler.first_changes[column, int(changes) - 1] = value
            if changes == WARM_UP:
                return True
    return count == WARM_UP and not scaler.is_warm[column]


@compiled
def learn(scaler: Scaler, values: Array) -> bool:
    """Admit or reject each value, of which NaN are missing. Return whether a column is due."""
    is_due = False
    for column in range(len(scaler.mean)):
        value = values[column]
        if math.isnan(value):
            if not scaler.indicator[column]:
                continue
            value = 0.0
        elif is_outlier(scaler, column, value):
            is_due |= reject(scaler, column, value)
            continue
        elif value != 1.0:
            scaler.indicator[column] = 0.0
        is_due |= admit(scaler, column, value)
    return is_due


@compiled
def typical_log_step(values: Array) -> float:
    """The mean logarithm of the steps between values that differ; NaN if few do."""
    total, count = 0.0, 0
    for index in range(1, len(values)):
        if values[index] != values[index - 1]:
            total += math.log(min(abs(values[index] - values[index - 1]), LARGEST))
            count += 1
    return total / count if count >= _FEWEST_STEPS else math.nan


@compiled
def measure_steps(scaler: Scaler) -> bool:
    """Call this every `STEP_ROWS` rows. Return whether a column is due for `rescaled`."""
    is_due = False
    for column in range(len(scaler.mean)):
        if scaler.seen[column] < RECENT or scaler.run[column]:
            continue
        step, usual = typical_log_step(scaler.recent[column]), scaler.log_steps[column]
        if step < usual[0] - _NEW_UNIT or step > usual[1] + _NEW_UNIT:
            scaler.unusual[column] += 1.0
            is_due |= scaler.unusual[column] >= 2.0
        elif not math.isnan(step):
            least, most = (
                usual[0] + _STEP_DECAY * (step - usual[0]),
                usual[1] + _STEP_DECAY * (step - usual[1]),
            )
            usual[0], usual[1] = least if least < step else step, most if most > step else step
            scaler.unusual[column] = 0.0
    return is_due
