"""The grid of times that all series share: how long a step is, and which days have one.

Dates are microseconds since 1970. A row lies a whole number of steps after the one before it in its
series, to within a tolerance. That one rule takes in months of unequal length, days of 23 hours,
and a logger's jitter.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from streamrbf.forecasting.months import RULES, Rule, day_of_month, is_last, on_day, rule_of
from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.state import Array

SECOND, MINUTE, HOUR, DAY = 1e6, 60e6, 3600e6, 86_400e6
YEAR = 365.2425 * DAY
_MONTH = YEAR / 12
_EVERY_DAY, _BUSINESS_DAYS = "1111111", "1111100"
_TOLERANCE = 0.18  # of a step
_MOST_STEPS = 2.0**50
_LONGEST_SEASON = 2016  # a week of five minutes


class Grid(NamedTuple):
    is_dated: bool = False
    size: float = 0.0  # of a step, or 0 until some series has two times
    phase: float = 0.0
    months: int = 0  # in a step, if it is counted in those
    last_day: int = 0  # the latest day of a month that a monthly series was on
    weekdays: str = _EVERY_DAY  # a 1 for each day that has a step, from Monday
    rule: Rule | None = None  # that picks the day, if steps are months and it is no fixed one
    days: tuple[int, ...] = ()  # of the month, if it has two steps; 31 stands for its last

    def __str__(self) -> str:
        units = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
        if not self.is_dated:
            return f"steps of {self.step:g}"
        if self.days:
            return "steps on days {} and {} of each month".format(*self.days)
        if self.weekdays != _EVERY_DAY:
            names = zip(
                ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], self.weekdays, strict=True
            )
            return "steps on " + ", ".join(name for name, is_open in names if is_open == "1")
        unit = next((name for name, length in units.items() if self.step % length == 0), "second")
        count, unit = (self.months, "month") if self.months else (self.step / units[unit], unit)
        return f"steps of {count:g} {unit}{'s' * (count != 1)}" + f", on {self.rule}" * bool(
            self.rule
        )

    @classmethod
    def restored(cls, *fields: Any) -> Grid:
        """From its fields as plain tuples."""
        grid = cls(*fields)
        return grid._replace(rule=grid.rule and Rule(*grid.rule))

    def check(self) -> None:
        if not (
            0 <= self.size < math.inf
            and abs(self.phase) <= 1
            and 0 <= self.months <= self.size
            and 0 <= self.last_day <= 31
            and (self.rule is None or self.rule in RULES)
            and (not self.days or (len(self.days) == 2 and 0 < self.days[0] < self.days[1] <= 31))
            and len(self.weekdays) == 7
            and {"1"} <= set(self.weekdays) <= {"0", "1"}
        ):
            raise ValueError(f"{self!r} is not a grid of times")

    @property
    def step(self) -> float:
        return self.size or (DAY if self.is_dated else 1.0)

    @property
    def seasons(self) -> tuple[int, ...]:
        """The lengths of the cycles in the calendar that suit these steps."""
        if self.weekdays != _EVERY_DAY:
            return (self.weekdays.count("1"),)
        if self.step > 3.5 * DAY:
            lengths = [round(YEAR / self.step)]
        else:
            cycles = (cycle / self.step for cycle in (MINUTE, HOUR, DAY, 7 * DAY))
            lengths = [int(length) for length in cycles if length.is_integer()]
        return tuple(length for length in lengths if 1 < length <= _LONGEST_SEASON)[-2:]

    def agrees_with(self, other: Grid) -> bool:
        own, others = ((grid.weekdays, grid.days, grid.rule) for grid in (self, other))
        return own == others and math.isclose(self.size, other.size)

    def positions(self, times: Array, offsets: Array) -> Array:
        """In steps since 1970. A day that has no step gives NaN."""
        if self.days:
            days = _days(times + offsets)
            halves = _half_months(days, self.days)
            return np.where(_on_half_months(halves, self.days) == days, halves, math.nan)
        if self.rule:
            times = times + DAY * self.rule.to_middle(_days(times + offsets))
        if self.weekdays == _EVERY_DAY:
            return times / self.step - self.phase
        days, start = _days(times + offsets), np.datetime64(0, "D")
        is_open = np.is_busday(days, self.weekdays)
        return np.where(is_open, np.busday_count(start, days, self.weekdays), math.nan)

    @property
    def follows_wall_clock(self) -> bool:
        return self.is_dated and bool(self.months or self.days or self.step % DAY == 0)

    def after(self, times: Array, steps: np.ndarray) -> Array:
        """The times so many steps later."""
        days = _days(times)
        if self.rule:
            later = self.rule.dates(self.rule.months_of(days) + steps * self.months)
        elif self.months:
            day = np.maximum(day_of_month(days), self.last_day * is_last(days))
            later = on_day(days.astype("M8[M]") + steps * self.months, day)
        elif self.days:
            later = _on_half_months(_half_months(days, self.days) + steps, self.days)
        elif self.weekdays != _EVERY_DAY:
            later = np.busday_offset(days, steps, "backward", self.weekdays)
        else:
            return times + steps * self.step
        return times + (later - days).astype(float) * DAY


def _days(walls: Array) -> np.ndarray:
    return (walls // DAY).astype("M8[D]")


def _half_months(days: np.ndarray, pair: tuple[int, ...]) -> np.ndarray:
    return 2 * days.astype("M8[M]").astype(int) + (day_of_month(days) > pair[0])


def _on_half_months(halves: np.ndarray, pair: tuple[int, ...]) -> np.ndarray:
    return on_day((halves // 2).astype("M8[M]"), np.array(pair)[halves % 2])


def infer(known: Grid, series: np.ndarray, times: Array, offsets: Array) -> Grid:
    """The grid of these rows. If they fit none, one that shows which of them is astray."""
    order = np.lexsort((times, series))
    gaps = np.diff(times[order])[np.diff(series[order]) == 0]
    if not len(gaps := np.sort(gaps[gaps > 0])):
        return known
    days = np.unique(_days(times + offsets)) if known.is_dated else None
    if days is not None and (pair := _twice_a_month(days, gaps)):
        return Grid(True, _MONTH / 2, days=pair)
    typical, is_even = gaps[(len(gaps) - 1) // 2], not np.ptp((gaps / DAY).round())
    if days is not None and typical > 0.8 * _MONTH and (rule := rule_of(days, is_even)):
        steady = times + DAY * rule.to_middle(_days(times + offsets))
        if (grid := infer(known._replace(rule=None), series, steady, offsets)).months:
            return grid._replace(rule=rule)
    grid, *finer = (
        _rounded(float(size), gaps, days)
        for size in (typical, gaps[0], DAY if known.is_dated else 1.0)
    )
    if astray := _share_astray(grid, gaps):
        # Finer steps explain many missing rows. They must not explain away one stray time.
        is_sparse = astray >= 0.25 or len(gaps) <= 4
        fitting = (g for g in finer if g.size >= typical / 8 and not _share_astray(g, gaps))
        grid = next(fitting if is_sparse else iter(()), known if known.size else grid)
    if days is not None and grid.size == DAY and (weekdays := _open_weekdays(days)) != _EVERY_DAY:
        return Grid(True, DAY, weekdays=weekdays)
    first = float(times.min()) / grid.size
    return grid._replace(phase=first - round(first), weekdays=_EVERY_DAY)


def _twice_a_month(days: np.ndarray, gaps: Array) -> tuple[int, ...]:
    """The two days of the month, about half of it apart, on which all the rows lie, if any."""
    day, lengths = day_of_month(days), (gaps / DAY).round()
    is_late = day > day.min()
    is_at_end = (is_last(days[is_late])).all()
    pair = int(day.min()), 31 if is_at_end else int(day.max())
    if not (is_late.any() and 14 <= pair[1] - pair[0] <= 16 and np.median(lengths) <= 17):
        return ()
    is_kept = (_on_half_months(_half_months(days, pair), pair) == days).all()
    return (
        pair if is_kept and (lengths % max(lengths[0], 1)).any() else ()
    )  # not every 14 or 15 days


def _share_astray(grid: Grid, gaps: Array) -> float:
    steps = gaps / grid.size
    return float(np.mean(np.abs(steps - np.maximum(steps.round(), 1)) > _TOLERANCE))


def _rounded(size: float, gaps: Array, days: np.ndarray | None) -> Grid:
    """Steps of about this size, in the calendar's own units."""
    if days is None:
        return Grid(False, float(f"{size:.9g}"))
    months = round(size / _MONTH)
    if months and abs(size - months * _MONTH) < 4 * DAY:
        day = day_of_month(days)
        is_aligned = np.ptp(day) == 0 or (is_last(days)).all()
        if is_aligned or ((gaps / DAY).round() % round(size / DAY)).any():  # not every 28 days
            return Grid(True, months * _MONTH, 0, months, int(day.max()))
    if (gaps == size).sum() <= max(len(gaps) / 2, 2):
        for unit in DAY, HOUR, MINUTE, SECOND:
            if abs(size - (whole := round(size / unit) * unit)) <= 0.05 * min(size, unit):
                return Grid(True, whole)
    return Grid(True, size)


