"""A bank of exponential smoothers for each series.

The smoothers come in groups. The first has no season, and each season adds a group for each kind of
seasonal index. A group holds fifteen levels, five gains by three trends, that follow the series as
its index adjusts it, and one running mean of the values in the same slot of the season.

An index compares a value with the mean of the last whole season, as classical decomposition does.
It does not depend on any level, so all the levels of a group can share it.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, derived, whole
from streamrbf.numerics.vector import clip

SLOWEST_GAIN = 0.005

# The kinds of index are two ratios, a ratio that all series share, and two differences.
_POOLED, _N_KINDS = 2, 5
_INDEX_GAINS = np.array([0.03, 0.35, 0.2, 0.03, 1.0])
_SLOT_GAINS = 0.5 ** np.arange(_N_KINDS)  # so the first mean is the slot's last value
_LEVEL_GAINS = np.array([0.02, 0.08, 0.2, 0.45, 0.9])
_N_GAINS = len(_LEVEL_GAINS)
_DRIFTING, _DAMPED, _N_LEVELS = _N_GAINS, 2 * _N_GAINS, 3 * _N_GAINS  # the first have no trend
_GROUP = _N_LEVELS + 1
_DAMPING = 0.9
_LEAST_FACTOR = 0.5  # a slot with a lower index says less about the level


class Smoothers(State):
    is_nested: int = whole(at_most=1)  # a season adjusts what the shorter ones leave
    periods: Array = array("seasons", dtype=np.int64)
    starts: Array = derived("seasons", dtype=np.int64)  # of each season's slots
    pooled: Array = array("slots")
    pooled_visits: Array = array("slots")

    level: Array = array("series", "groups", _N_LEVELS)
    slope: Array = array("series", "groups", _N_LEVELS)
    mean: Array = array("series")
    index: Array = array("series", "slots", _N_KINDS)  # a ratio is kept less 1
    slot_means: Array = array("series", "slots", _N_KINDS)
    visits: Array = array("series", "slots")
    total: Array = array("series", "seasons")  # of the last values in the slots
    filled: Array = array("series", "seasons")  # the slots that have a value
    has_index: Array = array("series", "seasons")

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        groups = 1 + _N_KINDS * sizes["seasons"]
        return {"groups": groups, "smoothers": _GROUP * groups}

    def check(self) -> None:
        if sum(self.periods.tolist()) != len(self.pooled) or (self.periods < 1).any():
            raise ValueError("the seasons do not match their slots")

    def restore(self) -> None:
        self.starts = np.cumsum(self.periods) - self.periods


@inlined
def _slot(bank: Smoothers, season: int, position: int) -> int:
    return int(bank.starts[season] + position % bank.periods[season])


@compiled
def _adjustment(
    bank: Smoothers, series: int, group: int, position: int, with_own_season: bool
) -> tuple[float, float]:
    """The factor and the offset that turn one of the group's levels into a value."""
    factor, offset = 1.0, 0.0
    if group:
        own, kind = (group - 1) // _N_KINDS, (group - 1) % _N_KINDS
        for season in range(0 if bank.is_nested else own, own + with_own_season):
            slot = _slot(bank, season, position)
            if kind > _POOLED:
                offset += bank.index[series, slot, kind]
            elif kind < _POOLED:
                factor *= 1.0 + bank.index[series, slot, kind]
            else:
                factor *= 1.0 + bank.pooled[slot]
    return factor, offset


@inlined
def _damped(steps: int) -> float:
    return _DAMPING * (1.0 - _DAMPING ** float(steps)) / (1.0 - _DAMPING)


