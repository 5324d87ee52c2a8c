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
    keys: Keys, targets: Scale, x: Array, y: Array, w: Array, estimates: Array, features: Array
) -> int:
    """Learn rows until the keys need service. Return how many."""
    for index in range(len(w)):
        look_up(keys, x[index], targets)
        copy(features[index], keys.features)
        if learn(keys, x[index], targets, y[index], estimates[index], keys.last_label, w[index]):
            return index + 1
    return len(w)


def read_rows(keys: Keys, targets: Scale, x: Array) -> tuple[Array, Array]:
    """The features of checked rows that have not been learned, and the effects of their keys."""
    features, effects = np.empty(x.shape), np.empty((len(x), len(keys.last_label)))
    _read_rows(keys.borrow(), targets, np.ascontiguousarray(x), features, effects)
    return features, effects


def learn_rows(keys: Keys, targets: Scale, rows: Rows, estimates: Array) -> tuple[Keys, Array]:
    """Learn rows in order. Return the keys, and each row's features from before it was learned.

    `estimates` are the learners', and should be as for rows that these have not learned.
    """
    features, done = np.empty(rows.x.shape), 0
    arrays = [np.array(a, order="C") for a in (rows.x, rows.y, rows.w / rows.w.mean(), estimates)]
    while done < rows.size:
        done += _learn_rows(keys, targets, *(values[done:] for values in (*arrays, features)))
        keys = factors.serve(keys)
    return keys, features


def ordered_features(keys: Keys, targets: Scale, rows: Rows, seed: int) -> Array:
    """Features to fit the learners on, into which no row's own label has leaked.

    A row's category means come from the rows before it in a random order, as in CatBoost.
    """
    order = np.random.default_rng(seed).permutation(rows.size)
    means = np.broadcast_to(targets.mean, rows.y.shape)
    return learn_rows(keys.copy(), targets, rows.take(order), means)[1][np.argsort(order)]
