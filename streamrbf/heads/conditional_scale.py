"""Where a row's error is likely to lie: its median, and its size below and above that.

They are three online quantile regressions, for the errors' 5%, 50% and 95% points. All have the
same terms, so one Kalman gain gives each its Newton step on the pinball loss. The two sizes are
regressed in logarithms, so that the quantiles never cross. A calibrator on each side of the median
then corrects the coverage, and gives every other quantile.
"""

from __future__ import annotations

import math
from statistics import NormalDist

from streamrbf.core.head import (
    ABOVE,
    BELOW,
    LAST_KNOWN,
    N_SCALES,
    N_STAGES,
    PREDICTION,
    SHIFT,
    VALUE,
)
from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.heads import calibrator, lags
from streamrbf.heads.calibrator import MEAN_ERROR, WILD, Calibrator
from streamrbf.numerics import products, vector
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, part, scratch
from streamrbf.numerics.vector import clip

# The terms. Hat functions of the height follow, for shapes such as that of counts near zero.
(
    _CONSTANT,
    _FEATURES,  # an additive model of the log of the error's size
    _HEIGHT,  # the log of the prediction's distance from the lowest label
    _DISSENT,  # among the learners
    _RESIDUALS,  # this and the next four are of the last rows, and so only go with the level
    _RECENT_SIZE,
    _RECENT_BIAS,
    _LEVEL,
    _LAST_LABEL,
    _FIRST_HAT,
) = range(10)
_HEIGHT_KNOTS, _FEATURE_KNOTS = 7, 5
_KNOT_REACH = 1.75  # deviations on each side of the mean, which span a uniform column
_N_TERMS = _FIRST_HAT + _HEIGHT_KNOTS

_TAIL = 0.05
_BOUND = -NormalDist().inv_cdf(_TAIL)
_SLOPE = _BOUND * NormalDist().pdf(_BOUND)  # of a tail's share, in the log of its deviation
_COUPLING = 0.5  # a miss on one side counts so much on the other, as the two mostly grow together
_FEATURES_PRIOR = 0.5  # that term's weight at first
_PRIOR_VARIANCE, _STEP_VARIANCE = 0.04, 2.0  # of a weight; of one row's Newton step
_MEMORY = 1500.0  # rows
_KNOT_PRIOR_ROWS, _KNOT_MEMORY = 50.0, 1000.0
_SLOW_RATE, _FAST_RATE = 0.002, 0.02
_SMALL = 0.3  # of the usual error: distances that are well under it are all alike
_LEAST_HEIGHT = 0.05  # deviations of the target
_FURTHEST_SHIFT = 1.0  # deviations, so that a 90% interval holds the prediction
_LOG_LIMIT = 5.0
_FAMILIAR, _MOST_NOVELTY = 2.0, 10.0  # in the learners' usual deviations


class ConditionalScale(State):
    """The axis `scaled` is the targets, or is empty in a model whose intervals are symmetric.

    There are `calibrators` for each of those, and with the level for each horizon too.
    """

    rows: Array = array("scaled")
    size: Array = array("scaled")  # of the usual error, as a deviation
    recent_size: Array = array("scaled")
    usual_deviation: Array = array("scaled")  # of the learners' own
    mean_height: Array = array("scaled")
    height_range: Array = array("scaled", fill=1.0)
    effects: Array = array("scaled", "features", _FEATURE_KNOTS)
    knot_rows: Array = array("scaled", "features", _FEATURE_KNOTS)
    weights: Array = array("scaled", N_SCALES, _N_TERMS, padded=True)
    # The weights' prior covariance, less their present one.
    settled: Array = array("scaled", _N_TERMS, _N_TERMS, padded=True)
    below: Calibrator = part(Calibrator, targets="calibrators")
    above: Calibrator = part(Calibrator, targets="calibrators")

    places: Array = scratch("features")  # among the knots
    terms: Array = scratch(_N_TERMS, padded=True)
    gain: Array = scratch(_N_TERMS, padded=True)
    excess: Array = scratch(N_SCALES)  # of each regression over its limits
    scales: Array = scratch(N_SCALES)


@inlined
def is_ready(model: ConditionalScale, target: int) -> bool:
    return target < len(model.size) and model.size[target] > 0.0


@compiled
def _place(standard: float, n_knots: int) -> float:
    """Where a standardised value lies among the knots: always before the last, even if NaN."""
    share = 0.5 + 0.5 * standard / _KNOT_REACH
    return (n_knots - 1) * min(share, 0.999999) if share > 0.0 else 0.0


