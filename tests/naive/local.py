"""Forest and nearest neighbours, slowly."""

import numpy as np


def leaf_of(feature, threshold, x):
    """The leaf that a row reaches in one tree, whose node n has children 2n and 2n + 1."""
    node = 1
    while node < len(feature):
        node = 2 * node + int(x[feature[node]] > threshold[node])
    return node - len(feature)


def leaves_of(features, thresholds, x):
    return np.array([leaf_of(*tree, x) for tree in zip(features, thresholds, strict=True)])


def shrunk_means(leaf, residual, weight, leaves, inherited, prior, half_trusted):
    """For one target, the value of each leaf in the range `leaves`, below a node of this value."""
    if len(leaves) == 1:
        return [inherited]
    halves = leaves[: len(leaves) // 2], leaves[len(leaves) // 2 :]
    sides = [np.isin(leaf, half) & ~np.isnan(residual) for half in halves]
    both = sides[0] | sides[1]
    mean = np.average(residual[both], weights=weight[both]) if both.any() else 0.0
    gain = sum((weight[s] @ (residual[s] - mean)) ** 2 / (weight[s].sum() + prior) for s in sides)
    values = []
    for half, side in zip(halves, sides, strict=True):
        step = weight[side] @ (residual[side] - inherited) / (weight[side].sum() + prior)
        value = inherited + gain / (gain + half_trusted) * step
        values += shrunk_means(leaf, residual, weight, half, value, prior, half_trusted)
    return values


def distances(rows, x, mean, deviation, relevance, most_features):
    def squash(values):
        standard = (values - mean) / deviation
        return standard / (2 + np.abs(standard))

    emphasis = np.sqrt(relevance / relevance.sum() + 1e-4)
    emphasis[np.argsort(-emphasis)[most_features:]] = 0
    return np.abs(squash(rows) - squash(x)) @ emphasis


def neighbours_mean(distance, weight, values):
    """Of one target, over the eight nearest rows."""
    nearest = np.argsort(distance, kind="stable")[:8]
    closeness = 1 / (distance[nearest] + 0.05 * distance[nearest[-1]]) ** 2
    closeness *= ~np.isnan(values[nearest])
    total = closeness @ (weight[nearest] + 0.1)
    return (closeness * weight[nearest]) @ np.nan_to_num(values[nearest]) / total
