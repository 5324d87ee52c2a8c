"""Days within months, and the rules that pick one, such as "the last business day"."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

EVERY_DAY, BUSINESS_DAYS = "Mon Tue Wed Thu Fri Sat Sun", "Mon Tue Wed Thu Fri"
_ONE_DAY = np.timedelta64(1, "D")
_MIDDLE = 15
_LEAST_SHARE, _LONGEST_HOLIDAY = 0.75, 4  # of dates that keep a rule, and days that the rest move


def day_of_month(days: np.ndarray) -> np.ndarray:
    return (days - days.astype("M8[M]")).astype(int) + 1


def is_last(days: np.ndarray) -> np.ndarray:
    return day_of_month(days + _ONE_DAY) == 1


def on_day(months: np.ndarray, day: Any) -> np.ndarray:
    """That day of each month, or its last if it is too short."""
    last = (months + np.timedelta64(1, "M")).astype("M8[D]") - _ONE_DAY
    return np.minimum(months.astype("M8[D]") + (day - 1) * _ONE_DAY, last)


class Rule(NamedTuple):
    """Count so many of these weekdays from a day of the month: forward, or back if negative."""

    day: int  # it counts too, and 31 stands for the last
    number: int
    weekdays: str

    def __str__(self) -> str:
        way = "on" if self.number > 0 else "back"
        return f"day {abs(self.number)} of {self.weekdays}, counted {way} from day {self.day}"

    def dates(self, months: np.ndarray) -> np.ndarray:
        roll: Any = "forward" if self.number > 0 else "backward"
        further = self.number - np.sign(self.number)
        return np.busday_offset(on_day(months, self.day), further, roll, self.weekdays)

    def months_of(self, days: np.ndarray) -> np.ndarray:
        """The month that each date is for. A weekend can move one into the next or the last."""
        usual = self.day + self.number * 7 // len(self.weekdays.split())
        return (days + (_MIDDLE - usual) * _ONE_DAY).astype("M8[M]")

    def to_middle(self, days: np.ndarray) -> np.ndarray:
        """The shift, in days, that puts dates that keep the rule on one day of their months."""
        months = self.months_of(days)
        return (on_day(months, _MIDDLE) - self.dates(months)).astype(float)


def _counted(weekdays: str, counts: range) -> list[Rule]:
    return [Rule(day, way * n, weekdays) for n in counts for day, way in ((1, 1), (31, -1))]


RULES = [  # the more usual first, as a few dates keep several
    *_counted(BUSINESS_DAYS, range(1, 2)),
    *itertools.chain(*(_counted(name, range(1, 5)) for name in EVERY_DAY.split())),
    *_counted(EVERY_DAY, range(2, 8))[1::2],
    *(Rule(day, way, BUSINESS_DAYS) for day in range(1, 32) for way in (1, -1)),
    *_counted(BUSINESS_DAYS, range(2, 16)),
]


def rule_of(days: np.ndarray, is_even: bool) -> Rule | None:
    """The rule that these distinct dates keep best, if better than any fixed day of the month.

    A holiday may move some. Dates at even gaps must show more, as they may keep one by chance.
    """
    best, most = None, max(np.bincount(day_of_month(days)).max(), is_last(days).sum())
    least = max(len(days), 4) if is_even else _LEAST_SHARE * len(days)
    for rule in RULES if most < len(days) else ():
        moves = np.abs(days - rule.dates(rule.months_of(days))).astype(int)
        if (n_kept := (moves == 0).sum()) > most and moves.max() <= _LONGEST_HOLIDAY:
            best, most = rule, n_kept
    return best if most >= least else None
