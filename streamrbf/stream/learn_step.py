"""The compiled step that learns a row: it predicts it, and gives each part what it learns from."""

from __future__ import annotations

import math

from streamrbf.core import protocol, scaler
from streamrbf.core.row import HEAVIEST
from streamrbf.heads import (
    calibrator,
    detector,
    history,
    influence,
    lasso,
    softmax,
    spread,
    stacker,
)
from streamrbf.heads.softmax import argmax
from streamrbf.heads.stacker import BASE, LAST_KNOWN, PREDICTION, VALUE
from streamrbf.learners.effects import keys, trail
from streamrbf.learners.effects.keys import Keys, keys_at
from streamrbf.numerics.compile import lowering
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, entry_point, inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy
from streamrbf.stream import health, sample, waiting
from streamrbf.stream.parts import CHANGED, KEYS_CALL, LEARNER_CALLS, REFUSED, SCALES_DUE, Parts
from streamrbf.stream.predict_step import (
    count_smooth,
    find_deviations,
    find_sides,
    first_key_input,
    has_own_sides,
    learner_at,
    spread_of,
    stack,
)


@inlined
def _n_running(parts: Parts) -> int:
    return len(parts.learners) if parts.last_stage > BASE else count_smooth(parts)


@compiled
def _read_labels(parts: Parts) -> tuple[bool, bool]:
    """Fill `example.y`. Return whether any label is left, and whether the scaler is due."""
    y, any_left, is_due = parts.example.y, False, False
    for target in range(len(y)):
        label = parts.row[len(parts.example.x) + target]
        if math.isnan(label) and softmax.is_used(parts.softmax):
            label = 0.0
        if not math.isnan(label) and scaler.nearest_inlier(parts.targets, target, label) != label:
            is_due |= scaler.reject(parts.targets, target, label)
            label = math.nan
        y[target] = label
        any_left |= not math.isnan(label)
    return any_left, is_due


@compiled
def _calibrate(
    parts: Parts, said: Array, target: int, stage: int, slot: int, weight: float
) -> bool:
    """Learn the error of one stage's answer. Return whether its 90% interval held the label."""
    error, deviation = parts.example.y[target] - said[target, stage], parts.deviation[target]
    symmetric, own = parts.levelled if stage == PREDICTION else parts.plain, spread_of(parts, stage)
    is_covered = calibrator.learn(symmetric, target, error / deviation, weight, 0)
    if not len(own.size) or spread.is_stuck(own, target, error):
        return is_covered
    if spread.is_ready(own, target):
        find_sides(parts, said, target, stage, slot)
        is_late = has_own_sides(parts, target, stage, slot)
        delay = parts.rows - parts.waiting.asked_at[slot] if is_late else 0
        is_covered = spread.calibrate(own, target, parts.sides[target], error, weight, delay)
        spread.regress(own, target, error, weight)
    spread.follow_size(own, target, error, deviation, weight)
    return is_covered


@compiled
def _judge(parts: Parts, said: Array, slot: int, weight: float) -> None:
    """Let the stacker and the calibrators learn from what was said before the label was known."""
    stacker.learn(parts.stacker, said, parts.labels, weight, parts.last_stage)
    for target in range(len(said)):
        if not math.isnan(parts.labels[target]):
            is_covered = _calibrate(parts, said, target, parts.plain_stage, slot, weight)
            if parts.last_stage == PREDICTION:
                is_covered = _calibrate(parts, said, target, PREDICTION, slot, weight)
            label = parts.example.y[target]
            error = label - said[target, parts.last_stage]
            of_mean, of_last = label - parts.targets.mean[target], label - said[target, LAST_KNOWN]
            health.count_errors(parts.health, error, of_mean, of_last, is_covered)
            parts.health.last_label[target] = label


@compiled
def _judge_class(parts: Parts, said: Array, weight: float) -> None:
    """As `_judge`, for a classifier. Its errors are 1 for a wrong class and 0 for the right one."""
    own, labels, scale = parts.softmax, parts.labels, parts.targets
    stacker.learn(parts.stacker, said, labels, weight, VALUE)
    if parts.is_late:
        softmax.read(own, said)
    # Not capped, for weights must move the probabilities as repeated rows would.
    relative = parts.example.weight / parts.mean_weight
    softmax.learn(own, own.plain, labels, relative)
    label, chosen = argmax(labels), argmax(own.probabilities)
    if parts.last_stage == PREDICTION:
        softmax.learn(own, own.levelled, labels, relative)
        chosen = argmax(said[:, PREDICTION])
    softmax.count(own, label, relative)
    is_not_commonest, is_not_last = label != argmax(scale.mean), 1.0 - said[label, LAST_KNOWN]
    health.count_errors(
        parts.health, 1.0 * (label != chosen), 1.0 * is_not_commonest, is_not_last, False
    )
    copy(parts.health.last_label, labels)


