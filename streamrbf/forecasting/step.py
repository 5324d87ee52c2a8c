"""The compiled loops: learn rows of a panel, and forecast them.

A row is a time, its zone's offset, a value and the regressors. A table of forecasts describes each
forecast to the shared correction. Its rows are called trials once their true values are known.
"""

from __future__ import annotations

import math

from streamrbf.forecasting import slopes, smoothers
from streamrbf.forecasting.grid import DAY, HOUR, YEAR
from streamrbf.forecasting.panel import (
    ADJUSTED,
    DUE,
    ERROR,
    FORECAST,
    INPUTS,
    RAW,
    SCALE,
    Panel,
    blend,
    error_gain,
    floor_of,
    keep_forecasts,
    pending_slot,
    place_of,
    score,
    share_of,
)
from streamrbf.forecasting.schema import OFFSET, REGRESSORS, TIME, VALUE
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, inlined
from streamrbf.numerics.state import Array, State, array, real, whole
from streamrbf.numerics.vector import clip

# The columns of a table of forecasts, beside `DUE`, `FORECAST` and `SCALE`.
ORIGIN, UNIT, FLOOR, TRUTH, NAIVE, WEIGHT, IS_OUTLIER, TEACHES, PLACE = range(3, 12)
FEATURES = PLACE  # the correction sees the columns from here on
_LAGS, _CALENDAR, KNOWN = PLACE + 1, PLACE + 7, PLACE + 11  # then two for each regressor

FURTHEST = 100.0  # units of error, at which the correction's features and labels are clipped
_REACH = 4.0  # an outlier lies so many times a series' range outside that range
_UNIT_MEMORY = 100.0
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and in step with no season


class Trials(State):
    """The forecasts of a sample of the latest values, until the backtest learns from them."""

    countdown: int = whole()  # the values until it does
    share: float = real(1.0)  # of the values that are sampled
    count: int = whole(at_most="trials")
    table: Array = array("trials", "columns", fill=math.nan)


@inlined
def _position(panel: Panel, step: int, row: Array) -> int:
    """The step as the seasons count it, which is by the wall clock."""
    is_short = 0 < panel.step_length <= HOUR
    return step + math.floor(row[OFFSET] / panel.step_length) if is_short else step


@compiled
def _past(panel: Panel, series: int, step: int, column: int) -> float:
    n_lags = panel.history.shape[1]
    is_kept = 0 <= panel.last[series] - step < n_lags
    return panel.history[series, step % n_lags, column] if is_kept else math.nan


@inlined
def _naive_period(panel: Panel) -> int:
    return int(panel.bank.periods[0]) if panel.bank.is_nested and len(panel.bank.periods) else 1


