"""Labels that lie far outside their range: they are set aside, unless the features predict them.

They are predicted if a rule of up to three conditions on the features picks them out from ordinary
rows. Each condition must pass Fisher's exact test, with Bonferroni's correction.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from streamrbf.core.calendar import CATEGORY, NUMBER
from streamrbf.core.dataset import Rows
from streamrbf.core.scaler import LARGEST, SHIFT_ROWS, Range, Scaler
from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.state import Array, Indices, State, array, real, whole
from streamrbf.numerics.vector import copy

Mask = NDArray[np.bool_]
Counts = Indices | int

_KEPT = 32  # rows
_MOST_CONDITIONS = 3
_CHANCE = 1e-4
_ODDS = 2.0  # far labels to each ordinary one, among the rows that meet a rule
_MOST_COMPARED = 8192  # rows of each kind, in a fit


class SetAside(State):
    count: int = whole()  # labels, in all
    value: float = real()  # the last of them
    is_said: int = whole(at_most=1)

    # A ring of the last rows that had one.
    written: int = whole()
    x: Array = array(_KEPT, "features", fill=math.nan)
    y: Array = array(_KEPT, "targets", fill=math.nan)  # NaN for the labels that were learned
    w: Array = array(_KEPT)  # 0 if there were any such
    learned: Array = array(_KEPT, fill=-1.0)  # rows before it. Those of one run have the same
    before: Array = array(_KEPT, "features", fill=math.nan)  # the last ordinary row before it
    last_ordinary: Array = array("features", fill=math.nan)

    def add(self, count: int, value: float) -> None:
        if count:
            self.count, self.value = self.count + count, value


@inlined
def keep(aside: SetAside, row: Array, taken: Array, n_learned: int) -> bool:
    """Note a row, of whose labels those in `taken` are to be learned. Return whether to review."""
    n_cells, place, count = len(aside.last_ordinary), aside.written % _KEPT, 0
    for target, label in enumerate(taken):
        count += math.isnan(label) and not math.isnan(row[n_cells + target])
    if not count:
        copy(aside.last_ordinary, row[:n_cells])
        return False
    aside.w[place], aside.learned[place] = row[len(row) - 1], n_learned
    copy(aside.x[place], row[:n_cells])
    copy(aside.before[place], aside.last_ordinary)
    for target, label in enumerate(taken):
        aside.y[place, target] = far = row[n_cells + target] if math.isnan(label) else math.nan
        aside.value = aside.value if math.isnan(far) else far
        aside.w[place] *= math.isnan(label)
    aside.count, aside.written = aside.count + count, aside.written + 1
    return aside.written <= _KEPT or aside.written % (_KEPT // 2) == 0


class _Evidence(NamedTuple):
    far: Array  # rows of cells, as are the next two
    before: Array  # for each of those, the last ordinary row before it
    ordinary: Array
    run: NDArray[Any]  # far rows that came together have the same number
    weight: float  # how many rows each ordinary one stands for, where a far one stands for 1
    has_labels: Mask  # for each column: whether its values are only ever equal or not
    may_run: Mask  # and whether a long run counts for more than one row


def _log_choose(n: Counts, k: Counts) -> Array:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _log_chance(hits: Counts, n_far: int, misses: Counts, n_ordinary: int) -> Array:
    """That a condition holds for so many far and ordinary rows by luck; 0 if it favours those."""
    ways = _log_choose(n_far, hits) + _log_choose(n_ordinary, misses)
    chance = ways - _log_choose(n_far + n_ordinary, hits + misses)
    return np.where(hits * n_ordinary > misses * n_far, chance, 0.0)


def _best_condition(far: Array, ordinary: Array, has_labels: Mask) -> tuple[int, float, float, int]:
    """Its column and its ends, and the number of those that were tried."""
    best, n_tried = (0.0, 0, math.nan, math.nan), 1
    for column, is_label in enumerate(has_labels):
        own, others = np.sort(far[:, column]), np.sort(ordinary[:, column])
        low = high = np.unique(own[~np.isnan(own)])
        if not is_label:
            endless = np.full(len(low), np.inf)
            low, high = np.r_[low, -endless], np.r_[endless, high]
        if len(low):
            hits, misses = (
                np.searchsorted(v, high, "right") - np.searchsorted(v, low) for v in (own, others)
            )
            chances = _log_chance(hits, len(own), misses, len(others))
            place, n_tried = chances.argmin(), n_tried + len(low)
            best = min(best, (chances[place], column, low[place], high[place]))
    return *best[1:], n_tried


def _predicted(evidence: _Evidence) -> Mask:
    """The far rows that a rule picks out, if any does."""
    far, before, ordinary, run, weight, has_labels, may_run = evidence
    inside = [np.ones(len(rows), bool) for rows in (far, before, ordinary)]
    for _ in range(_MOST_CONDITIONS):
        column, low, high, n_tried = _best_condition(
            far[inside[0]], ordinary[inside[2]], has_labels
        )
        met = [
            known & (low <= rows[:, column]) & (rows[:, column] <= high)
            for known, rows in zip(inside, (far, before, ordinary), strict=True)
        ]
        # A broken sensor's run shares its time and its weather with itself, which proves nothing.
        is_long = may_run[column] and met[0].sum() >= SHIFT_ROWS and not met[2].any()
        units = np.arange(len(run)) if is_long else run
        n_far, hits, lookalikes = (len(np.unique(units[m])) for m in (inside[0], met[0], met[1]))
        chance = _log_chance(hits, n_far, met[2].sum(), inside[2].sum())
        if chance > math.log(_CHANCE / n_tried):
            break
        if met[0].sum() > _ODDS * weight * met[2].sum() and hits > _ODDS * lookalikes:
            return met[0]
        inside = met
    return np.zeros(len(far), bool)


def _comparable(cells: Array, features: Scaler, role: Array) -> Array:
    """A feature that is an outlier itself predicts nothing, and nor does the passing of time."""
    numbers = np.where(features.indicator > 0, np.nan_to_num(cells), features.inliers(cells))
    return np.where(role == CATEGORY, cells, np.where(role == NUMBER, numbers, np.nan))


def _middle(labels: Array) -> Range:
    return tuple(np.quantile(labels, [0.25, 0.75], method="nearest").tolist())


def review(
    aside: SetAside, sample: Array, n_rows: int, role: Array, features: Scaler, targets: Scaler
) -> Rows:
    """Believe what the features predict. Return the rows that can be learned after all."""
    if not aside.written:
        return Rows(aside.x, aside.y, aside.w).take(slice(0))
    order = np.arange(max(aside.written - _KEPT, 0), aside.written) % _KEPT
    far, before, ordinary = (
        _comparable(x, features, role) for x in (aside.x, aside.before, sample)
    )
    is_category = role == CATEGORY
    may_run = is_category | (features.indicator > 0)  # a number's run may be that of time
    for target, labels in enumerate(aside.y.T):
        own = order[np.abs(labels[order]) <= LARGEST]
        if len(own) > 1 and len(sample):
            run = aside.learned[own]
            weight = (n_rows - run[0]) / len(sample)
            evidence = _Evidence(far[own], before[own], ordinary, run, weight, is_category, may_run)
            if (found := _predicted(evidence)).any():
                targets.believe(target, *_middle(labels[own][found]))
    y = targets.inliers(aside.y) if not np.isnan(targets.explained).all() else aside.y * np.nan
    freed = order[~np.isnan(y[order]).all(axis=1)]
    rows = Rows(aside.x, y, aside.w).take(freed[aside.w[freed] > 0])
    aside.y[freed] = np.nan
    aside.count -= int(np.count_nonzero(~np.isnan(rows.y)))
    return rows


def review_all(rows: Rows, role: Array, features: Scaler, targets: Scaler) -> None:
    """Before a fit: believe what the features predict. The scalers describe the rows."""
    random, kinds = np.random.default_rng(0), (role == CATEGORY, role <= CATEGORY)

    def cells(places: Indices) -> Array:
        return _comparable(rows.x[places], features, role)

    inliers = targets.inliers(rows.y)
    for target, labels in enumerate(rows.y.T):
        for _ in range(_MOST_CONDITIONS):  # each rule may explain another far value
            is_ordinary = ~np.isnan(inliers[:, target])
            all_far = np.flatnonzero(~is_ordinary & (np.abs(labels) <= LARGEST))
            all_ordinary = np.flatnonzero(is_ordinary)
            if not (len(all_far) and len(all_ordinary)):
                break
            far, ordinary = (
                random.permutation(p)[:_MOST_COMPARED] for p in (all_far, all_ordinary)
            )
            run = np.searchsorted(all_ordinary, far)
            weight = len(all_ordinary) / len(ordinary) * len(far) / len(all_far)
            before = cells(all_ordinary[run - 1])
            found = _predicted(_Evidence(cells(far), before, cells(ordinary), run, weight, *kinds))
            if not found.any():
                break
            targets.believe(target, *_middle(labels[far][found]))
            inliers = targets.inliers(rows.y)
