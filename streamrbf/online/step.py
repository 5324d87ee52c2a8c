"""The compiled steps of every model: predict a row, learn a row, and the loops over both.

Only these functions pass values from one part to another.
"""

from __future__ import annotations

import math

from streamrbf.learners import protocol
from streamrbf.learners.protocol import Handle
from streamrbf.numerics import lowering
from streamrbf.numerics.jit import batch_entry_point, compiled, entry_point, inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy
from streamrbf.online import (
    calibrator,
    detector,
    health,
    history,
    influence,
    keys,
    lasso,
    sample,
    scaler,
    softmax,
    spread,
    stacker,
    trail,
    waiting,
)
from streamrbf.online.keys import Keys, keys_at
from streamrbf.online.parts import (
    AS_ASKED,
    CHANGED,
    DEVIATION,
    HEAVIEST,
    KEYS_CALL,
    LEARNER_CALLS,
    LEVEL,
    REFUSED,
    REMEMBER,
    SCALES_DUE,
    Parts,
)
from streamrbf.online.softmax import argmax
from streamrbf.online.spread import ABOVE, BELOW, SHIFT, Spread
from streamrbf.online.stacker import BASE, LAST_KNOWN, PREDICTION, VALUE

_HUGE = 1e150


@inlined
def _learner(parts: Parts, index: int) -> Handle:
    return protocol.handle_at(parts.learners[index])


@inlined
def _n_smooth(parts: Parts) -> int:
    return len(parts.stacker.blend.prior)


@inlined
def _n_running(parts: Parts) -> int:
    return len(parts.learners) if parts.last_stage > BASE else _n_smooth(parts)


@inlined
def _first_key_input(parts: Parts) -> int:
    return stacker.first_level_input(parts.stacker) + history.N_INPUTS


@inlined
def _spread(parts: Parts, stage: int) -> Spread:
    return parts.levelled_spread if stage == PREDICTION else parts.plain_spread


# Predicting.


@entry_point
def look_up_keys(parts: Parts, own: Keys) -> None:
    if keys.look_up(own, parts.row, parts.targets):
        parts.estimated = 0


@compiled
def _estimate(parts: Parts, first: int, stop: int) -> None:
    """Have these learners predict, and gather their estimates from row `first` on."""
    example, place = parts.example, first
    for index in range(first, stop):
        learner = _learner(parts, index)
        protocol.predict(learner, example)
        for which in range(learner.n_estimates):
            estimate = learner.state.second_estimate if which else learner.state.estimate
            for target in range(len(example.y)):
                is_learned = parts.targets.live[target]
                parts.estimates[place, target] = (
                    estimate[target] if is_learned else parts.targets.mean[target]
                )
            place += 1


@compiled
def _stack(parts: Parts, learning: bool) -> None:
    """Fill the stacker's answers for the row, unless they hold already."""
    example, said, n_smooth = parts.example, parts.stacker.said, _n_smooth(parts)
    if parts.keys:
        lowering.call(parts.look_up_keys, parts, keys_at(parts.keys))
    features = keys_at(parts.keys).features if parts.keys else parts.row
    if not scaler.read(parts.features, features, learning, example.x) and parts.estimated:
        return
    _estimate(parts, 0, n_smooth)
    stacker.blend(parts.stacker, parts.estimates, parts.targets, example.base)
    if parts.last_stage >= VALUE:
        _estimate(parts, n_smooth, len(parts.learners))
        if parts.keys:
            last_rows = parts.estimates[len(parts.estimates) - keys.N_ESTIMATES :]
            keys.fill_estimates(keys_at(parts.keys), parts.targets, example.base, last_rows)
        stacker.correct(parts.stacker, parts.estimates[n_smooth:], parts.targets)
    if parts.last_stage >= PREDICTION:
        for target in range(len(said)):
            parts.values[target] = said[target, VALUE]
        first = stacker.first_level_input(parts.stacker)
        history.fill_inputs(parts.history, example, parts.values, said, first)
        for target in range(len(said) if parts.keys else 0):
            inputs = said[target, _first_key_input(parts) :]
            keys.fill_inputs(
                keys_at(parts.keys), parts.targets, target, said[target, VALUE], inputs
            )
    if softmax.is_used(parts.softmax):
        softmax.read(parts.softmax, said)
        softmax.predict(parts.softmax, parts.softmax.levelled)
        copy(said[:, PREDICTION], parts.softmax.probabilities)
    elif parts.last_stage >= PREDICTION:
        stacker.add_level(parts.stacker, parts.targets)
    for target in range(len(said)):
        said[target, LAST_KNOWN] = parts.health.last_label[target]
    parts.estimated = 1


@compiled
def _find_deviations(parts: Parts, n_learners: int) -> None:
    """Fill `deviation` with the smooth learners' own, kept positive and finite."""
    for index in range(n_learners):
        protocol.find_variance(_learner(parts, index), parts.example)
    scale, n_smooth = parts.targets, _n_smooth(parts)
    for target in range(len(parts.deviation)):
        deviation, size = 0.0, abs(scale.mean[target])
        for index in range(n_smooth):
            deviation += math.sqrt(_learner(parts, index).state.variance[target]) / n_smooth
        if scale.count[target] < 2.0:
            deviation = max(1.0, size)
        elif not scale.live[target]:
            deviation = math.sqrt(scale.variance[target])
        if not math.isnan(deviation):
            deviation = clip(deviation, max(1e-13 * size, 1.0 / _HUGE), _HUGE)
        parts.deviation[target] = deviation


