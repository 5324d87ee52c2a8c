"""What a cell of a checked row can hold, and the features and calendar slots of a moment.

A moment is in seconds since 1970 on its own wall clock. It fills one cell for each of its features.
"""

from __future__ import annotations

import math

from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip

# The roles of cells.
NUMBER, CATEGORY, TREND, DAY_SINE, DAY_COSINE, WEEKEND, YEAR_SINE, YEAR_COSINE = range(8)

# The ways to sort cells into groups: by the value itself, or by its place in the calendar.
VALUE, HOUR, WEEKDAY, DAY_TYPE_HOUR, WEEK_HOUR = range(5)

_HOUR = 3600.0
_DAY = 24 * _HOUR
_YEAR = 365.2425 * _DAY
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday
_SATURDAY = 5
_TREND_REACH = 0.25  # of the span learned: a trend is followed no further, as many are chance


@inlined
def _phase(seconds: float, period: float) -> float:
    """How much of the present period has passed, from 0 to 1."""
    return seconds / period - math.floor(seconds / period)


@inlined
def _weekday(seconds: float) -> int:
    return (math.floor(seconds / _DAY) + _FIRST_WEEKDAY) % 7


@inlined
def feature(role: int, seconds: float, span: Array) -> float:
    """What a cell in this role makes of a moment, given the first and last moments learned."""
    length = span[1] - span[0]
    if role == TREND:
        reach = _TREND_REACH * max(length, _DAY)
        return seconds if math.isnan(length) else clip(seconds, span[0] - reach, span[1] + reach)
    if role >= YEAR_SINE and length < _YEAR:  # until then, seasons are a trend, and a wild one
        seconds = clip(seconds, span[0], span[1])
    if role == WEEKEND:
        return 1.0 if _weekday(seconds) >= _SATURDAY else 0.0
    angle = 2.0 * math.pi * _phase(seconds, _DAY if role in (DAY_SINE, DAY_COSINE) else _YEAR)
    return math.sin(angle) if role in (DAY_SINE, YEAR_SINE) else math.cos(angle)


@inlined
def group(grouping: int, value: float) -> int:
    """The number of the group that holds this value."""
    if grouping == VALUE:
        return int(value)
    hour, weekday = math.floor(value / _HOUR) % 24, _weekday(value)
    if grouping == HOUR:
        return hour
    if grouping == WEEKDAY:
        return weekday
    return hour + 24 * (weekday if grouping == WEEK_HOUR else int(weekday >= _SATURDAY))
