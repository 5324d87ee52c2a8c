"""What a cell of a checked row can hold, and the features and calendar slots of a moment.

A moment is in seconds since 1970 on its own wall clock. It fills one cell for each of its features.
"""

from __future__ import annotations

import math

from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip

# The roles of cells.
NUMBER, CATEGORY, TREND, DAY_SINE, DAY_COSINE, WEEKEND, YEAR_SINE, YEAR_COSINE = range(8)

# The ways to sort cells into groups: by value, by place in the calendar, or by being missing.
VALUE, HOUR, WEEKDAY, DAY_TYPE_HOUR, WEEK_HOUR, MISSING, MONTH_DAY, MONTH_END = range(8)

_HOUR = 3600.0
_DAY = 24 * _HOUR
YEAR = 365.2425 * _DAY
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday
_SATURDAY = 5
_DAYS_FROM_MARCH_OF_YEAR_0, _DAYS_IN_400_YEARS = 719_468, 146_097


@inlined
def _phase(seconds: float, period: float) -> float:
    """How much of the present period has passed, from 0 to 1."""
    return seconds / period - math.floor(seconds / period)


@inlined
def day_number(seconds: float) -> int:
    return math.floor(seconds / _DAY)


@inlined
def _weekday(seconds: float) -> int:
    return (day_number(seconds) + _FIRST_WEEKDAY) % 7


@compiled
def _month_day(day: int) -> int:
    """From 1 to 31. Years are counted from March, which puts a leap day last."""
    day = (day + _DAYS_FROM_MARCH_OF_YEAR_0) % _DAYS_IN_400_YEARS
    year = (day - day // 1460 + day // 36524 - day // (_DAYS_IN_400_YEARS - 1)) // 365
    day -= 365 * year + year // 4 - year // 100
    return day - (153 * ((5 * day + 2) // 153) + 2) // 5 + 1  # five months have 153 days


@inlined
def feature(role: int, seconds: float, span: Array) -> float:
    """What a cell in this role makes of a moment, given the first and last moments learned."""
    if role == TREND:
        return seconds
    if role >= YEAR_SINE and span[1] - span[0] < YEAR:  # until then, seasons are a wild trend
        seconds = clip(seconds, min(span[0], span[1]), max(span[0], span[1]))
    if role == WEEKEND:
        return 1.0 if _weekday(seconds) >= _SATURDAY else 0.0
    angle = 2.0 * math.pi * _phase(seconds, _DAY if role in (DAY_SINE, DAY_COSINE) else YEAR)
    return math.sin(angle) if role in (DAY_SINE, YEAR_SINE) else math.cos(angle)


@inlined
def group(grouping: int, value: float) -> int:
    """The number of the group that holds this value."""
    if grouping == VALUE:
        return int(value)
    if grouping == MONTH_DAY:
        return _month_day(day_number(value))
    if grouping == MONTH_END:
        return int(_month_day(day_number(value) + 1) == 1)
    hour, weekday = math.floor(value / _HOUR) % 24, _weekday(value)
    if grouping == HOUR:
        return hour
    if grouping == WEEKDAY:
        return weekday
    return hour + 24 * (weekday if grouping == WEEK_HOUR else int(weekday >= _SATURDAY))
