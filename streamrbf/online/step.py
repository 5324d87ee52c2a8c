"""The compiled steps of every model: predict a row, learn a row, and the loops over both."""

from __future__ import annotations

import math

from streamrbf.learners import protocol
from streamrbf.numerics.jit import batch_entry_point, compiled, entry_point
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy
from streamrbf.online import collapse, drift, level, overshoot, recall, scales
from streamrbf.online.calibration import calibrate
from streamrbf.online.parts import (
    CHANGED,
    HEAVIEST,
    LEARNER_CALLS,
    OPENING_COMPLETE,
    REFUSED,
    WINDOW_COMPLETE,
    Parts,
)

_HUGE = 1e150


@compiled
def _main(parts: Parts) -> protocol.Handle:
    return protocol.handle_at(parts.learners[0])


@compiled
def _read_features(parts: Parts, learning: bool) -> None:
    """Turn the row's features into the example's, and note whether the last estimate holds."""
    known = parts.features
    for feature in range(len(parts.example.x)):
        value = parts.row[feature]
        if not known.live[feature]:
            value = 0.0  # not the mean, which may yet hold a wild value
        elif math.isnan(value):
            value = 0.0 if parts.indicator[feature] else known.mean[feature]
        else:
            fenced = scales.fence(known, feature, value)
            # A prediction should show that the row is far away; learning does without the value.
            value = known.mean[feature] if learning and fenced != value else fenced
        if value != parts.example.x[feature]:
            parts.example.x[feature] = value
            parts.estimated = 0


@compiled
def _predict(parts: Parts) -> None:
    if parts.estimated:
        return
    protocol.predict(_main(parts), parts.example)
    for target in range(len(parts.value)):
        estimate = _main(parts).state.estimate[target]
        if not parts.targets.live[target]:
            estimate = parts.targets.mean[target]
        estimate = estimate if math.isnan(estimate) else clip(estimate, -_HUGE, _HUGE)
        parts.value[target] = overshoot.restrain(parts.overshoot, parts.targets, target, estimate)
    if parts.tracks_level:
        level.find_offsets(parts.level, parts.example.x, parts.features.variance, parts.value)
        copy(parts.offset, parts.level.offset)
        if parts.recall.awake and parts.recall.count:
            recall.search(parts.recall, parts.features, parts.example.x)
            for target in range(len(parts.value)):
                parts.offset[target] += parts.recall.gain[target] * parts.recall.recalled[target]
    parts.estimated = 1


@compiled
def _own_deviation(parts: Parts, target: int) -> float:
    """The learner's deviation, kept positive and finite."""
    known = parts.targets
    if known.count[target] < 2.0:
        return max(1.0, abs(known.mean[target]))
    deviation = math.sqrt(_main(parts).state.variance[target])
    if not deviation < _HUGE:
        return _HUGE
    return max(deviation, 1e-13 * abs(known.mean[target]), 1.0 / _HUGE)


@entry_point
def predict_row(parts: Parts, with_level: bool, with_deviation: bool) -> float:
    """Fill `parts.prediction` for `parts.row`. Return its first entry, or NaN for a bad row."""
    for feature in range(len(parts.example.x)):
        if math.isinf(parts.row[feature]):
            return math.nan
    _read_features(parts, False)
    _predict(parts)
    with_level = with_level and parts.tracks_level == 1
    for target in range(len(parts.value)):
        offset = parts.offset[target] if with_level else 0.0
        parts.prediction[target] = parts.value[target] + offset
    if with_deviation:
        protocol.find_variance(_main(parts), parts.example)
        calibration = parts.levelled if with_level else parts.plain
        for target in range(len(parts.value)):
            parts.deviation[target] = calibration.factor[target] * _own_deviation(parts, target)
    return parts.prediction[0] if len(parts.prediction) else 0.0


@compiled
def _read_targets(parts: Parts) -> bool:
    """Turn the row's targets into `parts.example.y`. Return whether any is there to learn from."""
    known, any_left = parts.targets, False
    for target in range(len(parts.example.y)):
        value = parts.row[len(parts.example.x) + target]
        if not math.isnan(value) and scales.fence(known, target, value) != value:
            scales.doubt(known, target)
            value = math.nan
        parts.example.y[target] = value
        any_left |= not math.isnan(value)
    return any_left


@compiled
def _admit_row(parts: Parts) -> int:
    """Count the row's believed values into the scales."""
    complete, known = False, parts.features
    for feature in range(len(parts.example.x)):
        value = parts.row[feature]
        if math.isnan(value):
            if parts.indicator[feature]:
                complete |= scales.admit(known, feature, 0.0)
        elif scales.fence(known, feature, value) != value:
            scales.doubt(known, feature)
        else:
            complete |= scales.admit(known, feature, value)
            if value != 1.0:
                parts.indicator[feature] = 0.0
    for target in range(len(parts.example.y)):
        if not math.isnan(parts.example.y[target]):
            complete |= scales.admit(parts.targets, target, parts.example.y[target])
            if not parts.targets.live[target]:
                parts.example.y[target] = math.nan
    parts.rows += 1
    return OPENING_COMPLETE if complete or parts.rows == scales.OPENING else 0