@compiled
def _winsorise(parts: Parts, is_news: bool) -> None:
    """Fill `labels`, within reach of the prediction, for all but the learners."""
    for target in range(len(parts.labels)):
        label, prediction = parts.example.y[target], parts.stacker.said[target, parts.last_stage]
        parts.labels[target] = math.nan
        if parts.targets.live[target] and not math.isnan(label):
            parts.labels[target] = influence.winsorise(parts.influence, target, label, prediction)
            if is_news:
                influence.learn(parts.influence, target, label - prediction)


@compiled
def _admit(parts: Parts) -> bool:
    """Count the row into the scales, and leave in `example.y` what the learners are to learn."""
    y, scale = parts.example.y, parts.targets
    is_due = scaler.learn(parts.features, keys_at(parts.keys).features if parts.keys else parts.row)
    for target in range(len(y)):
        if math.isnan(y[target]):
            continue
        bounded, low, high = parts.labels[target], scale.low[target], scale.high[target]
        # A label within the range is taken whole, for it may be a step or the start of a change.
        if parts.stacker.restrains and scale.is_warm[target] and high > low:
            y[target] = clip(y[target], min(low, bounded), max(high, bounded))
        is_due |= scaler.admit(scale, target, y[target])
        if not scale.live[target]:
            y[target] = math.nan
    parts.rows += 1
    if parts.rows % scaler.STEP_ROWS == 0 and parts.stacker.restrains:
        detector.end_spell(parts.detector)
        is_due |= scaler.measure_steps(parts.features) | scaler.measure_steps(scale)
    return is_due or parts.rows == scaler.WARM_UP


@compiled
def _update_learners(parts: Parts) -> bool:
    """Return whether any needs service."""
    example, needs_service = parts.example, False
    example.rows, example.mean_weight = parts.rows, parts.mean_weight
    for index in range(0 if parts.is_trial else _n_running(parts)):
        learner = learner_at(parts, index)
        protocol.update(learner, example)
        needs_service |= learner.state.needs_service > 0
    return needs_service


@entry_point
def learn_keys(parts: Parts, own: Keys) -> None:
    example, said, detail = parts.example, parts.stacker.said, parts.stacker.detail
    estimate, last = own.estimate, own.last_as_asked
    for target in range(len(said)):
        # Their effects are to explain what the other learners leave.
        share = lasso.weight_of(detail, target, len(detail.prior) - keys.N_ESTIMATES)
        estimate[target] = said[target, VALUE] - share * keys.effect(own, target)
        last[target] = own.last_label[target] if parts.last_stage == PREDICTION else math.nan
        if parts.is_late and own.factor.size and parts.last_stage == PREDICTION:
            asked = parts.waiting.recalled[target]
            last[target] = keys.last_label_in(asked[first_key_input(parts) :], asked[VALUE])
    weight = example.weight / parts.mean_weight
    own.needs_service = keys.learn(own, parts.row, parts.targets, example.y, estimate, last, weight)
    own.needs_service |= trail.append(own.trail, own.role, parts.row)


@compiled
def _has_changed(parts: Parts, weight: float) -> bool:
    n_smooth, said = count_smooth(parts), parts.stacker.said
    for index in range(n_smooth):
        if not learner_at(parts, index).state.is_familiar:
            return False  # error on new ground is no reason to forget the old
    parts.detector.fade, parts.detector.fresh_rows = 1.0, 0
    for target in range(len(said)):
        error, trend = parts.example.y[target] - said[target, parts.plain_stage], 0.0
        if math.isnan(error):
            continue
        for index in range(n_smooth):
            trend += learner_at(parts, index).state.trend[target] / n_smooth
        scale = weight / parts.deviation[target]
        unit = scale / parts.plain.factor[target]
        if parts.last_stage == PREDICTION:
            level = said[target, PREDICTION] - said[target, parts.plain_stage]
            detector.watch_function(parts.detector, target, parts.rows, unit * error, unit * level)
            error, unit = error - level, scale / parts.levelled.factor[target]
        detector.watch_prediction(parts.detector, target, parts.rows, unit * error, unit * trend)
    return detector.has_changed(parts.detector)


