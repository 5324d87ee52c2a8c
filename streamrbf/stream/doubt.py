"""What an interval must add for a feature that is missing, or lies beyond all that was learned."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.core.scaler import Scaler, within_reach
from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.state import Array, State, array, whole
from streamrbf.stream.counters import Predict

_FIRST_DUE, _LONGEST_WAIT = 64, 16_384  # rows
_MOST_PROBES, _FEWEST_ROWS, _MOST_ROWS = 512, 4, 128
_FURTHEST = 10.0  # deviations
_LEAST_UNEARNED = 0.05  # of a trend


class Doubt(State):
    start: int = whole()  # rows learned, when the learners last started over
    due: int = whole(_FIRST_DUE)  # rows learned, at the next measurement
    # The deviation of the predictions when the feature alone varies.
    sensitivity: Array = array("features", "targets")


def measure(doubt: Doubt, cells: Array, n_rows: int, predict: Predict) -> None:
    """Give each feature in turn the values of other rows. `cells` is a sample.

    The probes are never more than the rows learned, so they cost a young model little.
    """
    age, n_features = n_rows - doubt.start, cells.shape[1]
    doubt.due = n_rows + min(max(3 * age, _FIRST_DUE), _LONGEST_WAIT)
    if not cells.size or age < _FEWEST_ROWS * n_features:
        return
    size = min(max(min(age // 4, _MOST_PROBES) // n_features, _FEWEST_ROWS), _MOST_ROWS, len(cells))
    random, features = np.random.default_rng(n_rows), np.arange(n_features)
    # Evenly spread quantiles need fewer rows than random values would. NaN are sorted last.
    places = (np.arange(size)[:, None] + 0.5) / size * np.sum(~np.isnan(cells), axis=0)
    values = random.permuted(np.sort(cells, axis=0)[places.astype(int), features], axis=0)
    probes = np.tile(cells[random.permutation(len(cells))[:size]], (n_features + 1, 1, 1))
    probes[features, :, features] = values.T
    answers = predict(probes.reshape(-1, n_features)).reshape(n_features + 1, size, -1)
    doubt.sensitivity = np.sqrt(0.5 * np.mean((answers[:-1] - answers[-1]) ** 2, axis=1))


@compiled
def deviation(
    doubt: Doubt, features: Scaler, slopes: Array, example: Example, target: int
) -> float:
    """Beyond its range a feature may go on to matter as it did within, apart from its trend."""
    variance = 0.0
    for feature, value in enumerate(example.made):
        low, high, sensitivity = (
            features.low[feature],
            features.high[feature],
            doubt.sensitivity[feature, target],
        )
        if math.isnan(example.cells[feature]):
            variance += 0.0 if features.indicator[feature] else sensitivity**2
        elif not (low <= value <= high or features.is_bounded[feature]) and sensitivity:
            near = (
                within_reach(features, feature, value)
                if features.heading[feature]
                else min(max(value, low), high)
            )
            distance = min(abs(value - near) * inverse_deviation(features, feature), _FURTHEST)
            followed = abs(slopes[feature, target]) * math.sqrt(features.variance[feature])
            variance += (distance * max(sensitivity - followed, _LEAST_UNEARNED * followed)) ** 2
    return math.sqrt(variance)