@compiled
def _log_mean_distance(distances: Array, size: float) -> float:
    total = 0.0
    for distance in distances:
        total += abs(distance)
    return _log_distance(total / len(distances), size)


@compiled
def _log_distance(distance: float, size: float) -> float:
    return min(math.log(_SMALL + abs(distance) / size), _LOG_LIMIT)


@compiled
def predict(
    model: ConditionalScale,
    example: Example,
    target: int,
    predictions: Array,
    first_level_input: int,
    stage: int,
) -> None:
    """Fill `scales` for the answer of this stage, from one target's `predictions`."""
    terms, size, answer, scale = (
        model.terms,
        model.size[target],
        predictions[stage],
        example.targets,
    )
    terms[:] = 0.0
    terms[_CONSTANT] = 1.0
    for feature in range(len(example.x)):
        offset = example.x[feature] - example.features.mean[feature]
        place = _place(offset * inverse_deviation(example.features, feature), _FEATURE_KNOTS)
        model.places[feature], knot = place, int(place)
        effects = model.effects[target, feature]
        terms[_FEATURES] += effects[knot] + (place - knot) * (effects[knot + 1] - effects[knot])

    low, least = scale.low[target], _LEAST_HEIGHT * math.sqrt(scale.variance[target]) + size * 1e-3
    height = (max(answer - low, 0.0) + least) / (max(scale.mean[target] - low, 0.0) + least)
    terms[_HEIGHT] = height = math.log(height)
    height = (height - model.mean_height[target]) / (model.height_range[target] + 1e-3)
    place = _FIRST_HAT + _place(height, _HEIGHT_KNOTS)
    hat = int(place)
    terms[hat], terms[hat + 1] = 1.0 - (place - hat), place - hat

    terms[_DISSENT] = _log_mean_distance(predictions[N_STAGES:first_level_input], size)
    if stage == PREDICTION:
        residuals = predictions[first_level_input : first_level_input + lags.SLOW_RESIDUAL]
        terms[_RESIDUALS] = _log_mean_distance(residuals, size)
        terms[_RECENT_SIZE] = math.log(model.recent_size[target] / size)
        terms[_RECENT_BIAS] = math.asinh(residuals[lags.FAST_RESIDUAL] / size)
        terms[_LEVEL] = _log_distance(answer - predictions[VALUE], size)
        terms[_LAST_LABEL] = _log_distance(answer - predictions[LAST_KNOWN], size)

    for side in range(N_SCALES):
        value = vector.dot(model.weights[target, side], terms, _N_TERMS)
        value += 0.0 if side == SHIFT else _FEATURES_PRIOR * terms[_FEATURES]
        limit = _FURTHEST_SHIFT if side == SHIFT else _LOG_LIMIT
        within = clip(value, -limit, limit)
        model.excess[side] = value - within
        model.scales[side] = within if side == SHIFT else size * math.exp(within)
    model.scales[SHIFT] *= model.scales[BELOW if model.scales[SHIFT] > 0.0 else ABOVE]


@inlined
def keep(model: ConditionalScale, slot: int, kept: Array) -> None:
    """After `predict`: copy the scales as they are given out, with the calibrators' factors."""
    kept[SHIFT] = model.scales[SHIFT]
    kept[BELOW] = model.scales[BELOW] * model.below.factor[slot]
    kept[ABOVE] = model.scales[ABOVE] * model.above.factor[slot]


@inlined
def recall(model: ConditionalScale, slot: int, kept: Array, scales: Array) -> None:
    """Fill `scales` so that, with the present factors, they give the interval that was kept."""
    scales[SHIFT] = kept[SHIFT]
    scales[BELOW] = kept[BELOW] / model.below.factor[slot]
    scales[ABOVE] = kept[ABOVE] / model.above.factor[slot]


@inlined
def widen_if_novel(model: ConditionalScale, target: int, deviation: float, scales: Array) -> None:
    """Where the learners are far less sure than usual, no earlier error is a guide."""
    factor = clip(deviation / (_FAMILIAR * model.usual_deviation[target]), 1.0, _MOST_NOVELTY)
    scales[BELOW] *= factor
    scales[ABOVE] *= factor


