"""Evaluates the interpolant and its gradient: Σ weight·patch / Σ weight, fading to the trend."""

from __future__ import annotations

import math

from streamrbf.learners.basis import shapes
from streamrbf.learners.basis.patches.solving import SPIKE, activate, inner
from streamrbf.learners.basis.patches.state import NONE, OVERLAP, Patches
from streamrbf.learners.basis.patches.stencils import gather
from streamrbf.learners.basis.patches.tree import locate, next_support
from streamrbf.learners.basis.patches.trend import Trend
from streamrbf.numerics import vector
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, inlined
from streamrbf.numerics.state import Array

_GLOBAL_FREEDOM = 4.0  # one global patch may stray further, to stay the textbook interpolant


@inlined
def _step(t: float) -> tuple[float, float]:
    """A smooth step from 0 at t = 0 to 1 at t = 1, and its derivative."""
    t = vector.clip(t, 0.0, 1.0)
    return t * t * t * (10.0 + t * (6.0 * t - 15.0)), 30.0 * t * t * (1.0 - t) * (1.0 - t)


@compiled
def _level_off(value: float, free: float, room: float) -> tuple[float, float]:
    """The value up to ±`free`, and smoothly at most `room` more; and the derivative."""
    excess = abs(value) - free
    if excess <= 0.0:
        return value, 1.0
    ratio = min(excess / max(room, 1e-300), 1e100)
    share = 1.0 / math.sqrt(1.0 + ratio * ratio)
    return math.copysign(free + excess * share, value), share * share * share


@compiled
def _weigh(patches: Patches, node: int) -> float:
    """A leaf's weight at `position`. The gradient of its logarithm is left in `weight`."""
    weight = 1.0
    for axis in range(len(patches.position)):
        start, end = patches.lower[node, axis], patches.upper[node, axis]
        before, past = patches.position[axis] - start, end - patches.position[axis]
        inverse_band = 0.5 / (OVERLAP * (end - start))
        height, slope = _step(0.5 + min(before, past) * inverse_band)
        weight *= height
        patches.weight[axis] = math.copysign(slope * inverse_band / height, past - before)
    return weight


@compiled
def _add_patch(patches: Patches, trend: Trend, patch: int, weight: float, n_slopes: int) -> None:
    count, rate, position = patches.n_members[patch], patches.rates[patch], patches.position
    stencil, local, n_axes = patches.stencil, patches.local, len(position)
    gather(patches, patch, count, 0.0)
    activate(patches, count, position, rate, patches.heights)
    spike_rate = patches.spike_rates[patch]
    spike = patches.sign * SPIKE if spike_rate else 0.0
    for place in range(count if n_slopes or spike else 0):
        rest = max(1.0 - spike_rate * patches.measures[place], 0.0)
        patches.heights[place] += spike * rest * rest
        slope = shapes.transfer_slope(patches.shape, patches.measures[place], n_axes)
        patches.measures[place] = 2.0 * rate * (slope - 2.0 * spike * rest * spike_rate)
    for target in range(len(patches.totals)):
        coefficients, tail = patches.coefficients[patch, target], patches.tails[patch, target]
        value, total = vector.dot(coefficients, patches.heights, count), patches.totals[target]
        for axis in range(n_axes):
            local[axis] = tail[axis] + inner(patches.across[patch, axis], trend.slopes[target])
            value += local[axis] * (position[axis] - stencil[axis, 0])
        value += tail[n_axes]
        total[n_axes] += weight * value
        for axis in range(n_slopes):
            slope = local[axis] + value * patches.weight[axis]
            for place in range(count):
                offset = position[axis] - stencil[axis, place]
                slope += coefficients[place] * patches.measures[place] * offset
            total[axis] += weight * slope
    patches.total_weight[n_axes] += weight
    for axis in range(n_slopes):
        patches.total_weight[axis] += weight * patches.weight[axis]


@compiled
def _blend(patches: Patches, trend: Trend, n_slopes: int) -> None:
    node = next_support(patches, patches.root)
    while node != NONE:
        weight = _weigh(patches, node)
        if weight:
            _add_patch(patches, trend, patches.patch[node], weight, n_slopes)
        node = next_support(patches, patches.after[node])


@compiled
def _nearness(patches: Patches) -> float:
    """1 up to half the points' extent from their box, and 0 from a whole extent.

    Its gradient is left in `local`.
    """
    extent, square, root = 1e-300, 0.0, patches.root
    for axis in range(len(patches.position)):
        lowest, highest = patches.lowest[root, axis], patches.highest[root, axis]
        at = patches.position[axis]
        patches.local[axis] = outside = at - vector.clip(at, lowest, highest)
        extent, square = max(extent, highest - lowest), square + outside * outside
    distance = math.sqrt(square)
    nearness, slope = _step(2.0 - 2.0 * distance / extent)
    for axis in range(len(patches.position)):
        patches.local[axis] *= -2.0 * slope / (extent * distance) if slope else 0.0
    return nearness


@batch_entry_point
def evaluate(patches: Patches, trend: Trend, x: Array, answers: Array) -> None:
    """Fill (rows, targets, 1) with values, or (rows, targets, axes + 1) with gradients, then them.

    Where patches stray from the trend by more than any point can, they are levelled off.
    """
    n_axes, n_slopes, position = x.shape[1], answers.shape[2] - 1, patches.position
    lowest, highest = patches.lowest[patches.root], patches.highest[patches.root]
    for row in range(len(x)):
        locate(patches, x[row])
        for term in range(n_axes + 1):
            patches.total_weight[term] = 0.0
            for target in range(len(patches.totals)):
                patches.totals[target, term] = 0.0
        _blend(patches, trend, n_slopes)
        nearness, weight = _nearness(patches), max(patches.total_weight[n_axes], 1e-300)
        for target in range(len(patches.totals)):
            slopes, total, rise, span = trend.slopes[target], patches.totals[target], 0.0, 0.0
            for axis in range(n_axes):
                rise += slopes[axis] * (position[axis] - trend.center[axis])
                span += abs(slopes[axis]) * (highest[axis] - lowest[axis])
            rise, steepness = _level_off(rise, 0.0, trend.most_rise[target])
            plane, blend = trend.means[n_axes + target] + rise, total[n_axes] / weight
            free = trend.highest[target] - trend.lowest[target] + min(span, trend.most_rise[target])
            free *= 1.0 if patches.n_patches > 1 else _GLOBAL_FREEDOM
            detail, gain = _level_off(blend - plane, free, 0.5 * free)
            is_whole = nearness * gain == 1.0
            answers[row, target, n_slopes] = blend if is_whole else plane + nearness * detail
            for axis in range(n_slopes):
                slope = (total[axis] - blend * patches.total_weight[axis]) / weight
                slope = nearness * gain * slope + (1.0 - nearness * gain) * steepness * slopes[axis]
                slope += patches.local[axis] * detail
                answers[row, target, axis] = slope * patches.scale[axis]
