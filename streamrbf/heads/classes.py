"""The head for classes: a stack on one indicator for each class, under a softmax."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from streamrbf.core import health
from streamrbf.core.head import LAST_KNOWN, LEVEL, PAST, PREDICTION, VALUE, Answer, HeadSteps
from streamrbf.core.learner import SparseLearner
from streamrbf.heads import drift, softmax, stack, stacker
from streamrbf.heads.softmax import SoftmaxWeights, argmax
from streamrbf.heads.stack import StackHead, StackState
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array, part
from streamrbf.numerics.vector import copy


class SoftmaxState(StackState):
    softmax: SoftmaxWeights = part(SoftmaxWeights)


@inlined
def _has_level(state: SoftmaxState, horizon: int) -> bool:
    return state.stack.last_stage == PREDICTION and horizon > PAST


@entry_point
def predict(state: SoftmaxState, answer: Answer) -> None:
    own, horizon = state.softmax, answer.horizon
    if answer.is_fresh:
        stack.gather_lags(state.stack, answer)
        softmax.read(own, answer.predictions)
        is_tested = _has_level(state, horizon) and own.levelled.rows[horizon] > 0.0
        softmax.predict(own, own.levelled if is_tested else own.plain, horizon * is_tested)
        copy(answer.predictions[:, PREDICTION], own.probabilities)
    copy(answer.prediction, answer.predictions[:, PREDICTION])
    if not answer.wanted & LEVEL:
        softmax.predict(own, own.plain, 0)
        copy(answer.prediction, own.probabilities)


@compiled
def _learn_horizon(state: SoftmaxState, answer: Answer) -> None:
    """After `softmax.read`. The weight is not capped: it must count as repeated rows would."""
    own, horizon = state.softmax, answer.asked_horizon
    if _has_level(state, horizon) and horizon <= state.stack.longest_level:
        if not own.levelled.rows[horizon]:
            softmax.start_horizon(own, horizon)
        weight = answer.example.weight / answer.example.mean_weight
        softmax.learn(own, own.levelled, horizon, answer.labels, weight)


@entry_point
def review(state: SoftmaxState, answer: Answer) -> None:
    softmax.read(state.softmax, answer.asked)
    _learn_horizon(state, answer)


@compiled
def _watch(state: SoftmaxState, answer: Answer) -> None:
    own, label, example = state.softmax, argmax(answer.labels), answer.example
    softmax.predict(own, own.plain, 0)
    odds = softmax.share(own, label) / own.probabilities[label]
    # Until the model has beaten the classes' shares, a surprise shows no change in the world.
    worth = softmax.worth(own, example.weight / example.mean_weight) * softmax.has_skill(own)
    if drift.watch_class(state.stack.drift, example.rows, odds, worth):
        answer.fade, answer.fresh_rows = state.stack.drift.fade, state.stack.drift.fresh_rows


@compiled
def _judge(state: SoftmaxState, answer: Answer) -> None:
    """Learn from what was predicted before the label was known. A wrong class is an error of 1."""
    own, labels = state.softmax, answer.labels
    judged = answer.asked if answer.delay else answer.predictions
    label, chosen = argmax(labels), argmax(judged[:, PREDICTION])
    if answer.delay:
        softmax.read(own, judged)
    _learn_horizon(state, answer)
    if not state.stack.is_rehearsing:
        stacker.learn(state.stack.stacker, judged, labels, answer.influence, VALUE)
        weight = answer.example.weight / answer.example.mean_weight
        softmax.learn(own, own.plain, 0, labels, weight)
        probability = own.probabilities[label] if answer.is_unmatched else judged[label, PREDICTION]
        softmax.count_loss(own, label, probability, weight)
        softmax.count(own, label, weight)
        if answer.is_unmatched:  # its question had an untested horizon
            chosen = argmax(own.probabilities)
    of_commonest = 1.0 * (label != argmax(answer.example.targets.mean))
    of_last = 1.0 - judged[label, LAST_KNOWN]
    health.count_errors(answer.health, 1.0 * (label != chosen), of_commonest, of_last, False)
    copy(answer.health.last_label, labels)


@entry_point
def learn(state: SoftmaxState, answer: Answer) -> None:
    copy(answer.labels, answer.example.y)
    if answer.is_news:
        if answer.example.detects_change:
            _watch(state, answer)
        _judge(state, answer)
    stack.take_labels(state.stack, answer)


class Softmax(StackHead[SoftmaxState]):
    state_type, bytes_per_target, targets_are_indicators = SoftmaxState, 22_000, True
    steps = HeadSteps(predict, learn, stack.blend, stack.correct, review=review)

    def all_sizes(self, sizes: Mapping[str, int]) -> Mapping[str, int]:
        return {**sizes, "levels": 0}  # the softmax weighs the lags, for all classes at once

    def start(self, sizes: Mapping[str, int]) -> None:
        super().start(sizes)
        self.state.softmax.start(self._n_sharp)

    def configure(self) -> None:
        super().configure()
        self.state.softmax.n_sharp = self._n_sharp

    @property
    def _n_sharp(self) -> int:
        return sum(each.n_estimates for each in self.learners if isinstance(each, SparseLearner))

    def expect(self, labels: Array, weights: Array) -> None:
        own, weights = self.state.softmax, weights / weights.mean()
        own.class_weight = weights @ np.nan_to_num(labels)
        own.total_weight, own.squared_weight = weights.sum(), weights @ weights

    def pool(self, shards: Sequence[Self], weights: Sequence[float]) -> None:
        super().pool(shards, weights)
        self.state.softmax = shards[0].state.softmax  # it comes here alone, or knowing nothing
        self.state.softmax.levelled.rows[:] = 0.0
