"""Restates the rows that shards have kept, in the terms of their pooled keys.

A learner keeps a category only as its feature: the distance of its mean label from the shard's.
Shards that saw other categories or other labels therefore mean other things by the same number.
"""

from __future__ import annotations

import numpy as np

from streamrbf.learners.dataset import Rows
from streamrbf.learners.window import WindowLearner
from streamrbf.numerics.state import Array
from streamrbf.online import calendar, key_batch
from streamrbf.online.pipeline import Pipeline


def skew(shard: Pipeline, pooled: Pipeline) -> float:
    """How far the shard's mean labels lie from everyone's, in deviations, up to 1."""
    own, everyone = shard.parts.targets, pooled.parts.targets
    return min(np.max(np.abs(own.mean - everyone.mean) * everyone.inverse_deviations()), 1.0)


def kept_rows(shard: Pipeline, pooled: Pipeline, random: np.random.Generator) -> Rows:
    """The shard's longest window. Its sample of raw rows shows how the features correspond."""
    assert shard.keys
    assert pooled.keys
    windows = [
        each.pooled_rows([each]) for each in shard.learners if isinstance(each, WindowLearner)
    ]
    rows, raw = max(windows, key=lambda window: window.size), shard.parts.sample.rows
    rows = rows.take(rows.w > 0)
    old = key_batch.read_rows(shard.keys, shard.parts.targets, raw)[0]
    new = key_batch.read_rows(pooled.keys, pooled.parts.targets, raw)[0]
    for cell in np.flatnonzero(pooled.keys.role == calendar.CATEGORY) if len(raw) else ():
        pairs = old[:, cell], new[:, cell]
        rows.x[:, cell] = _imputed(rows.x[:, cell], *pairs, skew(shard, pooled), random)
    return rows


def _imputed(
    values: Array, old: Array, new: Array, scatter: float, random: np.random.Generator
) -> Array:
    """Stochastic regression imputation, by the line through the pairs of `old` and `new`.

    Without that share of the scatter, a value would betray its shard, and so the shard's labels.
    """
    varies, offsets = np.ptp(old) > 0, old - old.mean()
    slope = offsets @ new / (offsets @ offsets) if varies else 0.0
    misses = new - new.mean() - slope * offsets
    line = new.mean() + slope * (values - old.mean())
    line = np.clip(line, new.min() - np.ptp(new), new.max() + np.ptp(new))
    is_unknown = varies & (values == 0.0)  # a category that is new or missing, in any terms
    return np.where(is_unknown, 0.0, line + scatter * random.choice(misses, len(values)))
