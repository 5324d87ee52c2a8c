"""The compiled step that learns a row: it predicts it, and gives each part what it learns from."""

from __future__ import annotations

import math

from streamrbf.core import health, scaler, window
from streamrbf.core.head import LEVEL, PREDICTION
from streamrbf.core.row import HEAVIEST
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, entry_point, inlined
from streamrbf.numerics.compile.lowering import call
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy
from streamrbf.stream import counters, gaps, horizon, matching, pending, repeats, sample, set_aside
from streamrbf.stream.pending import NONE
from streamrbf.stream.predict_step import (
    aim_at,
    ask_head,
    call_head,
    estimate,
    find_deviations,
    learner_at,
)
from streamrbf.stream.state import (
    CHANGED,
    HEAD_CALLS,
    LEARNER_CALLS,
    PROBES_DUE,
    REFUSED,
    SCALES_DUE,
    SET_ASIDE,
    TRENDS_DUE,
    WINDOW_DUE,
    Stream,
)


@compiled
def _read_labels(stream: Stream) -> tuple[bool, bool]:
    """Fill `example.y`. Return whether any label is left, and whether the scaler is due."""
    y, scale, any_left, is_due = stream.answer.example.y, stream.targets, False, False
    for target in range(len(y)):
        label = stream.row[len(stream.role) + target]
        if math.isnan(label) and scale.indicator[target]:
            label = 0.0
        if not math.isnan(label) and scaler.nearest_inlier(scale, target, label) != label:
            is_due |= scaler.reject(scale, target, label)
            label = math.nan
        if not scale.has_fractions[target] and label % 1.0 > 0.0:
            scale.has_fractions[target] = 1.0
        y[target] = label
        any_left |= not math.isnan(label)
    return any_left, is_due


@compiled
def _admit(stream: Stream) -> bool:
    """Count the row into the scales. Return whether they are due for review."""
    example, scale = stream.answer.example, stream.targets
    is_due = scaler.learn(stream.features, example.made)
    for target, label in enumerate(example.y):
        if not math.isnan(label):
            is_due |= scaler.admit(scale, target, label)
            if not scale.live[target]:
                example.y[target] = math.nan
    example.rows = stream.rows = stream.rows + 1
    if stream.rows % scaler.STEP_ROWS == 0 and stream.follows_units:
        is_due |= scaler.measure_steps(stream.features) | scaler.measure_steps(scale)
    return is_due or stream.rows == scaler.WARM_UP


@compiled
def _update_learners(stream: Stream) -> bool:
    """Return whether any needs upkeep."""
    answer, needs_upkeep, place = stream.answer, False, 0
    answer.trend[:], answer.is_familiar = 0.0, 1
    for index in range(stream.n_running):
        learner = learner_at(stream, index)
        state = learner.state
        if index >= stream.first_taught:
            copy(state.stack_weight, answer.stack_weights[place])
            call(learner.update, state, answer.example)
            needs_upkeep |= state.needs_upkeep > 0
        place += learner.n_estimates
        if index < stream.n_smooth:
            answer.is_familiar &= state.is_familiar
            for target, trend in enumerate(state.trend):
                answer.trend[target] += trend / stream.n_smooth
    return needs_upkeep


@compiled
def _review(stream: Stream, slot: int, judged_horizon: int) -> None:
    """Teach each other horizon at which the row was asked about."""
    waiting, other = stream.pending, slot
    while other != NONE:
        if waiting.horizon[other] != judged_horizon:
            judged_horizon = waiting.horizon[other]
            pending.recall(waiting, other, stream.answer)
            call_head(stream, stream.head.review)
        other = matching.refresh_before(waiting, slot, NONE if other == slot else other, stream.key)


