"""Chooses a node's split on a sample of its rows.

The thresholds on trial are the values of eight of those rows, one to a lane, as in extremely
randomised trees (Geurts, Ernst and Wehenkel, 2006). So there are no bins to maintain, a feature's
units and skew do not matter, and the thresholds get finer as the nodes get smaller.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core.learner import NO_VARIANCE
from streamrbf.core.window import Window
from streamrbf.learners.trees.state import NO_SPLIT, TREES, Forest
from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array

PRIOR_WEIGHT = 6.0  # rows' worth of belief that a node is no different from its parent
FEATURES_TRIED = 16
LEAST_ERROR = 3.0  # squared, in variances of the noise: a node with less is not worth splitting
_TOP_NODES = 7  # a tree's first three levels, whose features are the ones that matter most
_ROWS_THAT_CHOOSE_TARGET = 4
_ROUNDING = 1e-9  # a share of the squared error that may be no more than rounding
_CHANCE_GAIN = 2.0  # in variances: about what the best split of pure noise gains

_WHOLE_WEIGHT = 2.0**24  # a sample's weight, when packed
_ROUNDER = 1.5 * 2.0**52  # adding and subtracting this rounds to a whole number
_GOLDEN_STEP = 40503  # 2¹⁶ over the golden ratio: its multiples spread evenly, with no period

# Knuth's linear congruential generator, cut to the 62 bits that a stored number may have.
_MULTIPLIER, _INCREMENT, _MASK = 6364136223846793005, 1442695040888963407, 2**62 - 1


@inlined
def _draw(trees: Forest, count: int) -> int:
    """A random whole number below `count`."""
    trees.random = (trees.random * _MULTIPLIER + _INCREMENT) & _MASK
    return ((trees.random >> 32) * count) >> 30


@inlined
def _draw_sample(trees: Forest, first: int, count: int, size: int) -> None:
    """One row from each of `size` equal stretches of the node's rows."""
    rows, stride, phase = trees.order[first:], (count << 16) // size, _draw(trees, 2**16)
    for index in range(size):
        within = (phase + index * _GOLDEN_STEP) & 0xFFFF
        trees.sample[index] = rows[((index << 16) + within) * stride >> 32]
    for lane in range(WIDTH):
        trees.pivots[lane] = trees.sample[lane % size if size <= WIDTH else _draw(trees, size)]


@inlined
def _choose_target(trees: Forest) -> int:
    """All targets share a tree. Each split serves the one that a few rows fit worst."""
    chosen, worst = 0, -1.0
    for row in trees.pivots[:_ROWS_THAT_CHOOSE_TARGET]:
        for target in range(len(trees.noise)):
            misfit = trees.residual[row, target] ** 2 / (trees.noise[target] + NO_VARIANCE)
            if misfit > worst:
                chosen, worst = target, misfit
    return chosen


@inlined
def _pack_sample(trees: Forest, window: Window, size: int, target: int) -> tuple[float, float]:
    """Fill `packed`. Return the sample's weight, and the variance of its residuals.

    A row's weight is the whole part, and its weighted standardised residual the fraction, scaled
    so that any sum of these is within ±¼. One addition then does the work of two.
    """
    weights, residuals = trees.packed, trees.spare_values
    total = moment = squares = 0.0
    for index in range(size):
        row = trees.sample[index]
        residual, weight = trees.residual[row, target], window.weight[row]
        if math.isnan(residual):
            residual = weight = 0.0
        weights[index], residuals[index] = weight, residual
        total += weight
        moment += weight * residual
        squares += weight * residual * residual
    mean = moment / total
    variance = squares / total - mean * mean
    to_whole, to_fraction = _WHOLE_WEIGHT / total, 0.25 / (total * np.sqrt(variance))
    for index in range(size):
        whole = (weights[index] * to_whole + _ROUNDER) - _ROUNDER
        trees.packed[index] = whole + weights[index] * (residuals[index] - mean) * to_fraction
    return total, variance if variance > _ROUNDING * mean * mean else 0.0


