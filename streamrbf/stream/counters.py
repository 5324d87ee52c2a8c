"""Finds the counters among the features, and how far a trend along each has been earned.

The stream is summed up in equal blocks of rows. Beyond a counter's margin, a prediction follows a
straight line, if the steps between the blocks' mean labels have kept to one.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.calendar import NUMBER, TREND, YEAR, YEAR_SINE
from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example
from streamrbf.core.scaler import COUNTER_REACH, Scaler, is_outlier, within_reach
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array, State, array, scratch, whole
from streamrbf.numerics.vector import clip

Predict = Callable[[Array], Array]  # from rows of cells to the targets, without the level

_BLOCKS = 16  # when these are full, neighbours are joined
_FIRST_BLOCK_ROWS = 4
_BETWEEN_BLOCKS = 0.95  # of a counter's variance, at least
_CHANCE = 2.5, 4.0  # t statistics of the steps, between which a trend is earned bit by bit
_MOST_SHARE = 1.2  # the model knows the other features, so its slope may be the truer
_PROBED_ROWS, _MOST_GLANCED = 16, 4096
_NO_SPAN = np.full(2, math.nan)


class Counters(State):
    block_rows: int = whole(_FIRST_BLOCK_ROWS)  # 0 while a fit learns rows out of their order
    rows: int = whole()
    x: Array = array(_BLOCKS, "features")  # sums, as is `y`
    y: Array = array(_BLOCKS, "targets")
    labels: Array = array(_BLOCKS, "targets")
    mean: Array = array("features")  # these two are over the rows of the blocks
    variance: Array = array("features")
    slope: Array = array("features", "targets")
    advances: Array = scratch("features")


@compiled
def _join_neighbours(sums: Array) -> None:
    for block in range(_BLOCKS // 2):
        for column in range(sums.shape[1]):
            sums[block, column] = sums[2 * block, column] + sums[2 * block + 1, column]
    sums[_BLOCKS // 2 :] = 0.0


@inlined
def count(counters: Counters, example: Example) -> bool:
    """Return whether `find_headings` is due."""
    if counters.rows >= _BLOCKS * counters.block_rows:
        for sums in counters.x, counters.y, counters.labels:
            _join_neighbours(sums)
        counters.block_rows *= 2
    block, share = min(counters.rows // counters.block_rows, _BLOCKS - 1), 1 / (counters.rows + 1)
    for feature, value in enumerate(example.x):
        counters.x[block, feature] += value
        step = value - counters.mean[feature]
        counters.mean[feature] += share * step
        counters.variance[feature] = (1.0 - share) * (counters.variance[feature] + share * step**2)
    for target, label in enumerate(example.y):
        if not math.isnan(label):
            counters.y[block, target] += label
            counters.labels[block, target] += 1.0
    counters.rows += 1
    return counters.rows % (_BLOCKS // 4 * counters.block_rows) == 0


@compiled
def hold_seasons(features: Scaler, example: Example, learning: bool, is_new: bool) -> None:
    """Take a date's season where its trend is taken, if the two could be mistaken for each other.

    Within a year they are nearly collinear, so a learner's weights on them may be huge and cancel.
    They would not, if one went on alone. And a stray date, which is learned as the newest one,
    would have great leverage in its own season. `is_new` says that `made` has just been filled.
    """
    cells, role = example.cells, example.role
    for trend, moment in enumerate(cells):
        if role[trend] != TREND or math.isnan(moment):
            continue
        low, high = features.low[trend], features.high[trend]
        is_paired = features.reach[trend] <= COUNTER_REACH  # format 2 learned them apart
        if learning and is_outlier(features, trend, moment):
            taken = low if features.heading[trend] < 0 else high
        elif is_new and is_paired and features.is_warm[trend] and high - low < YEAR:
            taken = within_reach(features, trend, moment)
        else:
            continue
        for cell in range(len(cells)):
            if role[cell] >= YEAR_SINE and cells[cell] == moment:
                example.made[cell] = calendar.feature(role[cell], taken, _NO_SPAN)


@compiled
def rise(counters: Counters, features: Scaler, example: Example, target: int) -> float:
    """What the trends add beyond the margins. None is followed for longer than it has been seen."""
    total = 0.0
    for feature, value in enumerate(example.made):
        if counters.slope[feature, target] and not math.isnan(value):
            span = features.high[feature] - features.low[feature]
            beyond = value - within_reach(features, feature, value)
            total += counters.slope[feature, target] * clip(beyond, -span, span)
    return total


@entry_point
def find_headings(counters: Counters, features: Scaler, role: Array) -> bool:
    """Set each feature's `heading`, and drop the slopes. Return whether any feature advances."""
    n_blocks = min(counters.rows // max(counters.block_rows, 1), _BLOCKS)
    if n_blocks < _BLOCKS // 2 or not counters.block_rows:
        return False
    counters.slope[:], any_advances = 0.0, False
    for feature in range(len(role)):
        sums, steps, total, variance = counters.x[:n_blocks, feature], 0.0, 0.0, 0.0
        for block, own in enumerate(sums):
            steps, total = steps + np.sign(own - sums[max(block - 1, 0)]), total + own
        for own in sums:
            variance += ((own - total / n_blocks) / counters.block_rows) ** 2 / n_blocks
        advances = role[feature] in (NUMBER, TREND) and abs(steps) == n_blocks - 1
        advances &= variance > _BETWEEN_BLOCKS * counters.variance[feature]
        features.heading[feature] = np.sign(steps) if advances else role[feature] == TREND
        counters.advances[feature] = advances
        any_advances |= advances
    return any_advances


def review(counters: Counters, features: Scaler, role: Array, has_trends: bool) -> None:
    """Find the headings, and each counter's slope as the labels alone show it."""
    if not (find_headings(counters, features, role) and has_trends):
        return
    n_blocks, advances = min(counters.rows // counters.block_rows, _BLOCKS), counters.advances > 0
    x, labels = counters.x[:n_blocks] / counters.block_rows, counters.labels[:n_blocks]
    y = counters.y[:n_blocks] / np.maximum(labels, 1.0)
    for dates in x.T[advances & (role == TREND)][:1]:
        y = _without_seasons(dates, y)
    for feature in np.flatnonzero(advances):
        counters.slope[feature] = _earned_slope(x[:, feature], y) * labels.all(axis=0)


def _without_seasons(dates: Array, y: Array) -> Array:
    """Unless there is under a year, or the blocks are too long to show one."""
    step = np.diff(dates).mean()
    if abs(step) * len(dates) < 0.99 * YEAR or abs(step) > YEAR / 3:
        return y
    angles = 2 * np.pi * (dates - dates[0]) / YEAR
    design = np.c_[np.sin(angles), np.cos(angles), np.ones(len(dates)), angles]
    return y - design[:, :2] @ np.linalg.lstsq(design, y, rcond=None)[0][:2]


def _earned_slope(x: Array, y: Array) -> Array:
    """That of the later half, as far as each step has been like the others."""
    places = np.linspace(0, len(x), _BLOCKS // 2 + 1).astype(int)
    x, y = (
        np.add.reduceat(each, places[:-1]) / np.diff(places)[:, None] for each in (x[:, None], y)
    )
    slopes = np.diff(y, axis=0) / np.diff(x, axis=0)
    later = (y[-1] - y[len(y) // 2 - 1]) / (x[-1] - x[len(y) // 2 - 1])
    statistic = np.sign(later) * slopes.mean(axis=0) * math.sqrt(len(slopes))
    return later * np.interp(statistic / (slopes.std(axis=0, ddof=1) + 1e-290), _CHANCE, (0, 1))


def share_out(
    counters: Counters, features: Scaler, role: Array, cells: Array, predict: Predict
) -> None:
    """Cut each slope to what the model puts down to that counter, and not to other features."""
    for feature in np.flatnonzero(counters.slope.any(axis=1) * len(cells)):
        low, high, rows = features.low[feature], features.high[feature], cells[:_PROBED_ROWS]
        moved = np.arange(len(role)) == feature
        if role[feature] == TREND and high - low < YEAR:  # the seasons are part of the trend
            moved |= (role >= YEAR_SINE) & np.all(np.nan_to_num(rows - rows[:, [feature]]) == 0, 0)
        end, middle = high if features.heading[feature] > 0 else low, (low + high) / 2
        ends = [predict(np.where(moved, value, rows)).mean(axis=0) for value in (end, middle)]
        slope = counters.slope[feature]
        share = (ends[0] - ends[1]) / (end - middle) / np.where(slope, slope, np.inf)
        slope *= np.clip(share, 0.0, _MOST_SHARE)


def start_from(counters: Counters, rows: Rows) -> None:
    """Sum up clean rows that are in their order. The first few may be left out."""
    size = max(rows.size // _BLOCKS, _FIRST_BLOCK_ROWS)
    n_blocks = min(rows.size // size, _BLOCKS)
    counters.block_rows, counters.rows = size, n_blocks * size
    x, y, _ = rows.take(slice(rows.size - counters.rows, None))
    for sums, values in (counters.x, x), (counters.y, np.nan_to_num(y)), (counters.labels, y == y):
        sums[:] = 0.0
        sums[:n_blocks] = np.ones(size) @ values.reshape(n_blocks, size, sums.shape[1])
    if len(x):
        counters.mean = counters.x.sum(axis=0) / len(x)
        centred = x - counters.mean
        counters.variance = np.einsum("ij,ij->j", centred, centred) / len(x)


def without_strays(cells: Array, role: Array) -> Array:
    """In each date or counter, a lone value far beyond where two successive ones go is replaced by
    its neighbour."""
    mended = cells
    for column, values in enumerate(cells.T):
        is_date = role[column] == TREND or role[column] >= YEAR_SINE
        first = np.sign(np.diff(values[:_MOST_GLANCED]))
        if not (is_date or abs(np.nansum(first)) > _BETWEEN_BLOCKS * np.count_nonzero(first)):
            continue
        places = np.flatnonzero(~np.isnan(values))
        known, steps = values[places], np.abs(np.diff(values[places]))
        if np.count_nonzero(steps) < _BLOCKS:
            continue
        low, high = np.maximum(known[1:], known[:-1]).min(), np.minimum(known[1:], known[:-1]).max()
        margin = (high - low) / _BLOCKS + 3 * np.median(steps[steps > 0])
        is_far = (known < low - margin) | (known > high + margin)
        is_far[[0, -1]] &= is_date  # the ends of sorted numbers are only their tails
        if len(strays := np.flatnonzero(is_far)):
            mended = cells.copy() if mended is cells else mended
            mended[places[strays], column] = known[np.abs(strays - 1)]
    return mended
