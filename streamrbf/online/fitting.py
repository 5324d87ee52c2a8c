"""`fit`: a new pipeline from a whole set of rows."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.learners.dataset import Dataset, Rows
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array
from streamrbf.online import calendar, factors, key_batch, learner_batch, sample
from streamrbf.online.factors import Cell
from streamrbf.online.keys import Keys
from streamrbf.online.pipeline import Pipeline
from streamrbf.online.recipe import Recipe
from streamrbf.online.scaler import LARGEST, Scaler

_FEWEST_ROWS = 100  # fewer are all streamed: a share of them could not teach the stacker
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.25, 3000  # the stacker remembers no more
_IN_ORDER = 0.99  # the correlation of a date's rank with the row's: a few rows may come late
_CALIBRATION_STEPS = 40

_progress = logging.getLogger("streamrbf.fit")  # names each stage as it starts


@threads.serial_blas
def fit(
    pipeline: Pipeline,
    data: Dataset,
    indicators: Sequence[bool],
    cells: Sequence[Cell],
    **options: Any,
) -> None:
    """Fit a pipeline that has no columns yet."""
    pipeline.widen(indicators, data.at_hand.y.shape[1], cells)
    if pipeline.keys:
        _fit_stack(pipeline, data)
        return
    parts = pipeline.parts
    _describe_targets(pipeline, data.at_hand, data.n_rows)
    _describe_features(pipeline, data.at_hand.x, data.at_hand, data.n_rows)
    parts.sample.start_from(parts.features.inliers(_spread(data.at_hand.x)), data.n_rows)
    clean = data.map(functools.partial(learner_batch.clean, parts.features, parts.targets))
    pipeline.calibrate(pipeline.learners[0].fit(clean, **options))


def _describe_targets(pipeline: Pipeline, rows: Rows, n_rows: int) -> None:
    learner_batch.describe(pipeline.parts.targets, rows.y, rows.w, n_rows)
    if not pipeline.parts.targets.count.any():
        raise ValueError(f"every target is beyond ±{LARGEST:g}: rescale them")


def _describe_features(pipeline: Pipeline, features: Array, rows: Rows, n_rows: int) -> None:
    parts = pipeline.parts
    learner_batch.describe(parts.features, features, rows.w, n_rows)
    parts.rows, parts.mean_weight = n_rows, float(rows.w.mean())
    pipeline.install(parts)


def _spread(x: Array) -> Array:
    return x[:: max(len(x) // sample.SIZE, 1)]


# Several learners under a stacker.


def _fit_stack(pipeline: Pipeline, data: Dataset) -> None:
    """Fit the learners without some rows, and then stream those.

    So the stacker and the calibrators judge answers for unseen rows, and no row goes unlearned.
    """
    assert pipeline.keys
    rows, random = data.at_hand, np.random.default_rng(pipeline.parameters["seed"])
    dates = rows.x.T[pipeline.keys.role == calendar.TREND]
    is_history = rows.size == data.n_rows and any(map(_is_in_order, dates))
    order = np.arange(rows.size) if is_history else random.permutation(rows.size)
    n_held = min(int(_HELD_OUT_SHARE * rows.size), _MOST_HELD_OUT)
    fitted, held = np.split(order, [rows.size - n_held])
    if rows.size < _FEWEST_ROWS or not np.any(np.abs(rows.y[fitted]) <= LARGEST):
        held = order
    else:
        _fit_learners_and_keys(pipeline, data, fitted, n_held)
    _progress.info("the stacker and the intervals")
    if is_history:
        pipeline.learn_rows(rows.take(held))
    else:
        _stream_shuffled(pipeline, rows.take(held))
    if not pipeline.parts.rows:
        raise ValueError(f"every target is beyond ±{LARGEST:g}: rescale them")
    pipeline.parts.rows = data.n_rows
    pipeline.install(pipeline.parts)


def _is_in_order(dates: Array) -> bool:
    dates = dates[~np.isnan(dates)]
    if not len(dates) or not np.ptp(dates):
        return False
    return np.corrcoef(np.argsort(dates, kind="stable"), np.arange(len(dates)))[0, 1] > _IN_ORDER


def _labels_before(rows: Rows, chosen: NDArray[np.intp]) -> Array:
    """Those of the row that was given before each: shuffled rows can still show growth by key."""
    return np.where(chosen[:, None] > 0, rows.y[chosen - 1], math.nan)


def _fit_learners_and_keys(
    pipeline: Pipeline, data: Dataset, chosen: NDArray[np.intp], n_held: int
) -> None:
    """Rows that are not at hand teach the keys alone, and count as having come first."""
    assert pipeline.keys
    rows, blank, parts = data.at_hand.take(chosen), pipeline.keys, pipeline.parts
    n_rows, features, targets = data.n_rows - n_held, parts.features, parts.targets
    _progress.info("the scales and the categories' means")
    _describe_targets(pipeline, rows, n_rows)
    means = blank.copy()
    if calendar.CATEGORY in blank.role:
        count = functools.partial(_count_means, blank, targets)
        means = data.reduce_remote(count, _pool) or means
    rows = rows._replace(y=targets.inliers(rows.y))
    means, x = key_batch.learn_means(means, targets, rows)
    _describe_features(pipeline, x, rows, n_rows)
    features.live[:], targets.live[:] = features.count > 0, targets.count > 0  # the others are late
    parts.sample.start_from(_spread(rows.x), n_rows)

    _progress.info("the learners")
    clean = learner_batch.clean(features, targets, rows._replace(x=x))
    learner_batch.fit_all(pipeline, clean, settled_rows=n_held)

    pipeline.take_keys(means)
    if len(means.factor):
        _progress.info("the effects of the categories and the calendar")
        keys = factors.emptied(means)
        if data.at_hand.size < data.n_rows:
            stored = pipeline.recipe, pipeline.parameters, pipeline.to_arrays()
            keys = data.reduce_remote(functools.partial(_count_effects, *stored), _pool) or keys
        base = learner_batch.base(pipeline, learner_batch.clean_features(features, x))
        last = targets.inliers(_labels_before(data.at_hand, chosen))
        pipeline.take_keys(key_batch.learn_rows(keys, targets, rows, base, last)[0])


def _stream_shuffled(pipeline: Pipeline, rows: Rows) -> None:
    """Learn rows whose order means nothing: without the level, and without forgetting."""
    chosen = {name: pipeline.parameters[name] for name in ("track_level", "forgetting_factor")}
    pipeline.reconfigure("track_level", False)
    pipeline.reconfigure("forgetting_factor", 1.0)
    log_factors = []
    for block in threads.blocks(rows.size, -(-rows.size // _CALIBRATION_STEPS)):
        pipeline.learn_rows(rows.take(block))
        log_factors.append(np.log(pipeline.parts.plain.factor))
    # The factor wanders, to be ready for a change. Its mean is the better guess for like rows.
    pipeline.parts.plain.factor = np.exp(np.mean(log_factors[len(log_factors) // 4 :], axis=0))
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
    features, targets = pipeline.parts.features, pipeline.parts.targets
    x = key_batch.read_rows(pipeline.keys, targets, rows.x)[0]
    base = learner_batch.base(pipeline, learner_batch.clean_features(features, x))
    inliers = rows._replace(y=targets.inliers(rows.y))
    return key_batch.learn_rows(factors.emptied(pipeline.keys), targets, inliers, base)[0]


def _pool(first: Keys, second: Keys) -> Keys:
    return factors.pooled([first, second])
