"""`Keys` over many rows at once, for batch fits."""

from __future__ import annotations

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Scale
from streamrbf.learners.effects import factors
from streamrbf.learners.effects.keys import NOT_WHOLE, Keys, effect, learn, look_up
from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy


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
    """Learn rows until the keys need upkeep. Return how many."""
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
        keys = factors.maintain(keys)
    return keys, features


def _learn_labels(keys: Keys, targets: Scale, rows: Rows) -> tuple[Keys, Array]:
    return learn_rows(keys, targets, rows, np.broadcast_to(targets.mean, rows.y.shape))


def find_factors(keys: Keys, targets: Scale, rows: Rows) -> Array:
    """Those that the keys have, and the whole numbers that these rows would add."""
    return _learn_labels(factors.emptied(keys), targets, rows)[0].factor


def learn_means(keys: Keys, targets: Scale, rows: Rows) -> tuple[Keys, Array]:
    """New keys that have also learned the categories' means, and the features to fit learners on.

    A row's category means come from the rows before it, so its own label is not among them. Rows
    that are not in the order of time must be shuffled first, as in CatBoost.
    """
    # The other families would only take time. Pooling brings them back.
    is_other = keys.role[keys.factor[:, 0].tolist()] != calendar.CATEGORY
    count, is_number = int(np.sum(~is_other)), keys.role == calendar.NUMBER
    lean = keys.resized(factors=count, families=count, pairs=0, tracked=0)
    lean.factor, lean.whole_run[is_number] = keys.factor[~is_other], NOT_WHOLE
    lean, features = _learn_labels(lean, targets, rows)
    lean.whole_run = keys.whole_run
    return factors.pooled([lean]), features
