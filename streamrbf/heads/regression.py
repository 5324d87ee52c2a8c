"""The head for numbers: a stack, with intervals that hold on the stream."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from streamrbf.core import health
from streamrbf.core.head import (
    ABOVE,
    BASE,
    BELOW,
    CALIBRATOR,
    DEVIATION,
    LAST_KNOWN,
    LEVEL,
    N_HORIZONS,
    N_SCALES,
    NEXT,
    PAST,
    PREDICTION,
    REMEMBER,
    SHIFT,
    VALUE,
    Answer,
    HeadSteps,
)
from streamrbf.core.learner import NEGLIGIBLE_ERROR
from streamrbf.heads import calibrator, conditional_scale, drift, influence, stack, stacker
from streamrbf.heads.calibrator import Calibrator
from streamrbf.heads.conditional_scale import ConditionalScale
from streamrbf.heads.influence import Influence
from streamrbf.heads.stack import StackHead, StackState
from streamrbf.heads.stacker import Stacker
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array, array, part, setting
from streamrbf.numerics.vector import clip, copy

_TESTED = 30.0  # labels at a horizon, before which its intervals are those without the level
_SETTLING = 8.0  # delays, in which a calibrator would have too little feedback to find its factor
_GAIN_MEMORY = 500.0  # rows
_HORIZON_BYTES, _HORIZONS_SHARE = 13_000, 0.2  # for one target; of `max_size`


class RegressionState(StackState):
    influence: Influence = part(Influence)
    plain: Calibrator = part(Calibrator)  # of the answers without the level
    levelled: Calibrator = part(Calibrator, targets="levels")
    plain_scale: ConditionalScale = part(ConditionalScale, calibrators="scaled")
    levelled_scale: ConditionalScale = part(ConditionalScale, calibrators="scaled_levels")
    squared_errors: Array = array("targets", 2)  # recent ones, without the level and with it
    may_grow: int = setting()  # whether it has yet to take a slot for each horizon


@inlined
def _slot(state: RegressionState, answer: Answer, target: int) -> int:
    """Of the target's calibrators with the level, at the row's horizon; -1 if it has no level."""
    has_level = state.stack.last_stage == PREDICTION
    return (
        stacker.level_slot(state.stack.stacker, target, answer.asked_horizon) if has_level else -1
    )


@compiled
def _predict_scale(state: RegressionState, answer: Answer, target: int, slot: int) -> None:
    judged = answer.asked if answer.delay else answer.predictions
    model = state.plain_scale if slot < 0 else state.levelled_scale
    stage = state.stack.plain_stage if slot < 0 else PREDICTION
    first = stacker.first_level_input(state.stack.stacker)
    conditional_scale.predict(model, answer.example, target, judged[target], first, stage)


@inlined
def _was_given_scales(state: RegressionState, answer: Answer, target: int, slot: int) -> bool:
    is_given = answer.delay > 0 and answer.asked_scales[target, BELOW] > 0
    return is_given and slot == _slot(state, answer, target)


@inlined
def _widened(deviation: float, doubt: float) -> float:
    return math.hypot(deviation, doubt) if doubt > 0.0 else deviation  # which is slow, and rare


@compiled
def _doubt(
    state: RegressionState, answer: Answer, target: int, slot: int, has_sides: bool
) -> float:
    """A deviation to add to the scales, which the calibrators' factors will restore to size."""
    own, model = (
        target if slot < 0 else slot,
        state.plain_scale if slot < 0 else state.levelled_scale,
    )
    if has_sides:
        return answer.doubt[target] / math.sqrt(model.below.factor[own] * model.above.factor[own])
    # Without a model of the scale, counts are at least taken to vary as Poisson's do.
    targets, variance = answer.example.targets, answer.doubt[target] ** 2
    is_count = not targets.has_fractions[target] and targets.low[target] == 0.0
    is_dispersed = answer.deviation[target] ** 2 > 0.5 * targets.mean[target]
    if state.stack.stacker.keeps_sign and is_count and targets.high[target] > 2 and is_dispersed:
        variance += max(answer.example.base[target] - targets.mean[target], 0.0)
    return math.sqrt(variance) / (state.plain if slot < 0 else state.levelled).factor[own]


