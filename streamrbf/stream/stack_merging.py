"""`merge` for several learners under a stacker: a fit on the rows that the shards have kept.

Their learners cannot be joined. Trees have no sum, and a category's feature is the distance of its
mean label from the shard's, so shards with other categories mean other things by the same number.
Their keys can, and so rows that were not kept still count for their categories.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.row import Cell
from streamrbf.core.window import WindowLearner
from streamrbf.learners.effects import factors
from streamrbf.learners.effects.keys import IS_FACTOR, Keys
from streamrbf.learners.effects.slots import COUNT, MEAN
from streamrbf.stream import stack_fitting
from streamrbf.stream.pipeline import Pipeline


def kept_rows(shard: Pipeline) -> Rows:
    """The rows of its longest window, with categories and dates as they were given."""
    assert shard.keys
    keys, raw = shard.keys, shard.keys.trail.rows
    windows = [each for each in shard.learners if isinstance(each, WindowLearner)]
    longest = max(windows, key=lambda learner: learner.state.window.count)
    rows = longest.pooled_rows([longest])
    size = min(rows.size, len(raw))
    x, y, w = rows.take(slice(rows.size - size, None))
    x[:, keys.role != calendar.NUMBER] = raw[len(raw) - size :]
    # In these columns a stand-in is known by its value, and would change what the column is.
    x[(shard.parts.features.indicator > 0) & (x == 0)] = np.nan
    x[(keys.whole_run == IS_FACTOR) & (x != np.floor(x))] = np.nan
    return Rows(x, y, w).take(w > 0)


def merge(pipeline: Pipeline, shards: Sequence[Pipeline], kept: Sequence[Rows]) -> None:
    """Fit a new pipeline. The shards' columns are lined up, and `kept` has the rows of each."""
    first = shards[0].keys
    assert first
    indicators = np.min([shard.parts.features.indicator for shard in shards], axis=0)
    pipeline.widen(indicators.tolist(), shards[0].shape[1], list(map(Cell, first.role, first.salt)))
    weighted, others = [], []
    for shard, rows in zip(shards, kept, strict=True):
        if rows.size and shard.parts.rows > rows.size:
            others.append(_keys_without(shard, rows))
        weighted.append(rows._replace(w=rows.w * shard.parts.rows / max(rows.size, 1)))
    rows = Rows.join(weighted)
    order = np.random.default_rng(pipeline.parameters["seed"]).permutation(rows.size)
    earlier = factors.pooled(others) if others else None
    stack_fitting.fit(pipeline, Dataset(rows.take(order)), earlier)
    pipeline.parts.rows = sum(shard.parts.rows for shard in shards)
    pipeline.parts.mean_weight = rows.w.sum() / pipeline.parts.rows
    pipeline.install(pipeline.parts)


def _keys_without(shard: Pipeline, rows: Rows) -> Keys:
    """What its other rows taught the keys. The fit adds these, each after reading its features."""
    assert shard.keys
    keys = shard.keys.copy()
    if shard.recipe.classifies:  # the rows before a class first came were not of that class
        statistics = keys.table.statistics
        counts = statistics[..., COUNT].max(axis=1, keepdims=True)
        statistics[..., MEAN] *= statistics[..., COUNT] / np.where(counts, counts, 1.0)
        statistics[..., COUNT] = counts
    keys.table.take_out(stack_fitting.count_keys(shard, rows).table)
    return keys
