"""A partition of unity in two dimensions, built from the top down and searched by brute force."""

import numpy as np

from tests.naive import rbf

OVERLAP, MOST_INSIDE, MOST_MEMBERS = 0.1, 40, 64


def gaps(x, lower, upper):
    margin = OVERLAP * (upper - lower)
    return np.sum((x - x.clip(lower - margin, upper + margin)) ** 2, axis=1)


def leaves(x, lower, upper):
    if np.sum(gaps(x, lower, upper) == 0) <= MOST_INSIDE:
        return [(lower, upper)]
    sides = upper - lower
    half = np.eye(2)[int(sides[1] > 1.5 * sides[0])] * sides / 2
    return leaves(x, lower, upper - half) + leaves(x, lower + half, upper)


def stencil(x, lower, upper):
    gap = gaps(x, lower, upper)
    limits = 0.2 * gap + 0.02 * np.max(upper - lower) ** 2
    chosen = []
    for point in np.argsort(gap, kind="stable"):
        if gap[point] == 0 or np.all(np.sum((x[chosen] - x[point]) ** 2, axis=1) >= limits[point]):
            chosen.append(point)
        if len(chosen) == MOST_MEMBERS:
            break
    return chosen


def weights(x, lower, upper):
    t = np.clip(0.5 + np.minimum(x - lower, upper - x) / (2 * OVERLAP * (upper - lower)), 0, 1)
    return np.prod(6 * t**5 - 15 * t**4 + 10 * t**3, axis=1)


def interpolate(x, y, new, transfer):
    """The first 500 points must reach as far from the first as any do."""
    x, new = x - x[0], new - x[0]
    side = np.full(2, 10 * np.abs(x).max())
    total, weight = np.zeros((2, len(new)))
    for cell in leaves(x, -side / 3, 2 * side / 3):
        if (own := weights(new, *cell)).any():
            chosen = stencil(x, *cell)
            total += own * rbf.interpolant(x[chosen], y[chosen], 1.0, transfer=transfer)(new)
            weight += own
    return total / weight
