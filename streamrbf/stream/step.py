"""The compiled steps of every model: predict a row, learn a row, and the loops over both."""

from __future__ import annotations

import math

from streamrbf.numerics.jit import batch_entry_point, compiled, entry_point
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy
from streamrbf.stream import collapse, drift, level, overshoot, recall, scales
from streamrbf.stream.calibration import calibrate
from streamrbf.stream.state import (
    CHANGED,
    HEAVIEST,
    LEARNER_CALLS,
    OPENING_COMPLETE,
    REFUSED,
    WINDOW_COMPLETE,
    Learner,
    Stream,
)

_HUGE = 1e150


@compiled
def _read_features(stream: Stream, learning: bool) -> None:
    """Turn the row's features into `stream.x`, and note whether the last estimate still holds."""
    known = stream.features
    for feature in range(len(stream.x)):
        value = stream.row[feature]
        if not known.live[feature]:
            value = 0.0  # not the mean, which may yet hold a wild value
        elif math.isnan(value):
            value = 0.0 if stream.indicator[feature] else known.mean[feature]
        else:
            fenced = scales.fence(known, feature, value)
            # A prediction should show that the row is far away; learning does without the value.
            value = known.mean[feature] if learning and fenced != value else fenced
        if value != stream.x[feature]:
            stream.x[feature] = value
            stream.estimated = 0


@compiled
def _predict(stream: Stream, learner: Learner) -> None:
    if stream.estimated:
        return
    learner.estimate(learner, stream)
    for target in range(len(stream.value)):
        estimate = stream.estimate[target]
        if not stream.targets.live[target] or math.isnan(estimate):
            estimate = stream.targets.mean[target]
        estimate = clip(estimate, -_HUGE, _HUGE)
        stream.value[target] = overshoot.restrain(
            stream.overshoot, stream.targets, target, estimate
        )
    if stream.tracks_level:
        level.find_offsets(stream.level, stream.x, stream.features.variance, stream.value)
        copy(stream.offset, stream.level.offset)
        if stream.recall.awake and stream.recall.count:
            recall.search(stream.recall, stream.features, stream.x)
            for target in range(len(stream.value)):
                stream.offset[target] += stream.recall.gain[target] * stream.recall.recalled[target]
    stream.estimated = 1


@compiled
def _own_deviation(stream: Stream, target: int) -> float:
    """The learner's deviation, kept positive and finite."""
    known = stream.targets
    if known.count[target] < 2.0:
        return max(1.0, abs(known.mean[target]))
    deviation = math.sqrt(stream.variance[target])
    if not deviation < _HUGE:
        return _HUGE
    return max(deviation, 1e-13 * abs(known.mean[target]), 1.0 / _HUGE)


@entry_point
def predict_row(stream: Stream, learner: Learner, with_level: bool, with_deviation: bool) -> float:
    """Fill `stream.prediction` for `stream.row`. Return its first entry, or NaN for a bad row."""
    for feature in range(len(stream.x)):
        if math.isinf(stream.row[feature]):
            return math.nan
    _read_features(stream, False)
    _predict(stream, learner)
    with_level = with_level and stream.tracks_level == 1
    for target in range(len(stream.value)):
        offset = stream.offset[target] if with_level else 0.0
        stream.prediction[target] = stream.value[target] + offset
    if with_deviation:
        learner.spread(learner, stream)
        calibration = stream.levelled if with_level else stream.plain
        for target in range(len(stream.value)):
            stream.deviation[target] = calibration.factor[target] * _own_deviation(stream, target)
    return stream.prediction[0] if len(stream.prediction) else 0.0


@compiled
def _read_targets(stream: Stream) -> bool:
    """Turn the row's targets into `stream.y`. Return whether any is there to learn from."""
    known, any_left = stream.targets, False
    for target in range(len(stream.y)):
        value = stream.row[len(stream.x) + target]
        if not math.isnan(value) and scales.fence(known, target, value) != value:
            scales.doubt(known, target)
            value = math.nan
        stream.y[target] = value
        any_left |= not math.isnan(value)
    return any_left


@compiled
def _admit_row(stream: Stream) -> int:
    """Count the row's believed values into the scales."""
    complete, known = False, stream.features
    for feature in range(len(stream.x)):
        value = stream.row[feature]
        if math.isnan(value):
            if stream.indicator[feature]:
                complete |= scales.admit(known, feature, 0.0)
        elif scales.fence(known, feature, value) != value:
            scales.doubt(known, feature)
        else:
            complete |= scales.admit(known, feature, value)
            if value != 1.0:
                stream.indicator[feature] = 0.0
    for target in range(len(stream.y)):
        if not math.isnan(stream.y[target]):
            complete |= scales.admit(stream.targets, target, stream.y[target])
            if not stream.targets.live[target]:
                stream.y[target] = math.nan
    stream.rows += 1
    return OPENING_COMPLETE if complete or stream.rows == scales.OPENING else 0


