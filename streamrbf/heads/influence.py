"""Bounds the influence of one label: a far one is winsorised, and a repeated row counts once."""

from __future__ import annotations

import math

from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, array, real
from streamrbf.numerics.vector import clip, copy

# The limit on an error follows the largest recent ones, so a heavy tail is hardly cut, and its
# mean stays true. A burst raises it more slowly than errors that come apart.
_MARGIN = 2.5
_GROWTH, _BURST_GROWTH = 2.0, 1.25
_SLOWEST_DECAY = 0.001
_FEWEST_LABELS = 16  # before any is cut

_GENUINE_ROWS = 1000.0


class Influence(State):
    labels: Array = array("targets")
    limit: Array = array("targets")
    was_cut: Array = array("targets")

    last_x: Array = array("features")
    last_y: Array = array("targets", fill=math.nan)
    # Where equal features have had unequal labels, equal rows are no copies for so many rows more.
    genuine_rows: float = real()


@compiled
def is_copy(influence: Influence, x: Array, y: Array) -> bool:
    """Whether the row is the last one again, as from bagging or a stuck sensor."""
    same_x, same_y = True, True
    for feature in range(len(x)):
        same_x &= x[feature] == influence.last_x[feature]
    for target in range(len(y)):
        same_y &= y[target] == influence.last_y[target] or math.isnan(y[target])
    copy(influence.last_x, x)
    copy(influence.last_y, y)
    is_genuine = same_x and not same_y
    influence.genuine_rows = _GENUINE_ROWS if is_genuine else max(influence.genuine_rows - 1.0, 0.0)
    return same_x and same_y and not influence.genuine_rows


@inlined
def winsorise(influence: Influence, target: int, label: float, prediction: float) -> float:
    """The label, moved to within the limit of the prediction."""
    limit = influence.limit[target]
    if influence.labels[target] < _FEWEST_LABELS or limit == 0.0:
        return label
    return clip(label, prediction - limit, prediction + limit)


@inlined
def learn(influence: Influence, target: int, error: float) -> None:
    influence.labels[target] += 1.0
    labels, limit, wanted = influence.labels[target], influence.limit[target], _MARGIN * abs(error)
    if labels > _FEWEST_LABELS and limit > 0.0:
        wanted = min(wanted, limit * (_BURST_GROWTH if influence.was_cut[target] else _GROWTH))
    influence.was_cut[target] = abs(error) > limit
    # The large errors of a young model are soon forgotten.
    influence.limit[target] = max(wanted, limit * (1.0 - max(2.0 / (labels + 2.0), _SLOWEST_DECAY)))