@compiled
def forecast(bank: Smoothers, series: int, ahead: int, position: int, out: Array) -> None:
    """What each smoother expects at a position, so many steps after the series' last value."""
    damped = _damped(ahead)
    for group in range(bank.level.shape[1]):
        factor, offset = _adjustment(bank, series, group, position, True)
        level, slope, own = bank.level[series, group], bank.slope[series, group], _GROUP * group
        for k in range(_N_LEVELS):
            reach = ahead if k < _DAMPED else damped
            out[own + k] = (level[k] + reach * slope[k]) * factor + offset
        out[own + _N_LEVELS] = bank.mean[series]
        if group:
            slot = _slot(bank, (group - 1) // _N_KINDS, position)
            mean = bank.slot_means[series, slot, (group - 1) % _N_KINDS]
            out[own + _N_LEVELS] = mean if bank.visits[series, slot] else out[own + _N_GAINS // 2]


@compiled
def learn(
    bank: Smoothers, series: int, y: float, count: float, gap: int, position: int, pool: int
) -> None:
    """Learn the series' value number `count`, `gap` steps after the one before.

    `pool` is the number of series that share an index, or 0 if this one is to leave it alone.
    """
    young, damped, fading = 1.0 / count, _damped(gap), _DAMPING ** float(gap)
    bank.mean[series] += max(young, SLOWEST_GAIN) * (y - bank.mean[series])
    least_gain = clip(gap * SLOWEST_GAIN, young, 1.0)  # a long gap leaves a level stale
    # With these gains, a level and its slope are the least-squares line through all the values.
    line_gain, line_slope_gain = (4.0 - 2.0 * young) / (count + 1.0), 6.0 * young / (count + 1.0)
    for group in range(bank.level.shape[1]):
        factor, offset = _adjustment(bank, series, group, position, True)
        level, slope = bank.level[series, group], bank.slope[series, group]
        inverse = factor / max(factor, _LEAST_FACTOR) ** 2
        for k in range(_N_LEVELS):
            gain = max(_LEVEL_GAINS[k % _N_GAINS], least_gain)
            level[k] += slope[k] * (gap if k < _DAMPED else damped)
            error = (y - offset - level[k] * factor) * inverse
            if count > 1 and k >= _DAMPED:
                slope[k] = fading * slope[k] + (1.0 - _DAMPING) * gain * error / gap
            elif count > 1 and k >= _DRIFTING:
                slope[k] += max(gain * max(young, SLOWEST_GAIN), line_slope_gain) * error / gap
                gain = max(gain, line_gain)
            level[k] += gain * error
    for season in range(len(bank.periods)):
        _learn_season(bank, series, season, y, position, pool)


@compiled
def _learn_season(
    bank: Smoothers, series: int, season: int, y: float, position: int, pool: int
) -> None:
    slot, period = _slot(bank, season, position), bank.periods[season]
    means, is_new = bank.slot_means[series, slot], bank.visits[series, slot] == 0
    bank.total[series, season] += y - means[0]
    bank.filled[series, season] += is_new
    bank.visits[series, slot] += 1.0
    for kind in range(_N_KINDS):
        means[kind] += max(_SLOT_GAINS[kind], 1.0 / bank.visits[series, slot]) * (y - means[kind])
    average = bank.total[series, season] / bank.filled[series, season]
    if bank.has_index[series, season]:
        _revise_index(bank, series, season, position, average, pool)
    elif not is_new or bank.filled[series, season] == period:  # the first season is complete
        bank.has_index[series, season] = 1.0
        for back in range(period):
            _revise_index(bank, series, season, position - back, average, pool)
        for group in range(1 + _N_KINDS * season, 1 + _N_KINDS * (season + 1)):
            for k in range(_N_LEVELS):
                bank.level[series, group, k], bank.slope[series, group, k] = average, 0.0


@compiled
def _revise_index(
    bank: Smoothers, series: int, season: int, position: int, average: float, pool: int
) -> None:
    """Move the indices of a slot towards what its last value shows."""
    slot = _slot(bank, season, position)
    y, index = bank.slot_means[series, slot, 0], bank.index[series, slot]
    visits = bank.visits[series, slot]
    for kind in range(_N_KINDS if visits else 0):
        factor, offset = _adjustment(bank, series, 1 + _N_KINDS * season + kind, position, False)
        # A trend tilts the first season, so that counts for half.
        gain = clip(1.0 / (visits - 0.5), _INDEX_GAINS[kind], 1.0)
        if kind > _POOLED:
            index[kind] += gain * (y - offset - average - index[kind])
        elif average * factor != 0:
            ratio = clip(y / (average * factor), 0.0, float(bank.periods[season])) - 1.0
            if kind < _POOLED:
                index[kind] += gain * (ratio - index[kind])
            elif pool:
                bank.pooled_visits[slot] += 1.0
                gain = max(_INDEX_GAINS[kind] / pool, 1.0 / bank.pooled_visits[slot])
                bank.pooled[slot] += gain * (ratio - bank.pooled[slot])
