"""Pools the pipelines of models that are being merged."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.core.scaler import WARM_UP, Scaler, inlying_range
from streamrbf.numerics.state import Array
from streamrbf.stream import stack_merging
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.state import Stream


def drop_early_outliers(columns: Sequence[tuple[Scaler, int]]) -> list[bool]:
    """Drop the outliers of one column from each shard that has too few to tell by itself.

    Returns, for each stream, whether its learner has taken one in.
    """
    evidence = [
        np.linspace(scales.low[column], scales.high[column], 2 * WARM_UP * len(columns))
        if scales.is_warm[column]
        else scales.recent_values(column)
        for scales, column in columns
    ]
    low, high = inlying_range(np.concatenate(evidence), columns[0][0].tolerance)
    spoiled = []
    for (scales, column), values in zip(columns, evidence, strict=True):
        believed = values[(low <= values) & (values <= high)]
        has_outliers = not scales.is_warm[column] and len(believed) < len(values)
        spoiled.append(bool(has_outliers and scales.live[column]))
        if has_outliers:
            scales.rewind(column, believed)
    return spoiled


def merge(pipeline: Pipeline, shards: Sequence[Pipeline]) -> None:
    """Teach a new pipeline what others know, whose columns are lined up with its own."""
    is_refit = pipeline.transformer and len(shards) > 1
    kept = list(map(stack_merging.kept_rows, shards)) if is_refit else []
    if any(rows.size for rows in kept):
        stack_merging.merge(pipeline, shards, kept)
    else:
        _pool_parts(pipeline, shards, bool(is_refit))
    pipeline.stream.set_aside.count = sum(shard.stream.set_aside.count for shard in shards)
    pipeline.stream.set_aside.is_said = any(shard.stream.set_aside.is_said for shard in shards)


def _pool_parts(pipeline: Pipeline, shards: Sequence[Pipeline], is_refit: bool) -> None:
    pipeline.start(_pool(pipeline, [shard.stream for shard in shards]))
    scaled_errors = None if is_refit else _merge_learners(pipeline, shards)  # else none has a row
    pipeline.fit_parts_together()
    pipeline.head.pool([shard.head for shard in shards], [shard.stream.rows for shard in shards])
    if scaled_errors is not None:
        pipeline.head.calibrate(scaled_errors)
    pipeline.forget_order()


def _merge_learners(pipeline: Pipeline, shards: Sequence[Pipeline]) -> Array | None:
    """A family's local learners only serve its level, which starts afresh."""
    if len(shards) > 1:
        return pipeline.learners[0].merge([shard.learners[0] for shard in shards])
    kept = pipeline.learners if pipeline.transformer else pipeline.smooth
    for learner, other in zip(kept, shards[0].learners, strict=False):
        learner.state = other.state
    if pipeline.transformer:
        pipeline.bags, pipeline.stream.window = shards[0].bags, shards[0].stream.window
    return None


def _pool(pipeline: Pipeline, shards: Sequence[Stream]) -> Stream:
    pooled = pipeline.new_stream(len(shards[0].features.mean), len(shards[0].targets.mean))
    rows = [shard.rows for shard in shards]
    pooled.rows, pooled.role, pooled.salt = sum(rows), shards[0].role, shards[0].salt
    pooled.mean_weight = np.average([shard.mean_weight for shard in shards], weights=rows)
    _pool_scales(pooled.features, [shard.features for shard in shards])
    _pool_scales(pooled.targets, [shard.targets for shard in shards])
    pooled.doubt.sensitivity = np.average([s.doubt.sensitivity for s in shards], 0, rows)
    pooled.counters.slope = np.average([s.counters.slope for s in shards], 0, rows)
    pooled.sample.pool([shard.sample for shard in shards])
    return pooled


def _explained(parts: Sequence[Scaler]) -> Array:
    ends = np.hstack([part.explained for part in parts])
    return np.c_[np.fmin.reduce(ends, axis=1), np.fmax.reduce(ends, axis=1)]


def _pool_scales(pooled: Scaler, parts: Sequence[Scaler]) -> None:
    counts, means, variances, lows, highs, is_warm = (
        np.array([getattr(part, name) for part in parts])
        for name in ("count", "mean", "variance", "low", "high", "is_warm")
    )
    pooled.indicator[:] = np.min([part.indicator for part in parts], axis=0)
    pooled.is_bounded[:] = np.max([part.is_bounded for part in parts], axis=0)
    pooled.has_fractions[:] = np.max([part.has_fractions for part in parts], axis=0)
    pooled.heading[:] = np.median([part.heading for part in parts], axis=0).astype(int)
    pooled.gap[:] = np.fmin.reduce([part.gap for part in parts])
    pooled.explained[:] = _explained(parts)
    pooled.changes[:] = np.sum([part.changes for part in parts], axis=0) + WARM_UP + 1
    pooled.repeats[:] = np.mean([part.repeats for part in parts], axis=0)
    pooled.count, pooled.live[:] = counts.sum(axis=0), 1
    shares, is_known = counts / np.maximum(pooled.count, 1e-300), pooled.count > 0
    pooled.low = np.where(is_known, lows.min(axis=0, where=counts > 0, initial=np.inf), 0.0)
    pooled.high = np.where(is_known, highs.max(axis=0, where=counts > 0, initial=-np.inf), 0.0)
    # Measured from `low`, so that a constant column has no variance from rounding.
    pooled.mean = pooled.low + np.sum(shares * (means - pooled.low), axis=0)
    pooled.variance = np.sum(shares * (variances + (means - pooled.mean) ** 2), axis=0)
    pooled.is_warm[:] = is_warm.any(axis=0) | (pooled.count >= WARM_UP)
    for column in np.flatnonzero(pooled.is_warm == 0).tolist():
        values = np.concatenate([part.recent_values(column) for part in parts])[-WARM_UP:]
        pooled.recent[column, : len(values)], pooled.seen[column] = values, len(values)
