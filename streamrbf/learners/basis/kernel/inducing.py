"""Chooses the points that a kernel keeps when it cannot keep them all."""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis.building import Sliced
from streamrbf.learners.basis.points import draw
from streamrbf.numerics.clustering import squared_distances
from streamrbf.numerics.state import Array, Indices

_ROUNDS = 4


def choose_points(
    positions: Array, odds: Array, count: int, random: np.random.Generator
) -> Sliced[Indices]:
    """Up to `count` rows, drawn in rounds that favour those that earlier rounds left uncovered.

    `positions` are in units of the kernel's width, so rows further apart than 1 count alike.
    """
    if len(positions) <= count:
        return np.arange(len(positions))
    chosen, nearest = np.zeros(0, np.intp), np.full(len(positions), np.inf)
    for rounds_left in range(_ROUNDS, 0, -1):
        uncovered = np.minimum(nearest, 1.0) + 1e-9
        uncovered[chosen] = 0.0
        new = draw(odds * uncovered, (count - len(chosen)) // rounds_left, random)
        chosen = np.r_[chosen, new]
        if len(new) and rounds_left > 1:
            nearest = np.minimum(nearest, squared_distances(positions[new], positions).min(axis=0))
            yield
    return chosen
