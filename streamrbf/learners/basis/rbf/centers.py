"""Places centres by the features alone."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis.building import Sliced, Space, totals
from streamrbf.numerics import clustering
from streamrbf.numerics.state import Array

_ITERATIONS_IN_A_SLICE = 4


def k_means(
    space: Space, points: Array, odds: Array, count: int, slices: int, random: np.random.Generator
) -> Sliced[Array]:
    """Up to `count` means of weighted points, in the data's units."""
    positions = space.positions(points)
    means = positions[clustering.spread_out(positions, count, odds, random)]
    for _ in range(slices):
        yield
        means = clustering.k_means(positions, means, odds, _ITERATIONS_IN_A_SLICE)
    # The metric may have no inverse, so the means are taken again in the data's units.
    nearest = clustering.squared_distances(positions, means).argmin(axis=1)
    clusters, shift = np.unique(nearest, return_inverse=True)[1], space.scaling.shift
    sums = totals(clusters, odds[:, None] * (points - shift))
    return shift + sums / totals(clusters, odds)[:, None]
