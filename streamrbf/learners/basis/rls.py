"""Recursive least squares on a U D Uᵀ factor (Bierman), which stays positive definite.

`upper[j]` is column j of U above the diagonal, padded with zeros. Each step costs O(weights²).
"""

from __future__ import annotations

from streamrbf.numerics import lanes, vector
from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.lanes import WIDTH, fma, load, store
from streamrbf.numerics.state import Array

_FASTEST_UNLEARNING = 20.0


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
        projected[j], projected[j + 1] = lanes.total(a), lanes.total(b)
        projected[j + 2], projected[j + 3] = lanes.total(c), lanes.total(d)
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


@compiled
def absorb(
    upper: Array, diagonal: Array, projected: Array, size: int, weight: float, gain: Array
) -> None:
    """Add weight·row·rowᵀ to the information, and fill `gain` with the new covariance times row."""
    gain[:] = 0.0
    total, inverse = 1.0, 1.0
    for j in range(size):
        column, pull = upper[j], diagonal[j] * projected[j]
        correction = -weight * projected[j] * inverse
        for start in range(0, j, WIDTH):
            entries, partial = load(column, start), load(gain, start)
            store(column, start, fma(correction, partial, entries))
            store(gain, start, fma(pull, entries, partial))
        # A scalar store here would stall the next column's vector load of the same entries.
        start = j // WIDTH * WIDTH
        store(gain, start, fma(pull, lanes.unit(j - start), load(gain, start)))
        previous, total = total, total + weight * pull * projected[j]
        inverse = 1.0 / total
        diagonal[j] *= previous * inverse
    for start in range(0, size, WIDTH):
        store(gain, start, inverse * load(gain, start))


@compiled
def expand(upper: Array, diagonal: Array, projected: Array, size: int, result: Array) -> None:
    """Fill `result` with U D·projected: the covariance times the row."""
    result[:] = 0.0
    for j in range(size):
        pull = diagonal[j] * projected[j]
        vector.add_scaled(result, pull, upper[j], j)
        result[j] += pull
