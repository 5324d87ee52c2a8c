"""Fits the scales and the learners to a set of rows, in a stage for each kind of learner."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamrbf.core import calendar, progress
from streamrbf.core.bags import Bags
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.transformer import Transformer
from streamrbf.numerics.state import Array, Indices, State
from streamrbf.stream import learner_batch, sample
from streamrbf.stream.pipeline import Pipeline


def fit(
    pipeline: Pipeline,
    data: Dataset,
    chosen: Indices | None = None,
    earlier: State | None = None,
    **options: Any,
) -> tuple[Array, Array]:
    """Fit them afresh to the chosen rows, or all. Return their features, and as `fit_learners`.

    A transformer must come blank. `earlier` is a state of it that knows of other rows.
    """
    given = data.at_hand if chosen is None else data.at_hand.gather(chosen)
    n_rows = data.n_rows - data.at_hand.size + given.size
    x = _make_features(pipeline, data, given, n_rows, earlier) if pipeline.transformer else given.x
    featured = data if x is data.at_hand.x else Dataset(given._replace(x=x), n_rows)
    errors = fit_learners(pipeline, featured, **options)
    if pipeline.transformer:
        rows = given._replace(y=pipeline.stream.targets.inliers(given.y))
        last = labels_before(data.at_hand, np.arange(given.size) if chosen is None else chosen)
        _fit_effects(pipeline, data, rows, x, last, earlier)
        _fit_sparse(pipeline, data, rows, x)
        keep_cells(pipeline, given)
    stream, cells = pipeline.stream, sample.thinned(given.x)
    is_number = stream.role == calendar.NUMBER
    stream.sample.start_from(np.where(is_number, stream.features.inliers(cells), cells), n_rows)
    return x, errors


def fit_learners(pipeline: Pipeline, data: Dataset, **options: Any) -> Array:
    """The scales, then the learners of features. One that answers alone gives its own errors."""
    progress.report("the learners")
    learner_batch.describe_all(pipeline, data.at_hand, data.n_rows)
    features, targets = pipeline.stream.features, pipeline.stream.targets
    clean = data.map(functools.partial(learner_batch.clean, features, targets))
    if not pipeline.head.weighs_learners:
        pipeline.learners[0].start()
        return pipeline.learners[0].fit(clean, **options)
    features.live[:], targets.live[:] = features.count > 0, targets.count > 0  # the others are late
    learner_batch.fit_all(pipeline, clean.at_hand)
    return np.empty((0, len(targets.mean)))


def transformer_of(pipeline: Pipeline) -> Transformer[Any]:
    assert pipeline.transformer
    return pipeline.transformer


def _count_remote(
    pipeline: Pipeline, data: Dataset, count: Callable[[Pipeline, Rows], State]
) -> State | None:
    """Rows that are not at hand teach the transformer alone, and count as having come first."""
    pool = functools.partial(_pool, transformer_of(pipeline).pooled)
    return data.reduce_remote(functools.partial(count, pipeline), pool)


def _make_features(
    pipeline: Pipeline, data: Dataset, given: Rows, n_rows: int, earlier: State | None
) -> Array:
    progress.report("the categories' means")
    transformer, targets = transformer_of(pipeline), pipeline.stream.targets
    learner_batch.describe(targets, given.y, given.w, n_rows)
    rows = given._replace(y=targets.inliers(given.y))
    pipeline.fit_parts_together()
    has_categories = calendar.CATEGORY in pipeline.stream.role
    remote = has_categories and _count_remote(pipeline, data, _count_means)
    transformer.state = remote or earlier or transformer.state
    x = transformer.learn_features(rows)
    pipeline.fit_parts_together()
    return x


def _fit_effects(
    pipeline: Pipeline, data: Dataset, rows: Rows, x: Array, last: Array, earlier: State | None
) -> None:
    transformer = transformer_of(pipeline)
    if transformer.finds_groups(rows):
        progress.report("the effects of the categories and the calendar")
        if known := _count_remote(pipeline, data, count_effects) or earlier:
            transformer.state = known.copy()
        else:
            transformer.start()
        last = pipeline.stream.targets.inliers(last)
        transformer.learn_residuals(rows, base(pipeline, x), last)
        pipeline.fit_parts_together()


def labels_before(rows: Rows, chosen: Indices) -> Array:
    """Those of the row that was given before each: shuffled rows can still show growth by key."""
    return np.where(chosen[:, None] > 0, rows.y[chosen - 1], math.nan)


def keep_cells(pipeline: Pipeline, rows: Rows) -> None:
    useful = ~np.isnan(pipeline.stream.targets.inliers(rows.y)).all(axis=1)
    transformer_of(pipeline).keep_cells(rows.x if useful.all() else rows.x[useful])


def window_rows(pipeline: Pipeline) -> Rows:
    """The rows of its window, with categories and dates as they were given."""
    stream = pipeline.stream
    x, y, w = transformer_of(pipeline).with_cells(stream.window.rows())
    x[(stream.features.indicator > 0) & (x == 0)] = np.nan  # or it would be no indicator
    x[x == stream.features.gap] = np.nan
    return Rows(x, y, w * stream.mean_weight).take(w > 0)


def _fit_sparse(pipeline: Pipeline, data: Dataset, rows: Rows, x: Array) -> None:
    """Stream rows, whose features are `x`, through the sparse learner, after any remote ones."""
    if (sparse := pipeline.sparse) and sparse.is_used:
        progress.report("the words, the categories and their pairs")
        sparse.start()
        pool = functools.partial(_pool, sparse.pooled)
        if remote := data.reduce_remote(functools.partial(_count_sparse, pipeline), pool, True):
            sparse.take(remote)
        learn_sparse(pipeline, rows, x)


def learn_sparse(pipeline: Pipeline, rows: Rows, x: Array) -> State:
    assert pipeline.sparse
    clean = learner_batch.clean_features(pipeline.stream.features, x)
    with pipeline.configured(forgetting_factor=1.0):
        pipeline.sparse.learn_cells(rows, clean, learner_batch.base(pipeline, clean))
    return pipeline.sparse.state


def base(pipeline: Pipeline, x: Array) -> Array:
    return learner_batch.base(pipeline, learner_batch.clean_features(pipeline.stream.features, x))


# What some rows alone would teach a learner. A worker sends no more than that state.


def _count_means(pipeline: Pipeline, rows: Rows) -> State:
    transformer = transformer_of(copy.deepcopy(pipeline))
    transformer.learn_features(rows._replace(y=pipeline.stream.targets.inliers(rows.y)))
    return transformer.state


def count_effects(fitted: Pipeline, rows: Rows) -> State:
    pipeline = copy.deepcopy(fitted)
    transformer = transformer_of(pipeline)
    blend = base(pipeline, transformer.features_of(rows.x))
    transformer.start()
    transformer.learn_residuals(rows._replace(y=pipeline.stream.targets.inliers(rows.y)), blend)
    return transformer.state


def _count_sparse(fitted: Pipeline, rows: Rows, bags: Bags) -> State:
    pipeline = copy.deepcopy(fitted)
    pipeline.hold(bags)
    x, y = transformer_of(pipeline).features_of(rows.x), pipeline.stream.targets.inliers(rows.y)
    return learn_sparse(pipeline, rows._replace(y=y), x)


def _pool(pooled: Callable[[list[State]], State], first: State, second: State) -> State:
    return pooled([first, second])
