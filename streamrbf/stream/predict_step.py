"""The compiled step that predicts a row: it passes values from each part to the next."""

from __future__ import annotations

import math

from streamrbf.core import scaler
from streamrbf.core.head import AS_ASKED, DEVIATION, IN_BATCH, LEVEL, REMEMBER
from streamrbf.core.learner import Handle, handle_at
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, entry_point, inlined
from streamrbf.numerics.compile.lowering import call
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy
from streamrbf.stream import counters, doubt, horizon, matching, pending
from streamrbf.stream.pending import NONE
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
def _make_features(stream: Stream, learning: bool) -> None:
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
    if learning or not stream.estimated:
        counters.hold_seasons(stream.features, example, learning, not stream.estimated)


@compiled
def _gather_estimates(stream: Stream, first: int, stop: int) -> None:
    """Have these learners predict, and gather their estimates from row `first` on."""
    answer, scale, place = stream.answer, stream.targets, first
    for index in range(first, stop):
        learner = learner_at(stream, index)
        if stream.has_estimates and not learner.find_lags:  # which reads what `predict` leaves
            place += learner.n_estimates
            continue
        learner.state.contribution = 0.0
        for which in range(learner.n_estimates):
            learner.state.contribution += answer.contributions[place + which]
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
    _make_features(stream, learning)
    if not scaler.read(stream.features, example.made, learning, example.x) and stream.estimated:
        return
    _gather_estimates(stream, 0, stream.n_smooth)
    call_head(stream, stream.head.blend)
    _gather_estimates(stream, stream.n_smooth, stream.n_running)
    for target in range(len(example.y)):
        rise = 0.0 if learning else counters.rise(stream.counters, stream.features, example, target)
        stream.answer.rise[target] = rise
    call_head(stream, stream.head.correct)
    example.n_lags = 0
    for index in range(stream.n_running if example.tracks_level else 0):
        learner = learner_at(stream, index)
        if learner.find_lags:
            call(learner.find_lags, learner.state, example)
    stream.estimated = stream.answer.is_fresh = 1


@inlined
def aim_at(stream: Stream, row_horizon: int) -> None:
    """Take the row as asked now, at this horizon."""
    answer = stream.answer
    answer.is_fresh |= row_horizon != answer.horizon
    answer.delay, answer.horizon, answer.asked_horizon = 0, row_horizon, row_horizon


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
        answer.doubt[target] = doubt.deviation(
            stream.doubt, stream.features, stream.counters.slope, answer.example, target
        )


@inlined
def _horizon_of(stream: Stream, cells: Array, twin: int) -> int:
    """A row that was asked about since the last label, in slot `twin`, keeps its horizon."""
    if twin != NONE:
        return stream.pending.horizon[twin]
    if stream.n_ahead:
        return horizon.horizon_of(stream.clock, cells, stream.n_ahead - 1.0)
    n_before = horizon.count_before(stream.clock, cells) + stream.matcher.n_unseen
    return horizon.horizon_of(stream.clock, cells, n_before)


@compiled
def _remember(stream: Stream, cells: Array, identity: int, twin: int, wanted: int) -> None:
    """Equal rows may each bring a label, but not a row or a batch that is simply asked again."""
    waiting, matcher, repeats, n_in_batch = stream.pending, stream.matcher, 0, 1
    in_batch = wanted & IN_BATCH
    if not stream.rows:  # only their number can be kept
        matcher.n_unseen += identity != matcher.last_identity and not in_batch
        matcher.last_identity = identity
        return
    if twin != NONE:
        repeats = waiting.repeats[twin] + 1
        n_in_batch = waiting.in_batch[twin] = waiting.in_batch[twin] + 1
        is_again = n_in_batch <= repeats if in_batch else waiting.turn[twin] == matcher.n_turns
        # Where equal rows are known to wait, the same call twice is two of them.
        is_again &= bool(in_batch) or wanted != matcher.last_wanted
        if is_again or stream.key:
            return
    else:
        horizon.count_question(stream.clock, cells)
    matcher.n_turns, matcher.last_wanted = matcher.n_turns + 1, wanted * matcher.is_disordered
    slot = pending.add(waiting, identity, cells, repeats, stream.answer)
    waiting.turn[slot], waiting.serial[slot] = matcher.n_turns, stream.clock.n_questions
    waiting.lead[slot], waiting.in_batch[slot] = horizon.lead(stream.clock, cells), n_in_batch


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
    wanted &= ~0 if stream.late_labels else ~REMEMBER
    if wanted & REMEMBER and pending.needs_room(waiting):
        return math.nan
    estimate(stream, False)
    identity = pending.identity_of(pending.hash_row(cells, stream.ignored, stream.key))
    twin = pending.before(waiting, identity, NONE) if wanted & LEVEL else NONE
    twin = twin if twin != NONE and waiting.asked_at[twin] == stream.rows else NONE
    aim_at(stream, _horizon_of(stream, cells, twin))
    if wanted & AS_ASKED:
        _recall_next(stream, cells)
    if wanted & DEVIATION:
        find_deviations(stream, stream.n_smooth)
    ask_head(stream, wanted)
    if wanted & REMEMBER:
        _remember(stream, cells, identity, twin, wanted)
    return answer.prediction[0] if len(answer.prediction) else 0.0


@compiled
def _recall_next(stream: Stream, cells: Array) -> None:
    """Take the answer that a label for this row would be judged by."""
    slot = matching.newest_equal(stream.pending, cells, stream.ignored, stream.key)
    if slot != NONE:
        slot = matching.in_turn(stream.matcher, stream.pending, slot)
    if slot == NONE or stream.pending.asked_at[slot] == stream.rows:
        aim_at(stream, horizon.horizon_of(stream.clock, cells, 0.0))
    else:
        ask_head(stream, 0)
        pending.recall(stream.pending, slot, stream.answer)


@batch_entry_point
def estimate_rows(stream: Stream, x: Array, estimates: Array) -> None:
    """The part of `predict_rows` that is the same in whatever order rows come."""
    for index in range(len(x)):
        copy(stream.row, x[index])
        estimate(stream, False)
        for place in range(estimates.shape[1]):
            copy(estimates[index, place], stream.answer.estimates[place])


@batch_entry_point
def predict_rows(
    stream: Stream,
    x: Array,
    estimates: Array,
    marks: Array,
    wanted: int,
    means: Array,
    scales: Array,
) -> None:
    """Fill `means` for checked rows, and `scales` if they are wanted.

    `marks` has each row's `ignored` and `key`. `estimates` are from `estimate_rows`, or empty.
    """
    stream.has_estimates = len(estimates) > 0
    for index in range(len(x)):
        for place in range(estimates.shape[1]):
            copy(stream.answer.estimates[place], estimates[index, place])
        copy(stream.row, x[index])
        stream.ignored, stream.key = marks[index, 0], marks[index, 1]
        predict_row(stream, wanted | IN_BATCH)
        copy(means[index], stream.answer.prediction)
        for target in range(means.shape[1] if wanted & DEVIATION else 0):
            copy(scales[index, target], stream.answer.scales[target])
    stream.key, stream.has_estimates, stream.estimated = 0.0, 0, 0
