"""Where the stack cannot be trusted for a row's category: if it is small, or absent."""

from __future__ import annotations

import math

from streamrbf.core.calendar import VALUE
from streamrbf.core.learner import Scale
from streamrbf.learners.effects import slots
from streamrbf.learners.effects.backfitting import MEMORY
from streamrbf.learners.effects.encoding import Encoding, is_category, standardised
from streamrbf.learners.effects.slots import COUNT, LABEL, MEAN, NO_SLOT, SQUARED_ERROR, VARIANCE
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.hashing import scramble
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip

_KNOWN = 8.0  # labels, from which a group's own variance is believed
# The model's squared error may be 2 + 100 / n times that of a group's own line after n labels.
_TOLERATED, _LUCK = 2.0, 100.0
# A group is small if its variance is under a share of all labels', and a share is unexplained.
_SMALL, _UNEXPLAINED = 0.01, 0.1
_LINE_WORTH = 1e-6  # a line's keys take only empty slots, and give way to any other
_ABSENT_ROWS, _ABSENT_LABELS = 256, 10.0  # it has missed so many rows, and so many usual labels
_TELLING = 0.1  # of the variance of all labels: a category with more says little of its own
_FURTHEST, _LEEWAY = 3.0, 1.0  # in its own deviations: from its mean, and from there


@inlined
def _trust(kept: Array, rival_error: float) -> float:
    """The model's weight against a rival with this squared error, where it is below 1."""
    return (_TOLERATED + _LUCK / kept[COUNT]) * rival_error / kept[SQUARED_ERROR]


@compiled
def _small_group(own: Encoding, targets: Scale, target: int) -> int:
    """The slot of the row's group that the model serves worst, if it serves one badly.

    What large series teach is noise to a small one, which therefore gets a line of its own.
    """
    small, least = NO_SLOT, math.inf
    for main in range(0 if own.coded.shape[1] else len(own.main)):  # classes have no sizes
        slot = own.additive.slot[main]
        if slot != NO_SLOT and own.main[main, 1] == VALUE:
            kept = own.table.statistics[slot, target]
            # A group whose labels have all been alike may yet have a rare event.
            if kept[COUNT] >= _KNOWN and 0.0 < _UNEXPLAINED * kept[VARIANCE] < kept[SQUARED_ERROR]:
                trust = _trust(kept, kept[VARIANCE])
                is_small = trust < 1.0 or kept[VARIANCE] < _SMALL * targets.variance[target]
                if is_small and trust < least:
                    small, least = slot, trust
    return small


@inlined
def _line_key(own: Encoding, group: int, salt: int) -> int:
    """With a cell's salt, that of a slope. With 0, that of the line's error."""
    return scramble(scramble(own.table.keys[group]) + salt)


@compiled
def _line(own: Encoding, group: int, target: int) -> tuple[float, float]:
    """The group's mean with its slopes, and the squared length of the features."""
    total, length = own.table.statistics[group, target, MEAN], 0.0
    for cell, salt in enumerate(own.salt):
        value = standardised(own.scale, cell, own.features[cell])
        slot, length = slots.find(own.table, _line_key(own, group, salt)), length + value**2
        if slot != NO_SLOT:
            total += own.table.statistics[slot, target, LABEL] * value
    return total, length


@compiled
def of_small_group(own: Encoding, targets: Scale, target: int) -> tuple[float, float]:
    """After `look_up`: a group's line, and the weight that it deserves against the prediction."""
    group = _small_group(own, targets, target)
    if group == NO_SLOT:
        return 0.0, 0.0
    kept = own.table.statistics[group, target]
    anchor, error = kept[MEAN], kept[VARIANCE]
    slot = slots.find(own.table, _line_key(own, group, 0))
    line_error = 0.0 if slot == NO_SLOT else own.table.statistics[slot, target, SQUARED_ERROR]
    if 0.0 < line_error < error:
        # Doubled, because intervals shrink with the model's weight, and would be too narrow.
        anchor, error = _line(own, group, target)[0], min(2.0 * line_error, error)
    return anchor, max(1.0 - _trust(kept, error), 0.0)


@compiled
def _claim(own: Encoding, group: int, salt: int) -> int:
    table, key = own.table, _line_key(own, group, salt)
    slot = slots.find(table, key)
    slot = slots.claim(table, key, -math.inf) if slot == NO_SLOT else slot
    if slot != NO_SLOT:
        table.last_seen[slot], table.label_worth[slot] = table.clock, _LINE_WORTH
    return slot


@compiled
def learn_line(own: Encoding, targets: Scale, y: Array, weight: float) -> None:
    """After `look_up`: a step of normalised least mean squares, which shrinks as labels come."""
    for target, label in enumerate(y):
        group = NO_SLOT if math.isnan(label) else _small_group(own, targets, target)
        slot = NO_SLOT if group == NO_SLOT else _claim(own, group, 0)
        if slot == NO_SLOT:
            continue
        line, length = _line(own, group, target)
        variance, kept = (
            own.table.statistics[group, target, VARIANCE],
            own.table.statistics[slot, target],
        )
        before = kept[SQUARED_ERROR] if kept[COUNT] else variance
        rate = min(weight, 1.0) * 3.0 / (min(kept[COUNT], MEMORY) + _KNOWN)
        kept[SQUARED_ERROR] = before + rate * ((label - line) ** 2 - before)
        kept[COUNT] += weight
        limit = _FURTHEST * math.sqrt(variance)
        error = clip(label - line, -limit, limit)
        for cell, salt in enumerate(own.salt):
            value = standardised(own.scale, cell, own.features[cell])
            slot = _claim(own, group, salt) if value else NO_SLOT
            if slot != NO_SLOT:
                kept = own.table.statistics[slot, target]
                inertia = _KNOWN + 0.5 * min(kept[COUNT], MEMORY) + 2.0 * weight * length
                kept[LABEL] += weight * error * value / inertia
                kept[COUNT] += weight * value**2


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
