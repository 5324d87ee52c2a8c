"""Where the stack cannot be trusted for a row's category: if it is small, or absent."""

from __future__ import annotations

import math

from streamrbf.core.calendar import VALUE
from streamrbf.core.learner import Scale
from streamrbf.learners.effects.encoding import Encoding, is_category
from streamrbf.learners.effects.slots import COUNT, MEAN, NO_SLOT, SQUARED_ERROR, VARIANCE
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.vector import clip

_KNOWN = 8.0  # labels, from which a group's own variance is believed
# The model's squared error may be 2 + 100 / n times that of the mean of a group of n labels.
_TOLERATED, _LUCK = 2.0, 100.0
_ABSENT_ROWS, _ABSENT_LABELS = 256, 10.0  # it has missed so many rows, and so many usual labels
_TELLING = 0.1  # of the variance of all labels: a category with more says little of its own
_FURTHEST, _LEEWAY = 3.0, 1.0  # in its own deviations: from its mean, and from there


@compiled
def of_small_group(own: Encoding, target: int) -> tuple[float, float]:
    """After `look_up`: a group's mean, and the weight that it deserves against the prediction.

    What large series teach is noise to a small one, and the model is then worse than its mean.
    """
    anchor, trust = 0.0, 1.0
    for main in range(len(own.main)):
        slot = own.additive.slot[main]
        if slot != NO_SLOT and own.main[main, 1] == VALUE:
            kept = own.table.statistics[slot, target]
            tolerated = (_TOLERATED + _LUCK / max(kept[COUNT], 1.0)) * kept[VARIANCE]
            # A group whose labels have all been alike may yet have a rare event.
            if kept[COUNT] >= _KNOWN and 0.0 < tolerated < trust * kept[SQUARED_ERROR]:
                anchor, trust = kept[MEAN], tolerated / kept[SQUARED_ERROR]
    return anchor, 1.0 - trust


@inlined
def _count(own: Encoding, slot: int) -> float:
    return 0.0 if slot == NO_SLOT else own.table.statistics[slot, 0, COUNT]


@compiled
def absent_slot(own: Encoding, targets: Scale) -> int:
    """After `look_up`: that of a telling category which has stopped coming, if the row has one."""
    for main in range(len(own.main)):
        slot = own.additive.slot[main]
        if is_category(own, main) and _count(own, slot) >= _KNOWN:
            seen, variance = own.table.last_seen[slot], own.table.statistics[slot, 0, VARIANCE]
            longest_wait = _ABSENT_ROWS + _ABSENT_LABELS * seen / _count(own, slot)
            if own.table.clock - seen > longest_wait and variance < _TELLING * targets.variance[0]:
                return slot
    return NO_SLOT


@inlined
def of_absent_group(own: Encoding, slot: int, target: int, base: float) -> tuple[float, float]:
    """The base, and how far a prediction may leave it: recent rows know nothing of this group."""
    kept = own.table.statistics[slot, target]
    deviation = math.sqrt(kept[VARIANCE])
    furthest = _FURTHEST * deviation
    return kept[MEAN] + clip(base - kept[MEAN], -furthest, furthest), _LEEWAY * deviation
