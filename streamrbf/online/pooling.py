"""Pools the streams of models that are being merged."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.numerics.state import State
from streamrbf.online.calibration import Calibration
from streamrbf.online.parts import Parts
from streamrbf.online.pipeline import Pipeline
from streamrbf.online.scales import OPENING, Scales, plausible_range


def judge_openings(columns: Sequence[tuple[Scales, int]]) -> list[bool]:
    """Drop the wild values of one column from each stream that has too few to tell by itself.

    Returns, for each stream, whether its learner has taken one in.
    """
    evidence = [
        np.linspace(scales.low[column], scales.high[column], 2 * OPENING * len(columns))
        if scales.settled[column]
        else scales.opened_with(column)
        for scales, column in columns
    ]
    low, high = plausible_range(np.concatenate(evidence), columns[0][0].tolerance)
    spoiled = []
    for (scales, column), values in zip(columns, evidence, strict=True):
        believed = values[(low <= values) & (values <= high)]
        has_wild = not scales.settled[column] and len(believed) < len(values)
        spoiled.append(bool(has_wild and scales.live[column]))
        if has_wild:
            scales.reopen(column, believed)
    return spoiled


def merge(pipeline: Pipeline, shards: Sequence[Pipeline]) -> None:
    """Teach a new pipeline what others know, whose columns are lined up with its own."""
    pipeline.start(_pool(pipeline, [shard.parts for shard in shards]))
    for learner, *others in zip(pipeline.learners, *(s.learners for s in shards), strict=True):
        if len(others) == 1:
            learner.state = others[0].state
        elif (scaled_errors := learner.merge(others)) is not None:
            pipeline.calibrate(scaled_errors)


def _pool(pipeline: Pipeline, streams: Sequence[Parts]) -> Parts:
    """The level and the change detector start afresh: they describe the rows that came last."""
    pooled = pipeline.new_parts(len(streams[0].features.mean), len(streams[0].targets.mean))
    rows = [stream.rows for stream in streams]
    pooled.rows = sum(rows)
    pooled.mean_weight = np.average([stream.mean_weight for stream in streams], weights=rows)
    pooled.indicator[:] = np.min([stream.indicator for stream in streams], axis=0)
    _pool_scales(pooled.features, [stream.features for stream in streams])
    _pool_scales(pooled.targets, [stream.targets for stream in streams])
    _average(pooled.overshoot, [stream.overshoot for stream in streams], rows)
    calibrations: list[Calibration] = [stream.plain for stream in streams]
    for calibration in pooled.plain, pooled.levelled:  # alike, while the level is zero
        _average(calibration, calibrations, rows)
    return pooled


def _average(pooled: State, states: Sequence[State], weights: Sequence[float]) -> None:
    for name, field in pooled._fields.items():
        if field.kept and isinstance(getattr(pooled, name), np.ndarray):
            values = [getattr(state, name) for state in states]
            setattr(pooled, name, np.average(values, axis=0, weights=weights))


def _pool_scales(pooled: Scales, parts: Sequence[Scales]) -> None:
    counts, means, variances, lows, highs, settled = (
        np.array([getattr(part, name) for part in parts])
        for name in ("count", "mean", "variance", "low", "high", "settled")
    )
    pooled.count, pooled.live[:] = counts.sum(axis=0), 1
    shares, is_known = counts / np.maximum(pooled.count, 1e-300), pooled.count > 0
    pooled.low = np.where(is_known, lows.min(axis=0, where=counts > 0, initial=np.inf), 0.0)
    pooled.high = np.where(is_known, highs.max(axis=0, where=counts > 0, initial=-np.inf), 0.0)
    # Measured from `low`, so that a constant column has no variance from rounding.
    pooled.mean = pooled.low + np.sum(shares * (means - pooled.low), axis=0)
    pooled.variance = np.sum(shares * (variances + (means - pooled.mean) ** 2), axis=0)
    pooled.settled[:] = settled.any(axis=0) | (pooled.count >= OPENING)
    for column in np.flatnonzero(pooled.settled == 0).tolist():
        values = np.concatenate([part.opened_with(column) for part in parts])
        pooled.opening[column, : len(values)] = values
