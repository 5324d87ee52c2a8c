"""Change detection, by two cumulative sums.

*Lag* grows while errors agree with the way that recent rows have been moving the prediction: the
learner is behind, and should trust its past less. *Surprise* grows while errors are larger than
predicted, and dates the start of an abrupt change. Surprise without lag is noise or new territory,
and neither is a reason to forget.

A classifier has one sum, Page's: the log likelihood ratio of the recent classes, between a world in
which some are drawn regardless of their rows and the model's own probabilities.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, part, real, whole
from streamrbf.numerics.vector import clip

_LAG_ALLOWANCE, _LAG_ALARM = 0.1, 50.0
_SURPRISE_CAP, _SURPRISE_ALLOWANCE = 6.0, 2.0
_PEAK_ROWS = 20.0  # the variance soon rises to meet the errors, so their peak is what counts
# The peak and the surprise that make a change abrupt. Errors that the level explains come in
# streaks, so for them both are higher.
_ABRUPT, _HIDDEN_ABRUPT = (5.0, 25.0), (30.0, 90.0)
# Errors so great widen the intervals before a long-trained model shows its lag. So their surprise
# ebbs at half the pace, and any that is left will do.
_VIOLENT = (20.0, 0.0)
_GENTLE_FADE, _HARDEST_FADE = 0.3, 1e-4

_BLIND_SHARE = 0.2  # of the classes, in the changed world
_MOST_EVIDENCE = 3.0  # from one row, for the smallest probabilities are the least reliable
_CLASS_ALARM = 8.0  # calibrated probabilities raise a false one at most every e⁸ rows
_CLASS_FADE = 0.1


class Sums(State):
    lag: Array = array("targets")
    trend_square: Array = array("targets")
    surprise: Array = array("targets")
    start: Array = array("targets")  # the row at which the surprise last left zero
    recent: Array = array("targets")  # the running mean of the squared errors,
    peak: Array = array("targets")  # and its highest since then


class Drift(State):
    # Change is looked for in the model's errors, and in those that the level hides.
    visible: Sums = part(Sums)
    hidden: Sums = part(Sums)
    # Squared errors of the last few blocks of rows, newest first.
    blocks: Array = array("targets", 5)
    # The verdict: all but the last `fresh_rows` rows deserve `fade` of their weight.
    fade: float = real(1.0, kept=False)
    fresh_rows: int = whole(kept=False)

    def errors_have_doubled(self) -> bool:
        """In either of the last two whole blocks, over the better of the two before."""
        return bool(np.any(self.blocks[:, 1:3].max(axis=1) > 2.0 * self.blocks[:, 3:].min(axis=1)))


@inlined
def count_error(drift: Drift, target: int, error: float, weight: float) -> None:
    drift.blocks[target, 0] += weight * min(error * error, 1e200)


@compiled
def end_block(drift: Drift) -> None:
    for blocks in drift.blocks:
        for index in range(len(blocks) - 1, 0, -1):
            blocks[index] = blocks[index - 1]
        blocks[0] = 0.0


@compiled
def watch_function(drift: Drift, target: int, row: int, error: float, level: float) -> None:
    """Take the error without the level, which itself shows which way the function lags."""
    sums = drift.hidden
    if _watch(sums, target, row, error, level) and _is_abrupt(sums, target, *_HIDDEN_ABRUPT):
        _note_abrupt(drift, sums, target, row)


@compiled
def watch_prediction(drift: Drift, target: int, row: int, error: float, trend: float) -> None:
    """Take the model's error and its learners' trend, both in calibrated deviations."""
    sums = drift.visible
    if _watch(sums, target, row, error, trend):
        drift.fade = min(drift.fade, _GENTLE_FADE)
        if _is_abrupt(sums, target, *_VIOLENT) or _is_abrupt(sums, target, *_ABRUPT):
            _note_abrupt(drift, sums, target, row)


@compiled
def watch_class(drift: Drift, row: int, odds: float, weight: float) -> bool:
    """Take the true class's share of the weight, over its probability. Return as `has_changed`."""
    sums = drift.visible
    if sums.surprise[0] == 0.0:
        sums.start[0] = row
    evidence = min(math.log(1.0 - _BLIND_SHARE + _BLIND_SHARE * odds), _MOST_EVIDENCE)
    sums.surprise[0] = max(sums.surprise[0] + weight * evidence, 0.0)
    if sums.surprise[0] < _CLASS_ALARM:
        return False
    drift.fade, drift.fresh_rows = _CLASS_FADE, max(row + 1 - int(sums.start[0]), 1)
    sums.surprise[0] = 0.0
    return True


@compiled
def has_changed(drift: Drift) -> bool:
    """Once every target has been watched: whether there is a verdict to act on."""
    if drift.fade == 1.0:
        return False
    drift.visible.lag[:] = 0.0
    if drift.fresh_rows:
        _start_over(drift.visible)
        _start_over(drift.hidden)
    return True


@inlined
def _note_abrupt(drift: Drift, sums: Sums, target: int, row: int) -> None:
    """The further the errors exceed their variance, the less the past is worth."""
    drift.fade = min(drift.fade, max(_GENTLE_FADE / sums.peak[target] ** 3, _HARDEST_FADE))
    drift.fresh_rows = max(row - int(sums.start[target]), 1)


@inlined
def _watch(sums: Sums, target: int, row: int, error: float, trend: float) -> bool:
    """Take one error and trend, both in calibrated deviations. Return whether the lag is clear."""
    square = min(error * error, 1e6)
    if sums.surprise[target] == 0.0:
        sums.start[target] = row
    excess = min(square, _SURPRISE_CAP) - _SURPRISE_ALLOWANCE
    is_violent = sums.peak[target] > _VIOLENT[0]
    sums.surprise[target] += 0.5 * excess if is_violent and excess < 0.0 else excess
    sums.recent[target] += (min(square, 80.0) - sums.recent[target]) / _PEAK_ROWS
    sums.peak[target] = max(sums.peak[target], sums.recent[target])
    if sums.surprise[target] <= 0.0:
        _calm(sums, target)

    sums.trend_square[target] += 0.02 * (min(trend * trend, 1e6) - sums.trend_square[target])
    direction = clip(trend / math.sqrt(sums.trend_square[target] + 1e-12), -2.5, 2.5)
    agreement = direction * clip(error, -2.5, 2.5)
    lag = sums.lag[target] + agreement - _LAG_ALLOWANCE
    sums.lag[target] = max(lag, 0.0)
    return lag >= _LAG_ALARM


@inlined
def _is_abrupt(sums: Sums, target: int, peak: float, surprise: float) -> bool:
    return sums.peak[target] > peak and sums.surprise[target] > surprise


@inlined
def _start_over(sums: Sums) -> None:
    for target in range(len(sums.lag)):
        sums.lag[target] = sums.recent[target] = 0.0
        _calm(sums, target)


@inlined
def _calm(sums: Sums, target: int) -> None:
    sums.surprise[target] = sums.peak[target] = 0.0
