"""Gaussian elimination for small systems, in panels of `WIDTH` columns that stay in registers."""

from __future__ import annotations

from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array


@inlined
def _pivot(matrix: Array, column: int, size: int, width: int) -> None:
    """Swap the largest entry of a column up to the diagonal, which is never left at zero."""
    best, most = column, 0.0
    for row in range(column, size):
        if abs(matrix[row, column]) > most:
            best, most = row, abs(matrix[row, column])
    for start in range(column & -WIDTH, width, WIDTH):
        saved = load(matrix[best], start)
        store(matrix[best], start, load(matrix[column], start))
        store(matrix[column], start, saved)
    if not most:
        matrix[column, column] = 1e-30


@compiled
def _factor_panel(matrix: Array, first: int, size: int, width: int) -> None:
    """Leave negated multipliers below the panel's diagonal, and finish the rows that cross it."""
    is_right = lanes.broadcast(1.0)
    for column in range(first, min(first + WIDTH, size)):
        _pivot(matrix, column, size, width)
        is_right -= lanes.unit(column - first)
        top, inverse = is_right * load(matrix[column], first), -1.0 / matrix[column, column]
        for row in range(column + 1, size):
            factor = matrix[row, column] * inverse
            store(matrix[row], first, fma(factor, top, load(matrix[row], first)))
            matrix[row, column] = factor
        for start in range(first + WIDTH, width, WIDTH):
            total = load(matrix[column], start)
            for above in range(first, column):
                total = fma(matrix[column, above], load(matrix[above], start), total)
            store(matrix[column], start, total)


@compiled
def _update(matrix: Array, first: int, size: int, width: int) -> None:
    """Eliminate four columns, from `first`, in the part that lies past their panel."""
    past = (first & -WIDTH) + WIDTH
    for start in range(past, width, WIDTH):
        a, b = load(matrix[first], start), load(matrix[first + 1], start)
        c, d = load(matrix[first + 2], start), load(matrix[first + 3], start)
        for row in range(past, size):
            entries = matrix[row]
            total = fma(entries[first + 1], b, fma(entries[first], a, load(entries, start)))
            store(entries, start, fma(entries[first + 3], d, fma(entries[first + 2], c, total)))


@compiled
def solve(matrix: Array, size: int, count: int) -> None:
    """Solve `size` equations, whose `count` right sides are the columns after their matrix.

    The solutions are written in the rows after it. Rows must be finite to the end of their `Lanes`.
    """
    width = size + count
    for first in range(0, size, WIDTH):
        _factor_panel(matrix, first, size, width)
        for part in range(first, first + WIDTH * (first + WIDTH < size), 4):
            _update(matrix, part, size, width)
    for side in range(size, width):
        solution = matrix[side]
        for start in range(0, size, WIDTH):
            store(solution, start, lanes.broadcast(0.0))
        for row in range(size - 1, -1, -1):
            total = lanes.broadcast(0.0)
            for start in range(row & -WIDTH, size, WIDTH):
                total = fma(load(matrix[row], start), load(solution, start), total)
            solution[row] = (matrix[row, side] - lanes.total(total)) / matrix[row, row]
