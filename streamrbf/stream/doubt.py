"""What an interval must add for a feature that is missing, or lies beyond all that was learned."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.core.scaler import Scaler, within_reach
from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.state import Array, State, array, whole
from streamrbf.stream.counters import Predict

_FIRST_DUE, _LONGEST_WAIT = 32, 16_384  # rows
_MOST_PROBES, _FEWEST_ROWS, _MOST_ROWS = 1024, 4, 32
_FURTHEST = 10.0  # deviations
_LEAST_UNEARNED = 0.05  # of a trend


class Doubt(State):
    due: int = whole(_FIRST_DUE)  # rows learned, at the next measurement
    # The deviation of the predictions when the feature alone varies.
    sensitivity: Array = array("features", "targets")


def measure(doubt: Doubt, cells: Array, n_rows: int, predict: Predict) -> None:
    """Give each feature in turn the values of other rows. `cells` is a sample."""
    doubt.due, n_features = n_rows + min(max(n_rows, _FIRST_DUE), _LONGEST_WAIT), cells.shape[1]
    if not cells.size:
        return
    size = min(max(_MOST_PROBES // n_features, _FEWEST_ROWS), _MOST_ROWS, len(cells))
    random = np.random.default_rng(n_rows)
    rows = cells[random.permutation(len(cells))[:size]]
    usual = predict(rows)
    for feature, values in enumerate(cells.T):
        if len(present := np.sort(values[~np.isnan(values)])):
            # Evenly spread, and each row with a value of its own too: this needs few rows.
            spread = present[((np.arange(size) + 0.5) * len(present) / size).astype(int)]
            varied = rows.copy()
            varied[:, feature] = random.permutation(spread)
            changes = predict(varied) - usual
            doubt.sensitivity[feature] = np.sqrt(0.5 * np.mean(changes**2, axis=0))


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
