"""`fit`: a new pipeline from a whole set of rows."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core import progress
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.row import Cell
from streamrbf.core.scaler import LARGEST
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array
from streamrbf.stream import (
    learner_batch,
    rehearsal,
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
    """Its one learner knows its own errors on unseen rows, so none need be held out."""
    stream, rows = pipeline.stream, data.at_hand

    def fit_learner(data: Dataset) -> Array:
        learner_batch.describe_all(pipeline, data.at_hand, data.n_rows)
        scalers = pipeline.stream.features, pipeline.stream.targets
        clean = data.map(functools.partial(learner_batch.clean, *scalers))
        return pipeline.learners[0].fit(clean, **options)

    def fit_earlier(last: Rows, earlier: NDArray[np.intp], later: NDArray[np.intp]) -> None:
        pipeline.learners[0].start()
        fit_learner(Dataset(last.take(earlier)))

    pipeline.head.calibrate(fit_learner(data))
    stream.sample.start_from(stream.features.inliers(sample.thinned(rows.x)), data.n_rows)
    may_have_level = stream.follows_units and pipeline.parameters["track_level"]
    may_have_level = may_have_level and pipeline.head.has_horizons
    if may_have_level and rows.size == data.n_rows and rehearsal.errors_persist(pipeline, rows):
        rehearsal.fit_level(pipeline, rows, fit_earlier)
