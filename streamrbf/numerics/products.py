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
def multiply(result: Array, left: Array, right: Array, adds: bool) -> None:
    """result = left @ right, or += if it `adds`. `left` may be larger than is needed."""
    for i in range(0, len(result), 4):
        j, k, m = _next_three(i, len(result))
        for start in range(0, right.shape[1], lanes.width(right)):
            a = b = c = d = lanes.zeros(right)
            if adds:
                a, b = load(result[i], start), load(result[j], start)
                c, d = load(result[k], start), load(result[m], start)
            for inner in range(len(right)):
                piece = load(right[inner], start)
                a, b = fma(left[i, inner], piece, a), fma(left[j, inner], piece, b)
                c, d = fma(left[k, inner], piece, c), fma(left[m, inner], piece, d)
            store(result[i], start, a)
            store(result[j], start, b)
            store(result[k], start, c)
            store(result[m], start, d)


@compiled
def fill_dots(result: Array, left: Array, right: Array) -> None:
    """result = left @ right.T, in the first `len(right)` columns."""
    for row in range(len(left)):
        dots = result[row]
        for i in range(0, len(right), 4):
            j, k, m = _next_three(i, len(right))
            a = b = c = d = lanes.zeros(right)
            for start in range(0, right.shape[1], lanes.width(right)):
                piece = load(left[row], start)
                a, b = fma(load(right[i], start), piece, a), fma(load(right[j], start), piece, b)
                c, d = fma(load(right[k], start), piece, c), fma(load(right[m], start), piece, d)
            dots[i], dots[j] = lanes.total(a), lanes.total(b)
            dots[k], dots[m] = lanes.total(c), lanes.total(d)
