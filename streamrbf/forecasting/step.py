"""The compiled loops: learn rows of a panel, and forecast them.

A row is a time, its zone's offset, a value and the regressors. A table of forecasts describes each
forecast to the shared correction. Its rows are called trials once their true values are known.
"""

from __future__ import annotations

import math

from streamrbf.forecasting import smoothers
from streamrbf.forecasting.grid import DAY, HOUR, YEAR
from streamrbf.forecasting.panel import (
    DUE,
    FORECAST,
    SCALE,
    Panel,
    blend,
    floor_of,
    keep_forecasts,
    pending_slot,
    place_of,
    score,
    share_of,
)
from streamrbf.forecasting.schema import OFFSET, REGRESSORS, TIME, VALUE
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, inlined
from streamrbf.numerics.state import Array, State, array, real, whole
from streamrbf.numerics.vector import clip

# The columns of a table of forecasts, beside `DUE`, `FORECAST` and `SCALE`.
ORIGIN, UNIT, FLOOR, TRUTH, NAIVE, WEIGHT, IS_OUTLIER, TEACHES, PLACE = range(3, 12)
FEATURES = PLACE  # the correction sees the columns from here on
_LAGS, _CALENDAR, KNOWN = PLACE + 1, PLACE + 7, PLACE + 11  # then two for each regressor

FURTHEST = 100.0  # units of error, at which the correction's features and labels are clipped
_REACH = 4.0  # an outlier lies so many times a series' range outside that range
_USUAL_GAIN = 0.05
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


@compiled
def _describe(panel: Panel, series: int, origin: int, row: Array, usual: Array, out: Array) -> None:
    """Complete a row of a table of forecasts, from what was known at its origin."""
    step, periods = int(out[DUE]), panel.bank.periods
    place, unit = place_of(panel, step - origin), 0.0
    for at in range(len(panel.horizons)):
        unit += share_of(at, place) * panel.growth[at] * panel.unit[series]
    out[ORIGIN], out[PLACE], out[UNIT], out[FLOOR] = origin, place, unit, floor_of(panel, series)

    short, long = (periods[0], periods[len(periods) - 1]) if len(periods) else (1, 1)
    last, slot = _past(panel, series, origin, 0), origin - (origin - step) % short
    seasonal = _past(panel, series, slot, 0)
    out[NAIVE] = seasonal if panel.bank.is_nested else last
    out[_LAGS] = last - out[FORECAST]
    out[_LAGS + 1] = seasonal - out[FORECAST]
    out[_LAGS + 2] = _past(panel, series, origin - (origin - step) % long, 0) - out[FORECAST]
    out[_LAGS + 3] = last - _past(panel, series, origin - short, 0)
    out[_LAGS + 4] = _past(panel, series, origin, 1)
    out[_LAGS + 5] = _past(panel, series, slot, 1)
    for at in range(_LAGS, _CALENDAR):
        is_known = unit > 0 and out[at] == out[at] and (at != _LAGS + 2 or long != short)
        out[at] = clip(out[at] / unit, -FURTHEST, FURTHEST) if is_known else math.nan

    wall, length = row[TIME] + row[OFFSET], panel.step_length
    out[_CALENDAR] = wall % DAY / DAY if 0 < length < DAY else math.nan
    out[_CALENDAR + 1] = (wall // DAY + 3) % 7 if 0 < length < 7 * DAY else math.nan
    out[_CALENDAR + 2] = wall % YEAR / YEAR if 0 < length < YEAR else math.nan
    out[_CALENDAR + 3] = step % long if panel.bank.is_nested and not length else math.nan
    for at in range(len(usual)):  # the smoothers have taken in the effect of the usual value
        out[KNOWN + 2 * at] = row[REGRESSORS + at]
        out[KNOWN + 2 * at + 1] = row[REGRESSORS + at] - usual[at]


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
        made, usual = panel.made[series, slot], panel.made_usual[series, slot]
        if made[DUE] == step and trials.count < len(trials.table):
            trial = trials.table[trials.count]
            trials.count += 1
            trial[DUE], trial[FORECAST], trial[SCALE] = step, made[FORECAST], made[SCALE]
            trial[TRUTH], trial[WEIGHT] = row[VALUE], 1.0 / trials.share
            trial[IS_OUTLIER], trial[TEACHES] = is_outlier, at == taught
            _describe(panel, series, step - panel.horizons[at], row, usual, trial)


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
    second = _past(panel, series, panel.last[series], 0)
    first = panel.low[series] if second == panel.high[series] else panel.high[series]
    return panel.count[series] == 2 and _is_far(first, min(second, y), max(second, y), 2.0, 1.0)


@compiled
def _learn_row(panel: Panel, trials: Trials, series: int, step: int, row: Array) -> None:
    y, position, count = row[VALUE], _position(panel, step, row), panel.count[series]
    gap, error = 1, math.nan
    if count:
        is_outlier = _is_outlier(panel, series, step, y)
        _add_trials(panel, trials, series, step, row, is_outlier)  # a regressor may explain it
        if is_outlier:
            panel.n_outliers += 1
            panel.outliers[series] += 1.0
            panel.last_outlier[series] = step
            return
        gap, made = max(step - panel.last[series], 1), panel.made[series, 0]
        error = y - (made[FORECAST] if gap == 1 else blend(panel, series, gap, position)[0])
        score(panel, series, step, y)
        gain = max(2.0 / (count + 1.0), 2.0 * smoothers.SLOWEST_GAIN)
        panel.unit[series] += gain * (abs(error) - panel.unit[series])
    else:
        panel.n_series += 1
        panel.low[series], panel.high[series], panel.unit[series] = y, y, 0.25 * abs(y)
    panel.low[series], panel.high[series] = min(panel.low[series], y), max(panel.high[series], y)
    panel.count[series], panel.last[series] = count + 1.0, step

    history, usual = panel.history[series], panel.usual[series]
    for back in range(min(gap, len(history))):
        entry = history[(step - back) % len(history)]
        entry[0], entry[1] = (math.nan, math.nan) if back else (y, error)
    for at in range(len(usual)):
        x, gain = row[REGRESSORS + at], max(_USUAL_GAIN, 1.0 / (count + 1.0))
        if x == x:
            usual[at] = x if math.isnan(usual[at]) else usual[at] + gain * (x - usual[at])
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
            _describe(panel, own, step - ahead, row, panel.usual[own], out)
