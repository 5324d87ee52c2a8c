"""What a stream finds out as it goes, and a fit must settle before it shuffles the rows."""

from __future__ import annotations

import numpy as np

from streamrbf.core.calendar import NUMBER, TREND
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.stream import counters, gaps, learner_batch, order, set_aside
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.set_aside import SetAside


def begin(pipeline: Pipeline, data: Dataset) -> tuple[Dataset, Rows]:
    """Find which far labels are real, which gaps say something, and which features are counters.

    Return the data without its stray dates, and its clean rows in the order of time.
    """
    stream, rows, role = pipeline.stream, data.at_hand, pipeline.stream.role
    pipeline.head.expect(rows.y, rows.w)
    if not stream.follows_units:
        return data, rows
    features, targets = stream.features.copy(), stream.targets.copy()
    if rows.size == data.n_rows:
        rows = rows._replace(x=counters.without_strays(rows.x, role))
        data = Dataset(rows, bags=data.bags)
    learner_batch.describe(features, rows.x, rows.w, rows.size)
    learner_batch.describe(targets, rows.y, rows.w, rows.size)
    set_aside.review_all(rows, role, features, targets)

    clean = Rows(learner_batch.clean_features(features, rows.x), targets.inliers(rows.y), rows.w)
    gaps.review_all(features, clean, np.isnan(rows.x) & (role == NUMBER))
    if (by_date := order.by_date(rows.x.T[role == TREND])) is not None:
        clean = clean.take(by_date)
    counters.start_from(stream.counters, clean)
    counters.review(stream.counters, features, role, not pipeline.head.targets_are_indicators)
    stream.counters.block_rows = 0
    stream.features.gap, stream.features.heading = features.gap, features.heading
    stream.targets.explained = targets.explained
    return data, clean


def finish(pipeline: Pipeline, data: Dataset, in_order: Rows) -> None:
    """After the fit: count the outliers, and measure the trends and doubts on the model."""
    stream, y = pipeline.stream, data.at_hand.y
    if not pipeline.changes:  # or else the rows were streamed, and counted as they came
        stream.set_aside = SetAside(features=pipeline.shape[0], targets=pipeline.shape[1])
        far = y[~np.isnan(y) & np.isnan(stream.targets.inliers(y))]
        stream.set_aside.add(round(len(far) * data.n_rows / len(y)), far[-1] if len(far) else 0.0)
    if stream.follows_units:
        counters.start_from(stream.counters, in_order)
        pipeline.review_counters()
        pipeline.measure_doubt()
