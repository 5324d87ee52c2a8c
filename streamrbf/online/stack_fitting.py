"""`fit` for several learners under a stacker.

The learners are fitted without some rows, which then pass through the compiled step. So the stacker
and the calibrators judge answers for unseen rows. Last, the learners take those rows in too.
"""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.learners.dataset import Dataset, Rows
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array
from streamrbf.online import calendar, factors, key_batch, learner_batch, sample
from streamrbf.online.keys import Keys
from streamrbf.online.pipeline import Pipeline
from streamrbf.online.recipe import Recipe
from streamrbf.online.scaler import LARGEST, Scaler

Indices = NDArray[np.intp]

_FOLDS = 4
_MOST_HELD_OUT = 3000  # rows: the stacker remembers no more
_ENOUGH_HELD_OUT = 250  # rows: up to so many, further folds are held out in turn
_FEW_ROWS = 2000  # with fewer, the rows held out may change which basis is best
_IN_ORDER = 0.99  # the correlation of a date's rank with the row's: a few rows may come late
_CALIBRATION_STEPS = 40
_TRIAL = {"is_trial": True, "track_level": False, "forgetting_factor": 1.0}

progress = logging.getLogger("streamrbf.fit")  # names each stage as it starts


def fit(pipeline: Pipeline, data: Dataset) -> None:
    """Fit a pipeline that has its columns, and has learned nothing."""
    assert pipeline.keys
    data = data.map(_with_zeros if pipeline.recipe.classifies else _labelled)
    rows, blank = data.at_hand, pipeline.keys
    dates = rows.x.T[blank.role == calendar.TREND]
    is_history = rows.size == data.n_rows and any(map(_is_in_order, dates))
    random = np.random.default_rng(pipeline.parameters["seed"])
    order = np.arange(rows.size) if is_history else random.permutation(rows.size)

    for fitted, held in _folds(order)[: 1 if is_history else None]:
        x = _fit_learners_and_keys(pipeline, blank, data, fitted)
        x = np.vstack(
            [x, key_batch.read_rows(pipeline.keys, pipeline.parts.targets, rows.x[held])[0]]
        )
        were_live = all(scaler.live.all() for scaler, _ in pipeline.scalers)
        progress.info("the stacker and the intervals")
        if is_history:
            pipeline.learn_rows(rows.take(held))
        else:
            _try_learners(pipeline, rows.take(held))

    progress.info("the learners, with the rows that were held out")
    parts, rows = pipeline.parts, rows.take(np.r_[fitted, held])._replace(x=x)
    if is_history and rows.size < _FEW_ROWS and not pipeline.changes:
        pipeline.jump(lambda: _fit_learners(pipeline, rows, data.n_rows))
    elif is_history:
        pass
    elif rows.size < _FEW_ROWS or pipeline.changes or not were_live:
        _fit_learners(pipeline, rows, data.n_rows)
        pipeline.changes = []
    else:
        clean = learner_batch.clean(parts.features, parts.targets, rows)
        learner_batch.fit_more(pipeline, clean, len(held))
    pipeline.parts.rows = data.n_rows
    pipeline.install(pipeline.parts)


def _with_zeros(rows: Rows) -> Rows:
    """A row's other classes come as missing."""
    return rows._replace(y=np.nan_to_num(rows.y))


def _labelled(rows: Rows) -> Rows:
    useful = np.any(np.abs(rows.y) <= LARGEST, axis=1)
    return rows.take(slice(None) if useful.all() else useful)


def _is_in_order(dates: Array) -> bool:
    dates = dates[~np.isnan(dates)]
    if not len(dates) or not np.ptp(dates):
        return False
    return np.corrcoef(np.argsort(dates, kind="stable"), np.arange(len(dates)))[0, 1] > _IN_ORDER


