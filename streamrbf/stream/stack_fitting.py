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

from streamrbf.core import calendar
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.scaler import LARGEST, Scaler
from streamrbf.heads.spread import ABOVE, BELOW, SHIFT
from streamrbf.learners.effects import factors, key_batch
from streamrbf.learners.effects.keys import Keys
from streamrbf.numerics.state import Array
from streamrbf.stream import learner_batch, order, sample
from streamrbf.stream.parts import DEVIATION
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.recipe import Recipe

Indices = NDArray[np.intp]

_FOLDS = 4
_MOST_HELD_OUT = 3000  # rows: the stacker remembers no more
_ENOUGH_HELD_OUT = 250  # rows: up to so many, further folds are held out in turn
_FEW_ROWS = 2000  # with fewer, the rows held out may change which basis is best
_PROBE_ROWS = 1000  # enough to show which numbers are factors
_TRIAL = {"is_trial": True, "track_level": False, "forgetting_factor": 1.0}

progress = logging.getLogger("streamrbf.fit")  # names each stage as it starts


def fit(pipeline: Pipeline, data: Dataset, earlier: Keys | None = None) -> None:
    """Fit a pipeline that has its columns and nothing else. `earlier` keys know of other rows."""
    assert pipeline.keys
    data = data.map(_with_zeros if pipeline.recipe.classifies else _labelled)
    dates = data.at_hand.x.T[pipeline.keys.role == calendar.TREND]
    if data.at_hand.size == data.n_rows and any(map(order.is_in_order, dates)):
        _fit_history(pipeline, data)
    else:
        _fit_set(pipeline, data, earlier)
    pipeline.parts.rows = data.n_rows
    pipeline.install(pipeline.parts)


def _fit_history(pipeline: Pipeline, data: Dataset) -> None:
    """The last rows are learned as on a stream, which leaves the model ready for the next.

    If that leaves few for a batch, all are streamed, and then the learners alone are fitted anew.
    """
    assert pipeline.keys
    rows, blank, places = data.at_hand, pipeline.keys.copy(), np.arange(data.n_rows)
    fitted, held = np.split(places, [max(rows.size - _MOST_HELD_OUT, 0)])
    if has_batch := len(fitted) >= _FEW_ROWS:
        _fit_without(pipeline, blank, None, data, fitted, held)
    progress.info("the last rows, in order")
    pipeline.learn_rows(rows.take(held if has_batch else places))
    if not has_batch and not pipeline.changes:
        progress.info("the learners")
        targets = pipeline.parts.targets
        learner_batch.describe(targets, rows.y, rows.w, rows.size)
        x = key_batch.learn_means(blank, targets, rows._replace(y=targets.inliers(rows.y)))[1]
        pipeline.jump(lambda: _fit_learners(pipeline, rows._replace(x=x), rows.size))
        _leave_trail(pipeline, rows)


def _fit_set(pipeline: Pipeline, data: Dataset, earlier: Keys | None) -> None:
    assert pipeline.keys
    rows, blank, blank_parts = data.at_hand, pipeline.keys, pipeline.parts.copy()
    shuffled = np.random.default_rng(pipeline.parameters["seed"]).permutation(rows.size)
    errors = []
    for fitted, held in _folds(shuffled):
        x = _fit_without(pipeline, blank, earlier, data, fitted, held)
        if rows.size == data.n_rows and _ends_in_change(pipeline, rows, held, x[len(fitted) :]):
            progress.info("every row in order, as the last ones contradict the rest")
            pipeline.keys, pipeline.changes = blank, []
            pipeline.start(blank_parts)
            pipeline.learn_rows(rows)
            return
        had_every_column = all(scaler.live.all() for scaler, _ in pipeline.scalers)
        progress.info("the stacker and the intervals")
        untaught = pipeline.keys.copy()
        _try_learners(pipeline, rows.take(held))
        if pipeline.recipe.has_spread:
            errors.append(_scaled_errors(pipeline, untaught, rows.take(held)))
    if errors:
        _calibrate(pipeline, np.vstack(errors))
    pipeline.forget_order()

    progress.info("the learners, with the rows that were held out")
    parts, rows = pipeline.parts, rows.take(np.r_[fitted, held])
    if rows.size >= _FEW_ROWS and had_every_column and not pipeline.changes:
        clean = learner_batch.clean(parts.features, parts.targets, rows._replace(x=x))
        learner_batch.fit_more(pipeline, clean, len(held))
    else:
        _fit_learners(pipeline, rows._replace(x=x), data.n_rows)
    pipeline.changes = []
    _leave_trail(pipeline, rows)