@compiled
def _score(stream: Stream, influence: float) -> None:
    """Learn from the errors of the prediction that was made for this row."""
    for target in range(len(stream.y)):
        truth = stream.y[target]
        if not math.isnan(truth):
            estimate = stream.estimate[target]
            overshoot.judge(stream.overshoot, stream.targets, target, estimate, truth)
            deviation, error = _own_deviation(stream, target), truth - stream.value[target]
            stream.collapse.errors[target, 0] += influence * min(error * error, _HUGE)
            calibrate(stream.plain, target, error / deviation, influence)
            if stream.tracks_level:
                error -= stream.offset[target]
                calibrate(stream.levelled, target, error / deviation, influence)
    if stream.tracks_level and stream.rows > 0:
        level.track(stream.level, stream.x, stream.value, stream.y, influence)
        if stream.rows >= scales.OPENING:
            for target in range(len(stream.y)):
                error = stream.y[target] - stream.value[target] - stream.level.offset[target]
                stream.residual[target] = error if stream.targets.live[target] else math.nan
            recall.remember(stream.recall, stream.features, stream.x, stream.residual, influence)


@compiled
def _note_abrupt(stream: Stream, sums: drift.Drift, target: int) -> None:
    stream.fade = min(stream.fade, drift.abrupt_fade(sums, target))
    # The surprise may have left zero by chance a little before the change.
    stream.fresh_rows = max(stream.rows - int(sums.start[target]) - 12, 1)


@compiled
def _has_changed(stream: Stream, influence: float) -> bool:
    stream.fade, stream.fresh_rows = 1.0, 0
    for target in range(len(stream.y)):
        error, trend = stream.y[target] - stream.value[target], stream.trend[target]
        if math.isnan(error):
            continue
        scale = influence / _own_deviation(stream, target)
        unit = scale / stream.plain.factor[target]
        if stream.tracks_level:
            # Here the level itself shows which way the function lags.
            offset = unit * stream.offset[target]
            is_lagging = drift.watch(stream.hidden, target, stream.rows, unit * error, offset)
            if is_lagging and drift.is_abrupt(stream.hidden, target, *drift.HIDDEN_ABRUPT):
                _note_abrupt(stream, stream.hidden, target)
            error, unit = error - stream.offset[target], scale / stream.levelled.factor[target]
        if drift.watch(stream.visible, target, stream.rows, unit * error, unit * trend):
            stream.fade = min(stream.fade, drift.GENTLE_FADE)
            is_violent = drift.is_abrupt(stream.visible, target, *drift.VIOLENT)
            if is_violent or drift.is_abrupt(stream.visible, target, *drift.ABRUPT):
                _note_abrupt(stream, stream.visible, target)
    if stream.fade == 1.0:
        return False
    stream.visible.lag[:] = 0.0
    if stream.fresh_rows:
        drift.start_over(stream.visible)
        drift.start_over(stream.hidden)
    return True


@entry_point
def learn_row(stream: Stream, learner: Learner) -> int:
    """Learn `stream.row`. Return the events that Python must attend to, as bits."""
    row = stream.row
    weight = row[len(row) - 1]
    if not 0.0 <= weight <= HEAVIEST:
        return REFUSED
    for cell in range(len(row)):
        if math.isinf(row[cell]):
            return REFUSED
    if weight < 1.0 / HEAVIEST or not _read_targets(stream):
        return 0

    _read_features(stream, True)
    _predict(stream, learner)
    learner.spread(learner, stream)
    stream.weight = weight
    stream.mean_weight += (weight - stream.mean_weight) / (stream.rows + 1)
    influence = min(1.0, weight / stream.mean_weight)
    _score(stream, influence)
    events = _admit_row(stream)
    collapse.extend(stream.recent_x, stream.x)
    collapse.extend(stream.recent_y, stream.y)
    if stream.rows % collapse.WINDOW == 0:
        events |= WINDOW_COMPLETE
    if learner.update(learner, stream):
        events |= LEARNER_CALLS
    # Error in new territory is no reason to forget the old.
    if stream.detects_change and stream.is_familiar and _has_changed(stream, influence):
        events |= CHANGED
    stream.estimated = 0
    return events


@batch_entry_point
def learn_rows(stream: Stream, learner: Learner, x: Array, y: Array, w: Array) -> tuple[int, int]:
    """Learn checked rows up to the first event. Return how many were learned, and the events."""
    for index in range(len(w)):
        copy(stream.row, x[index])
        copy(stream.row[len(stream.x) :], y[index])
        stream.row[len(stream.row) - 1] = w[index]
        events = learn_row(stream, learner)
        if events:
            return index + 1, events
    return len(w), 0


@batch_entry_point
def predict_rows(
    stream: Stream, learner: Learner, x: Array, with_level: bool, means: Array, deviations: Array
) -> None:
    """Fill `means` for checked rows, and `deviations` unless it is empty."""
    for index in range(len(x)):
        copy(stream.row, x[index])
        predict_row(stream, learner, with_level, len(deviations) > 0)
        copy(means[index], stream.prediction)
        if len(deviations):
            copy(deviations[index], stream.deviation)
