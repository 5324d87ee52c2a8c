"""The head for numbers: a stack, with intervals that hold on the stream."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from streamrbf.core import health
from streamrbf.core.head import (
    ABOVE,
    BASE,
    BELOW,
    DEVIATION,
    LAST_KNOWN,
    LEVEL,
    PREDICTION,
    REMEMBER,
    SHIFT,
    Answer,
    HeadSteps,
)
from streamrbf.heads import calibrator, conditional_scale, drift, influence, stack, stacker
from streamrbf.heads.calibrator import Calibrator
from streamrbf.heads.conditional_scale import ConditionalScale
from streamrbf.heads.influence import Influence
from streamrbf.heads.stack import StackHead, StackState
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array, part
from streamrbf.numerics.vector import clip, copy


class RegressionState(StackState):
    influence: Influence = part(Influence)
    plain: Calibrator = part(Calibrator)  # of the answers without the level
    levelled: Calibrator = part(Calibrator)
    plain_scale: ConditionalScale = part(ConditionalScale)
    levelled_scale: ConditionalScale = part(ConditionalScale)

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"scaled": sizes["targets"] * sizes["has_scale"]}


@inlined
def _scale_model(state: RegressionState, stage: int) -> ConditionalScale:
    return state.levelled_scale if stage == PREDICTION else state.plain_scale


@compiled
def _predict_scale(
    state: RegressionState, answer: Answer, predictions: Array, target: int, stage: int
) -> None:
    model, first = _scale_model(state, stage), stacker.first_level_input(state.stack.stacker)
    conditional_scale.predict(model, answer.example, target, predictions[target], first, stage)


@inlined
def _was_given_scales(state: RegressionState, answer: Answer, target: int, stage: int) -> bool:
    is_given = answer.delay > 0 and answer.asked_scales[target, BELOW] > 0
    return is_given and stage == state.stack.last_stage


@compiled
def _find_scales(state: RegressionState, answer: Answer, target: int, stage: int) -> None:
    """Fill a target's `scales`: those that a late row was given, or else the present ones."""
    model, scales = _scale_model(state, stage), answer.scales[target]
    deviation = answer.deviation[target]
    if not conditional_scale.is_ready(model, target):
        scales[SHIFT], scales[BELOW], scales[ABOVE] = 0.0, deviation, deviation
        return
    judged = answer.asked if answer.delay else answer.predictions
    _predict_scale(state, answer, judged, target, stage)
    copy(scales, model.scales)
    if _was_given_scales(state, answer, target, stage):
        conditional_scale.recall(model, target, answer.asked_scales[target], scales)
    conditional_scale.widen_if_novel(model, target, deviation, scales)


@entry_point
def predict(state: RegressionState, answer: Answer) -> None:
    own, last_stage = state.stack, state.stack.last_stage
    if answer.is_fresh:
        stack.gather_lags(own, answer)
        if last_stage == PREDICTION:
            stacker.add_level(own.stacker, answer.example.targets, answer.predictions)
    stage = last_stage if answer.wanted & LEVEL else own.plain_stage
    judged = answer.asked if answer.delay else answer.predictions
    copy(answer.prediction, judged[:, stage])
    model = _scale_model(state, last_stage)
    for target in range(len(answer.prediction)):
        if answer.wanted & DEVIATION:
            _find_scales(state, answer, target, stage)
        if answer.wanted & REMEMBER:
            answer.given_scales[target] = 0.0
            if conditional_scale.is_ready(model, target):
                _predict_scale(state, answer, answer.predictions, target, last_stage)
                conditional_scale.keep(model, target, answer.given_scales[target])


@compiled
def _calibrate(state: RegressionState, answer: Answer, target: int, stage: int) -> bool:
    """Learn the error of one stage's answer. Return whether its 90% interval held the label."""
    judged = answer.asked if answer.delay else answer.predictions
    error = answer.example.y[target] - judged[target, stage]
    deviation, weight, model = (
        answer.deviation[target],
        answer.influence,
        _scale_model(state, stage),
    )
    symmetric = state.levelled if stage == PREDICTION else state.plain
    is_covered = calibrator.learn(symmetric, target, error / deviation, weight, 0)
    if not len(model.size) or conditional_scale.is_stuck(model, target, error):
        return is_covered
    if conditional_scale.is_ready(model, target):
        _find_scales(state, answer, target, stage)
        delay = answer.delay if _was_given_scales(state, answer, target, stage) else 0
        scales = answer.scales[target]
        is_covered = conditional_scale.calibrate(model, target, scales, error, weight, delay)
        conditional_scale.regress(model, target, error, weight)
    conditional_scale.follow_size(model, target, error, deviation, weight)
    return is_covered


