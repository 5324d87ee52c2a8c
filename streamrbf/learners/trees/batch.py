"""Fits the trees to rows that are all at hand, by the stream's own rounds of boosting."""

from __future__ import annotations

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import inverse_roots
from streamrbf.core.window import Window
from streamrbf.learners.trees.boosting import replace_oldest
from streamrbf.learners.trees.online import descend, enrol
from streamrbf.learners.trees.state import TREES, Forest
from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.state import Array, Indices

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 2000
# The more of the labels' variance is noise, the shorter the steps and the more doubt of each split.
# Less of both than on a stream: the trees share all rows, so their chance splits average out.
_NOISE_SHARES, _RATES, _DOUBTS = (0.0, 0.6), (0.55, 0.25), (0.25, 1.0)
_SAMPLE_SHARE, _SAMPLE_LIMITS = 1 / 32, (512, 4096)  # of the rows, on which a split is chosen
_FIRST_EFFORT = 0.5  # of that, in the first pass, whose trees are all replaced


@batch_entry_point
def _boost(trees: Forest, window: Window, sample_size: int, rate: float) -> None:
    replace_oldest(trees, window, sample_size, rate)


@batch_entry_point
def enrol_window(trees: Forest, window: Window) -> None:
    """Work out every row's leaves and residual afresh."""
    for slot in range(window.count):
        descend(trees, window.x[:, slot])
        enrol(trees, window, slot)


@batch_entry_point
def _follow_newest(trees: Forest, slots: Indices, x: Array) -> None:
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


def _replace(
    trees: Forest, window: Window, count: int, variance: Array, effort: float = 1.0
) -> None:
    """Replace so many trees, given the labels' variance."""
    noise = trees.noise.copy()
    share = np.sum(noise * inverse_roots(variance) ** 2) / max(int(np.count_nonzero(variance)), 1)
    rate, doubt = (float(np.interp(share, _NOISE_SHARES, ends)) for ends in (_RATES, _DOUBTS))
    trees.noise = doubt * noise
    sample_size = int(effort * np.clip(_SAMPLE_SHARE * window.count, *_SAMPLE_LIMITS))
    for _ in range(count):
        _boost(trees, window, sample_size, rate)
    trees.noise = noise


def fit(trees: Forest, window: Window, rows: Rows, random: np.random.Generator) -> Array:
    """Fit blank trees to the rows, which the window holds. Return the errors on some held out.

    The first pass over the trees leaves those rows out, and measures the noise on them as it goes.
    The second replaces every tree, with all the rows.
    """
    trees.labels, trees.offset = np.sum(~np.isnan(rows.y), axis=0), _mean(rows.y, rows.w)
    trees.residual[: rows.size] = rows.y - trees.offset
    n_held = min(int(_HELD_OUT_SHARE * rows.size) + 1, _MOST_HELD_OUT)
    held = np.sort(random.choice(rows.size, n_held, replace=False))
    held_x, variance = rows.x[held], _variance(rows)
    window.weight[held], trees.noise = 0.0, variance
    for _ in range(TREES):
        _replace(trees, window, 1, variance, _FIRST_EFFORT)
        _follow_newest(trees, held, held_x)
        errors = trees.residual[held]
        trees.noise = _mean(errors**2, rows.w[held])
    window.weight[held] = rows.w[held]
    _replace(trees, window, TREES, variance)
    return errors


def replace_all(trees: Forest, window: Window, rows: Rows) -> None:
    """A further pass over the trees, whose window holds these rows."""
    _replace(trees, window, TREES, _variance(rows))
