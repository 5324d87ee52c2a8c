"""Rules for the widths of radial functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamrbf.numerics import threads
from streamrbf.numerics.clustering import squared_distances
from streamrbf.numerics.state import Array

_NEIGHBORS = 2


def rates(width: Any, positions: Array, tuned_rate: float) -> Array | float:
    """1/width² for centres at `positions`, as the parameter `width` asks."""
    if not isinstance(width, str):
        given = np.asarray(width, float)
        return (given[: len(positions)] if given.ndim else given) ** -2.0
    if width == "auto" or not len(positions):
        return tuned_rate
    return (max_distance if width == "max_distance" else neighbors)(positions) ** -2.0


def max_distance(points: Array) -> float:
    """The largest distance between k points, over √k."""
    centered = points - points.mean(axis=0)
    blocks = threads.blocks(len(points), 256)
    largest = max(squared_distances(centered[block], centered).max() for block in blocks)
    return math.sqrt(largest / len(points)) or 1.0


def neighbors(points: Array) -> Array:
    """For each point, the root mean square distance to its two nearest distinct neighbours."""
    from scipy.spatial import KDTree

    distinct = np.unique(points, axis=0)
    if len(distinct) < 2:
        return np.ones(len(points))
    distances = KDTree(distinct).query(points, k=min(_NEIGHBORS + 1, len(distinct)))[0]
    return np.sqrt(np.mean(distances[:, 1:] ** 2, axis=1))
