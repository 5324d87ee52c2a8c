"""Tells a row that is only the last one again, as from bagging or a stuck sensor."""

from __future__ import annotations

import math

from streamrbf.numerics.compile.jit import compiled
from streamrbf.numerics.state import Array, State, array, real
from streamrbf.numerics.vector import copy

_GENUINE_ROWS = 1000.0


class Repeats(State):
    last_x: Array = array("features")
    last_y: Array = array("targets", fill=math.nan)
    # Where equal features have had unequal labels, equal rows are no copies for so many rows more.
    genuine_rows: float = real()


@compiled
def is_copy(repeats: Repeats, x: Array, y: Array) -> bool:
    same_x, same_y = True, True
    for feature in range(len(x)):
        same_x &= x[feature] == repeats.last_x[feature]
    for target in range(len(y)):
        same_y &= y[target] == repeats.last_y[target] or math.isnan(y[target])
    copy(repeats.last_x, x)
    copy(repeats.last_y, y)
    is_genuine = same_x and not same_y
    repeats.genuine_rows = _GENUINE_ROWS if is_genuine else max(repeats.genuine_rows - 1.0, 0.0)
    return same_x and same_y and not repeats.genuine_rows
