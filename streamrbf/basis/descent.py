"""Adam on every parameter of a Gaussian network: metric, centres, widths, weights and linear tail.

The network is y = Σⱼ wⱼ exp(−rⱼ |L(u − cⱼ)|²) + tail·(u, 1), on standardised rows.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from streamrbf.numerics import lanes, vector
from streamrbf.numerics.jit import batch_entry_point, compiled
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array, State, array, real, scratch, whole

VALUE, _GRADIENT, _MEAN, _SQUARE = range(4)
BATCH_ROWS = 24
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99
_LARGEST_ERROR = 3.0


class Descent(State):
    """Each parameter's first axis holds its value, its gradient and Adam's two moments."""

    rows: Array = array("rows", "columns", padded=True)  # the inputs, then 1
    y: Array = array("rows", "targets")
    metric: Array = array(4, "coordinates", "columns", padded=True)
    tail: Array = array(4, "targets", "columns", padded=True)
    points: Array = array(4, "inputs", "centers", padded=True)
    log_rates: Array = array(4, 1, "centers", padded=True)
    weights: Array = array(4, "targets", "centers", padded=True)
    in_use: Array = array("centers", fill=1.0, padded=True)

    steps: int = whole()
    total_steps: int = whole()
    step_size: float = real()
    decay: float = real()  # the penalty on squared weights, for each row
    has_own_widths: int = whole()
    has_slopes: int = whole()

    centers: Array = scratch("coordinates", "centers", padded=True)
    pulls: Array = scratch("coordinates", "centers", padded=True)
    rates: Array = scratch("centers", padded=True)
    squares: Array = scratch("centers", padded=True)
    values: Array = scratch("centers", padded=True)
    blame: Array = scratch("centers", padded=True)
    position: Array = scratch("coordinates")

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"columns": sizes["inputs"] + 1}


@compiled
def _add_gradient(net: Descent, row: Array, y: Array) -> None:
    size, position = len(net.rates), net.position
    for axis in range(len(position)):
        position[axis] = vector.dot(net.metric[VALUE, axis], row, len(row))
    for start in range(0, size, WIDTH):
        square = lanes.broadcast(0.0)
        for axis in range(len(position)):
            offset = position[axis] - load(net.centers[axis], start)
            square = fma(offset, offset, square)
        store(net.squares, start, square * load(net.rates, start))
    for start in range(0, size, WIDTH):
        store(
            net.values, start, load(net.in_use, start) * vector.exp(0.0 - load(net.squares, start))
        )
        store(net.blame, start, lanes.broadcast(0.0))
    for target in range(len(y)):
        if not math.isnan(y[target]):
            weights, tail = net.weights[VALUE, target], net.tail[VALUE, target]
            estimate = vector.dot(weights, net.values, size) + vector.dot(tail, row, len(row))
            error = vector.clip(estimate - y[target], -_LARGEST_ERROR, _LARGEST_ERROR)
            vector.add_scaled(net.weights[_GRADIENT, target], error, net.values, size)
            vector.add_scaled(net.tail[_GRADIENT, target], error, row, len(row))
            vector.add_scaled(net.blame, -error, weights, size)
    rate_gradient = net.log_rates[_GRADIENT, 0]
    for start in range(0, size, WIDTH):
        blame = load(net.blame, start) * load(net.values, start)
        store(
            rate_gradient, start, fma(blame, load(net.squares, start), load(rate_gradient, start))
        )
        store(net.blame, start, blame * load(net.rates, start))
    for axis in range(len(position)):
        pulls, total = net.pulls[axis], lanes.broadcast(0.0)
        for start in range(0, size, WIDTH):
            pull = load(net.blame, start) * (position[axis] - load(net.centers[axis], start))
            store(pulls, start, load(pulls, start) - pull)
            total += pull
        vector.add_scaled(net.metric[_GRADIENT, axis], lanes.total(total), row, len(row))


@compiled
def _adam(parameter: Array, step_size: float, steps: int) -> None:
    """Step, and clear the gradient."""
    step_size *= math.sqrt(1.0 - _SQUARE_DECAY**steps) / (1.0 - _MEAN_DECAY**steps)
    for row in range(parameter.shape[1]):
        values, gradients = parameter[VALUE, row], parameter[_GRADIENT, row]
        means, squares = parameter[_MEAN, row], parameter[_SQUARE, row]
        for start in range(0, len(values), WIDTH):
            gradient = load(gradients, start)
            mean = fma(_MEAN_DECAY, load(means, start) - gradient, gradient)
            square = gradient * gradient
            square = fma(_SQUARE_DECAY, load(squares, start) - square, square)
            store(
                values, start, load(values, start) - step_size * mean / lanes.sqrt(square + 1e-10)
            )
            store(means, start, mean)
            store(squares, start, square)
            store(gradients, start, lanes.broadcast(0.0))


@batch_entry_point
def descend(net: Descent, batches: Array) -> None:
    """Take one step for each row of `batches`, which holds the numbers of the rows to use."""
    size, n_inputs = len(net.rates), net.points.shape[1]
    for batch in range(len(batches)):
        net.centers[:] = 0.0
        net.pulls[:] = 0.0
        for axis in range(len(net.position)):
            for j in range(n_inputs):
                vector.add_scaled(
                    net.centers[axis], net.metric[VALUE, axis, j], net.points[VALUE, j], size
                )
        for start in range(0, size, WIDTH):
            log_rates = lanes.minimum(load(net.log_rates[VALUE, 0], start), 20.0)
            store(net.rates, start, vector.exp(log_rates))
        for index in range(batches.shape[1]):
            row = int(batches[batch, index])
            _add_gradient(net, net.rows[row], net.y[row])
        for axis in range(len(net.position)):
            net.metric[_GRADIENT, axis, n_inputs] = 0.0
            for j in range(n_inputs):
                net.metric[_GRADIENT, axis, j] += vector.dot(
                    net.pulls[axis], net.points[VALUE, j], size
                )
                vector.add_scaled(
                    net.points[_GRADIENT, j], net.metric[VALUE, axis, j], net.pulls[axis], size
                )
        for target in range(net.y.shape[1]):
            decay = net.decay * batches.shape[1]
            vector.add_scaled(
                net.weights[_GRADIENT, target], decay, net.weights[VALUE, target], size
            )

            if not net.has_slopes:
                net.tail[_GRADIENT, target, :n_inputs] = 0.0

        net.steps += 1
        # Warm up, hold, then come to rest.
        phase = min(net.steps / 10.0, 1.0, 2.0 * (1.0 - (net.steps - 1) / net.total_steps))
        step_size = phase * net.step_size
        _adam(net.weights, step_size, net.steps)
        _adam(net.tail, 0.3 * step_size, net.steps)
        _adam(net.metric, 0.5 * step_size / math.sqrt(n_inputs), net.steps)
        _adam(net.points, step_size, net.steps)
        _adam(net.log_rates, step_size * net.has_own_widths, net.steps)
