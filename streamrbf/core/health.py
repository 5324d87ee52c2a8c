"""Sums over the last few hundred labels, from which a model reports its health."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.state import Array, State, array, whole

# The oldest block is dropped whole, so that a wild error leaves no trace once it is out of date.
N_BLOCKS, BLOCK_ROWS = 5, 100

ROWS, OUTLIERS, DELAY, JUDGED, COVERED, ERROR, ERROR_OF_MEAN, ERROR_OF_LAST, N_SUMS = range(9)


class Health(State):
    block: int = whole(at_most=N_BLOCKS - 1)
    sums: Array = array(N_BLOCKS, N_SUMS)
    present: Array = array(N_BLOCKS, "features")  # rows that had a value
    unmatched: Array = array(N_BLOCKS)  # labels that found no question, though some waited
    last_label: Array = array("targets")

    def report(self) -> dict[str, float]:
        sums = self.sums.sum(axis=0).tolist()
        rows, judged = max(sums[ROWS], 1.0), max(sums[JUDGED], 1.0)
        return {
            "labels": int(sums[ROWS]),
            "error": sums[ERROR] / judged,
            "naive_error": min(sums[ERROR_OF_MEAN], sums[ERROR_OF_LAST]) / judged,
            "coverage": sums[COVERED] / judged,
            "label_delay": sums[DELAY] / rows,
            "outliers": sums[OUTLIERS] / rows,
            "unmatched": int(self.unmatched.sum()),
        }

    def presence(self) -> Array:
        """For each column, the share of rows in which it had a value."""
        rows = self.sums[:, ROWS].sum()
        return self.present.sum(axis=0) / rows if rows else np.ones(self.present.shape[1])


@inlined
def _open_block(health: Health) -> int:
    """The block of the row in hand. Its errors are counted before the row itself is."""
    if health.sums[health.block, ROWS] >= BLOCK_ROWS:
        health.block = (health.block + 1) % N_BLOCKS
        health.sums[health.block] = health.present[health.block] = 0.0
        health.unmatched[health.block] = 0.0
    return health.block


@inlined
def count_row(
    health: Health, features: Array, has_outlier: bool, delay: float, is_unmatched: int
) -> None:
    block = _open_block(health)
    sums, present = health.sums[block], health.present[block]
    sums[ROWS] += 1.0
    sums[OUTLIERS] += has_outlier
    sums[DELAY] += delay
    health.unmatched[block] += is_unmatched
    for column in range(len(present)):
        present[column] += not math.isnan(features[column])


@inlined
def count_errors(
    health: Health, error: float, of_mean: float, of_last: float, is_covered: bool
) -> None:
    """Count the model's error on one label, and those of the two naive predictions."""
    sums = health.sums[_open_block(health)]
    sums[JUDGED] += 1.0
    sums[COVERED] += is_covered
    sums[ERROR] += abs(error)
    sums[ERROR_OF_MEAN] += abs(of_mean)
    sums[ERROR_OF_LAST] += abs(of_last)