@compiled
def _find_scales(state: RegressionState, answer: Answer, target: int, slot: int) -> None:
    """Fill a target's `scales`: those that a late row was given, or else the present ones."""
    model = state.plain_scale if slot < 0 else state.levelled_scale
    scales, deviation = answer.scales[target], answer.deviation[target]
    scales[SHIFT], scales[BELOW], scales[ABOVE], scales[CALIBRATOR] = (
        0.0,
        deviation,
        deviation,
        slot,
    )
    if conditional_scale.is_ready(model, target):
        _predict_scale(state, answer, target, slot)
        copy(scales, model.scales)
        if _was_given_scales(state, answer, target, slot):
            own = target if slot < 0 else slot
            conditional_scale.recall(model, own, answer.asked_scales[target], scales)
        conditional_scale.widen_if_novel(model, target, deviation, scales)
    doubt = _doubt(state, answer, target, slot, len(model.size) > 0)
    scales[BELOW], scales[ABOVE] = (
        _widened(scales[BELOW], doubt),
        _widened(scales[ABOVE], doubt),
    )


@compiled
def _find_trusted_scales(state: RegressionState, answer: Answer, target: int) -> None:
    """At a horizon that nothing has tested, they are those without the level, and wider.

    The learners follow the same wandering as the level, and what they took from it fades too.
    """
    slot = _slot(state, answer, target) if answer.wanted & LEVEL else -1
    is_untested = slot >= 0 and state.levelled.rows[slot] < _TESTED
    _find_scales(state, answer, target, -1 if is_untested else slot)
    plain, levelled = state.squared_errors[target, 0], state.squared_errors[target, 1]
    if is_untested and levelled < plain:
        factor = math.sqrt(2.0 - levelled / plain)
        answer.scales[target, BELOW] *= factor
        answer.scales[target, ABOVE] *= factor


@inlined
def _anchor(own: Stacker, answer: Answer, target: int) -> None:
    """Lean on a learner's plain answer where it distrusts the stack, and keep the sign."""
    example, prediction = answer.example, answer.prediction[target]
    weight = example.anchor_weight[target]
    if weight > 0.0:
        prediction += weight * (example.anchor[target] - prediction)
        for side in range(N_SCALES if answer.wanted & DEVIATION else 0):
            answer.scales[target, side] *= (
                1.0 - weight if side == SHIFT else math.sqrt(1.0 - weight)
            )
    if example.leeway[target] > 0.0:
        anchor, leeway = example.anchor[target], example.leeway[target]
        prediction = clip(prediction, anchor - leeway, anchor + leeway)
    answer.prediction[target] = stacker.signed(own, example.targets, target, prediction)


@entry_point
def predict(state: RegressionState, answer: Answer) -> None:
    own = state.stack
    if answer.is_fresh:
        stack.gather_lags(own, answer)
        if own.last_stage == PREDICTION:
            stacker.add_level(
                own.stacker, answer.example.targets, answer.predictions, answer.horizon
            )
    judged = answer.asked if answer.delay else answer.predictions
    copy(answer.prediction, judged[:, own.last_stage if answer.wanted & LEVEL else own.plain_stage])
    for target in range(len(answer.prediction)):
        if answer.wanted & DEVIATION:
            _find_trusted_scales(state, answer, target)
        _anchor(own.stacker, answer, target)
        if answer.wanted & REMEMBER:
            slot, answer.given_scales[target] = _slot(state, answer, target), 0.0
            model = state.plain_scale if slot < 0 else state.levelled_scale
            if conditional_scale.is_ready(model, target):
                _predict_scale(state, answer, target, slot)
                conditional_scale.keep(
                    model, target if slot < 0 else slot, answer.given_scales[target]
                )


