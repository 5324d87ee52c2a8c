"""`fit`: a new pipeline from a whole set of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.core import calendar, progress
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.row import Cell
from streamrbf.core.scaler import LARGEST
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array, State
from streamrbf.stream import held_out, order, rehearsal, stages, survey
from streamrbf.stream.pipeline import Pipeline

_STREAMED = 16  # rows
_FEWEST_FOR_LEVEL = 24  # rows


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
    fit_columns(pipeline, data, **options)


def fit_columns(
    pipeline: Pipeline, data: Dataset, earlier: State | None = None, **options: Any
) -> None:
    """Fit a pipeline that has its columns and nothing else: learners and head, then the level.

    `earlier` is a state of its transformer that knows of other rows.
    """
    surveyed, in_order = survey.begin(pipeline, data)
    data, head, stream = surveyed, pipeline.head, pipeline.stream
    if head.weighs_learners:
        data = data.map(_with_zeros if head.targets_are_indicators else _labelled)
    n_rows, is_whole = data.n_rows, data.at_hand.size == data.n_rows and earlier is None
    has_level = pipeline.parameters["track_level"] and head.has_horizons and stream.follows_units
    has_level = has_level and is_whole and n_rows >= _FEWEST_FOR_LEVEL
    by_date = order.by_date(data.at_hand.x.T[stream.role == calendar.TREND]) if is_whole else None
    newest, is_dated = data.at_hand.take(slice(0)), by_date is not None
    if by_date is not None:
        # A batch fit is slower to follow its last rows than the level expects of the learners.
        first, last = np.split(by_date, [n_rows - has_level * min(_STREAMED, n_rows // _STREAMED)])
        data, newest = Dataset(data.at_hand.take(first)), data.at_hand.take(last)

    with pipeline.holding(surveyed.bags):
        x: Array | None
        if head.weighs_learners:
            x = held_out.fit(pipeline, data, earlier, may_have_changed=is_whole and not is_dated)
        else:
            x, errors = stages.fit(pipeline, data, **options)
            head.calibrate(errors)
        rows = data.at_hand
        if x is not None and has_level and (is_dated or rehearsal.errors_persist(pipeline, rows)):
            _fit_level(pipeline, rows, x, **options)
        pipeline.stream.rows = data.n_rows
        pipeline.install(pipeline.stream)
        pipeline.learn_rows(newest)
        pipeline.stream.rows = pipeline.answer.example.rows = n_rows
        if pipeline.bags.held:
            pipeline.bags.keep_rows(stages.window_rows(pipeline), pipeline.answer.example)
        survey.finish(pipeline, surveyed, in_order)


def _with_zeros(rows: Rows) -> Rows:
    """A row's other classes come as missing."""
    return rows._replace(y=np.nan_to_num(rows.y))


def _labelled(rows: Rows) -> Rows:
    useful = np.any(np.abs(rows.y) <= LARGEST, axis=1)
    return rows.take(slice(None) if useful.all() else useful)


def _fit_level(pipeline: Pipeline, rows: Rows, x: Array, **options: Any) -> None:
    """After a fit on rows in time order, whose features were `x`: be ready for later rows."""
    progress.report("the level and the intervals, by horizon")
    if transformer := pipeline.transformer:
        transformer.start()  # so that what is recent in its groups is truly so
        labelled = rows._replace(y=pipeline.stream.targets.inliers(rows.y))
        transformer.learn_residuals(labelled, stages.base(pipeline, x))
        stages.keep_cells(pipeline, rows.take(np.concatenate(held_out.folds(pipeline, rows)[-1])))
        pipeline.fit_parts_together()
    rehearsal.fit_level(pipeline, rows, **options)
