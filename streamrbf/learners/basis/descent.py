"""Adam on every parameter of a Gaussian network: metric, centres, widths, weights and linear tail.

The network is y = Σⱼ wⱼ exp(−rⱼ |L(u − cⱼ)|²) + tail·(u, 1), on standardised rows.
Single precision is enough for such noisy steps, and takes half the time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping

import numpy as np

from streamrbf.learners.basis import adam
from streamrbf.learners.basis.adam import GRADIENT, VALUE
from streamrbf.numerics import lanes, products, vector
from streamrbf.numerics.compile.jit import batch_entry_point, compiled
from streamrbf.numerics.lanes import fma, load, store
from streamrbf.numerics.state import Array, State, array, real, scratch, whole

BATCH_ROWS = 48
_LARGEST_ERROR = 3.0

_array = functools.partial(array, padded=True, dtype=np.float32)
_scratch = functools.partial(scratch, padded=True, dtype=np.float32)


class Descent(State):
    """Each parameter's first axis holds its value, its gradient and Adam's two moments."""

    rows: Array = _array("rows", "columns")  # the inputs, then 1
    y: Array = _array("rows", "targets", padded=False)
    metric: Array = _array(4, "coordinates", "columns")
    tail: Array = _array(4, "targets", "columns")
    points: Array = _array(4, "inputs", "centers")
    log_rates: Array = _array(4, 1, "centers")
    weights: Array = _array(4, "targets", "centers")
    in_use: Array = _array("centers", fill=1.0)

    steps: int = whole()
    total_steps: int = whole()
    step_size: float = real()
    decay: float = real()  # the penalty on squared weights, for each row
    rate_decay: float = real()  # likewise on the log rates' deviations from their mean
    metric_decay: Array = _array("columns")  # and on each column of the metric
    has_own_widths: int = whole()
    has_slopes: int = whole()

    # For the batch in hand. The gradients with respect to positions are halved.
    batch: Array = _scratch(BATCH_ROWS, "columns")
    positions: Array = _scratch(BATCH_ROWS, "coordinates")
    transposed_metric: Array = _scratch("inputs", "coordinates")
    centers: Array = _scratch("coordinates", "centers")
    center_gradients: Array = _scratch("coordinates", "centers")
    rates: Array = _scratch("centers")
    lengths: Array = _scratch("centers")  # squared, of the centres
    squares: Array = _scratch(BATCH_ROWS, "centers")  # rⱼ |L(u − cⱼ)|²
    deltas: Array = _scratch(BATCH_ROWS, "centers")
    moments: Array = _scratch("columns", "centers")  # Σ delta·row, so the last is Σ delta
    values: Array = _scratch("centers")

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"columns": sizes["inputs"] + 1}


@compiled
def _measure(net: Descent) -> None:
    """Place the batch and the centres under the metric, and fill `squares`."""
    for column in range(len(net.transposed_metric)):
        vector.copy(net.transposed_metric[column], net.metric[VALUE, :, column])
    products.multiply(net.positions, net.batch, net.transposed_metric)
    products.multiply(net.centers, net.metric[VALUE], net.points[VALUE])
    products.multiply(net.squares, net.positions, net.centers)
    for start in range(0, len(net.rates), lanes.width(net.rates)):
        length = lanes.zeros(net.rates)
        for axis in range(len(net.centers)):
            length = fma(load(net.centers[axis], start), load(net.centers[axis], start), length)
        store(net.lengths, start, length)
        log_rates = lanes.minimum(load(net.log_rates[VALUE, 0], start), 20.0)
        store(net.rates, start, vector.single_exp(log_rates))
    for row in range(BATCH_ROWS):
        squares, position = net.squares[row], net.positions[row]
        own = vector.dot(position, position, len(position))
        for start in range(0, len(squares), lanes.width(net.rates)):
            square = fma(-2.0, load(squares, start), own + load(net.lengths, start))
            store(squares, start, lanes.maximum(square, 0.0) * load(net.rates, start))


@compiled
def _back_propagate(net: Descent, row: int, y: Array) -> float:
    """Add a row's gradient for weights, tail and rates. Fill its `deltas`, and return the sum.

    A centre's delta is the loss's derivative with respect to its squared distance from the row.
    """
    size, inputs = len(net.rates), net.batch[row]
    squares, deltas, values = net.squares[row], net.deltas[row], net.values
    for start in range(0, size, lanes.width(net.rates)):
        store(
            values, start, load(net.in_use, start) * vector.single_exp(0.0 - load(squares, start))
        )
        store(deltas, start, lanes.zeros(net.rates))
    for target in range(len(y)):
        if not math.isnan(y[target]):
            weights, tail = net.weights[VALUE, target], net.tail[VALUE, target]
            estimate = vector.dot(weights, values, size) + vector.dot(tail, inputs, len(inputs))
            error = vector.clip(estimate - y[target], -_LARGEST_ERROR, _LARGEST_ERROR)
            vector.add_scaled(net.weights[GRADIENT, target], error, values, size)
            vector.add_scaled(net.tail[GRADIENT, target], error, inputs, len(inputs))
            vector.add_scaled(deltas, -error, weights, size)
    gradient, total = net.log_rates[GRADIENT, 0], lanes.zeros(net.rates)
    for start in range(0, size, lanes.width(net.rates)):
        share = load(deltas, start) * load(values, start)
        store(gradient, start, fma(share, load(squares, start), load(gradient, start)))
        share *= load(net.rates, start)
        store(deltas, start, share)
        total += share
    return lanes.total(total)


@compiled
def _find_gradient(net: Descent, numbers: Array) -> None:
    """The gradient on the rows with these numbers, where there was none."""
    size, n_axes, n_inputs = len(net.rates), len(net.centers), net.points.shape[1]
    for row in range(BATCH_ROWS):
        vector.copy_padded(net.batch[row], net.rows[int(numbers[row])])
    _measure(net)
    for row in range(BATCH_ROWS):
        position, delta = net.positions[row], _back_propagate(net, row, net.y[int(numbers[row])])
        for start in range(0, len(position), lanes.width(position)):
            store(position, start, delta * load(position, start))

    # The metric's gradient is Σ delta·L(u − c)(u − c)ᵀ, and a centre's Σ delta·LᵀL(c − u).
    products.multiply(net.metric[GRADIENT], net.positions.T, net.batch)
    products.multiply(net.moments, net.batch.T, net.deltas)
    products.multiply(net.center_gradients, net.metric[VALUE], net.moments[:n_inputs])
    for axis in range(n_axes):
        gradients, centers = net.center_gradients[axis], net.centers[axis]
        for start in range(0, size, lanes.width(net.rates)):
            own = load(net.moments[n_inputs], start) * load(centers, start)
            store(gradients, start, own - load(gradients, start))
        products.add_dots(net.metric[GRADIENT, axis], 1.0, gradients, net.points[VALUE])
        products.add_dots(net.metric[GRADIENT, axis], -1.0, centers, net.moments[:n_inputs])
    products.multiply(net.points[GRADIENT], net.metric[VALUE].T, net.center_gradients)
    for axis in range(n_axes):
        for column in range(n_inputs):
            decay = 0.5 * BATCH_ROWS * net.metric_decay[column]  # halved, as the rest is
            net.metric[GRADIENT, axis, column] += decay * net.metric[VALUE, axis, column]
        net.metric[GRADIENT, axis, n_inputs] = 0.0
    log_rates, gradient = net.log_rates[VALUE, 0], net.log_rates[GRADIENT, 0]
    mean = vector.dot(log_rates, net.in_use, size) / vector.dot(net.in_use, net.in_use, size)
    vector.add_scaled(gradient, net.rate_decay * BATCH_ROWS, log_rates, size)
    vector.add_scaled(gradient, -mean * net.rate_decay * BATCH_ROWS, net.in_use, size)
    for target in range(net.y.shape[1]):
        decay = net.decay * BATCH_ROWS
        vector.add_scaled(net.weights[GRADIENT, target], decay, net.weights[VALUE, target], size)
        if not net.has_slopes:
            net.tail[GRADIENT, target, :n_inputs] = 0.0


@batch_entry_point
def descend(net: Descent, batches: Array) -> None:
    """Take one step for each row of `batches`, which holds the numbers of the rows to use."""
    for batch in range(len(batches)):
        _find_gradient(net, batches[batch])
        net.steps += 1
        # Warm up, hold, then come to rest.
        phase = min(net.steps / 4.0, 1.0, 2.0 * (1.0 - (net.steps - 1) / net.total_steps))
        step_size = phase * net.step_size
        adam.step(net.weights, step_size, net.steps)
        adam.step(net.tail, 0.3 * step_size, net.steps)
        adam.step(net.metric, 0.5 * step_size / math.sqrt(net.points.shape[1]), net.steps)
        adam.step(net.points, step_size, net.steps)
        adam.step(net.log_rates, step_size * net.has_own_widths, net.steps)
