"""Products of small matrices with padded rows. Four sums at a time stay in registers.

Where fewer than four are left, the last is worked out more than once.
"""

from __future__ import annotations

from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import fma, load, store
from streamrbf.numerics.state import Array


@inlined
def _next_three(first: int, count: int) -> tuple[int, int, int]:
    return min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@compiled
def multiply(result: Array, left: Array, right: Array) -> None:
    """result = left @ right. `left` may be larger than is needed."""
    for i in range(0, len(result), 4):
        j, k, m = _next_three(i, len(result))
        for start in range(0, right.shape[1], lanes.width(right)):
            a = b = c = d = lanes.zeros(right)
            for inner in range(len(right)):
                piece = load(right[inner], start)
                a, b = fma(left[i, inner], piece, a), fma(left[j, inner], piece, b)
                c, d = fma(left[k, inner], piece, c), fma(left[m, inner], piece, d)
            store(result[i], start, a)
            store(result[j], start, b)
            store(result[k], start, c)
            store(result[m], start, d)


@compiled
def add_dots(result: Array, scale: float, row: Array, matrix: Array) -> None:
    """result += scale · matrix @ row, in the first `len(matrix)` entries."""
    for i in range(0, len(matrix), 4):
        j, k, m = _next_three(i, len(matrix))
        a = b = c = d = lanes.zeros(row)
        for start in range(0, len(row), lanes.width(row)):
            piece = scale * load(row, start)
            a, b = fma(load(matrix[i], start), piece, a), fma(load(matrix[j], start), piece, b)
            c, d = fma(load(matrix[k], start), piece, c), fma(load(matrix[m], start), piece, d)
        dots = lanes.totals(a, b, c, d)
        sums = result[i] + dots[0], result[j] + dots[1], result[k] + dots[2], result[m] + dots[3]
        result[i], result[j], result[k], result[m] = sums
