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
from streamrbf.learners.trees.state import NO_SPLIT, TREES, TRIED_TOGETHER, Forest
from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH, Lanes, fma, load, store
from streamrbf.numerics.state import Array

PRIOR_WEIGHT = 6.0  # rows' worth of belief that a node is no different from its parent
FEATURES_TRIED = 16
LEAST_ERROR = 6.0  # squared, in variances of the noise: a node with less is not worth splitting
_TOP_NODES = 7  # a tree's first three levels, whose features are the ones that matter most
_N_CUTS = TRIED_TOGETHER * WIDTH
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
    for index in range(size):
        row = trees.sample[index]
        residual, weight = trees.residual[row, target], window.weight[row]
        if math.isnan(residual):
            residual = weight = 0.0
        weights[index], residuals[index] = weight, residual
    for unused in range(size, size + -size % WIDTH):
        weights[unused] = residuals[unused] = 0.0
    masses = moments = squares = lanes.broadcast(0.0)
    for start in range(0, size, WIDTH):
        moment = load(weights, start) * load(residuals, start)
        masses, moments = masses + load(weights, start), moments + moment
        squares = fma(moment, load(residuals, start), squares)
    total = lanes.total(masses)
    mean = lanes.total(moments) / total
    variance = lanes.total(squares) / total - mean * mean
    to_whole, to_fraction = _WHOLE_WEIGHT / total, 0.25 / (total * np.sqrt(variance))
    for start in range(0, size, WIDTH):
        whole = (load(weights, start) * to_whole + _ROUNDER) - _ROUNDER
        fraction = load(weights, start) * (load(residuals, start) - mean) * to_fraction
        store(trees.packed, start, whole + fraction)
    return total, variance if variance > _ROUNDING * mean * mean else 0.0


@inlined
def _choose_feature(trees: Forest, attempt: int, n_tried: int) -> int:
    """Each in turn. Of too many, half are drawn at random and half from other trees' splits."""
    n_features = len(trees.relevance)
    if n_features <= n_tried:
        return attempt % n_features
    if attempt % 2:
        tree, node = _draw(trees, TREES), _draw(trees, min(_TOP_NODES + 1, len(trees.first) // 2))
        if trees.threshold[tree, node] < NO_SPLIT:
            return trees.feature[tree, node]
    return _draw(trees, n_features)


@inlined
def _gains(sums: Lanes, prior: float) -> Lanes:
    """The share of the squared error that cuts explain, from the packed rows above each."""
    whole = (sums + _ROUNDER) - _ROUNDER
    pull, weight = 4.0 * (sums - whole), whole * (1.0 / _WHOLE_WEIGHT)
    return pull * pull * (1.0 + 2.0 * prior) / ((weight + prior) * (1.0 + prior - weight))


@inlined
def _try_cuts(trees: Forest, x: Array, size: int, prior: float) -> tuple[int, float]:
    """Fill `gains` for `cuts`. Return the place in `tried` that has the largest, and that gain.

    `prior` is a share of the sample's weight.
    """
    tried, cuts = trees.tried, trees.cuts
    a = b = c = d = lanes.broadcast(0.0)
    for index in range(size):
        row, packed = trees.sample[index], trees.packed[index]
        a = lanes.add_above(a, x[tried[0], row], load(cuts[0], 0), packed)
        b = lanes.add_above(b, x[tried[1], row], load(cuts[1], 0), packed)
        c = lanes.add_above(c, x[tried[2], row], load(cuts[2], 0), packed)
        d = lanes.add_above(d, x[tried[3], row], load(cuts[3], 0), packed)
    chosen, best = 0, 0.0
    for place, sums in enumerate((a, b, c, d)):
        store(trees.gains[place], 0, _gains(sums, prior))
        gain = lanes.largest(load(trees.gains[place], 0))
        chosen, best = place if gain > best else chosen, max(best, gain)
    return chosen, best


@inlined
def _best_cut(cuts: Array, gains: Array, gain: float) -> tuple[float, float, float]:
    """The cut with this gain, between the next lower and the next higher that were tried."""
    cut, below, above = NO_SPLIT, -NO_SPLIT, NO_SPLIT
    for lane in range(WIDTH):
        cut = cuts[lane] if gains[lane] == gain else cut
    for other in cuts:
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
def find_split(trees: Forest, window: Window, node: int, sample_size: int) -> tuple[int, float]:
    """A node's feature and threshold. Adds to the feature's relevance.

    Most nodes lie below the top ones. With one target, those lose nothing by half the rows, half
    the features and one round.
    """
    halvings = int(node > _TOP_NODES and len(trees.noise) == 1)
    first, count = trees.first[node], trees.last[node] - trees.first[node]
    size, n_tried, x = min(count, sample_size >> halvings), FEATURES_TRIED >> halvings, window.x
    _draw_sample(trees, first, count, size)
    target = _choose_target(trees) if len(trees.noise) > 1 else 0
    total, variance = _pack_sample(trees, window, size, target)
    if not variance * total * count / size > LEAST_ERROR * trees.noise[target] + NO_VARIANCE:
        return 0, NO_SPLIT
    prior = PRIOR_WEIGHT * size / (count * total)

    chosen, best = -1, _ROUNDING
    below = cut = above = NO_SPLIT
    for attempt in range(0, min(len(x), n_tried), TRIED_TOGETHER):
        for place in range(TRIED_TOGETHER):
            feature = trees.tried[place] = _choose_feature(trees, attempt + place, n_tried)
            for lane in range(WIDTH):
                trees.cuts[place, lane] = x[feature, trees.pivots[lane]]
        place, gain = _try_cuts(trees, x, size, prior)
        if gain > best:
            chosen, best = trees.tried[place], gain
            below, cut, above = _best_cut(trees.cuts[place], trees.gains[place], gain)
    if chosen < 0:
        return 0, NO_SPLIT

    values = trees.spare_values[: _gather_between(trees, x[chosen], size, below, above)]
    if len(values) > 1 and not halvings:  # a second, finer round about the best cut
        trees.tried[:] = chosen
        for index in range(_N_CUTS):
            trees.cuts[index // WIDTH, index % WIDTH] = values[index * len(values) // _N_CUTS]
        place, gain = _try_cuts(trees, x, size, prior)
        if gain > best:
            best, cut = gain, _best_cut(trees.cuts[place], trees.gains[place], gain)[1]
    beyond_chance = max(best * total - _CHANCE_GAIN, 0.0) * count / size
    trees.relevance[chosen] += beyond_chance * variance / max(trees.noise[target], variance)
    return chosen, _centre_in_gap(cut, values, above)