@compiled
def _describe(panel: Panel, series: int, origin: int, row: Array, out: Array) -> None:
    """Complete a row of a table of forecasts, from what was known at its origin."""
    step, periods, value = int(out[DUE]), panel.bank.periods, out[FORECAST]
    place, unit = place_of(panel, step - origin), 0.0
    for at in range(len(panel.horizons)):
        unit += share_of(at, place) * panel.growth[at] * panel.unit[series]
    out[ORIGIN], out[PLACE], out[UNIT], out[FLOOR] = origin, place, unit, floor_of(panel, series)
    out[FORECAST] += slopes.effect(panel.slopes, series, row[REGRESSORS:])

    short, long = _naive_period(panel), periods[len(periods) - 1] if len(periods) else 1
    last, slot = _past(panel, series, origin, ADJUSTED), origin - (origin - step) % short
    out[NAIVE] = _past(panel, series, slot, RAW)
    out[_LAGS] = last - value
    out[_LAGS + 1] = _past(panel, series, slot, ADJUSTED) - value
    out[_LAGS + 2] = _past(panel, series, origin - (origin - step) % long, ADJUSTED) - value
    out[_LAGS + 3] = last - _past(panel, series, origin - short, ADJUSTED)
    out[_LAGS + 4] = _past(panel, series, origin, ERROR)
    out[_LAGS + 5] = _past(panel, series, slot, ERROR)
    for at in range(_LAGS, _CALENDAR):
        is_known = unit > 0 and out[at] == out[at] and (at != _LAGS + 2 or long != short)
        out[at] = clip(out[at] / unit, -FURTHEST, FURTHEST) if is_known else math.nan

    wall, length = row[TIME] + row[OFFSET], panel.step_length
    out[_CALENDAR] = wall % DAY / DAY if 0 < length < DAY else math.nan
    out[_CALENDAR + 1] = (wall // DAY + 3) % 7 if 0 < length < 7 * DAY else math.nan
    out[_CALENDAR + 2] = wall % YEAR / YEAR if 0 < length < YEAR else math.nan
    out[_CALENDAR + 3] = step % long if panel.bank.is_nested and not length else math.nan
    for at in range(len(row) - REGRESSORS):  # the smoothers have taken in some of the last effect
        out[KNOWN + 2 * at] = row[REGRESSORS + at]
        out[KNOWN + 2 * at + 1] = row[REGRESSORS + at] - _past(panel, series, origin, INPUTS + at)


@compiled
def _add_trials(
    panel: Panel, trials: Trials, series: int, step: int, row: Array, is_outlier: bool
) -> None:
    draw, n_horizons = panel.n_values * _GOLDEN % 1.0 / trials.share, len(panel.horizons)
    if not 0 <= draw < 1:
        return
    # The correction learns each value once, at a horizon that is drawn evenly.
    taught = round(place_of(panel, 1 + int(draw * panel.horizons[n_horizons - 1])))
    for at in range(n_horizons):
        slot = pending_slot(panel, at, step)
        made = panel.made[series, slot]
        if made[DUE] == step and trials.count < len(trials.table):
            trial = trials.table[trials.count]
            trials.count += 1
            trial[DUE], trial[FORECAST], trial[SCALE] = step, made[FORECAST], made[SCALE]
            trial[TRUTH], trial[WEIGHT] = row[VALUE], 1.0 / trials.share
            trial[IS_OUTLIER], trial[TEACHES] = is_outlier, at == taught
            _describe(panel, series, step - panel.horizons[at], row, trial)


@compiled
def _is_far(y: float, low: float, high: float, count: float, leeway: float) -> bool:
    """Whether `y` is far from the range of so many values. That of a few says little."""
    span = max(high - low, 0.1 * abs(high) / count)
    reach = leeway * _REACH * span * (1.0 + (10.0 / count) ** 2)
    return reach > 0 and not low - reach <= y <= high + reach


@inlined
def _is_outlier(panel: Panel, series: int, step: int, y: float) -> bool:
    """A far value is believed if it follows another, at once or by a season, or if many have."""
    before = panel.last_outlier[series]
    is_repeat = before > panel.last[series]
    for period in panel.bank.periods:
        is_repeat |= step - before == period
    low, high, leeway = panel.low[series], panel.high[series], 2.0 ** panel.outliers[series]
    return not is_repeat and _is_far(y, low, high, panel.count[series], leeway)


@inlined
def _began_with_outlier(panel: Panel, series: int, y: float) -> bool:
    """Nothing could judge a series' first value until its third came."""
    second = _past(panel, series, panel.last[series], ADJUSTED)
    first = panel.low[series] if second == panel.high[series] else panel.high[series]
    return panel.count[series] == 2 and _is_far(first, min(second, y), max(second, y), 2.0, 1.0)


@compiled
def _learn_slopes(panel: Panel, series: int, step: int, row: Array) -> None:
    before = step - _naive_period(panel)
    if math.isnan(_past(panel, series, before, RAW)):
        before = panel.last[series]
    change = row[VALUE] - _past(panel, series, before, RAW)
    inputs = panel.history[series, before % panel.history.shape[1]][INPUTS:]
    unit = panel.unit[series] or abs(change)
    slopes.learn(panel.slopes, series, change, unit, row[REGRESSORS:], inputs)


@compiled
def _learn_row(panel: Panel, trials: Trials, series: int, step: int, row: Array) -> None:
    position, count = _position(panel, step, row), panel.count[series]
    y = row[VALUE] - slopes.effect(panel.slopes, series, row[REGRESSORS:])
    is_outlier = count > 0 and _is_outlier(panel, series, step, y)
    _add_trials(panel, trials, series, step, row, is_outlier)  # a regressor may explain it
    if not is_outlier or panel.outliers[series]:  # one alone would spoil the slopes
        _learn_slopes(panel, series, step, row)
    if is_outlier:
        panel.n_outliers += 1
        panel.outliers[series] += 1.0
        panel.last_outlier[series] = step
        return

    gap, error = 1, math.nan
    if count:
        gap, made = max(step - panel.last[series], 1), panel.made[series, 0]
        error = y - (made[FORECAST] if gap == 1 else blend(panel, series, gap, position)[0])
        score(panel, series, step, y)
        if gap <= panel.history.shape[1]:  # the error after a longer one says nothing of a step's
            gain = error_gain(panel, series, _UNIT_MEMORY)
            panel.unit[series] += gain * (abs(error) - panel.unit[series])
    else:
        panel.n_series += 1
        panel.low[series], panel.high[series], panel.unit[series] = y, y, 0.25 * abs(y)
    panel.low[series], panel.high[series] = min(panel.low[series], y), max(panel.high[series], y)
    panel.is_signed[series] = panel.is_signed[series] or row[VALUE] < 0
    panel.count[series], panel.last[series] = count + 1.0, step

    history = panel.history[series]
    for missed in range(1, min(gap, len(history))):
        for at in range(history.shape[1]):
            history[(step - missed) % len(history), at] = math.nan
    entry = history[step % len(history)]
    entry[ADJUSTED], entry[ERROR], entry[RAW] = y, error, row[VALUE]
    vector.copy(entry[INPUTS:], row[REGRESSORS:])
    pool = panel.n_series if panel.low[series] >= 0 else 0
    smoothers.learn(panel.bank, series, y, count + 1.0, gap, position, pool)
    keep_forecasts(panel, series, step, position)


@batch_entry_point
def learn(panel: Panel, trials: Trials, series: Array, steps: Array, rows: Array) -> int:
    """Learn rows, and return how many.

    It stops early when the trials are due, or else at a series that must start again.
    """
    for at in range(len(rows)):
        if not math.isnan(rows[at, VALUE]):
            if not trials.countdown or _began_with_outlier(panel, series[at], rows[at, VALUE]):
                return at
            _learn_row(panel, trials, series[at], steps[at], rows[at])
            panel.n_values += 1
            trials.countdown -= 1
    return len(rows)


@batch_entry_point
def forecast(panel: Panel, series: Array, steps: Array, rows: Array, table: Array) -> None:
    """Fill a table of forecasts. Those of a series that has no value are left alone."""
    for at in range(len(rows)):
        own, step, row, out = series[at], steps[at], rows[at], table[at]
        if panel.count[own]:
            ahead = max(step - panel.last[own], 1)
            out[DUE] = step
            out[FORECAST], out[SCALE] = blend(panel, own, ahead, _position(panel, step, row))
            _describe(panel, own, step - ahead, row, out)