@compiled
def _calibrate(
    state: RegressionState, answer: Answer, target: int, slot: int, is_review: bool
) -> bool:
    """Learn the error with the level or, for slot -1, without. Return whether it was covered.

    The model of the errors' scale serves all horizons, and learns from one answer for each row.
    """
    judged, own = answer.asked if answer.delay else answer.predictions, target if slot < 0 else slot
    symmetric = state.plain if slot < 0 else state.levelled
    model = state.plain_scale if slot < 0 else state.levelled_scale
    stage = state.stack.plain_stage if slot < 0 else PREDICTION
    error, weight = answer.example.y[target] - judged[target, stage], answer.influence
    answer.needs_upkeep |= slot >= 0 and state.may_grow > 0 and answer.asked_horizon != NEXT
    if slot >= 0 and not symmetric.rows[slot]:
        symmetric.factor[slot] = state.plain.factor[target]
    deviation, doubt = answer.deviation[target], _doubt(state, answer, target, slot, False)
    factor = symmetric.factor[own]
    is_covered = calibrator.learn(symmetric, own, error / _widened(deviation, doubt), weight, 0)
    is_settling = slot >= 0 and symmetric.rows[slot] < (_TESTED + _SETTLING * answer.delay)
    if is_settling and answer.delay and not len(model.size):
        size = abs(error) / _widened(deviation, doubt)
        symmetric.factor[slot] = calibrator.averaged(factor, size, weight / symmetric.rows[slot])
    if not len(model.size):
        return is_covered
    is_ready = conditional_scale.is_ready(model, target)
    if is_ready:
        _find_scales(state, answer, target, slot)
        delay = answer.delay if _was_given_scales(state, answer, target, slot) else 0
        scales = answer.scales[target]
        is_covered = conditional_scale.calibrate(model, own, scales, error, weight, delay)
        if is_settling and delay:
            conditional_scale.average_factor(model, slot, error, weight / symmetric.rows[slot])
        doubt = _doubt(state, answer, target, slot, True)  # the model is of the rest of the error
        error *= math.sqrt(max(1.0 - (2.0 * doubt / (scales[BELOW] + scales[ABOVE])) ** 2, 0.0))
    if is_ready and not is_review:
        conditional_scale.regress(model, target, error, weight)
    if not is_review:
        conditional_scale.follow_size(model, target, error, deviation, weight)
    return is_covered


@inlined
def _follow_gain(state: RegressionState, answer: Answer, judged: Array, target: int) -> None:
    squares, label = state.squared_errors[target], answer.labels[target]
    rate = answer.influence * max(4.0 / (state.influence.labels[target] + 4.0), 1.0 / _GAIN_MEMORY)
    for index in range(2):
        squares[index] += rate * ((label - judged[target, VALUE + index]) ** 2 - squares[index])


@compiled
def _judge(state: RegressionState, answer: Answer) -> None:
    """Let the stacker and the calibrators learn from what was said before the label was known."""
    own, example, weight = state.stack, answer.example, answer.influence
    judged = answer.asked if answer.delay else answer.predictions
    if not own.is_rehearsing:
        stacker.learn(own.stacker, judged, answer.labels, weight, own.last_stage)
    if own.last_stage == PREDICTION:
        stacker.learn_level(own.stacker, judged, answer.labels, weight, answer.asked_horizon)
    for target, label in enumerate(example.y):
        if math.isnan(answer.labels[target]):
            continue
        slot, stage, is_covered = _slot(state, answer, target), own.plain_stage, False
        if slot >= 0:
            is_covered, stage = _calibrate(state, answer, target, slot, False), PREDICTION
            _follow_gain(state, answer, judged, target)
        if not own.is_rehearsing:
            is_plainly_covered = _calibrate(state, answer, target, -1, False)
            if slot < 0 or answer.is_unmatched:  # its question had an untested horizon
                is_covered, stage = is_plainly_covered, own.plain_stage
        error, of_last = label - judged[target, stage], label - judged[target, LAST_KNOWN]
        of_mean = label - example.targets.mean[target]
        health.count_errors(answer.health, error, of_mean, of_last, is_covered)
        answer.health.last_label[target] = label


