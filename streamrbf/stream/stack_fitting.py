"""`fit` for several learners under a stacker.

The learners are fitted without some rows, which then pass through the compiled step. So the stacker
and the calibrators judge answers for unseen rows. Last, the learners take those rows in too.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core import calendar, progress
from streamrbf.core.bags import Bags
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.head import DEVIATION
from streamrbf.core.learner import Learner
from streamrbf.core.scaler import LARGEST
from streamrbf.core.transformer import Transformer
from streamrbf.numerics.state import Array, State
from streamrbf.stream import learner_batch, order, rehearsal, sample
from streamrbf.stream.pipeline import Pipeline

Indices = NDArray[np.intp]

_FOLDS = 4
_MOST_HELD_OUT = 3000  # rows: the stacker remembers no more
_ENOUGH_HELD_OUT = 250  # rows: up to so many, further folds are held out in turn
_FEW_ROWS = 2000  # with fewer, the rows held out may change which basis is best
_STREAMED = 16  # rows


def fit(pipeline: Pipeline, data: Dataset, earlier: State | None = None) -> None:
    """Fit a pipeline that has its columns and nothing else.

    `earlier` is a state of its transformer that knows of other rows.
    """
    data = data.map(_with_zeros if pipeline.head.targets_are_indicators else _labelled)
    rows, is_whole = data.at_hand, data.at_hand.size == data.n_rows and earlier is None
    by_date = order.by_date(rows.x.T[pipeline.stream.role == calendar.TREND]) if is_whole else None
    has_level = (
        is_whole and pipeline.parameters["track_level"] and rows.size >= rehearsal.FEWEST_ROWS
    )
    n_rows, newest = data.n_rows, rows.take(slice(0))
    if by_date is not None:
        # A batch fit is slower to follow its last rows than the level expects of the learners.
        n_batch = rows.size - has_level * min(_STREAMED, rows.size // _STREAMED)
        rows, newest = rows.take(by_date[:n_batch]), rows.take(by_date[n_batch:])
        data = Dataset(rows)
    x = _fit_set(pipeline, data, earlier, may_have_changed=is_whole and by_date is None)
    if (
        x is not None
        and has_level
        and (by_date is not None or rehearsal.errors_persist(pipeline, rows))
    ):
        _fit_level(pipeline, data.at_hand, x)
    pipeline.stream.rows = data.n_rows
    pipeline.install(pipeline.stream)
    pipeline.learn_rows(newest)
    pipeline.stream.rows = pipeline.answer.example.rows = n_rows


def _transformer(pipeline: Pipeline) -> Transformer[Any]:
    assert pipeline.transformer
    return pipeline.transformer


def _take(pipeline: Pipeline, state: State) -> None:
    _transformer(pipeline).state = state
    pipeline.fit_parts_together()


def _fit_level(pipeline: Pipeline, rows: Rows, x: Array) -> None:
    """After `_fit_set` on rows in time order, whose features were `x`: be ready for later rows."""
    progress.report("the level and the intervals, by horizon")
    transformer, targets = _transformer(pipeline), pipeline.stream.targets
    transformer.start()  # so that what is recent in its groups is truly so
    transformer.learn_residuals(rows._replace(y=targets.inliers(rows.y)), _base(pipeline, x))
    _keep_cells(pipeline, rows.take(np.concatenate(_folds(pipeline, rows)[-1])))
    pipeline.fit_parts_together()

    def fit_earlier(last: Rows, earlier: Indices, later: Indices) -> None:
        transformer.start()
        _fit_without(pipeline, transformer.state, None, Dataset(last), earlier, later)

    rehearsal.fit_level(pipeline, rows, fit_earlier)


def _fit_set(
    pipeline: Pipeline, data: Dataset, earlier: State | None, may_have_changed: bool
) -> Array | None:
    """Return the rows' features, unless they had to be learned as a stream."""
    transformer = _transformer(pipeline)
    rows, blank, blank_stream = data.at_hand, transformer.state, pipeline.stream.copy()
    trials = []
    for fitted, held in _folds(pipeline, rows):
        x = _fit_without(pipeline, blank, earlier, data, fitted, held)
        if may_have_changed and _ends_in_change(pipeline, rows, held, x[len(fitted) :]):
            progress.report("every row in order, as the last ones contradict the rest")
            transformer.state, pipeline.changes = blank, []
            pipeline.start(blank_stream)
            pipeline.learn_rows(rows.take(slice(-_MOST_HELD_OUT)))
            rehearsal.rehearse(pipeline, rows.take(slice(-_MOST_HELD_OUT, None)))
            return None
        had_every_column = all(scaler.live.all() for scaler, _ in pipeline.scalers)
        progress.report("the stacker and the intervals")
        untaught = [learner.state.copy() for learner in _taught_in_trials(pipeline)]
        _try_learners(pipeline, rows.take(held))
        trials.append(_errors_and_scales(pipeline, untaught, rows.take(held)))
    pipeline.head.calibrate_scales(*map(np.vstack, zip(*trials, strict=True)))
    pipeline.forget_order()

    progress.report("the learners, with the rows that were held out")
    stream, rows = pipeline.stream, rows.take(np.r_[fitted, held])
    if rows.size >= _FEW_ROWS and had_every_column and not pipeline.changes:
        clean = learner_batch.clean(stream.features, stream.targets, rows._replace(x=x))
        learner_batch.fit_more(pipeline, clean, len(held))
    else:
        _fit_learners(pipeline, rows._replace(x=x), data.n_rows)
    pipeline.changes = []
    _keep_cells(pipeline, rows)
    return x[np.argsort(np.r_[fitted, held])]


