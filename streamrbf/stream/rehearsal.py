"""Learns rows in order while asking ahead, so that a fit has tested every horizon."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.calendar import CATEGORY, NUMBER, TREND
from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.head import LEVEL, N_HORIZONS, NEXT, REMEMBER
from streamrbf.numerics.compile.jit import batch_entry_point, inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy
from streamrbf.stream import order, stages
from streamrbf.stream.learn_step import learn_row, write_row
from streamrbf.stream.matching import Matcher
from streamrbf.stream.pending import FIRST_SLOTS
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.predict_step import predict_row
from streamrbf.stream.state import Stream

_REHEARSED, _MOST_ROWS, _PROBES = 3000, 2**15, 64
_TESTED = 1000  # rows show a correlation from 0.13 up, which is worth 1% of the error
_LONGEST_UNDATED = NEXT + 3  # the horizon that ends at 15 rows
_FURTHEST_SHARE = 0.35  # of the rows: a longer horizon would be tested too few times


def errors_persist(pipeline: Pipeline, rows: Rows) -> bool:
    """Whether the order of fitted rows is that of time, and not just that of a sorted feature."""
    stream, (x, y, _) = pipeline.stream, rows.take(slice(-_TESTED, None))
    if stream.features.heading[stream.role == NUMBER].any():
        return False
    means = pipeline.predict_rows(x.__getitem__, len(x), wanted=0)[0]
    return order.persist(stream.targets.inliers(y) - means, y)


def fit_level(pipeline: Pipeline, rows: Rows, **options: Any) -> None:
    """After a fit on rows in time order: set the level and the intervals by horizon.

    Learners that know only the earlier rows rehearse the later ones, and are then replaced again.
    """
    fitted, last = pipeline.to_arrays(), rows.take(slice(-_MOST_ROWS, None))
    earlier, later = np.split(np.arange(last.size), [max(last.size - _REHEARSED, last.size // 3)])
    if pipeline.transformer:
        pipeline.transformer.start()
    stages.fit(pipeline, Dataset(last), earlier, **options)
    with pipeline.configured(forgetting_factor=1.0):
        rehearse(pipeline, last.take(later), only_horizons=True)
    if pipeline.changes:  # its scales have moved so far that it started over
        pipeline.load_arrays(fitted, *pipeline.shape)
        return
    rehearsed = _mean_value_now(pipeline, rows)
    pipeline.load_function(fitted)
    pipeline.fit_parts_together()
    pipeline.head.rebase(_mean_value_now(pipeline, rows) - rehearsed)


def _mean_value_now(pipeline: Pipeline, rows: Rows) -> Array:
    """At the last date, over new rows like the last ones. Those themselves are fitted too well."""
    x = np.random.default_rng(0).permuted(rows.x[-_PROBES:], axis=0)
    x = np.where(pipeline.stream.role > CATEGORY, rows.x[-1], x)
    return pipeline.predict_rows(x.__getitem__, len(x), wanted=0)[0].mean(axis=0)


def rehearse(pipeline: Pipeline, rows: Rows, only_horizons: bool = False) -> None:
    """Before each label, ask about one later row, at a distance whose logarithm is uniform."""
    random, head = np.random.default_rng(pipeline.parameters["seed"]), pipeline.head
    furthest = _FURTHEST_SHARE * rows.size
    ahead = np.exp(random.uniform(0.0, np.log(max(furthest, 1.0)), rows.size)).astype(np.int64)
    done, (x, y, w) = 0, [np.array(values, order="C") for values in rows]
    # Without dates, a batch after the fit may as well be rows that were held out at random.
    head.longest_level = N_HORIZONS if TREND in pipeline.stream.role else _LONGEST_UNDATED
    head.is_rehearsing = only_horizons
    with pipeline.configured(late_labels=True):
        while done < rows.size:
            pipeline.make_ready(rows.size - done)
            pipeline.expect_questions(2 * int(furthest) + 2, REMEMBER)
            done, events = _rehearse(pipeline.linked(), x, y, w, ahead, done)
            pipeline.stream.key = pipeline.stream.n_ahead = 0
            pipeline.attend(events)
        head.longest_level, head.is_rehearsing = N_HORIZONS, False
    stream = pipeline.stream
    stream.pending, stream.matcher = stream.pending.with_slots(FIRST_SLOTS), Matcher()


@inlined
def _ask(stream: Stream, x: Array, index: int, n_before: int) -> None:
    copy(stream.row, x[index])
    stream.ignored, stream.key, stream.n_ahead = 0.0, index + 1.0, n_before + 1
    predict_row(stream, LEVEL | REMEMBER)


@batch_entry_point
def _rehearse(
    stream: Stream, x: Array, y: Array, w: Array, ahead: NDArray[np.int64], start: int
) -> tuple[int, int]:
    """Go on up to the first event. Return the next row, and the events."""
    for index in range(start, len(w)):
        if index + ahead[index] < len(w):
            # A dated row may be asked about alone, or after all those before it.
            is_alone = stream.clock.cell > 0 and index % 2 == 0
            _ask(stream, x, index + ahead[index], 0 if is_alone else ahead[index])
        _ask(stream, x, index, 0)
        write_row(stream, x[index], y[index], w[index])
        events = learn_row(stream)
        if events:
            return index + 1, events
    return len(w), 0
