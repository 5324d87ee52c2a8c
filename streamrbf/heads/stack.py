"""What the heads for numbers and for classes share: a stacker, lags, and a watch for drift."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self, TypeVar

import numpy as np

from streamrbf.core import scaler
from streamrbf.core.head import (
    BASE,
    LAST_KNOWN,
    N_HORIZONS,
    N_STAGES,
    PREDICTION,
    VALUE,
    Answer,
    Head,
    HeadState,
)
from streamrbf.core.learner import NO_VARIANCE, is_probe
from streamrbf.heads import drift, lags, lasso, stacker
from streamrbf.heads.drift import Drift
from streamrbf.heads.lags import Lags
from streamrbf.heads.stacker import Stacker
from streamrbf.numerics.compile.jit import compiled, entry_point
from streamrbf.numerics.state import Array, State, array, part, setting
from streamrbf.numerics.vector import copy

_FIRST_CONTRIBUTION = 0.1  # presumed at the start, and again when the errors grow
_CONTRIBUTION_MEMORY = 64.0  # probes
_WAKING_NOISE = 1.5  # times the calm noise


class Stack(State):
    stacker: Stacker = part(Stacker)
    lags: Lags = part(Lags)
    drift: Drift = part(Drift)
    contributions: Array = array("corrections", fill=_FIRST_CONTRIBUTION)
    calm_noise: Array = array("targets")  # the noise's running mean
    plain_stage: int = setting()  # the answer without the level,
    last_stage: int = setting()  # and with it
    longest_level: int = setting()  # these two are the head's
    is_rehearsing: int = setting()


class StackState(HeadState):
    stack: Stack = part(Stack)


@entry_point
def blend(state: StackState, answer: Answer) -> None:
    example = answer.example
    stacker.blend(state.stack.stacker, answer.estimates, example.targets, answer.predictions)
    copy(example.base, answer.predictions[:, BASE])
    copy(answer.contributions[len(state.stack.stacker.blend.prior) :], state.stack.contributions)


@entry_point
def correct(state: StackState, answer: Answer) -> None:
    stack, example = state.stack, answer.example
    if stack.last_stage >= VALUE:
        local = answer.estimates[len(stack.stacker.blend.prior) :]
        stacker.correct(stack.stacker, local, example.targets, answer.predictions)
    for target, rise in enumerate(answer.rise):
        if rise:
            stacker.add_rise(stack.stacker, example.targets, target, rise, answer.predictions)
    copy(example.value, answer.predictions[:, VALUE])


@compiled
def gather_lags(stack: Stack, answer: Answer) -> None:
    """Complete `predictions` with what the last rows say: the head's lags, then the learners'."""
    example, predictions = answer.example, answer.predictions
    copy(predictions[:, LAST_KNOWN], answer.health.last_label)
    if stack.last_stage == PREDICTION:
        first = stacker.first_level_input(stack.stacker)
        lags.fill_inputs(stack.lags, example, example.value, predictions, first)
        for target in range(len(predictions)):
            others = predictions[target, first + lags.N_INPUTS :]
            for index in range(len(others)):
                others[index] = example.lags[target, index]


@compiled
def _measure_contributions(stack: Stack, answer: Answer) -> None:
    """Each correction's is that to the target which it serves most."""
    detail, first = stack.stacker.detail, N_STAGES + len(stack.stacker.blend.prior)
    least = 0.0
    for target, noise in enumerate(detail.noise):
        calm = stack.calm_noise[target] or noise
        stack.calm_noise[target] = calm + (noise - calm) / _CONTRIBUTION_MEMORY
        if noise > _WAKING_NOISE * calm:  # the weights would take far longer to show it
            least = _FIRST_CONTRIBUTION
    for index, usual in enumerate(stack.contributions):
        largest = NO_VARIANCE  # never subnormal, which is slow
        for target, noise in enumerate(detail.noise):
            added = (
                lasso.weight_of(detail, target, index) * answer.predictions[target, first + index]
            )
            largest = max(largest, added * added / (added * added + noise + NO_VARIANCE))
        stack.contributions[index] = max(usual + (largest - usual) / _CONTRIBUTION_MEMORY, least)