@compiled
def _learn(stream: Stream, weight: float, slot: int) -> int:
    """Learn a row whose labels have been read. It waits in `slot`, if it was asked about.

    Unless its label is late, it is judged as if no other question had been asked.
    """
    answer, example = stream.answer, stream.answer.example
    estimate(stream, True)
    is_late = slot != NONE and stream.pending.asked_at[slot] != stream.rows
    judged = (
        stream.pending.horizon[slot]
        if is_late
        else horizon.horizon_of(stream.clock, example.cells, 0.0)
    )
    aim_at(stream, judged)
    if answer.is_fresh:
        ask_head(stream, LEVEL)
    find_deviations(stream, stream.n_running)
    if is_late:
        pending.recall(stream.pending, slot, answer)
    stream.mean_weight += (weight - stream.mean_weight) / (stream.rows + 1)
    example.weight, example.mean_weight = weight, stream.mean_weight
    answer.needs_upkeep = 0
    answer.influence, answer.fade = min(1.0, weight / stream.mean_weight), 1.0
    answer.is_news = not repeats.is_copy(stream.repeats, example.x, example.y) and stream.rows > 0
    copy(example.prediction, answer.predictions[:, PREDICTION])
    call_head(stream, stream.head.learn)
    if answer.is_news:
        _review(stream, slot, judged)
        answer.asked_horizon = judged
    events = SCALES_DUE * _admit(stream)
    if stream.fills_window and not stream.first_taught:
        share, forgetting = weight / stream.mean_weight, example.forgetting
        events += WINDOW_DUE * window.admit(stream.window, example.x, example.y, share, forgetting)
    events += LEARNER_CALLS * _update_learners(stream)
    stream.estimated = 0
    horizon.take_label(stream.clock, example, stream.features.heading)
    call_head(stream, stream.head.watch)
    if stream.follows_units and stream.counters.block_rows:  # a fit has settled these already
        gaps.learn(stream.gaps, stream.features, example)
        if counters.count(stream.counters, example):
            advances = counters.find_headings(stream.counters, stream.features, stream.role)
            events += TRENDS_DUE * advances
    if stream.follows_units:
        events += PROBES_DUE * (stream.rows >= stream.doubt.due)
    return events + CHANGED * (answer.fade < 1.0) + HEAD_CALLS * answer.needs_upkeep


@compiled
def _monitor(stream: Stream, delay: float, is_learned: bool) -> None:
    """Count a row that has just been learned or rejected into the health and the sample."""
    cells, has_outlier = stream.row[: len(stream.role)], False
    for column, value in enumerate(cells):
        has_outlier |= stream.features.run[column] > 0.0 and not math.isnan(value)
    if not has_outlier and is_learned:
        sample.offer(stream.sample, cells)
    for target, taken in enumerate(stream.answer.labels):
        label = stream.row[len(cells) + target]
        if stream.targets.live[target] and not math.isnan(label):
            has_outlier |= taken != label
    health.count_row(stream.health, cells, has_outlier, delay, stream.answer.is_unmatched)


@compiled
def _find_question(stream: Stream) -> int:
    """Of several about the row's event, the newest."""
    waiting, cells, example = stream.pending, stream.row[: len(stream.role)], stream.answer.example
    slot = matching.find(stream.matcher, waiting, cells, stream.ignored, stream.key, example)
    stream.answer.is_unmatched = slot == NONE and horizon.backlog(stream.clock) > 1.0
    if slot == NONE:
        return NONE
    other = matching.refresh_before(waiting, slot, NONE, stream.key)
    return other if other != NONE and waiting.turn[other] > waiting.turn[slot] else slot


@compiled
def _settle(stream: Stream, slot: int) -> None:
    waiting = stream.pending
    other = NONE if slot == NONE else matching.refresh_before(waiting, slot, NONE, stream.key)
    while other != NONE:
        done, other = other, matching.refresh_before(waiting, slot, other, stream.key)
        pending.release(waiting, done)
    matching.settle(stream.matcher, waiting, stream.clock, slot)
    if not waiting.span:  # even if the label taught nothing, and so did not move the clock
        stream.clock.asked[:] = 0.0


@entry_point
def learn_row(stream: Stream) -> int:
    """Learn `row`. Return the events that Python must attend to, as bits."""
    weight = stream.row[len(stream.row) - 1]
    if not 0.0 <= weight <= HEAVIEST:
        return REFUSED
    for value in stream.row:
        if math.isinf(value):
            return REFUSED
    events, slot = 0, _find_question(stream)
    if weight >= 1.0 / HEAVIEST:
        delay = horizon.backlog(stream.clock) * stream.answer.is_unmatched
        if slot != NONE:
            delay = stream.rows - stream.pending.asked_at[slot]
        any_left, is_due = _read_labels(stream)
        taken = stream.answer.example.y
        events = SET_ASIDE * set_aside.keep(stream.set_aside, stream.row, taken, stream.rows)
        events |= SCALES_DUE * is_due | (_learn(stream, weight, slot) if any_left else 0)
        _monitor(stream, delay, any_left)
    if slot != NONE or weight >= 1.0 / HEAVIEST:
        _settle(stream, slot)
    return events


@inlined
def write_row(stream: Stream, x: Array, y: Array, weight: float) -> None:
    copy(stream.row, x)
    copy(stream.row[len(x) :], y)
    stream.row[len(stream.row) - 1] = weight


@batch_entry_point
def learn_rows(stream: Stream, x: Array, y: Array, w: Array, ignored: Array) -> tuple[int, int]:
    """Learn checked rows up to the first event. Return how many were learned, and the events."""
    for index in range(len(w)):
        write_row(stream, x[index], y[index], w[index])
        stream.ignored = ignored[index]
        events = learn_row(stream)
        if events:
            return index + 1, events
    return len(w), 0