@compiled
def _score(parts: Parts, influence: float) -> None:
    """Learn from the errors of the prediction that was made for this row."""
    for target in range(len(parts.example.y)):
        truth = parts.example.y[target]
        if not math.isnan(truth):
            estimate = _main(parts).state.estimate[target]
            overshoot.judge(parts.overshoot, parts.targets, target, estimate, truth)
            deviation, error = _own_deviation(parts, target), truth - parts.value[target]
            parts.collapse.errors[target, 0] += influence * min(error * error, _HUGE)
            calibrate(parts.plain, target, error / deviation, influence)
            if parts.tracks_level:
                error -= parts.offset[target]
                calibrate(parts.levelled, target, error / deviation, influence)
    if parts.tracks_level and parts.rows > 0:
        level.track(parts.level, parts.example.x, parts.value, parts.example.y, influence)
        if parts.rows >= scales.OPENING:
            for target in range(len(parts.example.y)):
                error = parts.example.y[target] - parts.value[target] - parts.level.offset[target]
                parts.residual[target] = error if parts.targets.live[target] else math.nan
            recall.remember(
                parts.recall, parts.features, parts.example.x, parts.residual, influence
            )


@compiled
def _note_abrupt(parts: Parts, sums: drift.Drift, target: int) -> None:
    parts.fade = min(parts.fade, drift.abrupt_fade(sums, target))
    # The surprise may have left zero by chance a little before the change.
    parts.fresh_rows = max(parts.rows - int(sums.start[target]) - 12, 1)


@compiled
def _has_changed(parts: Parts, influence: float) -> bool:
    parts.fade, parts.fresh_rows = 1.0, 0
    for target in range(len(parts.example.y)):
        error, trend = (
            parts.example.y[target] - parts.value[target],
            _main(parts).state.trend[target],
        )
        if math.isnan(error):
            continue
        scale = influence / _own_deviation(parts, target)
        unit = scale / parts.plain.factor[target]
        if parts.tracks_level:
            # Here the level itself shows which way the function lags.
            offset = unit * parts.offset[target]
            is_lagging = drift.watch(parts.hidden, target, parts.rows, unit * error, offset)
            if is_lagging and drift.is_abrupt(parts.hidden, target, *drift.HIDDEN_ABRUPT):
                _note_abrupt(parts, parts.hidden, target)
            error, unit = error - parts.offset[target], scale / parts.levelled.factor[target]
        if drift.watch(parts.visible, target, parts.rows, unit * error, unit * trend):
            parts.fade = min(parts.fade, drift.GENTLE_FADE)
            is_violent = drift.is_abrupt(parts.visible, target, *drift.VIOLENT)
            if is_violent or drift.is_abrupt(parts.visible, target, *drift.ABRUPT):
                _note_abrupt(parts, parts.visible, target)
    if parts.fade == 1.0:
        return False
    parts.visible.lag[:] = 0.0
    if parts.fresh_rows:
        drift.start_over(parts.visible)
        drift.start_over(parts.hidden)
    return True


@entry_point
def learn_row(parts: Parts) -> int:
    """Learn `parts.row`. Return the events that Python must attend to, as bits."""
    row = parts.row
    weight = row[len(row) - 1]
    if not 0.0 <= weight <= HEAVIEST:
        return REFUSED
    for cell in range(len(row)):
        if math.isinf(row[cell]):
            return REFUSED
    if weight < 1.0 / HEAVIEST or not _read_targets(parts):
        return 0

    _read_features(parts, True)
    _predict(parts)
    protocol.find_variance(_main(parts), parts.example)
    parts.example.weight = weight
    parts.mean_weight += (weight - parts.mean_weight) / (parts.rows + 1)
    influence = min(1.0, weight / parts.mean_weight)
    _score(parts, influence)
    events = _admit_row(parts)
    collapse.extend(parts.recent_x, parts.example.x)
    collapse.extend(parts.recent_y, parts.example.y)
    if parts.rows % collapse.WINDOW == 0:
        events |= WINDOW_COMPLETE
    parts.example.rows, parts.example.mean_weight = parts.rows, parts.mean_weight
    copy(parts.example.base, parts.value)
    protocol.update(_main(parts), parts.example)
    if _main(parts).state.needs_service:
        events |= LEARNER_CALLS
    # Error in new territory is no reason to forget the old.
    if (
        parts.example.detects_change
        and _main(parts).state.is_familiar
        and _has_changed(parts, influence)
    ):
        events |= CHANGED
    parts.estimated = 0
    return events


@batch_entry_point
def learn_rows(parts: Parts, x: Array, y: Array, w: Array) -> tuple[int, int]:
    """Learn checked rows up to the first event. Return how many were learned, and the events."""
    for index in range(len(w)):
        copy(parts.row, x[index])
        copy(parts.row[len(parts.example.x) :], y[index])
        parts.row[len(parts.row) - 1] = w[index]
        events = learn_row(parts)
        if events:
            return index + 1, events
    return len(w), 0


@batch_entry_point
def predict_rows(parts: Parts, x: Array, with_level: bool, means: Array, deviations: Array) -> None:
    """Fill `means` for checked rows, and `deviations` unless it is empty."""
    for index in range(len(x)):
        copy(parts.row, x[index])
        predict_row(parts, with_level, len(deviations) > 0)
        copy(means[index], parts.prediction)
        if len(deviations):
            copy(deviations[index], parts.deviation)
