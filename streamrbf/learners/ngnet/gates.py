"""The network's answers for one row: prediction, variance and the E step. O(units·inputs²)."""

from __future__ import annotations

import math

from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.learners.ngnet import linear
from streamrbf.learners.ngnet.state import Units
from streamrbf.numerics import lanes, vector
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array

_FAR = 1e100  # distances stop here, so that no row makes every gate vanish
NO_UNIT = -1e300


@inlined
def is_wide(units: Units, example: Example) -> bool:
    return len(units.x) < len(example.x)


@inlined
def input_scale(units: Units, example: Example, j: int) -> float:
    """The factor that standardises an input; 0 if it has never varied, or is not yet in use."""
    column = units.columns[j]
    return inverse_deviation(example.features, column) * example.features.live[column]


@compiled
def publish(units: Units, unit: int) -> None:
    """Copy a unit's parameters to where `predict` reads them, or shut an empty place's gate."""
    packed, at = units.packed[unit // WIDTH], unit % WIDTH
    packed[at] = units.log_height[unit] if unit < units.count else NO_UNIT
    if unit >= units.count:
        return
    for j in range(units.center.shape[1]):
        at += WIDTH
        packed[at] = units.center[unit, j]
        for k in range(j + 1):
            at += WIDTH
            packed[at] = units.whitener[unit, j, k]
    for target in range(units.slopes.shape[1]):
        at += WIDTH
        packed[at] = units.intercept[unit, target]
        for j in range(units.center.shape[1]):
            at += WIDTH
            packed[at] = units.slopes[unit, target, j]
    units.log_noise[unit] = math.log(units.noise[unit])
    units.precision[unit] = 1.0 / units.noise[unit]


@entry_point
def publish_all(units: Units) -> None:
    for unit in range(len(units.packed) * WIDTH):
        publish(units, unit)


@compiled
def normalise(logs: Array, shares: Array, count: int) -> float:
    """Softmax of `logs` into `shares`. Returns their log-sum-exp."""
    highest = lanes.broadcast(NO_UNIT)
    for start in range(0, count, WIDTH):
        highest = lanes.maximum(load(logs, start), highest)
    top, sums = lanes.largest(highest), lanes.broadcast(0.0)
    for start in range(0, count, WIDTH):
        share = vector.exp(load(logs, start) - top)
        store(shares, start, share)
        sums += share
    total = lanes.total(sums)
    for start in range(0, count, WIDTH):
        store(shares, start, load(shares, start) * (1.0 / total))
    return top + math.log(total)


@compiled
def evaluate_units(units: Units, x: Array) -> None:
    """Fill each unit's distance, log gate and local prediction."""
    offsets = units.offsets
    for start in range(0, units.count, WIDTH):
        packed, at = units.packed[start // WIDTH], WIDTH
        distance = lanes.broadcast(0.0)
        for j in range(len(x)):
            store(offsets, j * WIDTH, x[j] - load(packed, at))
            at += WIDTH
            whitened = lanes.broadcast(0.0)
            for k in range(0, (j + 1) * WIDTH, WIDTH):
                whitened = fma(load(packed, at + k), load(offsets, k), whitened)
            at += (j + 1) * WIDTH
            distance = fma(whitened, whitened, distance)
        distance = lanes.minimum(distance, _FAR)
        store(units.distance, start, distance)
        store(units.log_gate, start, fma(distance, -0.5, load(packed, 0)))
        for target in range(len(units.local)):
            local = load(packed, at)
            at += WIDTH
            for k in range(0, len(x) * WIDTH, WIDTH):
                local = fma(load(packed, at + k), load(offsets, k), local)
            at += len(x) * WIDTH
            store(units.local[target], start, local)


@entry_point
def predict(units: Units, example: Example) -> None:
    """Σᵢ Nᵢ(x) Wᵢ x̃."""
    for j in range(len(units.x)):
        units.x[j] = example.x[units.columns[j]]
    evaluate_units(units, units.x)
    if is_wide(units, example):
        linear.predict(units.linear, example)
        for target, value in enumerate(units.linear.value):
            for start in range(0, units.count, WIDTH):
                store(units.local[target], start, load(units.local[target], start) + value)
    normalise(units.log_gate, units.gate, units.count)
    for target in range(len(units.estimate)):
        blend = vector.dot(units.gate, units.local[target], units.count)
        units.estimate[target] = blend if units.count else example.targets.mean[target]


@entry_point
def find_variance(units: Units, example: Example) -> None:
    """The mixture's variance, with each unit's noise raised by the doubt about its slopes."""
    for target in range(len(units.estimate)):
        scale, sums = example.targets.variance[target], lanes.broadcast(0.0)
        for start in range(0, units.count, WIDTH):
            doubt = (1.0 + load(units.distance, start)) / (1.0 + load(units.support, start))
            noise = scale * load(units.noise, start) * (1.0 + doubt)
            dissent = load(units.local[target], start) - units.estimate[target]
            # `exp` leaves a trace of gate where there should be none.
            gate = lanes.maximum(load(units.gate, start) - 1e-60, 0.0)
            sums = fma(gate, fma(dissent, dissent, noise), sums)
        units.variance[target] = lanes.total(sums) if units.count else scale


@compiled
def expect(units: Units, example: Example, y: Array) -> float:
    """The E step, after `evaluate_units`: fill `units.share` with the posterior.

    Returns ln Σᵢ Gᵢ(x) N(y; Wᵢ x̃, σᵢ²) over standardised targets, without the powers of 2π.
    NaN in `y` is left out.
    """
    for start in range(0, units.count, WIDTH):
        misfit = lanes.broadcast(0.0)
        for target in range(len(y)):
            if not math.isnan(y[target]):
                error = y[target] - load(units.local[target], start)
                error *= inverse_deviation(example.targets, target)
                square = lanes.minimum(error * error, _FAR)
                misfit += fma(square, load(units.precision, start), load(units.log_noise, start))
        store(units.share, start, fma(misfit, -0.5, load(units.log_gate, start)))
    return normalise(units.share, units.share, units.count)


@compiled
def soften(units: Units, noise: float) -> None:
    """Move the shares towards the gates, by the part of the targets' variance that is `noise`.

    By the posterior alone, one unit collects the few rows in a long tail. Its gate is as high as
    any other's, so the blend would lean towards that tail.
    """
    for start in range(0, units.count, WIDTH):
        share = load(units.share, start)
        store(units.share, start, fma(noise, load(units.gate, start) - share, share))
