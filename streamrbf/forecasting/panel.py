"""All the series, and the blend of each one's smoothers.

Forecasts are kept and scored at a few horizons only, each about three times the one before.
Horizons between those take what their two neighbours have learned.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from streamrbf.forecasting import smoothers
from streamrbf.forecasting.slopes import Slopes
from streamrbf.forecasting.smoothers import SLOWEST_GAIN, Smoothers
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, derived, part, real, scratch, whole
from streamrbf.numerics.vector import clip

DUE, FORECAST, SCALE = range(3)  # the entries of `Panel.made`
_ERRORS, _COUNT, _SIZES = range(3)  # of `Panel.recent`
# And of `Panel.history`. All but `RAW` here is of values less their regressors' linear effect.
ADJUSTED, ERROR, RAW, INPUTS = range(4)

_LOSS_MEMORY, _ERROR_MEMORY = 50.0, 25.0  # values of a series
_YOUTH = 5.0
_PRIOR = 4.0  # the values that all series together count for, beside a series' own
_OTHER_HORIZONS = 0.2  # the weight of their losses
_SHARPNESS = 16  # a smoother's weight is its loss to minus this power
_HUBER, _WORST = 4.0, 20.0  # in mean errors: where the loss turns linear, and where it stops
_FIXED_SHARE = 0.3  # of the errors of a positive series; the rest grows with the forecast
_NO_FLOOR = -1e300


class Panel(State):
    n_series: int = whole(at_most="series")  # that have a value
    n_values: int = whole()
    n_outliers: int = whole()
    step_length: float = real()  # in microseconds, or 0 if the times are not dates
    horizons: Array = array("horizons", dtype=np.int64)
    starts: Array = derived("horizons", dtype=np.int64)  # of each horizon's pending forecasts
    bank: Smoothers = part(Smoothers)
    slopes: Slopes = part(Slopes)

    pooled_loss: Array = array("horizons", "smoothers", fill=1.0)
    growth: Array = array("horizons")  # the mean error, over that of one step
    n_scored: Array = array("horizons")

    count: Array = array("series")  # of values
    last: Array = array("series", dtype=np.int64)  # the step of the last value
    low: Array = array("series")
    high: Array = array("series")
    outliers: Array = array("series")
    last_outlier: Array = array("series", fill=math.nan)  # its step
    unit: Array = array("series")  # the long-run mean error of one step
    is_signed: Array = array("series")  # it has been negative
    history: Array = array("series", "lags", "entries", fill=math.nan)
    loss: Array = array("series", "horizons", "smoothers", dtype=np.float32)
    recent: Array = array("series", "horizons", 3)  # discounted sums over the blend's forecasts

    # Forecasts that wait for their values. A smoother's is kept as a distance from the blend.
    made: Array = array("series", "pending", 3, fill=math.nan)
    departures: Array = array("series", "pending", "smoothers", dtype=np.float32)

    each: Array = scratch("smoothers")
    losses: Array = scratch("smoothers")

    @property
    def n_regressors(self) -> int:
        return len(self.slopes.is_text)

    @property
    def layers(self) -> list[tuple[State, str]]:
        """The states that hold something of each series, with their names for that axis."""
        named = [(state, "series") for state in (self, self.bank, self.slopes)]
        return [*named, (self.slopes.fit, "targets")]

    @classmethod
    def empty(cls, horizon: int, seasons: Sequence[int]) -> Panel:
        n_horizons = 1 + math.ceil(math.log(horizon, 3) - 1e-9)
        horizons = np.geomspace(1, horizon, n_horizons).round()
        panel = cls(
            series=0,
            regressors=0,
            horizons=n_horizons,
            pending=int(horizons.sum()),
            seasons=len(seasons),
            slots=sum(seasons),
            lags=horizon + max(seasons, default=1) + 1,
        )
        panel.horizons, panel.growth = horizons, np.sqrt(horizons)
        panel.bank.periods = np.array(seasons)
        return panel.copy()

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {**Smoothers.derived_sizes(sizes), "entries": INPUTS + sizes["regressors"]}

    def check(self) -> None:
        pending, lags = self.made.shape[1], self.history.shape[1]
        if sum(self.horizons.tolist()) != pending or min(self.horizons, default=0) < 1 or not lags:
            raise ValueError("the horizons do not match their pending forecasts")

    def restore(self) -> None:
        self.starts = np.cumsum(self.horizons) - self.horizons


@compiled
def place_of(panel: Panel, ahead: int) -> float:
    """Where a horizon lies among those that are scored: 1.5 is between the second and third."""
    horizons = panel.horizons
    for at in range(len(horizons) - 1):
        if ahead < horizons[at + 1]:
            return at + math.log(ahead / horizons[at]) / math.log(horizons[at + 1] / horizons[at])
    return len(horizons) - 1.0


@inlined
def share_of(at: int, place: float) -> float:
    return max(1.0 - abs(at - place), 0.0)


@inlined
def floor_of(panel: Panel, series: int) -> float:
    """A series that has never been negative is expected to stay so."""
    return _NO_FLOOR if panel.is_signed[series] else 0.0


@inlined
def error_gain(panel: Panel, series: int, memory: float) -> float:
    """The first errors come before the season is known, so they fade faster than in a mean."""
    return max(_YOUTH / (panel.count[series] + _YOUTH - 1.0), 1.0 / memory)


@inlined
def pending_slot(panel: Panel, at: int, step: int) -> int:
    return int(panel.starts[at] + step % panel.horizons[at])


@compiled
def blend(panel: Panel, series: int, ahead: int, position: int) -> tuple[float, float]:
    """The forecast and its expected absolute error. The smoothers' own are left in `each`."""
    each, losses, place = panel.each, panel.losses, place_of(panel, ahead)
    smoothers.forecast(panel.bank, series, ahead, position, each)
    for k in range(len(losses)):
        losses[k] = 1e-12
    scale = size = 0.0
    for at in range(len(panel.horizons)):
        share, own, pooled = share_of(at, place), panel.loss[series, at], panel.pooled_loss[at]
        for k in range(len(losses)):
            losses[k] += (share + _OTHER_HORIZONS) * (own[k] + _PRIOR * pooled[k])
        # Forecasts overlap, so the further ahead they look, the less their recent errors say.
        recent, prior = panel.recent[series, at], _PRIOR + panel.horizons[at]
        share /= recent[_COUNT] + prior
        scale += share * (recent[_ERRORS] + prior * panel.growth[at] * panel.unit[series])
        size += share * (recent[_SIZES] + prior * abs(panel.bank.mean[series]))
    least, floor = math.inf, 0.0 if panel.low[series] >= 0 else _NO_FLOOR
    for k in range(len(losses)):
        least = min(least, losses[k])
        each[k] = max(each[k], floor)
    total = departure = 0.0
    for k in range(len(losses)):
        weight = (least / losses[k]) ** _SHARPNESS
        total += weight
        departure += weight * (each[k] - each[0])
    value = max(each[0] + departure / total, floor)

    # Past the last horizon that is scored, errors are taken to grow as a random walk's do.
    scale *= math.sqrt(max(ahead / panel.horizons[len(panel.horizons) - 1], 1.0))
    scale *= 1.0 + 2.0 / panel.count[series]  # a few errors say little about the next
    if floor == 0 and size > 0:
        scale *= _FIXED_SHARE + (1.0 - _FIXED_SHARE) * value / size
    return value, scale


