"""`Keys` over many rows at once, for batch fits."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.dataset import Rows
from streamrbf.learners.protocol import Scale
from streamrbf.numerics.jit import batch_entry_point
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy
from streamrbf.online import factors
from streamrbf.online.keys import Keys, effect, learn, look_up


@batch_entry_point
def _read_rows(keys: Keys, targets: Scale, x: Array, features: Array, effects: Array) -> None:
    for index in range(len(x)):
        look_up(keys, x[index], targets)
        copy(features[index], keys.features)
        for target in range(effects.shape[1]):
            effects[index, target] = effect(keys, target)


@batch_entry_point
def _learn_rows(
    keys: Keys,
    targets: Scale,
    x: Array,
    y: Array,
    w: Array,
    estimates: Array,
    last: Array,
    features: Array,
) -> int:
    """Learn rows until the keys need service. Return how many."""
    for index in range(len(w)):
        look_up(keys, x[index], targets)
        copy(features[index], keys.features)
        if learn(keys, x[index], targets, y[index], estimates[index], last[index], w[index]):
            return index + 1
    return len(w)


def read_rows(keys: Keys, targets: Scale, x: Array) -> tuple[Array, Array]:
    """The features of checked rows that have not been learned, and the effects of their keys."""
    features, effects = np.empty(x.shape), np.empty((len(x), len(keys.last_label)))
    _read_rows(keys.borrow(), targets, np.ascontiguousarray(x), features, effects)
    return features, effects


def learn_rows(
    keys: Keys, targets: Scale, rows: Rows, estimates: Array, last: Array | None = None
) -> tuple[Keys, Array]:
    """Learn rows in order. Return the keys, and each row's features from before it was learned.

    `estimates` are the learners'. `last` has the labels that came before each row's, if those are
    not the ones above it.
    """
    last = np.vstack([keys.last_label, rows.y[:-1]]) if last is None else last
    features, done, weights = np.empty(rows.x.shape), 0, rows.w / rows.w.mean()
    arrays = [np.array(a, order="C") for a in (rows.x, rows.y, weights, estimates, last)]
    while done < rows.size:
        done += _learn_rows(keys, targets, *(values[done:] for values in (*arrays, features)))
        keys = factors.serve(keys)
    return keys, features


def learn_means(keys: Keys, targets: Scale, rows: Rows) -> tuple[Keys, Array]:
    """As `learn_rows`, before there are learners. The features are the ones to fit those on.

    A row's category means come from the rows before it, so its own label is not among them. Rows
    that are not in the order of time must be shuffled first, as in CatBoost.
    """
    return learn_rows(keys, targets, rows, np.broadcast_to(targets.mean, rows.y.shape))