@entry_point
def review(state: RegressionState, answer: Answer) -> None:
    own = state.stack
    if own.last_stage == PREDICTION and answer.asked_horizon != PAST:
        if answer.asked_horizon <= own.longest_level:
            stacker.learn_level(
                own.stacker, answer.asked, answer.labels, answer.influence, answer.asked_horizon
            )
        for target, label in enumerate(answer.labels):
            if not math.isnan(label):
                _calibrate(state, answer, target, _slot(state, answer, target), True)


@compiled
def _winsorise(state: RegressionState, answer: Answer) -> None:
    """Fill `labels`, within reach of the prediction, for all but the learners."""
    for target, label in enumerate(answer.example.y):
        prediction = answer.predictions[target, state.stack.last_stage]
        answer.labels[target] = math.nan
        if answer.example.targets.live[target] and not math.isnan(label):
            answer.labels[target] = influence.winsorise(state.influence, target, label, prediction)
            if answer.is_news:
                influence.learn(state.influence, target, label - prediction)


@entry_point
def learn(state: RegressionState, answer: Answer) -> None:
    _winsorise(state, answer)
    if answer.is_news:
        _judge(state, answer)
    stack.take_labels(state.stack, answer)
    y, scale = answer.example.y, answer.example.targets
    for target, bounded in enumerate(answer.labels):
        low, high = scale.low[target], scale.high[target]
        # Learners take a label within the range whole, for it may be a step or a change.
        is_clipped = state.stack.stacker.clips_range and scale.is_warm[target] and high > low
        if is_clipped and not math.isnan(y[target]):
            y[target] = clip(y[target], min(low, bounded), max(high, bounded))


@entry_point
def watch(state: RegressionState, answer: Answer) -> None:
    example, own = answer.example, state.stack
    # Error on new ground is no reason to forget the old.
    if not (answer.is_news and example.detects_change and answer.is_familiar):
        return
    own.drift.fade, own.drift.fresh_rows = 1.0, 0
    for target, label in enumerate(example.y):
        plain = answer.predictions[target, own.plain_stage]
        deviation = _widened(answer.deviation[target], answer.doubt[target])
        error, least = label - plain, math.sqrt(NEGLIGIBLE_ERROR * example.targets.variance[target])
        if math.isnan(error):
            continue
        unit = answer.influence / max(deviation * state.plain.factor[target], least)
        slot = _slot(state, answer, target)
        if slot >= 0:
            level = answer.predictions[target, PREDICTION] - plain
            drift.watch_function(own.drift, target, example.rows, unit * error, unit * level)
            error -= level
            unit = answer.influence / max(deviation * state.levelled.factor[slot], least)
        trend = unit * answer.trend[target]
        drift.watch_prediction(own.drift, target, example.rows, unit * error, trend)
    if drift.has_changed(own.drift):
        answer.fade, answer.fresh_rows = own.drift.fade, own.drift.fresh_rows


