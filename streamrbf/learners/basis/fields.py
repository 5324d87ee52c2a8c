"""The matrix-valued kernels of vector fields, made from a Gaussian k of rate r = 2/width².

At an offset δ, both are r·k·(outer·δδᵀ + diagonal·I).
"""

from __future__ import annotations

import numpy as np

from streamrbf.learners.basis.state import CURL_FREE, DIVERGENCE_FREE, Basis
from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.state import Array

FIELDS = {"divergence_free": DIVERGENCE_FREE, "curl_free": CURL_FREE}


@compiled
def fill_blocks(basis: Basis, first: int) -> None:
    """Spread each centre's Gaussian over its D × D block of the activations."""
    position, size = basis.position, len(basis.position)
    for center in range(basis.count):
        rate, square = 2.0 * basis.rates[center], 0.0
        for axis in range(size):
            square += (position[axis] - basis.centers[axis, center]) ** 2
        outer, diagonal = rate, size - 1.0 - rate * square
        if basis.field == CURL_FREE:
            outer, diagonal = -rate, 1.0
        height = rate * basis.values[center] if rate * square < 200.0 else 0.0
        for row in range(size):
            along = outer * (position[row] - basis.centers[row, center])
            for column in range(size):
                entry = along * (position[column] - basis.centers[column, center])
                entry += diagonal if row == column else 0.0
                basis.activations[row, first + center * size + column] = height * entry
    basis.self_similarity = 2.0 * basis.new_rate * (1 if basis.field == CURL_FREE else size - 1)


def jacobian(basis: Basis, offsets: Array, rates: Array, weights: Array) -> Array:
    """(targets, coordinates): the derivatives of the weighted sum of the blocks."""
    size, r = offsets.shape[1], 2.0 * rates
    squares = np.sum(offsets**2, axis=1, keepdims=True)
    along = np.sum(offsets * weights, axis=1, keepdims=True)
    height = r * np.exp(-0.5 * r * squares)
    if basis.field == CURL_FREE:
        outer, diagonal, diagonal_slope = -r, np.ones_like(r), 0.0 * r
    else:
        outer, diagonal, diagonal_slope = r, size - 1.0 - r * squares, -2.0 * r
    terms = outer * along * offsets + diagonal * weights
    return (
        (height * (diagonal_slope * weights - r * terms)).T @ offsets
        + (height * outer * offsets).T @ weights
        + np.sum(height * outer * along) * np.eye(size)
    )
