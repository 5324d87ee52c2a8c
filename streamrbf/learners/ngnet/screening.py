"""Finds the features on which the residual still depends, by analysis of variance. O(features).

Each feature is cut into bins. One that acts alone moves the residual's mean from bin to bin; one
that acts only together with another moves its size.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from streamrbf.core.learner import NO_VARIANCE, Example, inverse_deviation
from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.lanes import WIDTH, load, store
from streamrbf.numerics.state import Array, State, array, real, scratch
from streamrbf.numerics.vector import add_scaled, clip

_BINS, _BINS_IN_A_DEVIATION = 8, 2.0
# What a row adds to its bins: 1, the residuals' size, and the residuals, folded into the rest.
_COUNT, _SIZE, _RESIDUALS = 0, 1, 2
_LARGEST_RESIDUAL = 3.0  # deviations, so that no few rows make a feature significant
_FIRST_TEST, _TEST_GROWTH, _LONGEST_TEST = 64.0, 1.4, 16384.0  # in rows
_FALSE_ALARMS = 1e-3  # for each test of all the features
_LEAST_SHARE = 0.005  # of the residual's variance: less does not pay for an input
# Rows outside the fullest bin, as a share and in all: a unit sees too few of a rarer label.
_LEAST_VARIED, _FEWEST_VARIED = 1 / 32, 24
_NO_RESIDUAL = 1e-4  # as a variance, of residuals that are near 1 when the model is calibrated


class Screening(State):
    sums: Array = array("features", _BINS * WIDTH)
    products: Array = array(WIDTH, WIDTH)  # over all the rows
    next_test: float = real(_FIRST_TEST)
    row: Array = scratch(WIDTH)

    @property
    def n_rows(self) -> float:
        return float(self.products[_COUNT, _COUNT])

    @property
    def is_due(self) -> bool:
        return self.n_rows >= self.next_test

    def wait(self) -> None:
        """Gather more rows; but a long test starts again, or it would miss what is new."""
        self.next_test = _TEST_GROWTH * self.n_rows
        if self.next_test > _LONGEST_TEST:
            self.clear()

    def clear(self) -> None:
        self.sums[:], self.products[:], self.next_test = 0.0, 0.0, _FIRST_TEST

    def varies(self) -> Array:
        others = self.n_rows - self.sums[:, _COUNT::WIDTH].max(axis=1)
        return others >= max(_LEAST_VARIED * self.n_rows, _FEWEST_VARIED)

    def shares(self) -> Array:
        """For each feature, the share of the variance that its bins explain; 0 if by chance."""
        sums, means = self.sums.reshape(-1, _BINS, WIDTH), self.products[_COUNT] / self.n_rows
        counts, covariance = sums[:, :, :1], self.products / self.n_rows - np.outer(means, means)
        gaps = (sums - counts * means) / np.sqrt(np.maximum(counts, 1.0))
        bins, shares = np.count_nonzero(counts, axis=(1, 2)), np.zeros(len(sums))
        for group in slice(_SIZE, _RESIDUALS), slice(_RESIDUALS, None):
            # Whitened, so that targets which err together count once.
            variances, directions = np.linalg.eigh(covariance[group, group])
            is_used = variances > _NO_RESIDUAL
            whitened = gaps[:, :, group] @ (directions[:, is_used] / np.sqrt(variances[is_used]))
            rank = max(is_used.sum(), 1)
            statistic, freedom = np.sum(whitened**2, axis=(1, 2)), np.maximum(bins - 1, 1) * rank
            is_significant = special.chdtrc(freedom, statistic) < _FALSE_ALARMS / len(sums)
            shares += is_significant * (statistic - freedom) / (self.n_rows * rank)
        return shares * (shares >= _LEAST_SHARE)


@compiled
def update(screening: Screening, example: Example, estimate: Array, variance: Array) -> bool:
    """Add the row to one bin of each feature. Return whether a test is due."""
    row, known = screening.row, example.features
    row[:] = 0.0
    row[_COUNT] = 1.0
    for target in range(len(estimate)):
        error = (example.y[target] - estimate[target]) / math.sqrt(variance[target] + NO_VARIANCE)
        if not math.isnan(error):
            error = clip(error, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
            row[_RESIDUALS + target % (WIDTH - _RESIDUALS)] += error
            row[_SIZE] += abs(error)
    values = load(row, 0)
    for entry in range(WIDTH):
        add_scaled(screening.products[entry], row[entry], row, WIDTH)
    for j in range(len(example.x)):
        place = _BINS_IN_A_DEVIATION * (example.x[j] - known.mean[j]) * inverse_deviation(known, j)
        place = place * known.live[j] + 0.5 * _BINS
        at = WIDTH * int(min(place, _BINS - 1.0)) if place > 0.0 else 0
        store(screening.sums[j], at, load(screening.sums[j], at) + values)
    return screening.products[_COUNT, _COUNT] >= screening.next_test