@inlined
def _choose_feature(trees: Forest, attempt: int) -> int:
    """Each in turn. Of too many, half are drawn at random and half from other trees' splits."""
    n_features = len(trees.relevance)
    if n_features <= FEATURES_TRIED:
        return attempt
    if attempt % 2:
        tree, node = _draw(trees, TREES), _draw(trees, min(_TOP_NODES + 1, len(trees.first) // 2))
        if trees.threshold[tree, node] < NO_SPLIT:
            return trees.feature[tree, node]
    return _draw(trees, n_features)


@inlined
def _try_cuts(trees: Forest, column: Array, size: int, prior: float) -> float:
    """Fill `gains` with the share of the squared error that each of `cuts` explains.

    Returns the largest. `prior` is a share of the sample's weight.
    """
    cuts, sample, packed = lanes.load(trees.cuts, 0), trees.sample, trees.packed
    sums = lanes.where_above(column[sample[size - 1]], cuts, packed[size - 1] * (size % 2))
    for pair in range(size // 2):  # two at a time, so as not to wait for each addition
        even = lanes.where_above(column[sample[2 * pair]], cuts, packed[2 * pair])
        sums += even + lanes.where_above(column[sample[2 * pair + 1]], cuts, packed[2 * pair + 1])
    whole = (sums + _ROUNDER) - _ROUNDER
    pull, weight = 4.0 * (sums - whole), whole * (1.0 / _WHOLE_WEIGHT)
    gains = pull * pull * (1.0 + 2.0 * prior) / ((weight + prior) * (1.0 + prior - weight))
    lanes.store(trees.gains, 0, gains)
    return lanes.largest(gains)


@inlined
def _best_cut(trees: Forest, gain: float) -> tuple[float, float, float]:
    """The cut with this gain, between the next lower and the next higher that were tried."""
    cut, below, above = NO_SPLIT, -NO_SPLIT, NO_SPLIT
    for lane in range(WIDTH):
        cut = trees.cuts[lane] if trees.gains[lane] == gain else cut
    for other in trees.cuts:
        below = max(below, other if other < cut else below)
        above = min(above, other if other > cut else above)
    return below, cut, above


@inlined
def _gather_between(trees: Forest, column: Array, size: int, low: float, high: float) -> int:
    """Put the sample's values in this range in `spare_values`, and count them."""
    count = 0
    for index in range(size):
        value = column[trees.sample[index]]
        trees.spare_values[count] = value
        count += (low < value) & (value < high)
    return count


@inlined
def _centre_in_gap(cut: float, values: Array, above: float) -> float:
    """Halfway from the cut to the next value, for the widest margin."""
    for value in values:
        above = min(above, value if value > cut else above)
    middle = 0.5 * cut + 0.5 * above
    return middle if middle < above else cut


@compiled
def find_split(
    trees: Forest, window: Window, first: int, count: int, sample_size: int
) -> tuple[int, float]:
    """The feature and threshold for `count` rows of `order`. Adds to the feature's relevance."""
    size, x = min(count, sample_size), window.x
    _draw_sample(trees, first, count, size)
    target = _choose_target(trees) if len(trees.noise) > 1 else 0
    total, variance = _pack_sample(trees, window, size, target)
    if not variance * total * count / size > LEAST_ERROR * trees.noise[target] + NO_VARIANCE:
        return 0, NO_SPLIT
    prior = PRIOR_WEIGHT * size / (count * total)

    chosen, best = -1, _ROUNDING
    below = cut = above = NO_SPLIT
    for attempt in range(min(len(x), FEATURES_TRIED)):
        feature = _choose_feature(trees, attempt)
        for lane in range(WIDTH):
            trees.cuts[lane] = x[feature, trees.pivots[lane]]
        gain = _try_cuts(trees, x[feature], size, prior)
        if gain > best:
            chosen, best = feature, gain
            below, cut, above = _best_cut(trees, gain)
    if chosen < 0:
        return 0, NO_SPLIT

    values = trees.spare_values[: _gather_between(trees, x[chosen], size, below, above)]
    if len(values) > 1:  # a second, finer round about the best cut
        for lane in range(WIDTH):
            trees.cuts[lane] = values[lane * len(values) // WIDTH]
        gain = _try_cuts(trees, x[chosen], size, prior)
        if gain > best:
            best, cut = gain, _best_cut(trees, gain)[1]
    beyond_chance = max(best * total - _CHANCE_GAIN, 0.0) * count / size
    trees.relevance[chosen] += beyond_chance * variance / max(trees.noise[target], variance)
    return chosen, _centre_in_gap(cut, values, above)