class Regression(StackHead[RegressionState]):
    """Its intervals follow the errors' skew, and their size at each row."""

    state_type, bytes_per_target = RegressionState, 36_000
    steps = HeadSteps(predict, learn, stack.blend, stack.correct, watch, review)
    models_scale: ClassVar[bool] = True

    _is_grown = False  # whether a row other than the next has been judged

    def _has_room(self, n_targets: int) -> bool:
        room = _HORIZONS_SHARE * self.parameters.get("max_size", math.inf) * 2**20
        return n_targets * N_HORIZONS * _HORIZON_BYTES <= room

    def count_horizons(self, n_targets: int) -> int:
        return N_HORIZONS if self._is_grown and self._has_room(n_targets) else 2

    def configure(self) -> None:
        super().configure()
        self.state.may_grow = not self._is_grown and self._has_room(len(self.state.plain.rows))

    @property
    def most_bytes(self) -> int:
        state, scale = self.state, self.state.levelled_scale
        by_horizon = self.stack.stacker.level, state.levelled, scale.below, scale.above
        growth = sum(each.nbytes for each in by_horizon) * (N_HORIZONS - 2) // 2
        return state.nbytes + growth * state.may_grow

    def maintain(self) -> None:
        """Take a slot for each horizon, and keep what was learned of the next row."""
        n_targets, self._is_grown = len(self.state.plain.rows), True
        order = np.full((n_targets, N_HORIZONS), 2 * n_targets)  # the first blank slot
        order[:, NEXT] = 2 * np.arange(n_targets)
        orders = {
            "levels": order.ravel(),
            "scaled_levels": order.ravel()[: order.size * self.models_scale],
        }
        self.state = self.state.resized(**{axis: len(own) for axis, own in orders.items()})
        self.state.reorder(orders)
        self.configure()

    def load_arrays(self, arrays: Mapping[str, Any], sizes: Mapping[str, int]) -> None:
        self._is_grown = np.size(arrays.get("head.levelled.rows", ())) > 2 * sizes["targets"]
        super().load_arrays(arrays, sizes)

    def all_sizes(self, sizes: Mapping[str, int]) -> Mapping[str, int]:
        n_targets = sizes["targets"]
        scaled, levels = n_targets * self.models_scale, n_targets * self.count_horizons(n_targets)
        return {**sizes, "levels": levels, "scaled": scaled, "scaled_levels": levels * bool(scaled)}

    def resize(self, sizes: Mapping[str, int]) -> None:
        if self.count_horizons(sizes["targets"]) != self.count_horizons(len(self.state.plain.rows)):
            self.state = self.state.resized(levels=0, scaled_levels=0)  # they are learned anew
        super().resize(sizes)

    def calibrators(self, slot: int) -> tuple[Calibrator, Calibrator]:
        """Those that hold this slot: of the errors below the median, and of those above it."""
        state = self.state
        model = state.plain_scale if slot < 0 else state.levelled_scale
        symmetric = state.plain if slot < 0 else state.levelled
        return (model.below, model.above) if self.models_scale else (symmetric, symmetric)

    def calibrate(self, scaled_errors: Array) -> None:
        self.state.plain.start_from(scaled_errors)

    def calibrate_scales(self, errors: Array, scales: Array) -> None:
        """On a stream the calibrators wander, to be ready for a change. Here they need not."""
        errors = errors - scales[..., SHIFT]
        below, above = self.calibrators(-1)
        below.start_from(np.where(errors < 0, errors / scales[..., BELOW], math.nan))
        above.start_from(np.where(errors < 0, math.nan, errors / scales[..., ABOVE]))

    def forget_order(self) -> None:
        super().forget_order()
        n_calibrators = len(self.state.levelled_scale.below.rows)
        blank = self.state.plain_scale.resized(calibrators=0)
        self.state.levelled_scale = blank.resized(calibrators=n_calibrators)

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        scaled = targets if self.models_scale else []
        self.state.reorder({"features": features, "targets": targets, "scaled": scaled})

    def pool(self, shards: Sequence[Self], weights: Sequence[float]) -> None:
        super().pool(shards, weights)
        for name in "plain", "plain_scale", "plain_scale.below", "plain_scale.above":
            pooled, *others = (attrgetter(name)(head.state) for head in (self, *shards))
            stack.average(pooled, others, weights)


class FamilyRegression(Regression):
    """One learner's own function and symmetric intervals. Local learners only add to the level."""

    plain_stage, models_scale, weighs_learners = BASE, False, False

    @property
    def reads_local(self) -> bool:
        return self.parameters["track_level"]

    @property
    def has_horizons(self) -> bool:
        return not self.settings.get("is_field", False)

    def configure(self) -> None:
        super().configure()
        own = self.stack
        own.stacker.clips_range = own.stacker.keeps_sign = self.settings.get("clips_range", True)
        # One level for all targets and places keeps a field's law.
        own.stacker.ties_targets = own.lags.is_uniform = self.settings.get("is_field", False)
