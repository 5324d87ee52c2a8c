"""Fits the trees to rows that are all at hand, by the stream's own rounds of boosting."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import inverse_roots
from streamrbf.learners.trees.boosting import replace_oldest
from streamrbf.learners.trees.online import descend, enrol
from streamrbf.learners.trees.state import TREES, Forest
from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.state import Array

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 2000
# The more of the labels' variance is noise, the shorter the steps and the more doubt of each split.
# Less of both than on a stream: the trees share all rows, so their chance splits average out.
_NOISE_SHARES, _RATES, _DOUBTS = (0.0, 0.6), (0.55, 0.25), (0.25, 1.0)
_LEAST_SAMPLE, _SAMPLE_SHARE = 512, 1 / 32  # rows on which a split is chosen


@batch_entry_point
def _boost(trees: Forest, sample_size: int, rate: float) -> None:
    replace_oldest(trees, sample_size, rate)


@batch_entry_point
def _enrol_rows(trees: Forest, slots: NDArray[np.intp], x: Array) -> None:
    for index, slot in enumerate(slots):
        descend(trees, x[index])
        enrol(trees, slot)


def enrol_window(trees: Forest) -> None:
    """Work out every row's leaves and residual afresh."""
    slots = np.arange(trees.window.count)
    _enrol_rows(trees, slots, np.ascontiguousarray(trees.window.x.T[slots]))


def _mean(values: Array, weights: Array) -> Array:
    """Of each column, without its missing values; 0 if it has no others."""
    seen = ~np.isnan(values)
    totals = weights @ seen
    return weights @ np.where(seen, values, 0.0) / np.where(totals, totals, 1.0)


def _variance(rows: Rows) -> Array:
    return _mean((rows.y - _mean(rows.y, rows.w)) ** 2, rows.w)


def _replace(trees: Forest, count: int, variance: Array) -> None:
    """Replace so many trees, given the labels' variance."""
    noise = trees.noise.copy()
    share = np.sum(noise * inverse_roots(variance) ** 2) / max(int(np.count_nonzero(variance)), 1)
    rate, doubt = (float(np.interp(share, _NOISE_SHARES, ends)) for ends in (_RATES, _DOUBTS))
    trees.noise = doubt * noise
    for _ in range(count):
        _boost(trees, max(_LEAST_SAMPLE, int(_SAMPLE_SHARE * trees.window.count)), rate)
    trees.noise = noise


def fit(trees: Forest, rows: Rows, random: np.random.Generator) -> Array:
    """Fit blank trees with room for the rows. Return the errors on rows that were held out.

    The first pass over the trees leaves those rows out, and measures the noise on them as it goes.
    The second replaces every tree, with all the rows.
    """
    trees.window.fill(rows)
    trees.labels, trees.offset = np.sum(~np.isnan(rows.y), axis=0), _mean(rows.y, rows.w)
    trees.residual[: rows.size] = rows.y - trees.offset
    n_held = min(int(_HELD_OUT_SHARE * rows.size) + 1, _MOST_HELD_OUT)
    held = np.sort(random.choice(rows.size, n_held, replace=False))
    held_x, variance = rows.x[held], _variance(rows)
    trees.window.weight[held], trees.noise = 0.0, variance
    for _ in range(TREES):
        _replace(trees, 1, variance)
        _enrol_rows(trees, held, held_x)
        errors = trees.residual[held]
        trees.noise = _mean(errors**2, rows.w[held])
    trees.window.weight[held] = rows.w[held]
    _replace(trees, TREES, variance)
    return errors


def refit(trees: Forest, rows: Rows) -> None:
    """One more pass over fitted trees, which have room for these rows."""
    trees.window.fill(rows)
    trees.labels = np.sum(~np.isnan(rows.y), axis=0)
    enrol_window(trees)
    _replace(trees, TREES, _variance(rows))
