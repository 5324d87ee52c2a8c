"""The stacker: weighs the learners and the recent residuals, by what each said before the label.

Each of three stages regresses the residual of the one before:

    START       the main learner's estimate
    BASE        + its distance back to the targets' range, and to the other smooth learners
    VALUE       + the local learners' corrections
    PREDICTION  + the level, from the lags, with weights for each horizon

All that a row is judged by is in one array, `predictions`, so that it can wait for a late label.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.head import BASE, N_HORIZONS, N_STAGES, NEXT, PAST, PREDICTION, START, VALUE
from streamrbf.core.learner import Scale
from streamrbf.heads import lasso
from streamrbf.heads.lasso import ElasticNet, Lasso
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, part, setting
from streamrbf.numerics.vector import clip

FURTHEST = 1.0  # spans beyond the targets' range that an estimate may go

BLEND_PENALTY = ElasticNet(prior_rows=3.0, threshold=0.0, lowest=0.0, highest=1.0, memory=1000.0)
DETAIL_PENALTY = ElasticNet(prior_rows=10.0, threshold=0.5, lowest=-1.0, highest=2.0, memory=2000.0)
# Most of the level's inputs are idle on any one stream, and all are on shuffled rows.
LEVEL_PENALTY = ElasticNet(prior_rows=20.0, threshold=1.5, lowest=-2.0, highest=2.0, memory=3000.0)
_KEPT_AFTER_CHANGE = 0.1


class Stacker(State):
    clips_range: int = setting()  # off where the user has fixed the formula
    keeps_sign: int = setting()  # a target that has never been negative stays so
    ties_targets: int = setting()  # one set of the level's weights serves them all
    n_horizons: int = setting()  # all of them or, to save memory, the next row and the rest

    blend: Lasso = part(Lasso, inputs="smooth")
    detail: Lasso = part(Lasso, inputs="corrections")
    level: Lasso = part(Lasso, targets="levels", inputs="lags")  # for each target and horizon

    def follow_change(self) -> None:
        for stage in self.blend, self.detail, self.level:
            stage.forget(_KEPT_AFTER_CHANGE)

    def sensitivities(self, estimates: Array, scale: Scale) -> Array:
        """(smooth learners, targets): the derivatives of the base in these estimates."""
        beyond = np.abs(estimates - np.clip(estimates, scale.low, scale.high)) * self.clips_range
        weights = self.blend.weights.T
        slopes = weights * (beyond == 0)
        is_free = beyond[0] < FURTHEST * (scale.high - scale.low)
        outside = (1.0 - weights[0]) * is_free
        slopes[0] = np.where(beyond[0] == 0, 1.0 - weights[1:].sum(axis=0), outside)
        return slopes


@inlined
def _first_correction(stacker: Stacker) -> int:
    return N_STAGES + len(stacker.blend.prior)


@inlined
def first_level_input(stacker: Stacker) -> int:
    return _first_correction(stacker) + len(stacker.detail.prior)


@inlined
def level_slot(stacker: Stacker, target: int, horizon: int) -> int:
    """Where this target's weights and calibrators for this horizon are; -1 for the past."""
    if horizon <= PAST:
        return -1
    own = horizon if stacker.n_horizons == N_HORIZONS else int(horizon > NEXT)
    return target * stacker.n_horizons + own


@inlined
def signed(stacker: Stacker, scale: Scale, target: int, value: float) -> float:
    return 0.0 if stacker.keeps_sign and value < 0.0 <= scale.low[target] else value


@compiled
def blend(stacker: Stacker, estimates: Array, scale: Scale, predictions: Array) -> None:
    """Find the base, from the smooth learners' (learners, targets) estimates."""
    for target in range(len(predictions)):
        own, start, low, high = predictions[target], estimates[0, target], -1e150, 1e150
        reach = 0.0
        if stacker.clips_range:
            low, high = scale.low[target], scale.high[target]
            reach = FURTHEST * (high - low)
        # Written so that a NaN passes, and shows.
        start = (
            low - reach if start < low - reach else high + reach if start > high + reach else start
        )
        inside = clip(start, low, high)
        own[START], own[N_STAGES] = start, inside - start
        for learner in range(1, len(stacker.blend.prior)):
            other = estimates[learner, target]
            own[N_STAGES + learner] = (
                other if math.isnan(other) else clip(other, low, high)
            ) - inside
        base = start + lasso.combine(stacker.blend, target, own[N_STAGES:])
        own[BASE] = own[VALUE] = own[PREDICTION] = base


@compiled
def correct(stacker: Stacker, estimates: Array, scale: Scale, predictions: Array) -> None:
    """After `blend`: find the value, from the local learners' (estimates, targets)."""
    for target in range(len(predictions)):
        own = predictions[target]
        inputs = own[_first_correction(stacker) :]
        for index in range(len(stacker.detail.prior)):
            inputs[index] = estimates[index, target] - own[BASE]
        value = own[BASE] + lasso.combine(stacker.detail, target, inputs)
        own[VALUE] = own[PREDICTION] = signed(stacker, scale, target, value)


@inlined
def add_rise(stacker: Stacker, scale: Scale, target: int, rise: float, predictions: Array) -> None:
    """After `correct`: move every stage alike, so that none takes the rise for its error."""
    for stage in START, BASE, VALUE, PREDICTION:
        moved = predictions[target, stage] + rise
        predictions[target, stage] = signed(stacker, scale, target, moved)


@compiled
def add_level(stacker: Stacker, scale: Scale, predictions: Array, horizon: int) -> None:
    """After `correct`, and once the lags are in `predictions`: find the prediction."""
    for target in range(len(predictions)):
        own, slot = (
            predictions[target],
            level_slot(stacker, target * (not stacker.ties_targets), horizon),
        )
        lags = own[first_level_input(stacker) :]
        level = lasso.combine(stacker.level, slot, lags) if slot >= 0 else 0.0
        own[PREDICTION] = signed(stacker, scale, target, own[VALUE] + level)


@compiled
def learn(stacker: Stacker, predictions: Array, labels: Array, weight: float, stage: int) -> None:
    """Learn the base and, if `stage` goes so far, the value. NaN is a missing label."""
    # Following a drifting mean is the level's job. A learner that was credited with it would
    # bring its noise along.
    centres = stage == PREDICTION and len(stacker.blend.prior) > 1
    for target in range(len(labels)):
        label, own = labels[target], predictions[target]
        if math.isnan(label):
            continue
        if stacker.clips_range:
            inputs, residual = own[N_STAGES:], label - own[START]
            lasso.learn(stacker.blend, BLEND_PENALTY, target, inputs, residual, weight, centres)
        if stage >= VALUE and len(stacker.detail.prior):
            inputs, residual = own[_first_correction(stacker) :], label - own[BASE]
            lasso.learn(stacker.detail, DETAIL_PENALTY, target, inputs, residual, weight, centres)


@compiled
def learn_level(
    stacker: Stacker, predictions: Array, labels: Array, weight: float, horizon: int
) -> None:
    for target in range(len(labels)):
        own, slot = (
            predictions[target],
            level_slot(stacker, target * (not stacker.ties_targets), horizon),
        )
        if slot >= 0 and not math.isnan(labels[target]):
            lags, residual = own[first_level_input(stacker) :], labels[target] - own[VALUE]
            lasso.learn(stacker.level, LEVEL_PENALTY, slot, lags, residual, weight, False)
