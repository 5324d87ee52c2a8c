"""The level's memory for places: what was left unexplained at the most similar recent rows.

It is Shepard's inverse-distance mean of their residuals, shrunk to nothing where no row is close,
times a gain learned online. It catches repeated rows and detail finer than the learner's. While
the gain earns nothing, the search runs only now and then, to see whether that has changed.
"""

from __future__ import annotations

import math

from streamrbf.learners.protocol import Scale, inverse_deviation
from streamrbf.numerics import lanes, vector
from streamrbf.numerics.jit import compiled
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array, State, array, real, scratch, whole

_MEMORY = 2000.0
_TRIAL_ROWS = 800.0
_LEAST_BENEFIT = 0.01  # the share of squared error that it must explain to stay awake
_DOZING_PERIOD = 8
_SHRINKAGE = 0.5  # of the usual total weight


class Recall(State):
    count: int = whole(at_most="recalled")
    rows: int = whole()
    x: Array = array("features", "recalled", padded=True)
    residuals: Array = array("targets", "recalled", padded=True)
    filled: Array = array("recalled", padded=True)

    searches: float = real()
    awake: int = whole(1, at_most=1)
    usual_log_weight: float = real()
    # Running means of the products of a residual and the value recalled for it.
    products: Array = array("targets", 3)
    gain: Array = array("targets")

    scale: Array = scratch(2, "features")
    weights: Array = scratch("recalled", padded=True)
    recalled: Array = scratch("targets")
    total_weight: float = real(kept=False)


@compiled
def search(recall: Recall, scales: Scale, x: Array) -> None:
    """Fill `recall.recalled`. O(rows kept · features)."""
    scale, shift = recall.scale[0], recall.scale[1]
    for j in range(len(x)):
        scale[j] = inverse_deviation(scales, j) * scales.live[j]
        shift[j] = -x[j] * scale[j]
    total = lanes.broadcast(0.0)
    for start in range(0, recall.count, WIDTH):
        square = lanes.broadcast(1e-9)
        for j in range(len(x)):
            offset = fma(load(recall.x[j], start), scale[j], shift[j])
            square = fma(offset, offset, square)
        square = lanes.minimum(square, 1e30)
        weight = load(recall.filled, start) / (square * square * square)
        store(recall.weights, start, weight)
        total += weight
    recall.total_weight = lanes.total(total)
    divisor = recall.total_weight + _SHRINKAGE * math.exp(recall.usual_log_weight)
    for target in range(len(recall.recalled)):
        weighted = vector.dot(recall.weights, recall.residuals[target], recall.count)
        recall.recalled[target] = weighted / divisor


@compiled
def _judge(recall: Recall, residuals: Array, influence: float) -> None:
    """Learn the gains from the last search."""
    recall.searches += 1.0
    # Tracking the median keeps exact repeats, whose weight is huge, from setting the scale.
    surprise = math.log(recall.total_weight + 1e-100) - recall.usual_log_weight
    recall.usual_log_weight += max(0.05, 1.0 / recall.searches) * vector.clip(surprise, -3.0, 3.0)
    rate = influence * max(min(2.0 / recall.searches, 1.0), 1.0 / _MEMORY)
    best = 0.0
    for target in range(len(residuals)):
        residual, recalled = residuals[target], recall.recalled[target]
        products = recall.products[target]
        if not math.isnan(residual):
            products[0] += rate * (residual * residual - products[0])
            products[1] += rate * (residual * recalled - products[1])
            products[2] += rate * (recalled * recalled - products[2])
        prior = 30.0 * products[0] / min(recall.searches, _MEMORY) + 1e-290
        recall.gain[target] = vector.clip(products[1] / (products[2] + prior), 0.0, 1.0)
        best = max(best, recall.gain[target] * products[1] / (products[0] + 1e-290))
    recall.awake = recall.searches < _TRIAL_ROWS or best > _LEAST_BENEFIT


@compiled
def remember(recall: Recall, scales: Scale, x: Array, residuals: Array, influence: float) -> None:
    """Learn from a row; while awake, `search` must have seen it. NaN is a missing residual."""
    capacity = len(recall.filled)
    if not capacity:
        return
    recall.rows += 1
    if recall.awake or recall.rows % _DOZING_PERIOD == 0:
        if not recall.awake:
            search(recall, scales, x)
        if recall.count:
            _judge(recall, residuals, influence)
    slot = recall.count if recall.count < capacity else recall.rows % capacity
    recall.count = max(recall.count, slot + 1)
    recall.filled[slot] = influence
    for j in range(len(x)):
        recall.x[j, slot] = x[j]
    for target in range(len(residuals)):
        recall.residuals[target, slot] = 0.0 if math.isnan(residuals[target]) else residuals[target]
