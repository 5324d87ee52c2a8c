"""Produces, divides and deletes units, within the limit."""

from __future__ import annotations

import math

from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.learners.ngnet.gates import input_scale
from streamrbf.learners.ngnet.moments import blend_row, pool
from streamrbf.learners.ngnet.state import UNSOLVED, Units
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array

# Ages are counted in rows for each parameter of a local model.
FIRST_REVIEW = 5.0
_OVERDUE = 15.0  # a unit this old divides, if there is room, even with no curvature to show
_NOISY_DELAY = (
    3.0  # but later by this many times where nearly all is noise, which it would only fit
)
REVIEW_GROWTH = 1.4
_JOIN_MARGIN = 4.0  # a division must gain this many times what the join that makes room loses
_POWER_ITERATIONS = 8
_NO_CURVATURE = 1e-9  # of the noise: far less than chance would show
_HALF_MEAN = math.sqrt(2 / math.pi)  # the mean of one half of a standard Gaussian


@inlined
def is_young(units: Units, unit: int) -> bool:
    return units.received[unit] <= FIRST_REVIEW * (units.varying + 1)


@compiled
def _begin_life(units: Units, example: Example, unit: int) -> None:
    units.age[unit], units.born[unit] = 0.0, example.rows
    units.next_review[unit] = FIRST_REVIEW * (units.varying + 1)
    units.unsolved[unit] = UNSOLVED
    for target in range(len(example.y)):
        units.recent_error[target, unit] = units.usual_error[target, unit] = 0.0
    _choose_focus(units, example, unit)


@compiled
def _choose_focus(units: Units, example: Example, unit: int) -> None:
    """Follow the curvature afresh, for the target that the unit explains worst."""
    units.curvature[unit] = 0.0
    worst, highest = 0, -1.0
    for target in range(len(example.y)):
        units.focus[unit, target] = 0.0
        unexplained = units.moments.var_y[unit, target]
        for j in range(len(units.x)):
            unexplained -= units.slopes[unit, target, j] * units.moments.cov_yx[unit, target, j]
        unexplained *= inverse_deviation(example.targets, target) ** 2
        if unexplained > highest:
            worst, highest = target, unexplained
    units.focus[unit, worst] = 1.0


@compiled
def _duplicate(units: Units, unit: int, source: int, weight: float) -> None:
    moments = units.moments
    moments.weight[unit] = 0.0
    vector.copy(moments.mean_x[unit], moments.mean_x[source])
    vector.copy(moments.mean_y[unit], moments.mean_y[source])
    pool(moments, unit, moments, source, weight)
    units.noise[unit] = units.noise[source]
    for target in range(units.slopes.shape[1]):
        vector.copy(units.slopes[unit, target], units.slopes[source, target])
        vector.copy(units.anchor[unit, target], units.slopes[source, target])
        vector.copy(units.anchor[source, target], units.slopes[source, target])
    units.count = max(units.count, unit + 1)


@compiled
def _disagreement(units: Units, example: Example, unit: int, other: int) -> float:
    """The mean squared difference of two local models, over the first unit's rows."""
    square = 0.0
    for target in range(len(example.y)):
        gap, tilt = units.intercept[unit, target] - units.intercept[other, target], 0.0
        for j in range(len(units.x)):
            gap -= units.slopes[other, target, j] * (units.center[unit, j] - units.center[other, j])
            units.vectors[0, j] = units.slopes[unit, target, j] - units.slopes[other, target, j]
        for j in range(len(units.x)):
            moved = vector.dot(units.moments.cov_xx[unit, j], units.vectors[0], len(units.x))
            tilt += units.vectors[0, j] * moved
        square += (gap * gap + tilt) * inverse_deviation(example.targets, target) ** 2
    return square / len(example.y)


@compiled
def _nearest(units: Units, example: Example, unit: int, spared: int) -> int:
    scale = units.vectors[0]
    for j in range(len(units.x)):
        scale[j] = input_scale(units, example, j) ** 2 * units.relevance[j] * units.gated[j]
    nearest, shortest = -1, math.inf
    for other in range(units.count):
        distance = 0.0
        for j in range(len(units.x)):
            distance += scale[j] * (units.center[unit, j] - units.center[other, j]) ** 2
        if distance < shortest and other != unit and other != spared:
            nearest, shortest = other, distance
    return nearest


@compiled
def _free_place(units: Units, example: Example, spared: int, gain: float, rows: float) -> int:
    """A place for a unit that would save `gain` of squared error on each of `rows` rows, or -1.

    At the limit, a unit that never came into use is deleted; else two that nearly agree are joined.
    A unit is never given up just because the stream has been elsewhere.
    """
    if units.count < min(units.limit, len(units.center)):
        return units.count
    place, heir, lowest = -1, -1, gain * rows / _JOIN_MARGIN
    for unit in range(units.count):
        if unit == spared:
            continue
        if units.received[unit] < 5.0 and example.rows - units.born[unit] > 20 * units.limit:
            return unit
        other = _nearest(units, example, unit, spared)
        if other >= 0:
            loss = _disagreement(units, example, unit, other)
            own, others = units.received[unit], units.received[other]
            cost = loss * own * others / (own + others)
            if cost < lowest and _JOIN_MARGIN * loss < gain:
                place, heir, lowest = unit, other, cost
    if place >= 0:
        weight = units.moments.weight[heir] * units.received[place] / units.received[heir]
        pool(units.moments, heir, units.moments, place, weight)
        units.received[heir] += units.received[place]
        _begin_life(units, example, heir)
    return place


