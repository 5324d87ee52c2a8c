"""Change detection, by two cumulative sums.

*Lag* grows while errors agree with the way that recent rows have been moving the prediction: the
learner is behind, and should trust its past less. *Surprise* grows while errors are larger than
predicted, and dates the start of an abrupt change. Surprise without lag is noise or new territory,
and neither is a reason to forget.
"""

from __future__ import annotations

import math

from streamrbf.numerics.jit import inlined
from streamrbf.numerics.state import Array, State, array
from streamrbf.numerics.vector import clip

_LAG_ALLOWANCE, _LAG_ALARM = 0.1, 50.0
_SURPRISE_CAP, _SURPRISE_ALLOWANCE, _MOST_SURPRISE = 6.0, 2.0, 200.0
_PEAK_ROWS = 20.0  # the variance soon rises to meet the errors, so their peak is what counts
# The peak and the surprise that make a change abrupt. Errors that the level explains come in
# streaks, so for them both are higher.
ABRUPT, HIDDEN_ABRUPT = (5.0, 25.0), (30.0, 90.0)
# Errors so great widen the intervals before a long-trained model shows its lag. So their surprise
# ebbs at half the pace, and any that is left will do.
VIOLENT = (20.0, 0.0)
GENTLE_FADE, HARDEST_FADE = 0.3, 1e-4


class Drift(State):
    lag: Array = array("targets")
    trend_square: Array = array("targets")
    surprise: Array = array("targets")
    start: Array = array("targets")  # the row at which the surprise last left zero
    recent: Array = array("targets")  # the running mean of the squared errors,
    peak: Array = array("targets")  # and its highest since then


@inlined
def watch(drift: Drift, target: int, row: int, error: float, trend: float) -> bool:
    """Take one error and trend, both in calibrated deviations. Return whether the lag is clear."""
    square = min(error * error, 1e6)
    if drift.surprise[target] == 0.0:
        drift.start[target] = row
    excess = min(square, _SURPRISE_CAP) - _SURPRISE_ALLOWANCE
    is_violent = drift.peak[target] > VIOLENT[0]
    drift.surprise[target] += 0.5 * excess if is_violent and excess < 0.0 else excess
    drift.recent[target] += (min(square, 80.0) - drift.recent[target]) / _PEAK_ROWS
    drift.peak[target] = max(drift.peak[target], drift.recent[target])
    if drift.surprise[target] <= 0.0:
        _calm(drift, target)
    drift.surprise[target] = min(drift.surprise[target], _MOST_SURPRISE)

    drift.trend_square[target] += 0.02 * (min(trend * trend, 1e6) - drift.trend_square[target])
    direction = clip(trend / math.sqrt(drift.trend_square[target] + 1e-12), -2.5, 2.5)
    agreement = direction * clip(error, -2.5, 2.5)
    lag = drift.lag[target] + agreement - _LAG_ALLOWANCE
    drift.lag[target] = clip(lag, 0.0, 1.5 * _LAG_ALARM)
    return lag >= _LAG_ALARM


@inlined
def is_abrupt(drift: Drift, target: int, peak: float, surprise: float) -> bool:
    return drift.peak[target] > peak and drift.surprise[target] > surprise


@inlined
def abrupt_fade(drift: Drift, target: int) -> float:
    """The further the errors exceed their variance, the less the past is worth."""
    return max(GENTLE_FADE / drift.peak[target] ** 3, HARDEST_FADE)


@inlined
def start_over(drift: Drift) -> None:
    for target in range(len(drift.lag)):
        drift.lag[target] = drift.recent[target] = 0.0
        _calm(drift, target)


@inlined
def _calm(drift: Drift, target: int) -> None:
    drift.surprise[target] = drift.peak[target] = 0.0
