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
_SAMPLE_SHARE, _SAMPLE_LIMITS = 1 / 32, (512, 4096)  # of the rows, on which a split is chosen


@batch_entry_point
def _boost(trees: Forest, sample_size: int, rate: float) -> None:
    replace_oldest(trees, sample_size, rate)


@batch_entry_point
def enrol_window(trees: Forest) -> None:
    """Work out every row's leaves and residual afresh."""
    for slot in range(trees.window.count):
        descend(trees, trees.window.x[:, slot])
        enrol(trees, slot)


@batch_entry_point
def _follow_newest(trees: Forest, slots: NDArray[np.intp], x: Array) -> None:
    """Move rows without weight, which growing leaves behind, to their leaves in the newest tree."""
    tree, n_leaves = (trees.oldest + TREES - 1) % TREES, trees.threshold.shape[1]
    for index, slot in enumerate(slots):
        node = 1
        while node < n_leaves:
            node = 2 * node + (x[index, trees.feature[tree, node]] > trees.threshold[tree, node])
        old, new = trees.fitted[tree, trees.leaf[tree, slot]], trees.fitted[tree, node - n_leaves]
        for target in range(len(old)):
            trees.residual[slot, target] += old[target] - new[target]
        trees.leaf[tree, slot] = node - n_leaves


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
    sample_size = int(np.clip(_SAMPLE_SHARE * trees.window.count, *_SAMPLE_LIMITS))
    for _ in range(count):
        _boost(trees, sample_size, rate)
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
        _follow_newest(trees, held, held_x)
        errors = trees.residual[held]
        trees.noise = _mean(errors**2, rows.w[held])
    trees.window.weight[held] = rows.w[held]
    _replace(trees, TREES, variance)
    return errors


def take_rows(trees: Forest, rows: Rows) -> None:
    """Give fitted trees other rows, for which they have room."""
    trees.window.fill(rows)
    trees.labels = np.sum(~np.isnan(rows.y), axis=0)
    enrol_window(trees)


def replace_all(trees: Forest, rows: Rows) -> None:
    """A further pass over the trees, which hold these rows."""
    _replace(trees, TREES, _variance(rows))