@compiled
def _predict_spread(parts: Parts, said: Array, target: int, stage: int) -> None:
    first = stacker.first_level_input(parts.stacker)
    spread.predict(_spread(parts, stage), parts.example, target, said[target], first, stage)


@inlined
def _has_own_sides(parts: Parts, target: int, stage: int, slot: int) -> bool:
    return slot >= 0 and stage == parts.last_stage and parts.waiting.sides[slot, target, BELOW] > 0


@compiled
def _find_sides(parts: Parts, said: Array, target: int, stage: int, slot: int) -> None:
    """Fill a target's `sides`: those that the row in `slot` was given, or else the present ones."""
    own, sides, deviation = _spread(parts, stage), parts.sides[target], parts.deviation[target]
    if not spread.is_ready(own, target):
        sides[SHIFT], sides[BELOW], sides[ABOVE] = 0.0, deviation, deviation
        return
    _predict_spread(parts, said, target, stage)
    copy(sides, own.sides)
    if _has_own_sides(parts, target, stage, slot):
        spread.recall(own, target, parts.waiting.sides[slot, target], sides)
    spread.widen_if_novel(own, target, deviation, sides)


@inlined
def _remember(parts: Parts, features: Array) -> None:
    said, own = parts.stacker.said, _spread(parts, parts.last_stage)
    slot = waiting.remember(parts.waiting, features, parts.ignored, parts.rows, said)
    for target in range(len(said)):
        if spread.is_ready(own, target):
            _predict_spread(parts, said, target, parts.last_stage)
            spread.keep(own, target, parts.waiting.sides[slot, target])


@entry_point
def predict_row(parts: Parts, wanted: int) -> float:
    """Fill `prediction` for `row`, and return its first entry.

    The result is NaN for an infinite feature, or if there is no room to remember the row.
    """
    features = parts.row[: len(parts.example.x)]
    for value in features:
        if math.isinf(value):
            return math.nan
    remembers = parts.late_labels and parts.rows and wanted & REMEMBER and wanted & LEVEL
    if remembers and waiting.needs_room(parts.waiting):
        return math.nan
    _stack(parts, False)
    said, stage = parts.stacker.said, parts.last_stage if wanted & LEVEL else parts.plain_stage
    slot = waiting.find(parts.waiting, features, parts.ignored) if wanted & AS_ASKED else -1
    if slot >= 0:
        waiting.recall(parts.waiting, slot, said)
        said = parts.waiting.recalled
    for target in range(len(said)):
        parts.prediction[target] = said[target, stage]
    if softmax.is_used(parts.softmax) and stage != PREDICTION:
        softmax.predict(parts.softmax, parts.softmax.plain)
        copy(parts.prediction, parts.softmax.probabilities)
    if wanted & DEVIATION:
        _find_deviations(parts, _n_smooth(parts))
        for target in range(len(said)):
            _find_sides(parts, said, target, stage, slot)
    if remembers:
        _remember(parts, features)
    return parts.prediction[0] if len(said) else 0.0


@batch_entry_point
def predict_rows(
    parts: Parts, x: Array, ignored: Array, wanted: int, means: Array, sides: Array
) -> None:
    """Fill `means` for checked rows, and `sides` if they are wanted."""
    for index in range(len(x)):
        copy(parts.row, x[index])
        parts.ignored = ignored[index]
        predict_row(parts, wanted)
        copy(means[index], parts.prediction)
        for target in range(len(parts.sides) if wanted & DEVIATION else 0):
            copy(sides[index, target], parts.sides[target])


# Learning.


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
    symmetric, own = parts.levelled if stage == PREDICTION else parts.plain, _spread(parts, stage)
    is_covered = calibrator.learn(symmetric, target, error / deviation, weight, 0)
    if not len(own.size) or spread.is_stuck(own, target, error):
        return is_covered
    if spread.is_ready(own, target):
        _find_sides(parts, said, target, stage, slot)
        is_late = _has_own_sides(parts, target, stage, slot)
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
        learner = _learner(parts, index)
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
            last[target] = keys.last_label_in(asked[_first_key_input(parts) :], asked[VALUE])
    weight = example.weight / parts.mean_weight
    own.needs_service = keys.learn(own, parts.row, parts.targets, example.y, estimate, last, weight)
    own.needs_service |= trail.append(own.trail, own.role, parts.row)


@compiled
def _has_changed(parts: Parts, weight: float) -> bool:
    n_smooth, said = _n_smooth(parts), parts.stacker.said
    for index in range(n_smooth):
        if not _learner(parts, index).state.is_familiar:
            return False  # error on new ground is no reason to forget the old
    parts.detector.fade, parts.detector.fresh_rows = 1.0, 0
    for target in range(len(said)):
        error, trend = parts.example.y[target] - said[target, parts.plain_stage], 0.0
        if math.isnan(error):
            continue
        for index in range(n_smooth):
            trend += _learner(parts, index).state.trend[target] / n_smooth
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
    _stack(parts, True)
    _find_deviations(parts, _n_running(parts))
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
        waiting.release(parts.waiting, slot)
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
