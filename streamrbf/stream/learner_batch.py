"""The scaler and the learners over many rows at once, for batch fits and merges."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.learner import Example, Handle, Learner
from streamrbf.core.scaler import Scaler
from streamrbf.numerics import threads
from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.compile.lowering import call
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy
from streamrbf.stream.pipeline import Pipeline

_BLOCK_ROWS, _CLEANED_ROWS = 4096, 32_768
_ONE_PASS_ROWS = 65_536  # a learner that is only streamed has settled by then


def describe(scaler: Scaler, values: Array, weights: Array, n_rows: int) -> None:
    """Take each column's scale from `values`, which stand for so many rows."""

    def describe_column(column: int) -> None:
        own = values[:, column]
        own = np.nan_to_num(own) if scaler.indicator[column] else own.copy()
        scaler.describe(column, own, weights)

    threads.for_each(describe_column, range(len(scaler.mean)))
    scaler.count *= n_rows / len(weights)


def describe_all(pipeline: Pipeline, rows: Rows, n_rows: int) -> None:
    """Take the scales of the features and the targets from rows that stand for so many."""
    stream = pipeline.stream
    describe(stream.features, rows.x, rows.w, n_rows)
    describe(stream.targets, rows.y, rows.w, n_rows)
    stream.rows, stream.mean_weight = n_rows, float(rows.w.mean())
    pipeline.install(stream)


def clean_features(features: Scaler, x: Array) -> Array:
    """With a stand-in for each missing value and each outlier."""
    cleaned, stand_ins = np.empty(x.shape), features.stand_ins()

    def clean_block(block: slice) -> None:
        own = cleaned[block]
        own[...] = features.inliers(x[block])
        np.copyto(own, stand_ins, where=np.isnan(x[block]))
        np.copyto(own, features.mean, where=np.isnan(own))

    threads.for_each(clean_block, threads.blocks(len(x), _CLEANED_ROWS))
    return cleaned


def clean(features: Scaler, targets: Scaler, rows: Rows) -> Rows:
    """Rows as a learner takes them: no missing feature, no outlier, and something to learn."""
    y = targets.inliers(rows.y)
    useful = ~np.isnan(y).all(axis=1)
    cleaned = Rows(clean_features(features, rows.x), y, rows.w)
    return cleaned.take(slice(None) if useful.all() else useful)


def fit_all(pipeline: Pipeline, rows: Rows) -> None:
    """Fit every learner afresh to clean rows. The window keeps the last of them."""

    def fit(learner: Learner[Any], **options: Any) -> None:
        learner.start()
        if learner.settings.get("one_pass"):
            _stream(learner, rows)
        else:
            learner.fit(Dataset(rows), **options)

    _teach_each(pipeline, rows, fit)


def fit_more(pipeline: Pipeline, rows: Rows, n_new: int) -> None:
    """After `fit_all` on all but the last `n_new` rows."""

    def fit(learner: Learner[Any], **options: Any) -> None:
        learner.example.rows -= n_new
        learner.fit_more(Dataset(rows), n_new, **options)

    _teach_each(pipeline, rows, fit)


def _teach_each(pipeline: Pipeline, rows: Rows, teach: Callable[..., None]) -> None:
    """Side by side and without forgetting. Those that read the base wait for the others."""
    relevance = np.zeros(pipeline.shape[0])
    if pipeline.readers:
        pipeline.stream.window = pipeline.readers.window_for(rows)

    def teach_apart(learner: Learner[Any], **options: Any) -> Array:
        own = learner.example = pipeline.answer.example.copy()
        own.forgetting, own.detects_change, own.relevance = 1.0, 0, relevance
        own.window = pipeline.stream.window
        teach(learner, **options)
        return own.relevance

    apart = pipeline.transformer, pipeline.sparse
    local = [each for each in pipeline.learners if each.is_local and each not in apart]
    # A local learner keeps to one thread. The smooth ones share out their rows among the others.
    found = threads.with_one_aside(
        lambda: [teach_apart(each) for each in pipeline.smooth],
        lambda: [teach_apart(each) for each in local if not each.reads_base],
    )
    relevance = np.sum([*found[0], *found[1]], axis=0)
    for learner in local:
        if learner.reads_base:
            teach_apart(learner, base=functools.partial(base, pipeline))
    pipeline.install(pipeline.stream)


def _stream(learner: Learner[Any], rows: Rows) -> None:
    """One pass of the online update, in a random order."""
    random = np.random.default_rng(learner.parameters["seed"])
    order = random.choice(rows.size, min(rows.size, _ONE_PASS_ROWS), replace=False)
    learner.example.rows = max(learner.example.rows - len(order), 0)
    for block in threads.blocks(len(order), _BLOCK_ROWS):
        learner.learn_rows(rows.take(order[block]))


@batch_entry_point
def _estimate_rows(learner: Handle, example: Example, x: Array, estimates: Array) -> None:
    for index in range(len(x)):
        copy(example.x, x[index])
        call(learner.predict, learner.state, example)
        copy(estimates[index], learner.state.estimate)


def base(pipeline: Pipeline, x: Array) -> Array:
    """The stacker's blend of the smooth learners for clean features, within the targets' range."""
    stream = pipeline.stream
    for learner in pipeline.smooth:
        learner.make_ready(n_new_rows=0)
    handles, weights = [learner.link() for learner in pipeline.smooth], pipeline.head.base_weights()

    def blend(block: slice) -> Array:
        own, example = np.ascontiguousarray(x[block]), stream.answer.example.borrow()
        answers = np.empty((len(handles), len(own), len(example.y)))
        for handle, estimates in zip(handles, answers, strict=True):
            _estimate_rows(handle.borrow(), example, own, estimates)
        return np.sum(
            weights[:, None] * np.clip(answers, stream.targets.low, stream.targets.high), 0
        )

    return np.vstack(list(threads.in_order(blend, threads.blocks(len(x), _BLOCK_ROWS))))
