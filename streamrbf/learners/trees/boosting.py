"""One round of boosting: drop the oldest tree, and fit a new one to what the others leave."""

from __future__ import annotations

import math

from streamrbf.core.learner import NO_VARIANCE
from streamrbf.core.window import Window
from streamrbf.learners.trees.splitting import PRIOR_WEIGHT, find_split
from streamrbf.learners.trees.state import NO_SPLIT, TREES, Forest
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array

HALF_TRUSTED_GAIN = 15.0  # in variances of the noise: a split that gains it takes half a step
_FEWEST_TO_SPLIT = 4  # rows


@inlined
def _partition(trees: Forest, first: int, last: int, column: Array, threshold: float) -> int:
    """Move the rows above the threshold to the end, in order, and return where they start."""
    rows, n_right = trees.order[first:last], 0
    for index in range(len(rows)):
        row = rows[index]
        rows[index - n_right] = trees.spare[n_right] = row  # both, to spare a branch
        n_right += column[row] > threshold
    right = rows[len(rows) - n_right :]
    for index in range(n_right):
        right[index] = trees.spare[index]
    return last - n_right


@compiled
def _grow(trees: Forest, window: Window, tree: int, sample_size: int) -> None:
    """Split the rows that have weight, level by level, and note the leaf of each."""
    n_leaves, count = trees.threshold.shape[1], 0
    for row in range(window.count):
        trees.order[count] = row
        count += window.weight[row] > 0.0
    trees.first[1], trees.last[1] = 0, count
    for node in range(1, n_leaves):
        first, last = trees.first[node], trees.last[node]
        feature, threshold, middle = 0, NO_SPLIT, last
        if last - first >= _FEWEST_TO_SPLIT:
            feature, threshold = find_split(trees, window, node, sample_size)
        if threshold < NO_SPLIT:
            middle = _partition(trees, first, last, window.x[feature], threshold)
        trees.feature[tree, node], trees.threshold[tree, node] = feature, threshold
        trees.first[2 * node], trees.last[2 * node] = first, middle
        trees.first[2 * node + 1], trees.last[2 * node + 1] = middle, last
    for leaf in range(n_leaves):
        for row in trees.order[trees.first[n_leaves + leaf] : trees.last[n_leaves + leaf]]:
            trees.leaf[tree, row] = leaf


@inlined
def _add_to_residuals(
    trees: Forest, window: Window, tree: int, sign: float, n_targets: int
) -> None:
    leaves, fitted = trees.leaf[tree], trees.fitted[tree]
    for row in range(window.count):
        leaf = leaves[row]
        for target in range(n_targets):
            trees.residual[row, target] += sign * fitted[leaf, target]


@inlined
def _sum_leaves(trees: Forest, window: Window, tree: int, n_targets: int) -> None:
    n_leaves = trees.threshold.shape[1]
    sums, weights = trees.node_sum[n_leaves:], trees.node_weight[n_leaves:]
    sums[:] = weights[:] = 0.0
    for row in range(window.count):
        leaf, weight = trees.leaf[tree, row], window.weight[row]
        for target in range(n_targets):
            residual = trees.residual[row, target]
            sums[leaf, target] += 0.0 if math.isnan(residual) else weight * residual
            weights[leaf, target] += 0.0 if math.isnan(residual) else weight


@compiled
def _shrink_towards_parents(trees: Forest) -> None:
    """Give each node its parent's value, moved towards its own mean as far as the split is trusted.

    Splits that noise could explain then do little harm, so one depth serves every stream.
    """
    sums, weights, values = trees.node_sum, trees.node_weight, trees.node_value
    n_leaves, n_targets = len(sums) // 2, len(trees.noise)
    for node in range(n_leaves - 1, 0, -1):
        for target in range(n_targets):
            sums[node, target] = sums[2 * node, target] + sums[2 * node + 1, target]
            weights[node, target] = weights[2 * node, target] + weights[2 * node + 1, target]
    for target in range(n_targets):
        values[1, target] = sums[1, target] / weights[1, target] if weights[1, target] else 0.0
    for node in range(1, n_leaves):
        for target in range(n_targets):
            left, right = weights[2 * node, target], weights[2 * node + 1, target]
            pull = sums[2 * node, target] - left * sums[node, target] / (left + right + NO_VARIANCE)
            gain = pull * pull * (1.0 / (left + PRIOR_WEIGHT) + 1.0 / (right + PRIOR_WEIGHT))
            trust = gain / (gain + HALF_TRUSTED_GAIN * trees.noise[target] + NO_VARIANCE)
            inherited = values[node, target]
            for child in range(2 * node, 2 * node + 2):
                excess = sums[child, target] - weights[child, target] * inherited
                step = excess / (weights[child, target] + PRIOR_WEIGHT)
                values[child, target] = inherited + trust * step


@inlined
def _replace(
    trees: Forest, window: Window, tree: int, sample_size: int, rate: float, n_targets: int
) -> None:
    n_leaves = trees.threshold.shape[1]
    _add_to_residuals(trees, window, tree, 1.0, n_targets)
    _grow(trees, window, tree, sample_size)
    _sum_leaves(trees, window, tree, n_targets)
    _shrink_towards_parents(trees)
    # The root's value leaves the residuals with the tree's, but is kept in the offset.
    mean = trees.node_value[1]
    for leaf in range(n_leaves):
        trees.support[tree, leaf] = 0.0
        for target in range(n_targets):
            step = rate * (trees.node_value[n_leaves + leaf, target] - mean[target])
            trees.value[tree, leaf, target] = step
            trees.fitted[tree, leaf, target] = step + mean[target]
            weight = trees.node_weight[n_leaves + leaf, target]
            trees.support[tree, leaf] = max(trees.support[tree, leaf], weight)
    _add_to_residuals(trees, window, tree, -1.0, n_targets)
    for target in range(n_targets):
        trees.offset[target] += mean[target]
    for leaf in range(n_leaves):
        for target in range(n_targets):
            trees.fitted[tree, leaf, target] = trees.value[tree, leaf, target]


@compiled
def replace_oldest(trees: Forest, window: Window, sample_size: int, rate: float) -> None:
    """Each split is chosen on at most `sample_size` rows; the leaves are fitted to all."""
    for feature in range(len(trees.relevance)):
        trees.relevance[feature] *= 1.0 - 1.0 / TREES
    if len(trees.noise) == 1:  # compiled apart, without the loops over targets
        _replace(trees, window, trees.oldest, sample_size, rate, 1)
    else:
        _replace(trees, window, trees.oldest, sample_size, rate, len(trees.noise))
    trees.oldest = (trees.oldest + 1) % TREES
