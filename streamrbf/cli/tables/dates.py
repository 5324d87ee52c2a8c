"""Dates, times of day and durations. A time zone is dropped, as models go by the wall clock."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import lru_cache

_NUMBERED = "%Y %m %d", "%d %m %Y", "%m %d %Y", "%y %m %d", "%d %m %y", "%m %d %y", "%Y %m"
_NAMED = "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y", "%B %Y"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"""(\w{{3,9}},?\s)?               # a weekday
    ( \d{{1,4}}([-/.])\d\d?\3\d{{1,4}}  # 2024-03-01, 1.3.2024
    | \d{{4}}[-/]\d\d$                  # 2024-03
    | \d\d?[-.\s]+{_MONTH}[-,\s]+\d\d   # 1 March 2024
    | {_MONTH}[-\s]\d\d?                # March 1, 2024
    | \d\d?:\d\d                        # 14:30
    )""",
    re.I | re.X,
)
DURATION = re.compile(r"-?\d+ days?(,? \+?\d+:[\d:.]+)?|(2[4-9]|[3-9]\d|\d{3,}):[\d:.]+")

_DOTTED_CLOCK = r"([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d)$"
_SEPARATORS = re.compile(r"[-/., ]+")
_DAY_AND_CLOCK = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(.{0,40}?)(?:[T, +]*(\d{1,6}):([0-5]\d)"
    r"(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d*)?)?",
    re.I,
)


class Ambiguous(ValueError):
    """A fault of the whole column, which skipping rows would not mend."""


def _split(text: str) -> tuple[str, timedelta]:
    found = _DAY_AND_CLOCK.fullmatch(re.sub(rf"(?<=\d[ T]){_DOTTED_CLOCK}", r"\1:\2:\3", text))
    day, hour, minute, second, half = found.groups("0") if found else (text, *"0000")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.lower() == "pm")
    return day, timedelta(hours=hours, minutes=int(minute), seconds=float(second))


@lru_cache(4096)
def _days(day: str, formats: tuple[str, ...]) -> dict[str, datetime]:
    found = {}
    for form in formats:
        with suppress(ValueError, re.error):
            found[form] = datetime.strptime(*(_SEPARATORS.sub(" ", text) for text in (day, form)))
    return found


class Dates:
    """Reads one table's dates.

    01/02/2024 takes the format that a date such as 13/02/2024 shows,
    or else the `usual` one, of the model's earlier tables.
    """

    def __init__(self, given: Sequence[str], usual: Sequence[str]) -> None:
        self._formats = tuple(given) or (*usual, *_NUMBERED, *_NAMED)
        self._usual, self.shown = set(usual), set(given)

    def read(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=None)
        day, clock = _split(text)
        if not (found := _days(day, self._formats)) or clock > timedelta(1):
            raise ValueError(f"{text[:40]!r} is not a date; correct it, or see --date-format")
        self.shown.update(found if len(found) == 1 else ())
        likely = self.shown & found.keys() or self._usual & found.keys() or found
        days = sorted({found[form] for form in likely})
        if len(days) > 1:
            either = " or ".join(str(day.date()) for day in days)
            raise Ambiguous(f"{text!r} is {either}; choose as with --date-format %d/%m/%Y")
        return days[0] + clock


def are_dotted_times(texts: Sequence[str]) -> bool:
    """Whether all are like 18.00.00, and some cannot be a date."""
    are_clocks = all(re.match(_DOTTED_CLOCK, text) for text in texts)
    return are_clocks and not all(_days(text, _NUMBERED) for text in texts)


def _split_clock(text: str) -> tuple[str, timedelta]:
    return _split(re.sub(f"^{_DOTTED_CLOCK}", r"\1:\2:\3", text))


def read_time(text: str) -> time:
    day, clock = _split_clock(text)
    if day or clock > timedelta(1):
        raise ValueError(f"{text[:40]!r} is not a time of day, such as 14:30")
    return (datetime.min + clock).time()


def read_duration(text: str) -> timedelta:
    day, clock = _split_clock(text)
    number, *has_days = re.split(" days?$", day or "0")
    with suppress(ValueError, OverflowError):
        return clock + float(number) * timedelta(days=len(has_days), seconds=not has_days)
    raise ValueError(f"{text[:40]!r} is not a duration, such as 1 days 02:30:00 or seconds")