def _with_zeros(rows: Rows) -> Rows:
    """A row's other classes come as missing."""
    return rows._replace(y=np.nan_to_num(rows.y))


def _labelled(rows: Rows) -> Rows:
    useful = np.any(np.abs(rows.y) <= LARGEST, axis=1)
    return rows.take(slice(None) if useful.all() else useful)


def _folds(places: Indices) -> list[tuple[Indices, Indices]]:
    """The rows to fit and those to hold out, which are the last ones first."""
    size = min(len(places) // _FOLDS, _MOST_HELD_OUT)
    count = min(max(_ENOUGH_HELD_OUT // size, 1), _FOLDS) if size else 1
    turns = (np.roll(places, fold * size) for fold in range(count))
    return [(turn[: len(places) - size], turn[len(places) - size :]) for turn in turns]


def _ends_in_change(pipeline: Pipeline, rows: Rows, held: Indices, x: Array) -> bool:
    """By the last of the rows held out, whose features are `x`."""
    count, parts = order.rows_to_show_change(x.shape[1]), pipeline.parts
    if 2 * count > len(held):
        return False
    last = np.argsort(held)[-count:]
    raw, y = rows.x[held[last]], parts.targets.inliers(rows.y[held[last]])
    errors = y - pipeline.predict_rows(raw.__getitem__, count, wanted=0)[0]
    steps = y - parts.targets.inliers(_labels_before(rows, held[last]))
    features, unit = (
        learner_batch.clean_features(parts.features, x[last]),
        parts.targets.inverse_deviations(),
    )
    return order.shows_change(features, unit * errors, unit * steps)


def _labels_before(rows: Rows, chosen: Indices) -> Array:
    """Those of the row that was given before each: shuffled rows can still show growth by key."""
    return np.where(chosen[:, None] > 0, rows.y[chosen - 1], math.nan)


def _fit_learners(pipeline: Pipeline, rows: Rows, n_rows: int) -> None:
    """The rows have features in place of categories and dates."""
    learner_batch.describe_all(pipeline, rows, n_rows)
    features, targets = pipeline.parts.features, pipeline.parts.targets
    features.live[:], targets.live[:] = features.count > 0, targets.count > 0  # the others are late
    learner_batch.fit_all(pipeline, learner_batch.clean(features, targets, rows))


def _leave_trail(pipeline: Pipeline, rows: Rows) -> None:
    """Note the categories and dates of the rows that the learners have just been fitted to."""
    assert pipeline.keys
    keys, labels = pipeline.keys, pipeline.parts.targets.inliers(rows.y)
    raw = rows.x[:, keys.role != calendar.NUMBER]
    keys.trail = keys.trail.holding(raw[~np.isnan(labels).all(axis=1)])


def _fit_without(
    pipeline: Pipeline,
    blank: Keys,
    earlier: Keys | None,
    data: Dataset,
    fitted: Indices,
    held: Indices,
) -> Array:
    """Fit the learners and the keys afresh. Return the features of the fitted and the held rows.

    Rows that are not at hand teach the keys alone, and count as having come first.
    """
    given, n_rows = data.at_hand.take(fitted), data.n_rows - len(held)
    targets = pipeline.parts.targets
    progress.info("the categories' means")
    learner_batch.describe(targets, given.y, given.w, n_rows)
    rows, means = given._replace(y=targets.inliers(given.y)), earlier or blank
    if calendar.CATEGORY in blank.role:
        means = data.reduce_remote(functools.partial(_count_means, blank, targets), _pool) or means
    means, x = key_batch.learn_means(means, targets, rows)
    pipeline.take_keys(means)
    pipeline.parts.sample.start_from(sample.thinned(rows.x), n_rows)

    progress.info("the learners")
    _fit_learners(pipeline, given._replace(x=x), n_rows)

    if len(key_batch.find_factors(means, pipeline.parts.targets, rows.take(slice(_PROBE_ROWS)))):
        progress.info("the effects of the categories and the calendar")
        keys = earlier.copy() if earlier else factors.emptied(means)
        if data.at_hand.size < data.n_rows:
            stored = pipeline.recipe, pipeline.parameters, pipeline.to_arrays()
            keys = data.reduce_remote(functools.partial(_count_effects, *stored), _pool) or keys
        last = pipeline.parts.targets.inliers(_labels_before(data.at_hand, fitted))
        pipeline.take_keys(_learn_effects(pipeline, keys, rows, x, last))
    _leave_trail(pipeline, given)
    assert pipeline.keys
    unseen = key_batch.read_rows(pipeline.keys, pipeline.parts.targets, data.at_hand.x[held])[0]
    return np.vstack([x, unseen])


def _learn_effects(
    pipeline: Pipeline, keys: Keys, rows: Rows, x: Array, last: Array | None = None
) -> Keys:
    """They explain what the smooth learners leave, given the rows' features `x`."""
    keys.scale, targets = pipeline.parts.features, pipeline.parts.targets
    base = learner_batch.base(pipeline, learner_batch.clean_features(pipeline.parts.features, x))
    return key_batch.learn_rows(keys, targets, rows, base, last)[0]


def count_keys(pipeline: Pipeline, rows: Rows) -> Keys:
    """What these rows alone would teach the keys of a fitted pipeline."""
    assert pipeline.keys
    targets = pipeline.parts.targets
    x = key_batch.read_rows(pipeline.keys, targets, rows.x)[0]
    inliers = rows._replace(y=targets.inliers(rows.y))
    return _learn_effects(pipeline, factors.emptied(pipeline.keys), inliers, x)


def _try_learners(pipeline: Pipeline, rows: Rows) -> None:
    """Teach all but the learners rows whose order means nothing."""
    chosen = {name: pipeline.parameters.get(name, False) for name in _TRIAL}
    for name, value in _TRIAL.items():
        pipeline.reconfigure(name, value)
    pipeline.learn_rows(rows)
    for name, value in chosen.items():
        pipeline.reconfigure(name, value)


def _scaled_errors(pipeline: Pipeline, untaught: Keys, rows: Rows) -> Array:
    """From the median, over the deviation on their side, with keys that have not seen the rows."""
    assert pipeline.keys
    taught = pipeline.keys
    pipeline.take_keys(untaught)
    pipeline.make_ready(n_new_rows=0)
    means, sides = pipeline.predict_rows(rows.x.__getitem__, rows.size, DEVIATION)
    pipeline.take_keys(taught)
    errors = pipeline.parts.targets.inliers(rows.y) - means - sides[..., SHIFT]
    return errors / np.where(errors < 0, sides[..., BELOW], sides[..., ABOVE])


def _calibrate(pipeline: Pipeline, errors: Array) -> None:
    """On a stream the calibrators wander, to be ready for a change. Here they need not."""
    below, above = pipeline.calibrators(with_level=False)
    below.start_from(np.where(errors < 0, errors, math.nan))
    above.start_from(np.where(errors < 0, math.nan, errors))


# What a worker makes of its rows. It is no larger than the table of keys.


def _count_means(blank: Keys, targets: Scaler, rows: Rows) -> Keys:
    inliers = rows._replace(y=targets.inliers(rows.y))
    return key_batch.learn_means(blank, targets, inliers)[0]


def _count_effects(
    recipe: Recipe, parameters: Mapping[str, Any], arrays: Mapping[str, Any], rows: Rows
) -> Keys:
    pipeline = Pipeline(recipe, parameters)
    pipeline.load_arrays(arrays, {})
    return count_keys(pipeline, rows)


def _pool(first: Keys, second: Keys) -> Keys:
    return factors.pooled([first, second])
