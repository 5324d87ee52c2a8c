"""Pools the pipelines of models that are being merged."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.core.scaler import WARM_UP, Scaler, inlying_range
from streamrbf.numerics.state import State
from streamrbf.stream import stack_merging
from streamrbf.stream.parts import Parts
from streamrbf.stream.pipeline import Pipeline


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
    is_refit = pipeline.keys and len(shards) > 1
    kept = list(map(stack_merging.kept_rows, shards)) if is_refit else []
    if any(rows.size for rows in kept):
        stack_merging.merge(pipeline, shards, kept)
        return
    pipeline.keys = shards[0].keys
    pipeline.start(_pool(pipeline, [shard.parts for shard in shards]))
    if not is_refit:  # else each has only just started over
        _merge_learners(pipeline, shards)
    pipeline.forget_order()


def _merge_learners(pipeline: Pipeline, shards: Sequence[Pipeline]) -> None:
    recipe = pipeline.recipe
    kept = pipeline.learners[: len(recipe.smooth if recipe.local_is_level else recipe.learners)]
    for learner, *others in zip(kept, *(shard.learners for shard in shards), strict=False):
        if len(others) == 1:
            learner.state = others[0].state
        elif (scaled_errors := learner.merge(others)) is not None and len(kept) == 1:
            pipeline.calibrate(scaled_errors)


def _pool(pipeline: Pipeline, shards: Sequence[Parts]) -> Parts:
    """The level and the change detector start afresh: they describe the rows that came last."""
    pooled = pipeline.new_parts(len(shards[0].features.mean), len(shards[0].targets.mean))
    rows = [shard.rows for shard in shards]
    pooled.rows = sum(rows)
    pooled.mean_weight = np.average([shard.mean_weight for shard in shards], weights=rows)
    _pool_scales(pooled.features, [shard.features for shard in shards])
    _pool_scales(pooled.targets, [shard.targets for shard in shards])
    pooled.sample.pool([shard.sample for shard in shards])
    _average(pooled.stacker.blend, [shard.stacker.blend for shard in shards], rows)
    if not pipeline.recipe.local_is_level:
        _average(pooled.stacker.detail, [shard.stacker.detail for shard in shards], rows)
    pooled.softmax = shards[0].softmax  # a classifier comes here alone, or knowing nothing
    _average(pooled.plain, [shard.plain for shard in shards], rows)
    for state, *own in zip(*(each.plain_spread.states for each in (pooled, *shards)), strict=True):
        _average(state, own, rows)
    return pooled


def _average(pooled: State, states: Sequence[State], weights: Sequence[float]) -> None:
    for name, field in pooled._fields.items():
        if field.kept and isinstance(getattr(pooled, name), np.ndarray):
            values = [getattr(state, name) for state in states]
            setattr(pooled, name, np.average(values, axis=0, weights=weights))


def _pool_scales(pooled: Scaler, parts: Sequence[Scaler]) -> None:
    counts, means, variances, lows, highs, is_warm = (
        np.array([getattr(part, name) for part in parts])
        for name in ("count", "mean", "variance", "low", "high", "is_warm")
    )
    pooled.indicator[:] = np.min([part.indicator for part in parts], axis=0)
    pooled.is_bounded[:] = np.max([part.is_bounded for part in parts], axis=0)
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
