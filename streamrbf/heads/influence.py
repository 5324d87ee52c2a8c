"""Bounds the influence of one label: a far one is winsorised."""

from __future__ import annotations

from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.state import Array, State, array
from streamrbf.numerics.vector import clip

# The limit on an error follows the largest recent ones, so a heavy tail is hardly cut, and its
# mean stays true. A burst raises it more slowly than errors that come apart.
_MARGIN = 2.5
_GROWTH, _BURST_GROWTH = 2.0, 1.25
_SLOWEST_DECAY = 0.001
_FEWEST_LABELS = 16  # before any is cut


class Influence(State):
    labels: Array = array("targets")
    limit: Array = array("targets")
    was_cut: Array = array("targets")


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
