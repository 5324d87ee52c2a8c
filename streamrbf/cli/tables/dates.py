"""Dates, times of day and durations. A time zone is dropped, as models go by the wall clock."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import lru_cache

_NUMBERED = "%Y %m %d", "%d %m %Y", "%m %d %Y", "%y %m %d", "%d %m %y", "%m %d %y", "%Y %m"
_NAMED = "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y", "%B %Y"
DURATION = re.compile(r"-?\d+ days?(,? \+?\d+:[\d:.]+)?|(2[4-9]|[3-9]\d|\d{3,}):[\d:.]+")

_SEPARATORS = re.compile(r"[-/., ]+")
_DAY_AND_CLOCK = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(.{0,40}?)(?:[T, +]*(\d{1,6}):([0-5]\d)"
    r"(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d*)?)?",
    re.I,
)


class Ambiguous(ValueError):
    """A fault of the whole column, which skipping rows would not mend."""


def _split(text: str) -> tuple[str, timedelta]:
    found = _DAY_AND_CLOCK.fullmatch(text)
    day, hour, minute, second, half = found.groups("0") if found else (text, *"0000")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.lower() == "pm")
    return day, timedelta(hours=hours, minutes=int(minute), seconds=float(second))


@lru_cache
def _days(day: str, formats: tuple[str, ...]) -> dict[str, datetime]:
    found = {}
    for form in formats:
        with suppress(ValueError, re.error):
            found[form] = datetime.strptime(*(_SEPARATORS.sub(" ", text) for text in (day, form)))
    return found


class Dates:
    """Reads one table's dates. 01/02/2024 takes the format that a date such as 13/02/2024 shows."""

    def __init__(self, formats: tuple[str, ...]) -> None:
        self._formats, self._shown = formats or _NUMBERED + _NAMED, set[str]()

    def read(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=None)
        day, clock = _split(text)
        if not (found := _days(day, self._formats)) or clock > timedelta(1):
            raise ValueError(f"{text[:40]!r} is not a date; correct it, or see --date-format")
        self._shown.update(found if len(found) == 1 else ())
        days = sorted({found[form] for form in self._shown & found.keys() or found})
        if len(days) > 1:
            either = " or ".join(str(day.date()) for day in days)
            raise Ambiguous(f"{text!r} is {either}; choose as with --date-format %d/%m/%Y")
        return days[0] + clock


def read_time(text: str) -> time:
    day, clock = _split(text)
    if day or clock > timedelta(1):
        raise ValueError(f"{text[:40]!r} is not a time of day, such as 14:30")
    return (datetime.min + clock).time()


def read_duration(text: str) -> timedelta:
    day, clock = _split(text)
    number, *has_days = re.split(" days?$", day or "0")
    with suppress(ValueError, OverflowError):
        return clock + float(number) * timedelta(days=len(has_days), seconds=not has_days)
    raise ValueError(f"{text[:40]!r} is not a duration, such as 1 days 02:30:00 or seconds")
