"""Learns rows in order while asking ahead, so that a fit has tested every horizon."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.calendar import TREND
from streamrbf.core.dataset import Rows
from streamrbf.core.head import LEVEL, REMEMBER
from streamrbf.numerics.compile.jit import batch_entry_point, inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy
from streamrbf.stream.learn_step import learn_row, write_row
from streamrbf.stream.matching import Matcher
from streamrbf.stream.pending import FIRST_SLOTS
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.predict_step import predict_row
from streamrbf.stream.state import Stream

_FURTHEST_SHARE = 0.35  # of the rows: a longer horizon would be tested too few times


def rehearse(pipeline: Pipeline, rows: Rows) -> None:
    """Before each label, ask about one later row, at a distance whose logarithm is uniform."""
    random, furthest = (
        np.random.default_rng(pipeline.parameters["seed"]),
        _FURTHEST_SHARE * rows.size,
    )
    ahead = np.exp(random.uniform(0.0, np.log(max(furthest, 1.0)), rows.size)).astype(np.int64)
    done, (x, y, w) = 0, [np.array(values, order="C") for values in rows]
    if pipeline.parameters.get("is_rehearsing"):
        _forget_later_dates(pipeline, x)
    with pipeline.configured(late_labels=True):
        while done < rows.size:
            pipeline.make_ready(rows.size - done)
            pipeline.expect_questions(2 * int(furthest) + 2, REMEMBER)
            done, events = _rehearse(pipeline.linked(), x, y, w, ahead, done)
            pipeline.stream.key = pipeline.stream.n_ahead = 0
            pipeline.attend(events)
    stream = pipeline.stream
    stream.pending, stream.matcher = stream.pending.with_slots(FIRST_SLOTS), Matcher()


def _forget_later_dates(pipeline: Pipeline, x: Array) -> None:
    """The transformer has seen the dates to come, and the learners have not.

    It would let the seasons run on where the trend is held back. Over a few weeks those are nearly
    collinear, so the answers would be wild, and the level would learn to distrust them.
    """
    assert pipeline.transformer
    features, x = pipeline.stream.features, np.nan_to_num(x)
    for trend in np.flatnonzero(pipeline.stream.role == TREND):
        is_same_date = (x == x[:, [trend]]).all(axis=0)
        pipeline.transformer.state.span[is_same_date] = features.low[trend], features.high[trend]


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
