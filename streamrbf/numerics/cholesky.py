"""Cholesky factors of matrices so small that a call to LAPACK would cost more than the work."""

from __future__ import annotations

import math

from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.state import Array


@compiled
def factorise(matrix: Array, floor: float) -> None:
    """Overwrite the lower triangle with L, where L Lᵀ = matrix. No pivot falls below `floor`."""
    for i in range(len(matrix)):
        row = matrix[i]
        for j in range(i + 1):
            other, rest = matrix[j], row[j]
            for k in range(j):
                rest -= row[k] * other[k]
            row[j] = rest / other[j] if j < i else math.sqrt(max(rest, floor))


@compiled
def solve(factor: Array, values: Array) -> None:
    """Overwrite `values` with (L Lᵀ)⁻¹ values."""
    for i in range(len(factor)):
        rest = values[i]
        for k in range(i):
            rest -= factor[i, k] * values[k]
        values[i] = rest / factor[i, i]
    for i in range(len(factor) - 1, -1, -1):
        values[i] /= factor[i, i]
        for k in range(i):
            values[k] -= factor[i, k] * values[i]


@compiled
def invert(factor: Array, inverse: Array) -> None:
    """Write L⁻¹ into the lower triangle of `inverse`."""
    for i in range(len(factor)):
        row, pivot = inverse[i], 1.0 / factor[i, i]
        for k in range(i):
            row[k] = 0.0
        row[i] = pivot
        for j in range(i):
            scale, earlier = pivot * factor[i, j], inverse[j]
            for k in range(j + 1):
                row[k] -= scale * earlier[k]
