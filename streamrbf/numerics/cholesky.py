"""Cholesky factors of matrices so small that a call to LAPACK would cost more than the work.

Their rows are padded.
"""

from __future__ import annotations

import math

from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array


@compiled
def factorise(matrix: Array, floor: float) -> None:
    """Overwrite the upper triangle with R, where RᵀR = matrix, and spoil the lower one.

    No pivot falls below `floor`.
    """
    for i in range(len(matrix)):
        row, first = matrix[i], i // WIDTH * WIDTH
        for start in range(first, len(row), WIDTH):
            rest = load(row, start)
            for k in range(i):
                rest = fma(-matrix[k, i], load(matrix[k], start), rest)
            store(row, start, rest)
        pivot = math.sqrt(max(row[i], floor))
        for start in range(first, len(row), WIDTH):
            store(row, start, load(row, start) * (1.0 / pivot))
        row[i] = pivot


@compiled
def solve(factor: Array, values: Array) -> None:
    """Overwrite `values` with (RᵀR)⁻¹ values."""
    for i in range(len(factor)):
        values[i] /= factor[i, i]
        for k in range(i + 1, len(factor)):
            values[k] -= factor[i, k] * values[i]
    for i in range(len(factor) - 1, -1, -1):
        values[i] /= factor[i, i]
        for k in range(i):
            values[k] -= factor[k, i] * values[i]


@compiled
def invert(factor: Array, inverse: Array) -> None:
    """Write R⁻ᵀ into `inverse`, which is lower triangular."""
    for i in range(len(factor)):
        for start in range(0, i + 1, WIDTH):
            rest = lanes.unit(i - start)
            for j in range(start, i):
                rest = fma(-factor[j, i], load(inverse[j], start), rest)
            store(inverse[i], start, rest * (1.0 / factor[i, i]))