@compiled
def produce(units: Units, example: Example, nearest: int) -> bool:
    """Make a unit, shaped like the nearest, if the row is far from all and badly predicted."""
    error = 0.0
    if units.count:
        if is_young(units, nearest) or units.distance[nearest] <= 5.0 * (units.varying + 5):
            return False
        for target in range(len(example.y)):
            miss = example.y[target] - units.estimate[target]
            if not math.isnan(miss):
                error += (miss * inverse_deviation(example.targets, target)) ** 2 / len(example.y)
        if error <= 4.0 * units.noise[nearest]:
            return False
    unit = _free_place(units, example, nearest, error, 1.0)
    if unit < 0:
        return False
    if units.count:
        _duplicate(units, unit, nearest, 1.0)
    units.count = max(units.count, 1)
    units.moments.weight[unit] = units.received[unit] = 1.0
    vector.copy(units.moments.mean_x[unit], units.x)
    for target in range(len(example.y)):
        value = units.estimate[target] if math.isnan(example.y[target]) else example.y[target]
        units.moments.mean_y[unit, target] = value - units.linear.value[target]
    _begin_life(units, example, unit)
    return True


@compiled
def _most_curved(units: Units, unit: int, d: int) -> float:
    """Find by power iteration the `direction` u for which the residual covaries most with (u·x)².

    u·x has unit variance under the gate. Returns that covariance, times the unit's age.
    """
    whitened, direction, pulled = units.vectors[0], units.direction, units.vectors[1]
    whitener, bend = units.whitener[unit], 0.0
    for j in range(d):
        whitened[j] = 1.0 / math.sqrt(d + j)
    for _ in range(_POWER_ITERATIONS):
        direction[:] = 0.0
        for j in range(d):
            for k in range(j + 1):
                direction[k] += whitener[j, k] * whitened[j]
        for j in range(d):
            pulled[j] = vector.dot(units.curvature[unit, j], direction, d)
        bend = 0.0
        for j in range(d):
            whitened[j] = 0.0
            for k in range(j + 1):
                whitened[j] += whitener[j, k] * pulled[k]
            bend += whitened[j] ** 2
        bend = math.sqrt(bend)
        for j in range(d):
            whitened[j] /= bend + 1e-300
    return bend


@compiled
def _divide(units: Units, example: Example, unit: int, twin: int, direction: Array) -> None:
    """Replace a unit by the two Gaussians that match its halves. `direction`·x has variance 1."""
    moments, d, shift = units.moments, len(units.x), units.vectors[2]
    rises = units.filled_y
    for j in range(d):
        shift[j] = _HALF_MEAN * vector.dot(moments.cov_xx[unit, j], direction, d)
    for j in range(d):
        blend_row(moments.cov_xx[unit, j], 1.0, -shift[j], shift)
    for target in range(len(rises)):
        rises[target] = _HALF_MEAN * vector.dot(moments.cov_yx[unit, target], direction, d)
        blend_row(moments.cov_yx[unit, target], 1.0, -rises[target], shift)
        moments.var_y[unit, target] -= rises[target] ** 2
    # The halves' statistics are a guess, so they count for few rows.
    moments.weight[unit] = min(0.5 * moments.weight[unit], units.varying + 1.0)
    _duplicate(units, twin, unit, moments.weight[unit])
    units.received[unit] = units.received[twin] = 0.5 * units.received[unit]
    for half, sign in ((unit, -1.0), (twin, 1.0)):
        for j in range(d):
            moments.mean_x[half, j] += sign * shift[j]
        for target in range(len(rises)):
            moments.mean_y[half, target] += sign * rises[target]
    for half in (unit, twin):
        _begin_life(units, example, half)


@compiled
def review(units: Units, example: Example, unit: int) -> None:
    """Divide a unit along the direction in which its residual curves most, if that is worth it."""
    d, age = len(units.x), units.age[unit]
    units.next_review[unit] = REVIEW_GROWTH * age
    direction, variance = units.direction, 0.0
    gain = 0.5 * (_most_curved(units, unit, d) / age) ** 2
    chance = units.noise[unit] * (units.varying + 1) / age  # the gain that noise alone would show
    for j in range(d):
        variance += direction[j] * vector.dot(units.moments.cov_xx[unit, j], direction, d)
    if not gain > _NO_CURVATURE * units.noise[unit]:  # its target is constant, or linear
        _choose_focus(units, example, unit)
    overdue = (
        _OVERDUE * (units.varying + 1) * (1.0 + _NOISY_DELAY * min(units.mean_noise, 1.0) ** 4)
    )
    if not variance > 1e-3 or (gain < chance and age < overdue):
        return
    twin = _free_place(units, example, unit, gain - 2.0 * chance, units.received[unit])
    if twin >= 0:
        for j in range(d):
            direction[j] /= math.sqrt(variance)
        _divide(units, example, unit, twin, direction)
