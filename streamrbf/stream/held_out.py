"""Fits a head that weighs several learners.

The learners are fitted without some rows, which then pass through the compiled step. So the stacker
and the calibrators judge answers for unseen rows. Last, the learners take those rows in too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamrbf.core import progress
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.head import DEVIATION
from streamrbf.core.learner import Learner
from streamrbf.numerics.state import Array, Indices, State
from streamrbf.stream import learner_batch, order, rehearsal, stages
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.stages import transformer_of

_FOLDS = 4
_MOST_HELD_OUT = 3000  # rows: the stacker remembers no more
_ENOUGH_HELD_OUT = 250  # rows: up to so many, further folds are held out in turn
_FEW_ROWS = 700  # with fewer, the rows held out may change which basis is best


def fit(
    pipeline: Pipeline, data: Dataset, earlier: State | None, may_have_changed: bool
) -> Array | None:
    """Return the rows' features, unless they had to be learned as a stream."""
    transformer = transformer_of(pipeline)
    rows, blank, blank_stream = data.at_hand, transformer.state, pipeline.stream.copy()
    trials = []
    for fitted, held in folds(pipeline, rows):
        transformer.state = blank
        x = stages.fit(pipeline, data, fitted, earlier)[0]
        x = np.vstack([x, transformer.features_of(rows.x[held])])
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
    stream, rows = pipeline.stream, rows.gather(np.r_[fitted, held])
    if rows.size >= _FEW_ROWS and had_every_column and not pipeline.changes:
        clean = learner_batch.clean(stream.features, stream.targets, rows._replace(x=x))
        learner_batch.fit_more(pipeline, clean, len(held))
    else:
        stages.fit_learners(pipeline, Dataset(rows._replace(x=x), data.n_rows))
    pipeline.changes = []
    stages.keep_cells(pipeline, rows)
    as_given = np.empty_like(x)
    as_given[np.r_[fitted, held]] = x
    return as_given


def folds(pipeline: Pipeline, rows: Rows) -> list[tuple[Indices, Indices]]:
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
    steps = y - stream.targets.inliers(stages.labels_before(rows, held[last]))
    features, unit = (
        learner_batch.clean_features(stream.features, x[last]),
        stream.targets.inverse_deviations(),
    )
    return order.shows_change(features, unit * errors, unit * steps)


def _try_learners(pipeline: Pipeline, rows: Rows) -> None:
    """Teach the head, the transformer and any later learner rows whose order means nothing."""
    with pipeline.configured(track_level=False, forgetting_factor=1.0):
        pipeline.learn_rows(rows, first_taught=pipeline.learners.index(transformer_of(pipeline)))


def _taught_in_trials(pipeline: Pipeline) -> list[Learner[Any]]:
    return pipeline.learners[pipeline.learners.index(transformer_of(pipeline)) :]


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