def _open_weekdays(days: np.ndarray) -> str:
    """Leave out the days of the week that never come, while the others nearly always do."""
    seen = np.bincount((days.astype(int) + 3) % 7, minlength=7)
    weekdays = "".join("1" if count else "0" for count in seen)
    span, n_open = (
        int((days[-1] - days[0]).astype(int)),
        np.busday_count(days[0], days[-1], weekdays),
    )
    is_shown = span > n_open if weekdays == _BUSINESS_DAYS else span >= 14
    return weekdays if is_shown and len(days) > 0.8 * n_open else _EVERY_DAY


@batch_entry_point
def count_steps(
    series: np.ndarray, positions: Array, last_position: Array, last_step: Array, steps: np.ndarray
) -> int:
    """Number the rows, up to the first that is off the grid or not later than its series' last.

    `last_position` and `last_step` move along with the rows. A new series has NaN in them.
    """
    for at in range(len(series)):
        own, position = series[at], positions[at]
        if math.isnan(last_position[own]):
            step = np.rint(position)
        else:
            ahead = np.rint(position - last_position[own])
            if ahead < 1 or not abs(position - last_position[own] - ahead) <= _TOLERANCE:
                return at
            step = last_step[own] + ahead
        if not abs(step) < _MOST_STEPS:
            return at
        last_position[own], last_step[own], steps[at] = position, step, int(step)
    return len(series)
