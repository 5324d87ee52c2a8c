"""Change detection, by two cumulative sums.

*Lag* grows while errors agree with the way that recent rows have been moving the prediction: the
learner is behind, and should trust its past less. *Surprise* grows while errors are larger than
predicted, and dates the start of an abrupt change. Surprise without lag is noise or new territory,
and neither is a reason to forget.
"""

from __future__ import annotations

import math

from streamrbf.numerics.jit import inlined
from streamrbf.numerics.state import Array, State, array, real, whole
from streamrbf.numerics.vector import clip

_LAG_ALLOWANCE, _LAG_ALARM = 0.1, 50.0
_SURPRISE_CAP, _SURPRISE_ALLOWANCE, _SURPRISE_ALARM = 6.0, 2.0, 50.0
_GENTLE_FADE, _HARDEST_FADE = 0.3, 1e-4


class Drift(State):
    lag: Array = array("targets")
    trend_square: Array = array("targets")
    surprise: Array = array("targets")
    surprise_rows: Array = array("targets")  # rows since the surprise last stood at zero,
    surprise_square: Array = array("targets")  # and the sum of their squared scaled errors
    # The verdict, after an alarm: all but the last `fresh_rows` rows deserve `fade` of their weight.
    fade: float = real(1.0, kept=False)
    fresh_rows: int = whole(kept=False)


@inlined
def watch(drift: Drift, target: int, error: float, trend: float) -> bool:
    """Take one error and trend, both in calibrated deviations. Return whether to raise an alarm."""
    square = min(error * error, 1e6)
    drift.surprise[target] += min(square, _SURPRISE_CAP) - _SURPRISE_ALLOWANCE
    drift.surprise_rows[target] += 1.0
    drift.surprise_square[target] += square
    if drift.surprise[target] <= 0.0:
        _calm(drift, target)
    drift.surprise[target] = min(drift.surprise[target], 4.0 * _SURPRISE_ALARM)

    drift.trend_square[target] += 0.02 * (min(trend * trend, 1e6) - drift.trend_square[target])
    direction = clip(trend / math.sqrt(drift.trend_square[target] + 1e-12), -2.5, 2.5)
    agreement = direction * clip(error, -2.5, 2.5)
    drift.lag[target] = max(0.0, drift.lag[target] + agreement - _LAG_ALLOWANCE)
    if drift.lag[target] < _LAG_ALARM:
        return False

    drift.fade, drift.fresh_rows = _GENTLE_FADE, 0
    if drift.surprise[target] > _SURPRISE_ALARM:
        excess = drift.surprise_square[target] / drift.surprise_rows[target]
        drift.fade = max(_GENTLE_FADE / excess**2, _HARDEST_FADE)
        drift.fresh_rows = int(drift.surprise_rows[target])
    for each in range(len(drift.lag)):
        drift.lag[each] = 0.0
        _calm(drift, each)
    return True


@inlined
def _calm(drift: Drift, target: int) -> None:
    drift.surprise[target] = drift.surprise_rows[target] = drift.surprise_square[target] = 0.0
