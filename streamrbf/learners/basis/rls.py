"""Recursive least squares on a U D Uᵀ factor (Bierman), which stays positive definite.

`upper[j]` is column j of U above the diagonal, padded with zeros. Each step costs O(weights²).
"""

from __future__ import annotations

from streamrbf.numerics import lanes, vector
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.lanes import WIDTH, Lanes, fma, load, store
from streamrbf.numerics.state import Array

_FASTEST_UNLEARNING = 20.0

_Column = tuple[int, float, float]  # its number; its factor in the gain; and the gain's in it


@compiled
def project(upper: Array, diagonal: Array, row: Array, size: int, projected: Array) -> float:
    """Fill `projected` with Uᵀ·row. Returns the row's leverage, rowᵀ U D Uᵀ row."""
    leverage, grouped = 0.0, size // 4 * 4
    # Four columns at a time share each load of the row, and overlap their chains of additions.
    for j in range(0, grouped, 4):
        a = b = c = d = lanes.broadcast(0.0)
        for start in range(0, j + 3, WIDTH):
            piece = load(row, start)
            a = fma(load(upper[j], start), piece, a)
            b = fma(load(upper[j + 1], start), piece, b)
            c = fma(load(upper[j + 2], start), piece, c)
            d = fma(load(upper[j + 3], start), piece, d)
        totals = lanes.totals(a, b, c, d)
        projected[j], projected[j + 1], projected[j + 2], projected[j + 3] = totals
    for j in range(grouped, size):
        projected[j] = vector.dot(upper[j], row, j)
    for j in range(size):
        projected[j] += row[j]
        leverage += diagonal[j] * projected[j] ** 2
    return leverage


@compiled
def forgetful_weight(weight: float, leverage: float, loss: float) -> float:
    """The weight that adds a row after giving up the share `loss` of what is known along it.

    This is directional forgetting (Kulhavý): nothing is lost in directions that no row renews, so
    the covariance cannot wind up.
    """
    if loss == 0.0:
        return weight
    return weight - min(loss / (leverage + 1e-300), _FASTEST_UNLEARNING * weight)


@inlined
def _pivot(
    diagonal: Array, projected: Array, j: int, size: int, weight: float, total: float
) -> tuple[_Column, float]:
    """Update a pivot. Return its column, which past the last changes nothing, and the new total."""
    if j >= size:
        return (size - 1, 0.0, 0.0), total
    pull, inverse = diagonal[j] * projected[j], 1.0 / total
    following = total + weight * pull * projected[j]
    diagonal[j] *= total * (1.0 / following)
    return (j, pull, -weight * projected[j] * inverse), following


@inlined
def _sweep(upper: Array, column: _Column, start: int, gain: Lanes) -> Lanes:
    j, pull, correction = column
    entries = load(upper[j], start)
    store(upper[j], start, fma(correction, gain, entries))
    return fma(pull, entries, gain)


@compiled
def absorb(
    upper: Array, diagonal: Array, projected: Array, size: int, weight: float, gain: Array
) -> None:
    """Add weight·row·rowᵀ to the information, and fill `gain` with the new covariance times row."""
    gain[:] = 0.0
    total = 1.0
    # Four columns at a time share each load and store of the gain, and end in the same `Lanes`.
    for j in range(0, size, 4):
        a, total = _pivot(diagonal, projected, j, size, weight, total)
        b, total = _pivot(diagonal, projected, j + 1, size, weight, total)
        c, total = _pivot(diagonal, projected, j + 2, size, weight, total)
        d, total = _pivot(diagonal, projected, j + 3, size, weight, total)
        last = j // WIDTH * WIDTH
        for start in range(0, last, WIDTH):
            partial = _sweep(upper, b, start, _sweep(upper, a, start, load(gain, start)))
            store(gain, start, _sweep(upper, d, start, _sweep(upper, c, start, partial)))
        partial = load(gain, last)
        for offset, column in enumerate((a, b, c, d)):
            partial = _sweep(upper, column, last, partial)
            partial = fma(column[1], lanes.unit(j + offset - last), partial)
        store(gain, last, partial)
    for start in range(0, size, WIDTH):
        store(gain, start, load(gain, start) * (1.0 / total))


@compiled
def expand(upper: Array, diagonal: Array, projected: Array, size: int, result: Array) -> None:
    """Fill `result` with U D·projected: the covariance times the row."""
    result[:] = 0.0
    for j in range(size):
        pull = diagonal[j] * projected[j]
        vector.add_scaled(result, pull, upper[j], j)
        result[j] += pull
