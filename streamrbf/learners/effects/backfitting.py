"""Additive models over a row's keys, learned by online backfitting with learned shrinkage.

A key's effect is the mean of its partial residuals, times n / (n + prior) after n labels. Each
term has its own prior, which descends the gradient of the squared error. So a term
that tells nothing, such as a column of noise, is shrunk away. There are three such models:

    RESIDUAL   label - estimate    = Σ effect
    LABEL      label - mean label  = Σ effect
    GROWTH     label - last label  = Σ effect × size of the last label
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.learners.effects.slots import COUNT, GROWTH, MEAN_SQUARE, NO_SLOT, RESIDUAL, Slots
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, scratch
from streamrbf.numerics.vector import clip

N_MODELS = 3
MEMORY = 1000.0  # labels of one key that its means rest on, at most

_FIRST_PRIOR, _LEAST_PRIOR, _MOST_PRIOR = 50.0, 0.3, 2000.0  # in labels
_GRADIENT_DECAY = 0.999  # of the sum of squared gradients, which scales a prior's steps
_GRADIENT_FLOOR = 0.1  # keeps the first steps small
_CLIP = 3.0  # errors count up to so many of their deviations


class Additive(State):
    prior: Array = array("terms", N_MODELS, fill=_FIRST_PRIOR)
    least_prior: Array = array("terms", fill=_LEAST_PRIOR)
    gradient_squares: Array = array("terms", N_MODELS)
    labels: Array = array("targets")
    error_variance: Array = array("targets", N_MODELS)

    # The row in hand.
    slot: Array = scratch("terms", dtype=np.int64)
    multiplier: Array = scratch("terms")  # 1, or for a slope the standardised number
    weight: Array = scratch("terms")  # of the row, in each term
    tunes: Array = scratch("terms")  # whether the row is a fair test of the term's prior
    sums: Array = scratch("targets", N_MODELS)
    uncertainty: Array = scratch("targets", N_MODELS)  # the variance of `sums`, over the noise's
    errors: Array = scratch("targets", N_MODELS)
    gradient: Array = scratch("terms", N_MODELS)


@inlined
def _count(table: Slots, slot: int, target: int) -> float:
    return min(table.statistics[slot, target, COUNT], MEMORY)


@inlined
def residual_effect(additive: Additive, table: Slots, term: int, target: int) -> float:
    slot = additive.slot[term]
    if slot == NO_SLOT:
        return 0.0
    count = _count(table, slot, target)
    share = count / (count + additive.prior[term, RESIDUAL])
    return additive.multiplier[term] * share * table.statistics[slot, target, RESIDUAL]


@inlined
def add_key(additive: Additive, table: Slots, term: int) -> None:
    slot, multiplier = additive.slot[term], additive.multiplier[term]
    for target in range(len(additive.sums)):
        count = _count(table, slot, target)
        for model in range(N_MODELS):
            gain = multiplier / (count + additive.prior[term, model])
            additive.sums[target, model] += count * gain * table.statistics[slot, target, model]
            additive.uncertainty[target, model] += multiplier * gain


@compiled
def add_up(additive: Additive, table: Slots) -> None:
    """Fill `sums` and `uncertainty` for the keys in `slot`."""
    additive.sums[:] = 0.0
    additive.uncertainty[:] = 0.0
    for term in range(len(additive.slot)):
        if additive.slot[term] != NO_SLOT:
            add_key(additive, table, term)


@compiled
def learn(additive: Additive, table: Slots, target: int, size: float, weight: float) -> None:
    """After `add_up`: learn from `errors[target]`. This counts the label in."""
    errors, variances = additive.errors[target], additive.error_variance[target]
    additive.labels[target] += weight
    rate = min(1.0, weight / min(additive.labels[target], MEMORY / 2))
    for model in range(N_MODELS):
        variances[model] += rate * (errors[model] ** 2 - variances[model])
        bound = _CLIP * math.sqrt(variances[model])
        errors[model] = clip(errors[model], -bound, bound)
    for term in range(len(additive.slot)):
        slot = additive.slot[term]
        if slot == NO_SLOT:
            continue
        own, count = table.statistics[slot, target], _count(table, slot, target)
        # To a slope, a row counts as so many labels.
        multiplier, labels = additive.multiplier[term], additive.multiplier[term] ** 2
        own_weight = weight * additive.weight[term]
        if not own_weight * labels > 0.0:
            continue
        rate = own_weight / (count + own_weight * labels)
        own[MEAN_SQUARE] += rate * labels * (size * size - own[MEAN_SQUARE])
        for model in range(N_MODELS):
            factor, square = (size, own[MEAN_SQUARE]) if model == GROWTH else (1.0, 1.0)
            if not (variances[model] > 0.0 and square > 0.0):
                continue
            factor, prior = factor * multiplier, additive.prior[term, model]
            shrinkage = prior / (count + prior)
            withheld = shrinkage * own[model] * factor
            slope = errors[model] * withheld * (1.0 - shrinkage) / variances[model]
            additive.gradient[term, model] += min(weight, 1.0) * slope * additive.tunes[term]
            # As in a Kalman step, the keys share the error by how uncertain each is.
            share = (1.0 + labels / (count + prior)) / (1.0 + additive.uncertainty[target, model])
            own[model] += rate * (share * errors[model] - withheld) * factor / square
        own[COUNT] += own_weight * labels


@compiled
def tune_priors(additive: Additive) -> None:
    """After `learn` for each target: step the logarithm of each prior, as RMSProp does."""
    for term in range(len(additive.slot)):
        for model in range(N_MODELS):
            gradient = clip(additive.gradient[term, model], -1e6, 1e6)
            if gradient != 0.0:
                squares = _GRADIENT_DECAY * additive.gradient_squares[term, model] + gradient**2
                step = gradient / math.sqrt(squares + _GRADIENT_FLOOR)
                prior = additive.prior[term, model] * (2.0 - step) / (2.0 + step)  # exp(-step)
                additive.prior[term, model] = clip(prior, additive.least_prior[term], _MOST_PRIOR)
                additive.gradient_squares[term, model] = squares
                additive.gradient[term, model] = 0.0
