"""`merge` for several learners under a stacker: a fit on the rows that the shards have kept.

Their learners cannot be joined. Trees have no sum, and a category's feature is the distance of its
mean label from the shard's, so shards with other categories mean other things by the same number.
Their effects can, and so rows that were not kept still count for their categories and words.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.row import Cell
from streamrbf.stream import fitting, stages
from streamrbf.stream.pipeline import Pipeline

_MOST_ROWS_KEPT = 0.6  # a share: with fewer, the shards' own weights of words are the better


def kept_rows(shard: Pipeline) -> Rows:
    """The last rows learned, as far as they were kept whole."""
    rows = stages.window_rows(shard)
    return rows.take(shard.bags.knows(rows.x, shard.answer.example)) if shard.bags.kept else rows


def merge(pipeline: Pipeline, shards: Sequence[Pipeline], kept: Sequence[Rows]) -> None:
    """Fit a new pipeline. The shards' columns are lined up, and `kept` has the rows of each."""
    assert pipeline.transformer
    first = shards[0].stream
    indicators = np.min([shard.stream.features.indicator for shard in shards], axis=0)
    pipeline.widen(indicators.tolist(), shards[0].shape[1], list(map(Cell, first.role, first.salt)))
    weighted, others = [], []
    for shard, rows in zip(shards, kept, strict=True):
        assert shard.transformer
        if rows.size and shard.stream.rows > rows.size:  # the fit adds what the kept rows teach
            others.append(shard.transformer.without(stages.count_effects(shard, rows)))
        weighted.append(rows._replace(w=rows.w * shard.stream.rows / max(rows.size, 1)))
    rows = Rows.join(weighted)
    rows = rows.take(np.random.default_rng(pipeline.parameters["seed"]).permutation(rows.size))
    earlier = pipeline.transformer.pooled(others) if others else None
    bags = {key: bag for each in shards for key, bag in each.bags.kept.items()}
    fitting.fit_columns(pipeline, Dataset(rows, bags=bags), earlier)
    pipeline.stream.rows = sum(shard.stream.rows for shard in shards)
    if (sparse := pipeline.sparse) and rows.size < _MOST_ROWS_KEPT * pipeline.stream.rows:
        sparse.take(sparse.pooled([shard.sparse.state for shard in shards if shard.sparse]))
        with pipeline.holding(bags):  # those weights corrected other bases than the new one
            stages.learn_sparse(pipeline, rows, pipeline.transformer.features_of(rows.x))
    pipeline.stream.mean_weight = rows.w.sum() / pipeline.stream.rows
    pipeline.install(pipeline.stream)
