"""Fits the trees to rows that are all at hand, by the stream's own rounds of boosting."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from streamrbf.learners.dataset import Rows
from streamrbf.learners.tables.boosting import replace_oldest
from streamrbf.learners.tables.online import descend, enrol
from streamrbf.learners.tables.state import TREES, Trees
from streamrbf.numerics.jit import batch_entry_point
from streamrbf.numerics.state import Array

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 2000
# With every row at hand, many cautious trees beat the stream's bold ones. Their chance splits
# average out, so each split is judged against only a share of the noise.
_RATE, _NOISE_SHARE = 0.35, 0.4
_LEAST_SAMPLE, _SAMPLE_SHARE = 1024, 1 / 32  # rows on which a split is chosen


@batch_entry_point
def _boost(trees: Trees, sample_size: int, rate: float) -> None:
    replace_oldest(trees, sample_size, rate)


@batch_entry_point
def _enrol_rows(trees: Trees, slots: NDArray[np.intp], x: Array) -> None:
    for index, slot in enumerate(slots):
        descend(trees, x[index])
        enrol(trees, slot)


def enrol_window(trees: Trees) -> None:
    """Work out every row's leaves and residual afresh."""
    slots = np.arange(trees.window.count)
    _enrol_rows(trees, slots, np.ascontiguousarray(trees.window.x.T[slots]))


def _mean(values: Array, weights: Array) -> Array:
    """Of each column, without its missing values; 0 if it has no others."""
    seen = ~np.isnan(values)
    totals = weights @ seen
    return weights @ np.where(seen, values, 0.0) / np.where(totals, totals, 1.0)


def _sample_size(trees: Trees) -> int:
    return max(_LEAST_SAMPLE, int(_SAMPLE_SHARE * trees.window.count))


def _replace_all(trees: Trees) -> None:
    noise = trees.noise.copy()
    trees.noise = _NOISE_SHARE * noise
    for _ in range(TREES):
        _boost(trees, _sample_size(trees), _RATE)
    trees.noise = noise


def fit(trees: Trees, rows: Rows, random: np.random.Generator) -> Array:
    """Fit blank trees with room for the rows. Return the errors on rows that were held out.

    The first pass over the trees leaves those rows out, and measures the noise on them as it goes.
    The second replaces every tree, with all the rows.
    """
    trees.window.fill(rows)
    trees.labels, trees.offset = np.sum(~np.isnan(rows.y), axis=0), _mean(rows.y, rows.w)
    trees.residual[: rows.size] = rows.y - trees.offset
    n_held = min(int(_HELD_OUT_SHARE * rows.size) + 1, _MOST_HELD_OUT)
    held = np.sort(random.choice(rows.size, n_held, replace=False))
    held_x, errors = rows.x[held], trees.residual[held]
    trees.window.weight[held] = 0.0
    for _ in range(TREES):
        trees.noise = _NOISE_SHARE * _mean(errors**2, rows.w[held])
        _boost(trees, _sample_size(trees), _RATE)
        _enrol_rows(trees, held, held_x)
        errors = trees.residual[held]
    trees.window.weight[held], trees.noise = rows.w[held], _mean(errors**2, rows.w[held])
    _replace_all(trees)
    return errors


def refit(trees: Trees, rows: Rows) -> None:
    """One more pass over fitted trees, which have room for these rows."""
    trees.window.fill(rows)
    trees.labels = np.sum(~np.isnan(rows.y), axis=0)
    enrol_window(trees)
    _replace_all(trees)
