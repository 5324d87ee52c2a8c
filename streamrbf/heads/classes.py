"""The head for classes: a stack on one indicator for each class, under a softmax."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

from streamrbf.core import health
from streamrbf.core.head import LAST_KNOWN, LEVEL, PREDICTION, VALUE, Answer, HeadSteps
from streamrbf.heads import drift, softmax, stack, stacker
from streamrbf.heads.softmax import SoftmaxWeights, argmax
from streamrbf.heads.stack import StackHead, StackState
from streamrbf.numerics.compile.jit import compiled, entry_point
from streamrbf.numerics.state import part
from streamrbf.numerics.vector import copy


class SoftmaxState(StackState):
    softmax: SoftmaxWeights = part(SoftmaxWeights)


@entry_point
def predict(state: SoftmaxState, answer: Answer) -> None:
    own = state.softmax
    if answer.is_fresh:
        stack.gather_lags(state.stack, answer)
        softmax.read(own, answer.predictions)
        softmax.predict(own, own.levelled)
        copy(answer.predictions[:, PREDICTION], own.probabilities)
    copy(answer.prediction, answer.predictions[:, PREDICTION])
    if not (answer.wanted & LEVEL and state.stack.last_stage == PREDICTION):
        softmax.predict(own, own.plain)
        copy(answer.prediction, own.probabilities)


@compiled
def _watch(state: SoftmaxState, answer: Answer) -> None:
    own, label, example = state.softmax, argmax(answer.labels), answer.example
    softmax.predict(own, own.plain)
    odds = softmax.share(own, label) / own.probabilities[label]
    worth = softmax.worth(own, example.weight / example.mean_weight)
    if drift.watch_class(state.stack.drift, example.rows, odds, worth):
        answer.fade, answer.fresh_rows = state.stack.drift.fade, state.stack.drift.fresh_rows


@compiled
def _judge(state: SoftmaxState, answer: Answer) -> None:
    """Learn from what was said before the label was known. A wrong class is an error of 1."""
    own, labels = state.softmax, answer.labels
    judged = answer.asked if answer.delay else answer.predictions
    stacker.learn(state.stack.stacker, judged, labels, answer.influence, VALUE)
    if answer.delay:
        softmax.read(own, judged)
    # Not capped, for weights must move the probabilities as repeated rows would.
    weight = answer.example.weight / answer.example.mean_weight
    softmax.learn(own, own.plain, labels, weight)
    label, chosen = argmax(labels), argmax(own.probabilities)
    if state.stack.last_stage == PREDICTION:
        softmax.learn(own, own.levelled, labels, weight)
        chosen = argmax(judged[:, PREDICTION])
    softmax.count(own, label, weight)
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
    state_type, steps = SoftmaxState, HeadSteps(predict, learn, stack.blend, stack.correct)
    bytes_per_target, targets_are_indicators = 22_000, True

    def start(self, sizes: Mapping[str, int]) -> None:
        super().start(sizes)
        self.state.softmax.start()

    def forget_order(self) -> None:
        super().forget_order()
        self.state.softmax.start_level()

    def pool(self, shards: Sequence[Self], weights: Sequence[float]) -> None:
        super().pool(shards, weights)
        self.state.softmax = shards[0].state.softmax  # it comes here alone, or knowing nothing