@compiled
def _judge(state: RegressionState, answer: Answer) -> None:
    """Let the stacker and the calibrators learn from what was said before the label was known."""
    own, example = state.stack, answer.example
    judged = answer.asked if answer.delay else answer.predictions
    stacker.learn(own.stacker, judged, answer.labels, answer.influence, own.last_stage)
    for target, label in enumerate(example.y):
        if not math.isnan(answer.labels[target]):
            is_covered = _calibrate(state, answer, target, own.plain_stage)
            if own.last_stage == PREDICTION:
                is_covered = _calibrate(state, answer, target, PREDICTION)
            error, of_last = (
                label - judged[target, own.last_stage],
                label - judged[target, LAST_KNOWN],
            )
            of_mean = label - example.targets.mean[target]
            health.count_errors(answer.health, error, of_mean, of_last, is_covered)
            answer.health.last_label[target] = label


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
        error, scale = label - plain, answer.influence / answer.deviation[target]
        if math.isnan(error):
            continue
        unit = scale / state.plain.factor[target]
        if own.last_stage == PREDICTION:
            level = answer.predictions[target, PREDICTION] - plain
            drift.watch_function(own.drift, target, example.rows, unit * error, unit * level)
            error, unit = error - level, scale / state.levelled.factor[target]
        trend = unit * answer.trend[target]
        drift.watch_prediction(own.drift, target, example.rows, unit * error, trend)
    if drift.has_changed(own.drift):
        answer.fade, answer.fresh_rows = own.drift.fade, own.drift.fresh_rows


class Regression(StackHead[RegressionState]):
    """Its intervals follow the errors' skew, and their size at each row."""

    state_type, steps = (
        RegressionState,
        HeadSteps(predict, learn, stack.blend, stack.correct, watch),
    )
    bytes_per_target = 36_000
    fixed_sizes: ClassVar = {"has_scale": 1}

    def calibrators(self, with_level: bool) -> tuple[Calibrator, Calibrator]:
        """Of the errors below the median, and of those above it."""
        state = self.state
        is_levelled = with_level and self.stack.last_stage == PREDICTION
        model = state.levelled_scale if is_levelled else state.plain_scale
        symmetric = state.levelled if is_levelled else state.plain
        return (model.below, model.above) if len(model.size) else (symmetric, symmetric)

    def calibrate(self, scaled_errors: Array) -> None:
        self.state.plain.start_from(scaled_errors)
        self.state.levelled.start_from(scaled_errors)

    def calibrate_scales(self, errors: Array, scales: Array) -> None:
        """On a stream the calibrators wander, to be ready for a change. Here they need not."""
        errors = errors - scales[..., SHIFT]
        below, above = self.calibrators(with_level=False)
        below.start_from(np.where(errors < 0, errors / scales[..., BELOW], math.nan))
        above.start_from(np.where(errors < 0, math.nan, errors / scales[..., ABOVE]))

    def forget_order(self) -> None:
        super().forget_order()
        state = self.state
        state.levelled, state.levelled_scale = state.plain.copy(), state.plain_scale.copy()

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        scaled = targets if len(self.state.plain_scale.size) else []
        self.state.reorder({"features": features, "targets": targets, "scaled": scaled})

    def pool(self, shards: Sequence[Self], weights: Sequence[float]) -> None:
        super().pool(shards, weights)
        states = ((head.state.plain, *head.state.plain_scale.states) for head in (self, *shards))
        for pooled, *others in zip(*states, strict=True):
            stack.average(pooled, others, weights)


class FamilyRegression(Regression):
    """One learner's own function and symmetric intervals. Local learners only add to the level."""

    fixed_sizes: ClassVar = {"has_scale": 0}

    @property
    def reads_local(self) -> bool:
        return self.parameters["track_level"]

    def configure(self) -> None:
        own = self.stack
        own.plain_stage, own.last_stage = BASE, PREDICTION if self.reads_local else BASE
        own.stacker.clips_range = self.settings.get("clips_range", True)
        # One level for all targets and places keeps a field's law.
        own.stacker.ties_targets = own.lags.is_uniform = self.settings.get("is_field", False)
