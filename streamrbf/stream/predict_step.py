"""The compiled step that predicts a row: it passes values from each part to the next."""

from __future__ import annotations

import math

from streamrbf.core import scaler
from streamrbf.core.head import AS_ASKED, DEVIATION, REMEMBER
from streamrbf.core.learner import Handle, handle_at
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, entry_point, inlined
from streamrbf.numerics.compile.lowering import call
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy
from streamrbf.stream import pending
from streamrbf.stream.state import Stream

_HUGE = 1e150


@inlined
def learner_at(stream: Stream, index: int) -> Handle:
    return handle_at(stream.learners[index])


@inlined
def call_head(stream: Stream, step: int) -> None:
    if step:
        call(step, stream.head.state, stream.answer)


@compiled
def _make_features(stream: Stream) -> None:
    example = stream.answer.example
    for cell, known in enumerate(example.cells):
        value = example.cells[cell] = stream.row[cell]
        if value != known and not (math.isnan(value) and math.isnan(known)):
            stream.estimated = 0
    if not stream.estimated:
        copy(example.made, example.cells)
        for index in range(stream.n_running):
            learner = learner_at(stream, index)
            if learner.transform:
                call(learner.transform, learner.state, example)


@compiled
def _gather_estimates(stream: Stream, first: int, stop: int) -> None:
    """Have these learners predict, and gather their estimates from row `first` on."""
    answer, scale, place = stream.answer, stream.targets, first
    for index in range(first, stop):
        learner = learner_at(stream, index)
        call(learner.predict, learner.state, answer.example)
        for which in range(learner.n_estimates):
            estimate = learner.state.second_estimate if which else learner.state.estimate
            for target, is_live in enumerate(scale.live):
                answer.estimates[place, target] = (
                    estimate[target] if is_live else scale.mean[target]
                )
            place += 1


@compiled
def estimate(stream: Stream, learning: bool) -> None:
    """Run the learners on the row, unless their estimates hold already."""
    example = stream.answer.example
    _make_features(stream)
    if not scaler.read(stream.features, example.made, learning, example.x) and stream.estimated:
        return
    _gather_estimates(stream, 0, stream.n_smooth)
    call_head(stream, stream.head.blend)
    _gather_estimates(stream, stream.n_smooth, stream.n_running)
    call_head(stream, stream.head.correct)
    example.n_lags = 0
    for index in range(stream.n_running if example.tracks_level else 0):
        learner = learner_at(stream, index)
        if learner.find_lags:
            call(learner.find_lags, learner.state, example)
    stream.estimated = stream.answer.is_fresh = 1


@inlined
def ask_head(stream: Stream, wanted: int) -> None:
    stream.answer.wanted = wanted
    call_head(stream, stream.head.predict)
    stream.answer.is_fresh = 0


@compiled
def find_deviations(stream: Stream, n_learners: int) -> None:
    """Fill the answer's `deviation` with the smooth learners' own, kept positive and finite."""
    answer, scale = stream.answer, stream.targets
    for index in range(n_learners):
        learner = learner_at(stream, index)
        if learner.find_variance:
            call(learner.find_variance, learner.state, answer.example)
    for target in range(len(answer.deviation)):
        deviation, size = 0.0, abs(scale.mean[target])
        for index in range(stream.n_smooth):
            variance = learner_at(stream, index).state.variance[target]
            deviation += math.sqrt(variance) / stream.n_smooth
        if scale.count[target] < 2.0:
            deviation = max(1.0, size)
        elif not scale.live[target]:
            deviation = math.sqrt(scale.variance[target])
        if not math.isnan(deviation):
            deviation = clip(deviation, max(1e-13 * size, 1.0 / _HUGE), _HUGE)
        answer.deviation[target] = deviation


@compiled
def recall(stream: Stream, slot: int) -> None:
    """Tell the head what it said of the row that waits in this slot, if any."""
    answer = stream.answer
    answer.delay = stream.rows - stream.pending.asked_at[slot] if slot >= 0 else 0
    if answer.delay:
        pending.recall(stream.pending, slot, answer.predictions, answer.asked)
        for target in range(len(answer.asked)):
            copy(answer.asked_scales[target], stream.pending.scales[slot, target])


@inlined
def _remembers(stream: Stream, wanted: int) -> bool:
    return stream.late_labels > 0 and stream.rows > 0 and wanted & REMEMBER > 0


@entry_point
def predict_row(stream: Stream, wanted: int) -> float:
    """Fill the answer for `row`, and return its first prediction.

    The result is NaN for an infinite feature, or if there is no room to remember the row.
    """
    answer, waiting = stream.answer, stream.pending
    cells = stream.row[: len(stream.role)]
    for value in cells:
        if math.isinf(value):
            return math.nan
    remembers = _remembers(stream, wanted)
    if remembers and pending.needs_room(waiting):
        return math.nan
    estimate(stream, False)
    answer.delay = 0
    if wanted & AS_ASKED:
        ask_head(stream, 0)
        recall(stream, pending.find(waiting, cells, stream.ignored))
    if wanted & DEVIATION:
        find_deviations(stream, stream.n_smooth)
    ask_head(stream, wanted if remembers else wanted & ~REMEMBER)
    if remembers:
        slot = pending.remember(waiting, cells, stream.ignored, stream.rows, answer.predictions)
        waiting.latest = slot
        for target in range(len(answer.prediction)):
            copy(waiting.scales[slot, target], answer.given_scales[target])
    return answer.prediction[0] if len(answer.prediction) else 0.0


@batch_entry_point
def predict_rows(
    stream: Stream, x: Array, ignored: Array, wanted: int, means: Array, scales: Array
) -> None:
    """Fill `means` for checked rows, and `scales` if they are wanted."""
    for index in range(len(x)):
        copy(stream.row, x[index])
        stream.ignored = ignored[index]
        predict_row(stream, wanted)
        if _remembers(stream, wanted):
            pending.count_copy(stream.pending)
        copy(means[index], stream.answer.prediction)
        for target in range(means.shape[1] if wanted & DEVIATION else 0):
            copy(scales[index, target], stream.answer.scales[target])