def _with_zeros(rows: Rows) -> Rows:
    """A row's other classes come as missing."""
    return rows._replace(y=np.nan_to_num(rows.y))


def _labelled(rows: Rows) -> Rows:
    useful = np.any(np.abs(rows.y) <= LARGEST, axis=1)
    return rows.take(slice(None) if useful.all() else useful)


def _folds(pipeline: Pipeline, rows: Rows) -> list[tuple[Indices, Indices]]:
    """The rows to fit and those to hold out, which are the last of a shuffle first."""
    places = np.random.default_rng(pipeline.parameters["seed"]).permutation(rows.size)
    if pipeline.head.targets_are_indicators:
        places = places[order.stratified(rows.y[places].argmax(axis=1))]
    size = min(len(places) // _FOLDS, _MOST_HELD_OUT)
    count = min(max(_ENOUGH_HELD_OUT // size, 1), _FOLDS) if size else 1
    turns = (np.roll(places, fold * size) for fold in range(count))
    return [(turn[: len(places) - size], turn[len(places) - size :]) for turn in turns]


def _ends_in_change(pipeline: Pipeline, rows: Rows, held: Indices, x: Array) -> bool:
    """By the last of the rows held out, whose features are `x`."""
    count, stream = order.rows_to_show_change(x.shape[1]), pipeline.stream
    if 2 * count > len(held):
        return False
    last = np.argsort(held)[-count:]
    raw, y = rows.x[held[last]], stream.targets.inliers(rows.y[held[last]])
    errors = y - pipeline.predict_rows(raw.__getitem__, count, wanted=0)[0]
    steps = y - stream.targets.inliers(_labels_before(rows, held[last]))
    features, unit = (
        learner_batch.clean_features(stream.features, x[last]),
        stream.targets.inverse_deviations(),
    )
    return order.shows_change(features, unit * errors, unit * steps)


def _labels_before(rows: Rows, chosen: Indices) -> Array:
    """Those of the row that was given before each: shuffled rows can still show growth by key."""
    return np.where(chosen[:, None] > 0, rows.y[chosen - 1], math.nan)


def _fit_learners(pipeline: Pipeline, rows: Rows, n_rows: int) -> None:
    """The rows have features in place of categories and dates."""
    learner_batch.describe_all(pipeline, rows, n_rows)
    features, targets = pipeline.stream.features, pipeline.stream.targets
    features.live[:], targets.live[:] = features.count > 0, targets.count > 0  # the others are late
    learner_batch.fit_all(pipeline, learner_batch.clean(features, targets, rows))


def _keep_cells(pipeline: Pipeline, rows: Rows) -> None:
    labels = pipeline.stream.targets.inliers(rows.y)
    _transformer(pipeline).keep_cells(rows.x[~np.isnan(labels).all(axis=1)])


def _fit_without(
    pipeline: Pipeline,
    blank: State,
    earlier: State | None,
    data: Dataset,
    fitted: Indices,
    held: Indices,
) -> Array:
    """Fit all the learners afresh. Return the features of the fitted and the held rows.

    Rows that are not at hand teach the transformer alone, and count as having come first.
    """
    transformer, given = _transformer(pipeline), data.at_hand.take(fitted)
    n_rows, targets = data.n_rows - len(held), pipeline.stream.targets

    def count_remote(count: Callable[[Pipeline, Rows], State]) -> State | None:
        pool = functools.partial(_pool, transformer.pooled)
        return data.reduce_remote(functools.partial(count, pipeline), pool)

    progress.report("the categories' means")
    learner_batch.describe(targets, given.y, given.w, n_rows)
    rows = given._replace(y=targets.inliers(given.y))
    _take(pipeline, blank)
    remote = calendar.CATEGORY in pipeline.stream.role and count_remote(_count_means)
    transformer.state = remote or earlier or blank
    x = transformer.learn_features(rows)
    pipeline.fit_parts_together()
    pipeline.stream.sample.start_from(sample.thinned(rows.x), n_rows)

    progress.report("the learners")
    _fit_learners(pipeline, given._replace(x=x), n_rows)

    if transformer.finds_groups(rows):
        progress.report("the effects of the categories and the calendar")
        if known := count_remote(count_effects) or earlier:
            transformer.state = known.copy()
        else:
            transformer.start()
        last = pipeline.stream.targets.inliers(_labels_before(data.at_hand, fitted))
        transformer.learn_residuals(rows, _base(pipeline, x), last)
        pipeline.fit_parts_together()
    _fit_sparse(pipeline, data, rows, x)
    _keep_cells(pipeline, given)
    return np.vstack([x, transformer.features_of(data.at_hand.x[held])])


def _fit_sparse(pipeline: Pipeline, data: Dataset, rows: Rows, x: Array) -> None:
    """Stream rows, whose features are `x`, through the sparse learner, after any remote ones."""
    if (sparse := pipeline.sparse) and sparse.is_used:
        progress.report("the words, the categories and their pairs")
        sparse.start()
        pool = functools.partial(_pool, sparse.pooled)
        if remote := data.reduce_remote(functools.partial(_count_sparse, pipeline), pool, True):
            sparse.take(remote)
        _learn_sparse(pipeline, rows, x)


def _learn_sparse(pipeline: Pipeline, rows: Rows, x: Array) -> State:
    assert pipeline.sparse
    clean = learner_batch.clean_features(pipeline.stream.features, x)
    with pipeline.configured(forgetting_factor=1.0):
        pipeline.sparse.learn_cells(rows, clean, learner_batch.base(pipeline, clean))
    return pipeline.sparse.state


def _base(pipeline: Pipeline, x: Array) -> Array:
    return learner_batch.base(pipeline, learner_batch.clean_features(pipeline.stream.features, x))


def _try_learners(pipeline: Pipeline, rows: Rows) -> None:
    """Teach the head, the transformer and any later learner rows whose order means nothing."""
    with pipeline.configured(track_level=False, forgetting_factor=1.0):
        pipeline.learn_rows(rows, first_taught=pipeline.learners.index(_transformer(pipeline)))


def _taught_in_trials(pipeline: Pipeline) -> list[Learner[Any]]:
    return pipeline.learners[pipeline.learners.index(_transformer(pipeline)) :]


def _exchange(pipeline: Pipeline, states: list[State]) -> list[State]:
    """Give those learners other states, and return the ones that they had."""
    learners = _taught_in_trials(pipeline)
    had = [learner.state for learner in learners]
    for learner, state in zip(learners, states, strict=True):
        learner.state = state
    pipeline.fit_parts_together()
    return had


def _errors_and_scales(
    pipeline: Pipeline, untaught: list[State], rows: Rows
) -> tuple[Array, Array]:
    """With states of those learners that have not seen the rows."""
    taught = _exchange(pipeline, untaught)
    pipeline.make_ready(n_new_rows=0)
    means, scales = pipeline.predict_rows(rows.x.__getitem__, rows.size, DEVIATION)
    _exchange(pipeline, taught)
    return pipeline.stream.targets.inliers(rows.y) - means, scales


# What some rows alone would teach a learner. A worker sends no more than that state.


def _count_means(pipeline: Pipeline, rows: Rows) -> State:
    transformer = _transformer(copy.deepcopy(pipeline))
    transformer.learn_features(rows._replace(y=pipeline.stream.targets.inliers(rows.y)))
    return transformer.state


def count_effects(fitted: Pipeline, rows: Rows) -> State:
    pipeline = copy.deepcopy(fitted)
    transformer = _transformer(pipeline)
    base = _base(pipeline, transformer.features_of(rows.x))
    transformer.start()
    transformer.learn_residuals(rows._replace(y=pipeline.stream.targets.inliers(rows.y)), base)
    return transformer.state


def _count_sparse(fitted: Pipeline, rows: Rows, bags: Bags) -> State:
    pipeline = copy.deepcopy(fitted)
    pipeline.hold(bags)
    x, y = _transformer(pipeline).features_of(rows.x), pipeline.stream.targets.inliers(rows.y)
    return _learn_sparse(pipeline, rows._replace(y=y), x)


def _pool(pooled: Callable[[list[State]], State], first: State, second: State) -> State:
    return pooled([first, second])
