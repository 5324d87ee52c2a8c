"""Rows whose times lie far from all others, as with a mistyped year.

A series cannot go back, so one such row would spoil it for good. The row is set aside instead. It
may be the first after a long break, so it is held until its series' next row shows which.
"""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from streamrbf.forecasting.grid import DAY, Grid
from streamrbf.forecasting.schema import TIME, SeriesRows
from streamrbf.forecasting.timeline import NEAR, Timeline
from streamrbf.forecasting.times import TimeType
from streamrbf.numerics.state import Array

Held = dict[Any, Array]  # rows, by series

_FAR = 300 * DAY  # a little less than the least by which a wrong year moves a date
_FAR_STEPS = 1000  # for numbers that are not years
_YEARS = 1800, 2100
_RUN = 3  # rows that are believed even if none is near another


def with_held(held: Held, rows: SeriesRows) -> SeriesRows:
    """These rows, which are in time order, and any held ones that they follow."""
    parts = []
    for at, name in enumerate(rows.names if held else ()):
        if name in held:
            own = held[name][held[name][:, TIME] < rows.values[rows.series == at, TIME][0]]
            own = np.pad(
                own, [(0, 0), (0, rows.values.shape[1] - own.shape[1])], constant_values=math.nan
            )
            parts += [SeriesRows([name], np.zeros(len(own), np.int64), own)] if len(own) else []
    return SeriesRows.join([rows, *parts]).in_time_order() if parts else rows


def hold(held: Held, names: list[Any], strays: SeriesRows, width: int, time_type: TimeType) -> None:
    """Hold the strays in place of the earlier ones of these series, and say which are new."""
    before = {name: held.pop(name)[:, TIME] for name in names if name in held}
    new = []
    for row, (at, values) in enumerate(zip(strays.series, strays.values[:, :width], strict=True)):
        name = strays.names[at]
        held[name] = np.vstack([*held.get(name, ()), values])[1 - _RUN :]
        new += [] if values[TIME] in before.get(name, ()) else [row]
    if new:
        warnings.warn(
            f"{strays.label(new[0])} has the time {time_type.show(strays.values[new[0], TIME])}, "
            "far from all others, so the row is set aside unless the next one follows it"
            + f" (and {len(new) - 1:,} more like it)"
            * (len(new) > 1),
            stacklevel=4,
        )


def screen(
    line: Timeline, rows: SeriesRows, time_type: TimeType
) -> tuple[Timeline, SeriesRows, SeriesRows]:
    """A timeline, the rows to learn on it, and the strays.

    Nothing could judge a series' first rows. If one proves a stray, the timeline is a new one, and
    the rows include all the others.
    """
    own_series, own_times = line.times_of(rows.names)
    series, times = np.r_[own_series, rows.series], np.r_[own_times, rows.values[:, TIME]]
    was_stray, is_stray = np.split(_find(line, series, times, time_type.is_dated), [len(own_times)])
    last = np.full(len(rows.names), -math.inf)
    if line.is_settled:
        was_stray[:] = False
    np.maximum.at(last, own_series[~was_stray], own_times[~was_stray])
    lead = last[rows.series] - rows.values[:, TIME]
    is_stray &= lead < 0  # a row that goes backward is an error
    if time_type.is_dated and not line.is_settled:  # unless it is one's word against another's
        is_stray |= (lead > _FAR) & (np.bincount(series)[rows.series] == 2)
    if was_stray.any():
        early = line.early_rows(rows.values.shape[1])
        is_early_stray = np.zeros(len(early.series), bool)
        for at, time in zip(own_series[was_stray], own_times[was_stray], strict=True):
            is_own = early.series == line.ids[rows.names[at]]
            is_early_stray |= is_own & (early.values[:, TIME] == time)
        line, rows = Timeline(Grid()), SeriesRows.join([early, rows])
        is_stray = np.r_[is_early_stray, is_stray]
    return line, rows.only(~is_stray) if is_stray.any() else rows, rows.take(is_stray)


def _find(line: Timeline, series: np.ndarray, times: Array, is_dated: bool) -> np.ndarray:
    """Which rows have no company in their series, and lie far outside the times that have."""
    order = np.lexsort((times, series))
    series, times = series[order], times[order]
    gaps = np.where(np.diff(series), math.inf, np.diff(times))
    step = line.grid.size or math.inf
    if not line.is_settled and len(seen := gaps[(gaps > 0) & (gaps < math.inf)]):
        step = min(step, np.quantile(seen, 0.5, method="lower"))
    is_stray = np.zeros(len(times), bool)
    is_lone = np.minimum(np.r_[math.inf, gaps], np.r_[gaps, math.inf]) > NEAR * step
    if not is_lone.any():
        return is_stray
    are_years = _YEARS[0] <= np.quantile(times, 0.5, method="lower") <= _YEARS[1]
    far = max(NEAR * step, _FAR if is_dated else 0 if are_years else _FAR_STEPS * step)
    runs = np.cumsum(np.r_[0, gaps > far])
    is_doubted = is_lone & (np.bincount(runs)[runs] < _RUN)
    if len(believed := np.r_[times[~is_doubted], line.ends()]):
        is_outside = (times < believed.min() - far) | (times > believed.max() + far)
        is_stray[order] = is_doubted & is_outside
    for at in np.flatnonzero(is_lone & np.r_[gaps == math.inf, True]) if is_dated else ():
        own = times[series.searchsorted(series[at]) : at + 1]
        is_stray[order[at]] |= _is_a_year_late(own, step)
    return is_stray


def _is_a_year_late(times: Array, step: float) -> bool:
    """Whether the last time stands apart, and the series lacks that date of the year before."""
    gaps = np.diff(times)
    if len(gaps) < 2 or gaps[-1] <= NEAR * gaps[:-1].max():
        return False
    meant = Grid(True, months=12).after(times[-1:], np.array([-1]))[0]
    return times[0] < meant < times[-2] and np.abs(times - meant).min() > step / 2