@compiled
def keep_forecasts(panel: Panel, series: int, step: int, position: int) -> None:
    """Forecast each scored horizon from this step."""
    for at in range(len(panel.horizons)):
        ahead, slot = panel.horizons[at], pending_slot(panel, at, step)
        value, scale = blend(panel, series, ahead, position + ahead)
        made, departures = panel.made[series, slot], panel.departures[series, slot]
        made[DUE], made[FORECAST], made[SCALE] = step + ahead, value, scale
        for k in range(len(departures)):
            departures[k] = clip((panel.each[k] - value) / max(scale, 1e-300), -1e30, 1e30)


@compiled
def score(panel: Panel, series: int, step: int, y: float) -> None:
    """Charge the blend and each smoother for what they forecast of this step."""
    for at in range(len(panel.horizons)):
        slot = pending_slot(panel, at, step)
        made, recent, unit = panel.made[series, slot], panel.recent[series, at], panel.unit[series]
        if made[DUE] != step:
            continue
        error = y - made[FORECAST]
        kept = 1.0 - error_gain(panel, series, _ERROR_MEMORY)
        recent[_ERRORS] = kept * recent[_ERRORS] + abs(error)
        recent[_COUNT] = kept * recent[_COUNT] + 1.0
        recent[_SIZES] = kept * recent[_SIZES] + abs(made[FORECAST])
        mean_error = (recent[_ERRORS] + _PRIOR * unit) / (recent[_COUNT] + _PRIOR)
        if not (mean_error > 0 and unit > 0):
            continue
        panel.n_scored[at] += 1.0
        young = 1.0 / (panel.n_scored[at] + _PRIOR)
        growth = min(mean_error / unit, _WORST * panel.horizons[at])
        panel.growth[at] += max(young, SLOWEST_GAIN / panel.n_series) * (growth - panel.growth[at])
        own, pooled = panel.loss[series, at], panel.pooled_loss[at]
        departures = panel.departures[series, slot]
        gain = max(young, 1.0 / (_LOSS_MEMORY * panel.n_series))
        for k in range(len(own)):
            size = min(abs(error - departures[k] * made[SCALE]) / mean_error, _WORST)
            loss = size * min(size, _HUBER)
            own[k] = (1.0 - 1.0 / _LOSS_MEMORY) * own[k] + loss
            pooled[k] += gain * (loss - pooled[k])
