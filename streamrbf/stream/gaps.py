"""Whether it says something that a number is missing.

A missing number is taken for its column's mean, until the labels of such rows prove to differ. From
then on it is given a value of its own, below the range, where every learner can tell it apart.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example, inverse_roots
from streamrbf.core.scaler import Scaler
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array

_FEWEST_ROWS, _MOST_ROWS = 6, 20_000
_SIGNIFICANT = 5.0  # the t statistic of the errors
# On a stream the learners must find the new place, which only a large effect repays.
_LEAST_EFFECT = 0.7  # deviations of the errors
_MEMORY = 50.0  # rows
_DISTANCE = 2.0  # deviations


class Gaps(State):
    """Errors on the rows at which each feature went missing. A run is one outage, and one row."""

    was_missing: Array = array("features")
    rows: Array = array("features")
    mean: Array = array("features", "targets")
    variance: Array = array("features", "targets")


@inlined
def _is_open(features: Scaler, feature: int) -> bool:
    is_plain = not (features.indicator[feature] or features.heading[feature])
    return is_plain and features.is_warm[feature] > 0 and math.isnan(features.gap[feature])


@inlined
def _set_apart(features: Scaler, feature: int) -> None:
    deviation = math.sqrt(features.variance[feature])
    if deviation > 0.0:
        features.gap[feature] = features.low[feature] - _DISTANCE * deviation


@compiled
def learn(gaps: Gaps, features: Scaler, example: Example) -> None:
    for feature, value in enumerate(example.made):
        is_start = math.isnan(value) and not gaps.was_missing[feature]
        gaps.was_missing[feature] = math.isnan(value)
        if not (is_start and _is_open(features, feature)):
            continue
        rows = gaps.rows[feature] = min(gaps.rows[feature] + 1.0, _MEMORY)
        means, variances = gaps.mean[feature], gaps.variance[feature]
        for target, label in enumerate(example.y):
            if not math.isnan(label):
                step = label - example.base[target] - means[target]
                means[target] += step / rows
                variances[target] = (1.0 - 1.0 / rows) * (variances[target] + step * step / rows)
                bar = max(_SIGNIFICANT**2 / max(rows - _FEWEST_ROWS, 1e-9), _LEAST_EFFECT**2)
                if rows > _FEWEST_ROWS and means[target] ** 2 > bar * variances[target]:
                    _set_apart(features, feature)


def review_all(features: Scaler, rows: Rows, is_missing: Array) -> None:
    """Before a fit, on clean rows: regress the labels on the features and on which are missing."""
    counts = is_missing.sum(axis=0)
    tried = [c for c in np.flatnonzero(counts > _FEWEST_ROWS) if _is_open.py_func(features, c)]  # type: ignore[attr-defined]
    if not tried:
        return
    chosen = slice(None, None, -(-rows.size // _MOST_ROWS))
    design, y, flags = (
        np.c_[is_missing[chosen, tried], rows.x[chosen]],
        rows.y[chosen],
        is_missing[chosen, tried],
    )
    design = (design - design.mean(axis=0)) * inverse_roots(design.var(axis=0))
    y = np.nan_to_num(y - np.nansum(y, axis=0) / np.maximum(np.sum(~np.isnan(y), axis=0), 1))
    solver = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T)
    effects = solver @ y
    # White's variances: the rows that lack a feature have the larger errors.
    variances = solver[: len(tried)] ** 2 @ (y - design @ effects) ** 2
    run_lengths = flags.sum(axis=0) / np.maximum(np.sum(flags[1:] > flags[:-1], axis=0), 1)
    bars = _SIGNIFICANT**2 * variances * np.maximum(run_lengths, 1.0)[:, None]
    for feature in np.compress(np.any(effects[: len(tried)] ** 2 > bars, axis=1), tried):
        _set_apart.py_func(features, feature)  # type: ignore[attr-defined]
