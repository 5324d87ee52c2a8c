"""`Encoding` over many rows at once, for batch fits."""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Scale
from streamrbf.learners.effects import anchors, terms
from streamrbf.learners.effects.encoding import (
    HAS_GAPS,
    NOT_WHOLE,
    Encoding,
    effect,
    learn,
    look_up,
)
from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy


@batch_entry_point
def _read_rows(own: Encoding, targets: Scale, x: Array, features: Array, effects: Array) -> None:
    for index in range(len(x)):
        look_up(own, x[index], targets)
        copy(features[index], own.features)
        for target in range(effects.shape[1]):
            effects[index, target] = effect(own, target)


@batch_entry_point
def _learn_rows(
    own: Encoding,
    targets: Scale,
    x: Array,
    y: Array,
    w: Array,
    estimates: Array,
    last: Array,
    features: Array,
) -> int:
    """Learn rows until upkeep is needed. Return how many."""
    own.error[:] = math.nan
    for index in range(len(w)):
        look_up(own, x[index], targets)
        copy(features[index], own.features)
        anchors.learn_line(own, targets, y[index], w[index])
        if learn(own, x[index], targets, y[index], estimates[index], last[index], w[index]):
            return index + 1
    return len(w)


def read_rows(own: Encoding, targets: Scale, x: Array) -> tuple[Array, Array]:
    """The features of checked rows that have not been learned, and the effects of their keys."""
    features, effects = np.empty(x.shape), np.empty((len(x), len(own.last_label)))
    _read_rows(own.borrow(), targets, np.ascontiguousarray(x), features, effects)
    return features, effects


def learn_rows(
    own: Encoding, targets: Scale, rows: Rows, estimates: Array, last: Array | None = None
) -> tuple[Encoding, Array]:
    """Learn rows in order. Return the state, and each row's features from before it was learned.

    `estimates` are the learners'. `last` has the labels that came before each row's, if those are
    not the ones above it.
    """
    last = np.vstack([own.last_label, rows.y[:-1]]) if last is None else last
    features, done, weights = np.empty(rows.x.shape), 0, rows.w / rows.w.mean()
    arrays = [np.require(a, None, ["C", "W"]) for a in (rows.x, rows.y, weights, estimates, last)]
    while done < rows.size:
        done += _learn_rows(own, targets, *(values[done:] for values in (*arrays, features)))
        own = terms.maintain(own)
    return own, features


def _learn_labels(own: Encoding, targets: Scale, rows: Rows) -> tuple[Encoding, Array]:
    return learn_rows(own, targets, rows, np.broadcast_to(targets.mean, rows.y.shape))


def find_mains(own: Encoding, targets: Scale, rows: Rows) -> Array:
    """Those that there are, and those that these rows' whole numbers and gaps would add."""
    return _learn_labels(terms.emptied(own), targets, rows)[0].main


def learn_means(own: Encoding, targets: Scale, rows: Rows) -> tuple[Encoding, Array]:
    """A new state that has also learned the categories' means, and the features to fit learners on.

    A row's category means come from the rows before it, so its own label is not among them. Rows
    that are not in the order of time must be shuffled first, as in CatBoost.
    """
    # The other terms would only take time. Pooling brings them back.
    is_other = own.role[own.main[:, 0].tolist()] != calendar.CATEGORY
    is_other |= own.main[:, 1] == calendar.MISSING
    count, is_number = int(np.sum(~is_other)), own.role == calendar.NUMBER
    lean = own.resized(mains=count, terms=count, pairs=0, tracked=0, trial_rows=0)
    lean.main, lean.whole_run[is_number] = own.main[~is_other], NOT_WHOLE
    lean.gaps[:], lean.trial.limit, lean.trial.due = HAS_GAPS, 0, 0
    dated = own.role > calendar.CATEGORY  # the first rows, too, are to have their true seasons
    dates = np.vstack([own.span[dated].T, rows.x[:, dated]])
    lean.span[dated] = np.c_[np.fmin.reduce(dates), np.fmax.reduce(dates)]
    lean, features = _learn_labels(lean, targets, rows)
    lean.whole_run, lean.gaps, lean.trial.limit = own.whole_run, own.gaps, own.trial.limit
    return terms.pooled([lean]), features
