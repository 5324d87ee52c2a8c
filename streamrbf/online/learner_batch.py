"""The scaler and the learners over many rows at once, for batch fits and merges."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamrbf.learners import protocol
from streamrbf.learners.dataset import Dataset, Rows
from streamrbf.learners.neighbours import Neighbours
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array
from streamrbf.online.pipeline import Pipeline
from streamrbf.online.scaler import Scaler

_BLOCK_ROWS = 4096


def describe(scaler: Scaler, values: Array, weights: Array, n_rows: int) -> None:
    """Take each column's scale from `values`, which stand for so many rows."""

    def describe_column(column: int) -> None:
        own = values[:, column]
        own = np.nan_to_num(own) if scaler.indicator[column] else own.copy()
        scaler.describe(column, own, weights)

    threads.for_each(describe_column, range(len(scaler.mean)))
    scaler.count *= n_rows / len(weights)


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


def fit_all(pipeline: Pipeline, rows: Rows, **options: Any) -> None:
    """Fit every learner to clean rows. The local ones keep the last of them."""
    named = dict(zip(pipeline.recipe.learners, pipeline.learners, strict=True))

    def fit(name: str) -> None:
        if name in pipeline.recipe.one_pass:
            _stream(named[name], rows)
        else:
            named[name].fit(Dataset(rows), **options)

    # Neighbours wait for the others, whose residuals they hold.
    later = [name for name, learner in named.items() if isinstance(learner, Neighbours)]
    threads.for_each(fit, [name for name in named if name not in later])
    for learner in map(named.__getitem__, later):
        kept = rows.take(slice(-learner.capacity_for(rows.size), None))  # type: ignore[attr-defined]
        learner.fit(Dataset(kept), base=base(pipeline, kept.x))


def _stream(learner: protocol.Learner[Any], rows: Rows) -> None:
    """One pass of the online update, in a random order and without forgetting."""
    shared, own = learner.example, learner.example.copy()
    own.rows, own.forgetting, own.detects_change = max(shared.rows - rows.size, 0), 1.0, 0
    order = np.random.default_rng(learner.parameters["seed"]).permutation(rows.size)
    learner.example = own
    for block in threads.blocks(rows.size, _BLOCK_ROWS):
        learner.learn_rows(rows.take(order[block]))
    learner.example = shared


def base(pipeline: Pipeline, x: Array) -> Array:
    """The stacker's blend of the smooth learners for clean features, within the targets' range."""
    parts, smooth = pipeline.parts, pipeline.learners[: len(pipeline.recipe.smooth)]
    for learner in smooth:
        learner.make_ready(n_new_rows=0)
    handles, weights = [learner.link() for learner in smooth], parts.stacker.blend.weights.T.copy()
    weights[0] = 1.0 - weights[1:].sum(axis=0)

    def blend(block: slice) -> Array:
        answers = [protocol.predict_rows(h.borrow(), parts.example, x[block])[0] for h in handles]
        return np.sum(weights[:, None] * np.clip(answers, parts.targets.low, parts.targets.high), 0)

    return np.vstack(list(threads.in_order(blend, threads.blocks(len(x), _BLOCK_ROWS))))
