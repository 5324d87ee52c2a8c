"""`fit`: a new pipeline from a whole set of rows."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamrbf.core import progress
from streamrbf.core.dataset import Dataset
from streamrbf.core.row import Cell
from streamrbf.core.scaler import LARGEST
from streamrbf.numerics import threads
from streamrbf.stream import (
    learner_batch,
    sample,
    stack_fitting,
    stack_merging,
    survey,
)
from streamrbf.stream.pipeline import Pipeline


@progress.shown()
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
    if not np.any(np.abs(data.at_hand.y) <= LARGEST):
        raise ValueError(f"every target is beyond ±{LARGEST:g}: rescale them")
    data, in_order = survey.begin(pipeline, data)
    with pipeline.holding(data.bags):
        if pipeline.transformer:
            stack_fitting.fit(pipeline, data)
            stack_merging.keep_bags(pipeline)
        else:
            _fit_family(pipeline, data, options)
        survey.finish(pipeline, data, in_order)


def _fit_family(pipeline: Pipeline, data: Dataset, options: Mapping[str, Any]) -> None:
    stream = pipeline.stream
    learner_batch.describe_all(pipeline, data.at_hand, data.n_rows)
    stream.sample.start_from(stream.features.inliers(sample.thinned(data.at_hand.x)), data.n_rows)
    clean = data.map(functools.partial(learner_batch.clean, stream.features, stream.targets))
    pipeline.head.calibrate(pipeline.learners[0].fit(clean, **options))