@inlined
def calibrate(
    model: ConditionalScale, slot: int, scales: Array, error: float, weight: float, delay: int
) -> bool:
    """Learn from the error of a row that was given these scales. Return whether it was covered."""
    error -= scales[SHIFT]
    own, size = (model.below, scales[BELOW]) if error < 0.0 else (model.above, scales[ABOVE])
    return calibrator.learn(own, slot, error / size, weight, delay)


@inlined
def average_factor(model: ConditionalScale, slot: int, error: float, rate: float) -> None:
    """After `predict`: move both calibrators' factors as the mean of the errors' sizes would."""
    size = 2.0 * abs(error - model.scales[SHIFT]) / (model.scales[BELOW] + model.scales[ABOVE])
    factor = 0.5 * (model.below.factor[slot] + model.above.factor[slot])
    model.below.factor[slot] = model.above.factor[slot] = calibrator.averaged(factor, size, rate)


@compiled
def regress(model: ConditionalScale, target: int, error: float, weight: float) -> None:
    """After `predict`: learn that answer's error."""
    terms, gain, scales, settled = model.terms, model.gain, model.scales, model.settled[target]
    weights = model.weights[target]
    _learn_effects(model, target, error, weight)
    for index in range(_N_TERMS):
        gain[index] = _PRIOR_VARIANCE * terms[index]
    products.add_dots(gain, -1.0, terms, settled)
    share = weight / (_STEP_VARIANCE + weight * vector.dot(gain, terms, _N_TERMS))
    for index in range(_N_TERMS):
        vector.add_scaled(settled[index], share * gain[index], gain, _N_TERMS)
        settled[index, index] *= 1.0 - weight / (_PRIOR_VARIANCE * _MEMORY**2)

    error -= scales[SHIFT]
    lower = ((error < -_BOUND * scales[BELOW]) - _TAIL) / _SLOPE
    upper = ((error > _BOUND * scales[ABOVE]) - _TAIL) / _SLOPE
    steps = math.copysign(1.0, error), lower + _COUPLING * upper, upper + _COUPLING * lower
    for side in range(N_SCALES):
        step = share * (steps[side] - model.excess[side])
        vector.add_scaled(weights[side], step, gain, _N_TERMS)

    rate = weight * max(1.0 / (model.rows[target] + 1.0), _SLOW_RATE)
    offset = terms[_HEIGHT] - model.mean_height[target]
    model.mean_height[target] += rate * offset
    model.height_range[target] += rate * (abs(offset) / MEAN_ERROR - model.height_range[target])


@inlined
def _learn_effects(model: ConditionalScale, target: int, error: float, weight: float) -> None:
    """The features explain what the height leaves of the error's size, each knot by its rows."""
    terms, weights = model.terms, model.weights[target]
    effects, rows = model.effects[target], model.knot_rows[target]
    power = 0.5 * (weights[BELOW, _HEIGHT] + weights[ABOVE, _HEIGHT])
    expected = terms[_FEATURES] + power * terms[_HEIGHT]
    ratio = abs(error) / (MEAN_ERROR * model.size[target] * math.exp(expected))
    total = 1.0
    for feature, place in enumerate(model.places):
        total += 1.0 / (rows[feature, int(place)] + _KNOT_PRIOR_ROWS)
    step = weight * (min(ratio, WILD) - 1.0) / total
    for feature, place in enumerate(model.places):
        for knot in range(int(place), int(place) + 2):
            hat = 1.0 - abs(place - knot)
            rows[feature, knot] = min(rows[feature, knot] + weight * hat * hat, _KNOT_MEMORY)
            effects[feature, knot] += step * hat / (rows[feature, knot] + _KNOT_PRIOR_ROWS)


@compiled
def follow_size(
    model: ConditionalScale, target: int, error: float, deviation: float, weight: float
) -> None:
    """The usual size is steady, but never more than twice or under half the recent one."""
    size, recent = model.size[target], model.recent_size[target]
    usual = model.usual_deviation[target]
    seen = abs(error) / MEAN_ERROR
    if not size:
        size, recent, usual = seen, seen, deviation
    model.rows[target] += weight
    youth = 2.0 / (model.rows[target] + 2.0)
    fast, slow = weight * max(youth, _FAST_RATE), weight * max(youth, _SLOW_RATE)
    model.recent_size[target] = recent = recent + fast * (min(seen, 2 * WILD * recent) - recent)
    size += slow * (min(seen, WILD * size) - size)
    model.size[target] = clip(size, recent / 2, 2 * recent)
    model.usual_deviation[target] = usual + fast * (min(deviation, WILD * usual) - usual)