@compiled
def _classes_have_changed(parts: Parts) -> bool:
    own, label = parts.softmax, argmax(parts.labels)
    softmax.predict(own, own.plain)
    odds = softmax.share(own, label) / own.probabilities[label]
    worth = softmax.worth(own, parts.example.weight / parts.mean_weight)
    return detector.watch_class(parts.detector, parts.rows, odds, worth)


@compiled
def _learn(parts: Parts, weight: float, slot: int) -> int:
    """Learn a row whose labels have been read. It waits in `slot`, if it was asked about."""
    example, said = parts.example, parts.stacker.said
    stack(parts, True)
    find_deviations(parts, _n_running(parts))
    example.weight = weight
    parts.mean_weight += (weight - parts.mean_weight) / (parts.rows + 1)
    weight = min(1.0, weight / parts.mean_weight)
    is_news = not influence.is_copy(parts.influence, example.x, example.y) and parts.rows > 0
    classifies, has_changed = softmax.is_used(parts.softmax), False
    _winsorise(parts, is_news and not classifies)  # a rare class is no outlier
    parts.is_late = slot >= 0 and parts.waiting.asked_at[slot] != parts.rows
    if parts.is_late:
        waiting.recall(parts.waiting, slot, said)
    asked = parts.waiting.recalled if parts.is_late else said
    if is_news and classifies:
        has_changed = example.detects_change > 0 and _classes_have_changed(parts)
        _judge_class(parts, asked, weight)
    elif is_news:
        _judge(parts, asked, slot if parts.is_late else -1, weight)
    for target in range(len(said)):
        if not math.isnan(parts.labels[target]):
            error = parts.labels[target] - said[target, parts.plain_stage]
            detector.count_error(parts.detector, target, error, weight)
    if parts.last_stage == PREDICTION:
        history.learn(parts.history, example, parts.values, parts.labels, weight)
    events = SCALES_DUE * _admit(parts) + LEARNER_CALLS * _update_learners(parts)
    if parts.keys:
        lowering.call(parts.learn_keys, parts, keys_at(parts.keys))
        events += KEYS_CALL * keys_at(parts.keys).needs_service
    parts.estimated = 0
    if is_news and not classifies:
        has_changed = example.detects_change > 0 and _has_changed(parts, weight)
    return events + CHANGED * has_changed


@compiled
def _monitor(parts: Parts, slot: int) -> None:
    """Count a row that has just been learned or rejected into the health and the sample."""
    features, has_outlier = parts.row[: len(parts.example.x)], False
    for column in range(len(features)):
        has_outlier |= parts.features.run[column] > 0.0 and not math.isnan(features[column])
    if not has_outlier:
        sample.offer(parts.sample, features)
    for target in range(len(parts.labels)):
        label = parts.row[len(features) + target]
        if parts.targets.live[target] and not math.isnan(label):
            has_outlier |= parts.labels[target] != label
    delay = max(parts.rows - 1 - parts.waiting.asked_at[slot], 0) if slot >= 0 else 0
    health.count_row(parts.health, features, has_outlier, delay)


@entry_point
def learn_row(parts: Parts) -> int:
    """Learn `row`. Return the events that Python must attend to, as bits."""
    weight = parts.row[len(parts.row) - 1]
    if not 0.0 <= weight <= HEAVIEST:
        return REFUSED
    for value in parts.row:
        if math.isinf(value):
            return REFUSED
    events, slot = 0, waiting.find(parts.waiting, parts.row[: len(parts.example.x)], parts.ignored)
    if weight >= 1.0 / HEAVIEST:
        any_left, is_due = _read_labels(parts)
        events = SCALES_DUE * is_due | (_learn(parts, weight, slot) if any_left else 0)
        _monitor(parts, slot)
    if slot >= 0:
        waiting.settle(parts.waiting, slot)
    return events


@batch_entry_point
def learn_rows(parts: Parts, x: Array, y: Array, w: Array, ignored: Array) -> tuple[int, int]:
    """Learn checked rows up to the first event. Return how many were learned, and the events."""
    for index in range(len(w)):
        copy(parts.row, x[index])
        copy(parts.row[x.shape[1] :], y[index])
        parts.row[len(parts.row) - 1], parts.ignored = w[index], ignored[index]
        events = learn_row(parts)
        if events:
            return index + 1, events
    return len(w), 0
