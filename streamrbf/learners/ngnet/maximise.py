"""The M step: a unit's parameters from its statistics. O(inputs³)."""

from __future__ import annotations

import math

from streamrbf.core.learner import Example, Scale, inverse_deviation
from streamrbf.learners.ngnet.gates import input_scale, publish
from streamrbf.learners.ngnet.runs import observations
from streamrbf.learners.ngnet.state import Units
from streamrbf.numerics import cholesky
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH, load, store
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip

LOWEST_NOISE = 1e-10
NOISE_PRIOR_ROWS = 3.0
_GATE_FLOOR = 0.025  # of the unit's mean variance
_GATE_PRIOR_ROWS = 0.1  # for each feature
_LEAST_RELEVANCE = 0.1
NO_RELEVANCE = _LEAST_RELEVANCE / (1.0 + _LEAST_RELEVANCE)  # of a feature whose slopes are all 0
_SHORTEST_STREAK, _LONGEST_STREAK = 14.0, 1000.0
_IDLE_RELEVANCE = 0.11
_IDLE_SIZE = 10.0  # holds the slopes along such a feature at 0, since they are always extrapolated


@compiled
def _factorise(units: Units, unit: int, scale: Array, diagonal: Array) -> None:
    """Cholesky factor of the unit's standardised covariance, with `diagonal` added."""
    for j in range(len(units.matrix)):
        for start in range(0, len(scale), WIDTH):
            covariances = load(units.moments.cov_xx[unit, j], start)
            store(units.matrix[j], start, covariances * scale[j] * load(scale, start))
        # A feature that has never varied takes no part: it gets a pivot of 1 and a scale of 0.
        units.matrix[j, j] += diagonal[j] if scale[j] else 1.0
    cholesky.factorise(units.matrix, 1e-30)


@compiled
def solve_gate(units: Units, unit: int, scale: Array, floor: Array) -> None:
    """Σ = the unit's covariance + `floor` on the diagonal of the standardised features."""
    _factorise(units, unit, scale, floor)
    whitener, log_height = units.whitener[unit], 0.0
    cholesky.invert(units.matrix, whitener)
    for j in range(len(whitener)):
        units.center[unit, j] = units.moments.mean_x[unit, j]
        for start in range(0, j + 1, WIDTH):
            store(whitener[j], start, load(whitener[j], start) * load(scale, start))
        if scale[j]:
            log_height += math.log(whitener[j, j])
    units.log_height[unit] = log_height


@compiled
def solve_map(units: Units, example: Example, unit: int, scale: Array, ridge: Array) -> float:
    """Regress on the standardised features, with `ridge` pulling the slopes to their anchors.

    Returns the penalised squared error, for each row and standardised target.
    """
    moments, solution, cost = units.moments, units.vectors[2], 0.0
    _factorise(units, unit, scale, ridge)
    for target in range(len(example.y)):
        slopes, cov_yx = units.slopes[unit, target], moments.cov_yx[unit, target]
        pull, unexplained = units.vectors[3], moments.var_y[unit, target]
        for j in range(len(slopes)):
            anchor = units.anchor[unit, target, j] / scale[j] if scale[j] else 0.0
            pull[j] = solution[j] = cov_yx[j] * scale[j] + ridge[j] * anchor
            unexplained += ridge[j] * anchor * anchor
        cholesky.solve(units.matrix, solution)
        for j in range(len(slopes)):
            slopes[j] = solution[j] * scale[j]
            unexplained -= solution[j] * pull[j]
        units.intercept[unit, target] = moments.mean_y[unit, target]
        cost += max(unexplained, 0.0) * inverse_deviation(example.targets, target) ** 2
    return cost / len(example.y)


@inlined
def gate_floor(size: float, weight: float, n_varying: int, relevance: float) -> float:
    """What is added to a standardised variance of a unit whose mean variance is `size`.

    It is wider along features that matter little, so that the gates come to ignore them.
    """
    return size * (_GATE_FLOOR + _GATE_PRIOR_ROWS * (n_varying + 1) / weight) / relevance


@compiled
def maximise(units: Units, example: Example, unit: int) -> None:
    """The online M step, whose priors follow the unit's own size."""
    scale, diagonal, gate_scale = units.vectors[0], units.vectors[1], units.vectors[2]
    weight, size = units.moments.weight[unit], 0.0
    for j in range(len(units.x)):
        scale[j] = input_scale(units, example, j)
        gate_scale[j] = scale[j] * units.gated[j]
        size += units.moments.cov_xx[unit, j, j] * gate_scale[j] ** 2
    size = max(size / max(units.varying, 1), 1e-12)
    for j in range(len(units.x)):
        seen = observations(units.runs, j, weight)
        diagonal[j] = gate_floor(size, seen, units.varying, units.relevance[j])
    solve_gate(units, unit, gate_scale, diagonal)
    for j in range(len(units.x)):
        seen = observations(units.runs, j, weight)
        diagonal[j] = (size if units.gated[j] else _IDLE_SIZE) * (1e-9 + 1.0 / seen)
    cost = solve_map(units, example, unit, scale, diagonal)
    freedom = max(weight - units.varying, 0.5 * weight)
    noise = (weight * cost + NOISE_PRIOR_ROWS * units.mean_noise) / (freedom + NOISE_PRIOR_ROWS)
    units.noise[unit] = max(noise, LOWEST_NOISE)
    units.support[unit], units.unsolved[unit] = weight, 0.0
    publish(units, unit)


@compiled
def update_priors(units: Units, example: Example) -> None:
    """Take the priors on noise and relevance from the network as a whole."""
    relevance, total, noise = units.relevance, 0.0, 0.0
    relevance[:] = 0.0
    for unit in range(units.count):
        total += units.received[unit]
        noise += units.received[unit] * units.noise[unit]
        for target in range(len(example.y)):
            share = units.received[unit] * inverse_deviation(example.targets, target) ** 2
            for j in range(len(relevance)):
                relevance[j] += share * units.slopes[unit, target, j] ** 2
    units.mean_noise, mean = noise / total, 1e-300
    for j in range(len(relevance)):
        relevance[j] *= example.features.variance[units.columns[j]]
        mean += relevance[j] / max(units.varying, 1)
    for j in range(len(relevance)):
        relevance[j] = (relevance[j] / mean + _LEAST_RELEVANCE) / (1.0 + _LEAST_RELEVANCE)


@inlined
def _is_moving_on(scale: Scale, column: int) -> bool:
    """Whether a column has long been on one side of its mean, as a clock always is."""
    needed = clip(0.5 * scale.count[column], _SHORTEST_STREAK, _LONGEST_STREAK)
    return abs(scale.streak[column]) >= needed


@inlined
def choose_gated(units: Units, example: Example) -> bool:
    """Leave out of the gates what moves on and explains nothing. Return whether all are stale.

    Else a timestamp would carry the stream away from every unit, and all would be learned again.
    """
    are_stale = False
    for j in range(len(units.x)):
        column = units.columns[j]
        moves_on = _is_moving_on(example.features, column)
        count = int(example.features.count[column])
        bar = _IDLE_RELEVANCE if units.gated[j] else 2.0 * _IDLE_RELEVANCE
        gated = not (moves_on and units.relevance[j] < bar)
        has_doubled = count & (count - 1) == 0  # and with it the range of a clock
        are_stale |= gated != units.gated[j] or (moves_on and has_doubled)
        units.gated[j] = gated
    return are_stale
