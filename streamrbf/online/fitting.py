"""`fit`: a new pipeline from a whole set of rows."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.learners.dataset import Dataset, Rows
from streamrbf.numerics import threads
from streamrbf.online import sample
from streamrbf.online.factors import Cell
from streamrbf.online.pipeline import Pipeline
from streamrbf.online.scaler import LARGEST, Scaler


@threads.serial_blas
def fit(
    pipeline: Pipeline,
    data: Dataset,
    indicators: Sequence[bool],
    cells: Sequence[Cell],
    **options: Any,
) -> None:
    """Fit a pipeline that has no columns yet."""
    pipeline.widen(indicators, data.at_hand.y.shape[1], cells)
    parts = pipeline.parts
    if len(pipeline.recipe.smooth) > 1 or pipeline.recipe.classifies:
        order = np.random.default_rng(pipeline.parameters["seed"]).permutation(data.at_hand.size)
        pipeline.learn_rows(data.at_hand.take(order))
        return
    _describe(parts.features, parts.targets, data)
    parts.rows, parts.mean_weight = data.n_rows, float(data.at_hand.w.mean())
    x = data.at_hand.x[:: max(data.at_hand.size // sample.SIZE, 1)]
    parts.sample.start_from(parts.features.inliers(x), data.n_rows)
    pipeline.install(parts)
    clean = data.map(functools.partial(_clean, parts.features, parts.targets))
    pipeline.calibrate(pipeline.learners[0].fit(clean, **options))


def _describe(features: Scaler, targets: Scaler, data: Dataset) -> None:
    x, y, w = data.at_hand

    def describe(place: tuple[Scaler, int]) -> None:
        scaler, column = place
        values = (x if scaler is features else y)[:, column]
        scaler.describe(
            column, np.nan_to_num(values) if scaler.indicator[column] else values.copy(), w
        )

    scalers = features, targets
    threads.for_each(describe, [(s, column) for s in scalers for column in range(len(s.mean))])
    for scaler in scalers:
        scaler.count *= data.n_rows / len(w)
    if not targets.count.any():
        raise ValueError(f"every target is beyond ±{LARGEST:g}: rescale them")


def _clean(features: Scaler, targets: Scaler, rows: Rows) -> Rows:
    """Rows as a learner takes them: no missing feature, no outlier, and something to learn."""
    x, y = features.inliers(rows.x), targets.inliers(rows.y)
    np.copyto(x, features.stand_ins(), where=np.isnan(x))
    useful = ~np.isnan(y).all(axis=1)
    return Rows(x, y, rows.w).take(slice(None) if useful.all() else useful)