def _folds(order: Indices) -> list[tuple[Indices, Indices]]:
    """The rows to fit and those to hold out, which are the last ones first."""
    size = min(len(order) // _FOLDS, _MOST_HELD_OUT)
    count = min(max(_ENOUGH_HELD_OUT // size, 1), _FOLDS) if size else 1
    turns = (np.roll(order, fold * size) for fold in range(count))
    return [(turn[: len(order) - size], turn[len(order) - size :]) for turn in turns]


def _labels_before(rows: Rows, chosen: Indices) -> Array:
    """Those of the row that was given before each: shuffled rows can still show growth by key."""
    return np.where(chosen[:, None] > 0, rows.y[chosen - 1], math.nan)


def _fit_learners(pipeline: Pipeline, rows: Rows, n_rows: int) -> None:
    """The rows have features in place of categories and dates."""
    learner_batch.describe_all(pipeline, rows, n_rows)
    features, targets = pipeline.parts.features, pipeline.parts.targets
    features.live[:], targets.live[:] = features.count > 0, targets.count > 0  # the others are late
    learner_batch.fit_all(pipeline, learner_batch.clean(features, targets, rows))


def _fit_learners_and_keys(
    pipeline: Pipeline, blank: Keys, data: Dataset, chosen: Indices
) -> Array:
    """Return the chosen rows' features. Rows not at hand teach the keys alone, and come first."""
    given, n_rows = data.at_hand.take(chosen), data.n_rows - data.at_hand.size + len(chosen)
    targets = pipeline.parts.targets
    progress.info("the categories' means")
    learner_batch.describe(targets, given.y, given.w, n_rows)
    means = blank.copy()
    if calendar.CATEGORY in blank.role:
        count = functools.partial(_count_means, blank, targets)
        means = data.reduce_remote(count, _pool) or means
    rows = given._replace(y=targets.inliers(given.y))
    means, x = key_batch.learn_means(means, targets, rows)
    pipeline.parts.sample.start_from(sample.thinned(rows.x), n_rows)

    progress.info("the learners")
    _fit_learners(pipeline, given._replace(x=x), n_rows)

    pipeline.take_keys(means)
    if len(means.factor):
        progress.info("the effects of the categories and the calendar")
        keys = factors.emptied(means)
        if data.at_hand.size < data.n_rows:
            stored = pipeline.recipe, pipeline.parameters, pipeline.to_arrays()
            keys = data.reduce_remote(functools.partial(_count_effects, *stored), _pool) or keys
        last = targets.inliers(_labels_before(data.at_hand, chosen))
        pipeline.take_keys(_learn_effects(pipeline, keys, rows, x, last))
    return x


def _learn_effects(
    pipeline: Pipeline, keys: Keys, rows: Rows, x: Array, last: Array | None = None
) -> Keys:
    """They explain what the smooth learners leave, given the rows' features `x`."""
    keys.scale, targets = pipeline.parts.features, pipeline.parts.targets
    base = learner_batch.base(pipeline, learner_batch.clean_features(pipeline.parts.features, x))
    return key_batch.learn_rows(keys, targets, rows, base, last)[0]


def _try_learners(pipeline: Pipeline, rows: Rows) -> None:
    """Teach all but the learners rows whose order means nothing."""
    if not rows.size:
        return
    chosen = {name: pipeline.parameters.get(name, False) for name in _TRIAL}
    for name, value in _TRIAL.items():
        pipeline.reconfigure(name, value)
    log_factors = []
    for block in threads.blocks(rows.size, -(-rows.size // _CALIBRATION_STEPS)):
        pipeline.learn_rows(rows.take(block))
        log_factors.append(np.log([each.factor for each in pipeline.plain_calibrators]))
    # The factor wanders, to be ready for a change. Its mean is the better guess for like rows.
    means = np.exp(np.mean(log_factors[len(log_factors) // 4 :], axis=0))
    for calibrator, mean in zip(pipeline.plain_calibrators, means, strict=True):
        calibrator.factor = mean
    pipeline.forget_order()
    for name, value in chosen.items():
        pipeline.reconfigure(name, value)


# What a worker makes of its rows. It is no larger than the table of keys.


def _count_means(blank: Keys, targets: Scaler, rows: Rows) -> Keys:
    inliers = rows._replace(y=targets.inliers(rows.y))
    return key_batch.learn_means(blank.copy(), targets, inliers)[0]


def _count_effects(
    recipe: Recipe, parameters: Mapping[str, Any], arrays: Mapping[str, Any], rows: Rows
) -> Keys:
    pipeline = Pipeline(recipe, parameters)
    pipeline.load_arrays(arrays, {})
    assert pipeline.keys
    targets = pipeline.parts.targets
    x = key_batch.read_rows(pipeline.keys, targets, rows.x)[0]
    inliers = rows._replace(y=targets.inliers(rows.y))
    return _learn_effects(pipeline, factors.emptied(pipeline.keys), inliers, x)


def _pool(first: Keys, second: Keys) -> Keys:
    return factors.pooled([first, second])
