"""The scaler and the learners over many rows at once, for batch fits and merges."""

from __future__ import annotations

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from streamrbf.core import protocol
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.protocol import Example, Handle
from streamrbf.core.scaler import Scaler
from streamrbf.numerics import threads
from streamrbf.numerics.compile.jit import batch_entry_point
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy
from streamrbf.stream.pipeline import Pipeline

_BLOCK_ROWS = 4096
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
    parts = pipeline.parts
    describe(parts.features, rows.x, rows.w, n_rows)
    describe(parts.targets, rows.y, rows.w, n_rows)
    parts.rows, parts.mean_weight = n_rows, float(rows.w.mean())
    pipeline.install(parts)


def clean_features(features: Scaler, x: Array) -> Array:
    """With a stand-in for each missing value and each outlier."""
    x = features.inliers(x)
    np.copyto(x, features.stand_ins(), where=np.isnan(x))
    return x


def clean(features: Scaler, targets: Scaler, rows: Rows) -> Rows:
    """Rows as a learner takes them: no missing feature, no outlier, and something to learn."""
    y = targets.inliers(rows.y)
    useful = ~np.isnan(y).all(axis=1)
    cleaned = Rows(clean_features(features, rows.x), y, rows.w)
    return cleaned.take(slice(None) if useful.all() else useful)


def fit_all(pipeline: Pipeline, rows: Rows) -> None:
    """Fit every learner afresh to clean rows. The local ones keep the last of them."""

    def fit(name: str, learner: protocol.Learner[Any], **options: Any) -> None:
        learner.start()
        if name in pipeline.recipe.one_pass:
            _stream(learner, rows)
        else:
            learner.fit(Dataset(rows), **options)

    _teach_each(pipeline, fit)


def fit_more(pipeline: Pipeline, rows: Rows, n_new: int) -> None:
    """After `fit_all` on all but the last `n_new` rows."""

    def fit(name: str, learner: protocol.Learner[Any], **options: Any) -> None:
        learner.example.rows -= n_new
        learner.fit_more(Dataset(rows), n_new, **options)

    _teach_each(pipeline, fit)


def _teach_each(pipeline: Pipeline, teach: Callable[..., None]) -> None:
    """Side by side and without forgetting. Those that read the base wait for the others."""
    named = dict(zip(pipeline.recipe.learners, pipeline.learners, strict=True))
    relevance = np.zeros(pipeline.shape[0])

    def teach_apart(name: str, **options: Any) -> Array:
        learner = named[name]
        own = learner.example = pipeline.parts.example.copy()
        own.forgetting, own.detects_change, own.relevance = 1.0, 0, relevance
        teach(name, learner, **options)
        return own.relevance

    later = [name for name in named if named[name].reads_base]
    local = [name for name in pipeline.recipe.local if name not in later]
    # A local learner keeps to one thread. The smooth ones share out their rows among the others.
    with ThreadPoolExecutor(1) as aside:
        each = aside.map if threads.get_threads() > 1 else map
        found = each(threads.serial_blas(teach_apart), local)
        relevance = np.sum([*map(teach_apart, pipeline.recipe.smooth), *found], axis=0)
    for name in later:
        teach_apart(name, base=functools.partial(base, pipeline))
    pipeline.install(pipeline.parts)


def _stream(learner: protocol.Learner[Any], rows: Rows) -> None:
    """One pass of the online update, in a random order."""
    random = np.random.default_rng(learner.parameters["seed"])
    order = random.permutation(rows.size)[:_ONE_PASS_ROWS]
    learner.example.rows = max(learner.example.rows - len(order), 0)
    for block in threads.blocks(len(order), _BLOCK_ROWS):
        learner.learn_rows(rows.take(order[block]))


@batch_entry_point
def _estimate_rows(learner: Handle, example: Example, x: Array, estimates: Array) -> None:
    for index in range(len(x)):
        copy(example.x, x[index])
        protocol.predict(learner, example)
        copy(estimates[index], learner.state.estimate)


def base(pipeline: Pipeline, x: Array) -> Array:
    """The stacker's blend of the smooth learners for clean features, within the targets' range."""
    parts, smooth = pipeline.parts, pipeline.learners[: len(pipeline.recipe.smooth)]
    for learner in smooth:
        learner.make_ready(n_new_rows=0)
    handles, weights = [learner.link() for learner in smooth], parts.stacker.blend.weights.T.copy()
    weights[0] = 1.0 - weights[1:].sum(axis=0)

    def blend(block: slice) -> Array:
        own, example = np.ascontiguousarray(x[block]), parts.example.borrow()
        answers = np.empty((len(handles), len(own), len(example.y)))
        for handle, estimates in zip(handles, answers, strict=True):
            _estimate_rows(handle.borrow(), example, own, estimates)
        return np.sum(weights[:, None] * np.clip(answers, parts.targets.low, parts.targets.high), 0)

    return np.vstack(list(threads.in_order(blend, threads.blocks(len(x), _BLOCK_ROWS))))