@compiled
def take_labels(stack: Stack, answer: Answer) -> None:
    """Once the stacker has learned: move the lags on, and tell the learners what they need."""
    example, weight, detail = answer.example, answer.influence, stack.stacker.detail
    first_local = len(stack.stacker.blend.prior)
    for target, label in enumerate(answer.labels):
        if not math.isnan(label):
            # The base's error, as the corrections would soon hide what a change of units does.
            drift.count_error(stack.drift, target, label - answer.predictions[target, BASE], weight)
        for index in range(len(detail.prior)):
            own = answer.stack_weights[first_local + index]
            own[target] = lasso.weight_of(detail, target, index)
        example.last_label[target] = answer.asked[target, LAST_KNOWN] if answer.delay else math.nan
    if stack.last_stage == PREDICTION:
        lags.learn(stack.lags, example, example.value, answer.labels, weight)
    # Where corrections belong to the level, they also show the changes, and so may never rest.
    if stack.plain_stage == VALUE and is_probe(example):
        _measure_contributions(stack, answer)
    if (example.rows + 1) % scaler.STEP_ROWS == 0:
        drift.end_block(stack.drift)


Stacked = TypeVar("Stacked", bound=StackState)


class StackHead(Head[Stacked]):
    """Blends the smooth learners, corrects that by the local ones, and adds a level."""

    n_lags = lags.N_INPUTS
    plain_stage: ClassVar[int] = VALUE

    @property
    def stack(self) -> Stack:
        return self.state.stack

    def start(self, sizes: Mapping[str, int]) -> None:
        super().start(sizes)
        priors = [
            learner.settings.get("prior", 0.0) * (index == 0)
            for learner in self.learners
            for index in range(learner.n_estimates)
        ]
        own = self.stack.stacker
        own.blend.prior, own.detail.prior = np.split(np.array(priors), [sizes["smooth"]])

    def configure(self) -> None:
        stack = self.stack
        stack.stacker.clips_range = stack.stacker.keeps_sign = True
        stack.plain_stage = self.plain_stage
        stack.last_stage = PREDICTION if self.parameters["track_level"] else self.plain_stage
        stack.longest_level, stack.is_rehearsing = self.longest_level, self.is_rehearsing
        stack.stacker.n_horizons = self.count_horizons(len(stack.lags.last_value))

    def count_horizons(self, n_targets: int) -> int:
        return N_HORIZONS

    def follow_change(self) -> None:
        self.stack.stacker.follow_change()

    def errors_have_doubled(self) -> bool:
        return self.stack.drift.errors_have_doubled()

    def rebase(self, rise: Array) -> None:
        self.stack.lags.rebase(rise)

    def forget_order(self) -> None:
        self.stack.drift = Drift(targets=len(self.stack.drift.blocks))

    def pool(self, shards: Sequence[Self], weights: Sequence[float]) -> None:
        own, others = self.stack.stacker, [shard.stack.stacker for shard in shards]
        average(own.blend, [other.blend for other in others], weights)
        if self.plain_stage == VALUE:
            average(own.detail, [other.detail for other in others], weights)

    def base_weights(self) -> Array:
        weights = self.stack.stacker.blend.weights.T.copy()
        weights[0] = 1.0 - weights[1:].sum(axis=0)
        return weights


def average(pooled: State, states: Sequence[State], weights: Sequence[float]) -> None:
    for name, field in pooled._fields.items():
        if field.kept and isinstance(getattr(pooled, name), np.ndarray):
            values = [getattr(state, name) for state in states]
            setattr(pooled, name, np.average(values, axis=0, weights=weights))
