"""Additive models over a row's keys, learned by online backfitting with learned shrinkage.

A key's effect is the mean of its partial residuals, times n / (n + prior) after n labels. Each
family of keys has its own prior, which descends the gradient of the squared error. So a family
that tells nothing, such as a column of noise, is shrunk away. There are three such models:

    RESIDUAL   label - estimate    = Σ effect
    LABEL      label - mean label  = Σ effect
    GROWTH     label - last label  = Σ effect × size of the last label
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.learners.effects.slots import COUNT, GROWTH, MEAN_SQUARE, NO_SLOT, Slots
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, scratch
from streamrbf.numerics.vector import clip

N_MODELS = 3
MEMORY = 1000.0  # labels of one key that its means rest on, at most

_FIRST_PRIOR, _LEAST_PRIOR, _MOST_PRIOR = 50.0, 0.3, 2000.0  # in labels
_GRADIENT_DECAY = 0.999  # of the sum of squared gradients, which scales a prior's steps
_GRADIENT_FLOOR = 0.1  # keeps the first steps small
_CLIP = 3.0  # errors count up to so many of their deviations


class Effects(State):
    prior: Array = array("families", N_MODELS, fill=_FIRST_PRIOR)
    least_prior: Array = array("families", fill=_LEAST_PRIOR)
    gradient_squares: Array = array("families", N_MODELS)
    labels: Array = array("targets")
    error_variance: Array = array("targets", N_MODELS)

    # The row in hand.
    slot: Array = scratch("families", dtype=np.int64)
    multiplier: Array = scratch("families")  # 1, or for a family of slopes the standardised number
    sums: Array = scratch("targets", N_MODELS)
    uncertainty: Array = scratch("targets", N_MODELS)  # the variance of `sums`, over the noise's
    errors: Array = scratch("targets", N_MODELS)
    gradient: Array = scratch("families", N_MODELS)


@inlined
def _count(table: Slots, slot: int, target: int) -> float:
    return min(table.statistics[slot, target, COUNT], MEMORY)


@inlined
def add_key(effects: Effects, table: Slots, family: int) -> None:
    slot, multiplier = effects.slot[family], effects.multiplier[family]
    for target in range(len(effects.sums)):
        count = _count(table, slot, target)
        for model in range(N_MODELS):
            gain = multiplier / (count + effects.prior[family, model])
            effects.sums[target, model] += count * gain * table.statistics[slot, target, model]
            effects.uncertainty[target, model] += multiplier * gain


@compiled
def add_up(effects: Effects, table: Slots) -> None:
    """Fill `sums` and `uncertainty` for the keys in `slot`."""
    effects.sums[:] = 0.0
    effects.uncertainty[:] = 0.0
    for family in range(len(effects.slot)):
        if effects.slot[family] != NO_SLOT:
            add_key(effects, table, family)


@compiled
def learn(effects: Effects, table: Slots, target: int, size: float, weight: float) -> None:
    """After `add_up`: learn from `errors[target]`. This counts the label in."""
    errors, variances = effects.errors[target], effects.error_variance[target]
    effects.labels[target] += weight
    rate = min(1.0, weight / min(effects.labels[target], MEMORY / 2))
    for model in range(N_MODELS):
        variances[model] += rate * (errors[model] ** 2 - variances[model])
        bound = _CLIP * math.sqrt(variances[model])
        errors[model] = clip(errors[model], -bound, bound)
    for family in range(len(effects.slot)):
        slot = effects.slot[family]
        if slot == NO_SLOT:
            continue
        own, count = table.statistics[slot, target], _count(table, slot, target)
        # To a slope, a row counts as so many labels.
        multiplier, labels = effects.multiplier[family], effects.multiplier[family] ** 2
        if not weight * labels > 0.0:
            continue
        rate = weight / (count + weight * labels)
        own[MEAN_SQUARE] += rate * labels * (size * size - own[MEAN_SQUARE])
        for model in range(N_MODELS):
            factor, square = (size, own[MEAN_SQUARE]) if model == GROWTH else (1.0, 1.0)
            if not (variances[model] > 0.0 and square > 0.0):
                continue
            factor, prior = factor * multiplier, effects.prior[family, model]
            shrinkage = prior / (count + prior)
            withheld = shrinkage * own[model] * factor
            slope = errors[model] * withheld * (1.0 - shrinkage) / variances[model]
            effects.gradient[family, model] += min(weight, 1.0) * slope
            # As in a Kalman step, the keys share the error by how uncertain each is.
            share = (1.0 + labels / (count + prior)) / (1.0 + effects.uncertainty[target, model])
            own[model] += rate * (share * errors[model] - withheld) * factor / square
        own[COUNT] += weight * labels


@compiled
def tune_priors(effects: Effects) -> None:
    """After `learn` for each target: step the logarithm of each prior, as RMSProp does."""
    for family in range(len(effects.slot)):
        for model in range(N_MODELS):
            gradient = clip(effects.gradient[family, model], -1e6, 1e6)
            if gradient != 0.0:
                squares = _GRADIENT_DECAY * effects.gradient_squares[family, model] + gradient**2
                step = gradient / math.sqrt(squares + _GRADIENT_FLOOR)
                prior = effects.prior[family, model] * (2.0 - step) / (2.0 + step)  # exp(-step)
                effects.prior[family, model] = clip(prior, effects.least_prior[family], _MOST_PRIOR)
                effects.gradient_squares[family, model] = squares
                effects.gradient[family, model] = 0.0
