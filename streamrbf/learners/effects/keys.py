"""A checked row's keys, and what their labels say: features, effects and inputs of the stacker.

A *factor* sorts rows into groups by one cell: by a category, a small whole number or a place in
the calendar. A *family* is one factor, a pair of them, or a category's slopes along a number. A
*key* is one group of a family.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.calendar import CATEGORY, NUMBER
from streamrbf.core.learner import MOST_LAGS, LearnerState, Scale, inverse_deviation
from streamrbf.learners.effects import effects, slots
from streamrbf.learners.effects.effects import MEMORY, Effects
from streamrbf.learners.effects.slots import (
    COUNT,
    FAST_LABEL,
    FAST_RESIDUAL,
    GROWTH,
    LABEL,
    LAST_LABEL,
    MEAN,
    NO_KEY,
    NO_SLOT,
    RESIDUAL,
    Slots,
)
from streamrbf.learners.effects.trail import Trail
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.hashing import scramble
from streamrbf.numerics.state import Array, array, part, scratch, whole
from streamrbf.numerics.vector import clip

# A column of numbers becomes a factor once it has held so many values, all small and whole.
WHOLE_RUN, _LARGEST_WHOLE = 32, 64.0
NOT_WHOLE, IS_FACTOR = -1, WHOLE_RUN + 2  # WHOLE_RUN + 1 asks to become one

_LAST_INPUT, _GROWN_INPUT, _FIRST_TRACKED = range(3)  # of the level

_MEAN_PRIOR = 2.0  # labels at the overall mean that a category's mean starts from
_FAST_RATE = 0.2
_FURTHEST = 4.0  # deviations along which a slope is followed
_LEAST_SIZE = 0.1  # in deviations: lets a label of zero grow
_MOST_PAIR_UPDATES = 256  # a row: with many targets, the later pairs go unused
_ROUNDING = 1e-6  # deviations
_GOLDEN_ANGLE = 2.399963  # spreads the targets' loadings, so that no two are alike


class Keys(LearnerState):
    """Factors, pairs and tracked statistics are only ever added to: see `factors.py`."""

    role: Array = array("features", dtype=np.int64)
    salt: Array = array("features", dtype=np.int64)  # from the name, so that shards agree on keys
    whole_run: Array = array("features", dtype=np.int64)
    previous: Array = array("features")
    span: Array = array("features", 2, fill=math.nan)  # the first and last date learned
    factor: Array = array("factors", 2, dtype=np.int64)  # its cell, and its grouping
    pair: Array = array("pairs", 2, dtype=np.int64)  # two factors; for slopes, a factor and a cell
    is_slope: Array = array("pairs")
    tracked: Array = array("tracked", 2, dtype=np.int64)  # a factor, and one of its statistics
    coded: Array = array("features", "codes", dtype=np.int64)  # a column's first keys: see `_code`
    table: Slots = part(Slots)
    effects: Effects = part(Effects)
    trail: Trail = part(Trail)
    last_label: Array = array("targets", fill=math.nan)
    most_slots: int = whole(1)
    scale: Scale = part(Scale, kept=False, columns="features")  # the owner's; without it, no slopes

    # The row in hand.
    features: Array = scratch("features")
    key: Array = scratch("families", dtype=np.int64)
    others: Array = scratch("targets")  # these two are working space for the arguments of `learn`
    last_as_asked: Array = scratch("targets")

    def check(self) -> None:
        n_factors = len(self.factor)
        bounded = (
            (self.factor[:, 0], len(self.role)),
            (self.pair[:, 0], n_factors),
            (self.pair[:, 1], np.where(self.is_slope, len(self.role), n_factors)),
            (self.tracked[:, 0], n_factors),
            (self.tracked[:, 1], slots.N_STATISTICS),
        )
        if any(((indices < 0) | (indices >= size)).any() for indices, size in bounded):
            raise ValueError("a key refers to a column or a factor that is not there")
        if self.n_inputs > MOST_LAGS:
            raise ValueError("too many recent statistics are tracked")
        if len(self.effects.prior) != n_factors + len(self.pair):
            raise ValueError("the effects do not match the families of keys")
        if self.trail.x.shape[1] != np.count_nonzero(self.role != NUMBER):
            raise ValueError("the last rows' categories do not match the columns")

    @property
    def n_inputs(self) -> int:
        return count_inputs.py_func(self)  # type: ignore[attr-defined]


@inlined
def count_inputs(keys: Keys) -> int:
    """How many inputs `fill_inputs` gives for each target."""
    return _FIRST_TRACKED + len(keys.tracked) if len(keys.factor) else 0


@inlined
def _is_small_whole(value: float) -> bool:
    return abs(value) <= _LARGEST_WHOLE and value == math.floor(value)


@inlined
def _factor_key(keys: Keys, factor: int, row: Array) -> int:
    cell, grouping = keys.factor[factor, 0], keys.factor[factor, 1]
    value = row[cell]
    if math.isnan(value) or keys.whole_run[cell] == NOT_WHOLE:
        return NO_KEY
    if keys.role[cell] == NUMBER and not _is_small_whole(value):
        return NO_KEY
    salt = scramble(keys.salt[cell] + grouping)
    return scramble(salt + calendar.group(grouping, value))


@inlined
def _pair_key(keys: Keys, pair: int) -> int:
    """A pair has a key only once both its members have: ids would fill the table with pairs."""
    first, second = keys.pair[pair, 0], keys.pair[pair, 1]
    is_unused = pair * len(keys.last_label) >= _MOST_PAIR_UPDATES
    if is_unused or keys.effects.slot[first] == NO_SLOT:
        return NO_KEY
    if keys.is_slope[pair]:
        return scramble(keys.key[first] + keys.salt[second])
    if keys.effects.slot[second] == NO_SLOT:
        return NO_KEY
    return scramble(keys.key[first] + keys.key[second])


@inlined
def _standardised(scale: Scale, cell: int, value: float) -> float:
    if math.isnan(value) or not scale.live[cell]:
        return 0.0
    return clip((value - scale.mean[cell]) * inverse_deviation(scale, cell), -_FURTHEST, _FURTHEST)


@inlined
def _mean_feature(keys: Keys, slot: int, targets: Scale) -> float:
    """How far a category's shrunk mean label is from that of all rows, mixed over the targets."""
    total = 0.0
    for target in range(len(keys.last_label) if slot != NO_SLOT else 0):
        own = keys.table.statistics[slot, target]
        share = own[COUNT] / (own[COUNT] + _MEAN_PRIOR)
        distance = (own[MEAN] - targets.mean[target]) * inverse_deviation(targets, target)
        total += share * distance * (math.cos(_GOLDEN_ANGLE * target) if target else 1.0)
    # A column's only value so far has the mean of all rows, and learners must not fit the rounding.
    return total if abs(total) > _ROUNDING else 0.0


@inlined
def _place_among_coded(keys: Keys, factor: int) -> int:
    """Where the row's category is in `coded`, or would be put; -1 if it came too late."""
    key, coded = keys.key[factor], keys.coded[keys.factor[factor, 0]]
    for place in range(len(coded) if key != NO_KEY else 0):
        if coded[place] == key or coded[place] == NO_KEY:
            return place
    return -1


@inlined
def _code(key: int) -> float:
    """A number between -1 and 1 that stands for a category in place of its mean label.

    Means wander and cross, and where a category matters only together with another feature they
    are nothing but noise. A tree can keep a rule only on a value that stays put.
    """
    return key / 2.0**63


@compiled
def look_up(keys: Keys, row: Array, targets: Scale) -> None:
    """Fill `features` for a checked row, with NaN for what is missing, and add up its effects."""
    for cell in range(len(keys.features)):
        value, role = row[cell], keys.role[cell]
        is_moment = role > CATEGORY and not math.isnan(value)
        keys.features[cell] = calendar.feature(role, value, keys.span[cell]) if is_moment else value
    if not len(keys.factor):
        return
    found, n_factors = keys.effects.slot, len(keys.factor)
    for family in range(len(found)):
        pair, multiplier = family - n_factors, 1.0
        key = _factor_key(keys, family, row) if pair < 0 else _pair_key(keys, pair)
        if pair >= 0 and keys.is_slope[pair]:
            cell = keys.pair[pair, 1]
            multiplier = _standardised(keys.scale, cell, row[cell])
        keys.key[family], keys.effects.multiplier[family] = key, multiplier
        found[family] = NO_SLOT if key == NO_KEY else slots.find(keys.table, key)
    for factor in range(n_factors):
        cell = keys.factor[factor, 0]
        if keys.role[cell] == CATEGORY:
            if _place_among_coded(keys, factor) >= 0:
                keys.features[cell] = _code(keys.key[factor])
            else:
                keys.features[cell] = _mean_feature(keys, found[factor], targets)
    effects.add_up(keys.effects, keys.table)


@inlined
def effect(keys: Keys, target: int) -> float:
    """After `look_up`: what the keys add to the learners' estimate, whatever the recent rows."""
    return keys.effects.sums[target, RESIDUAL]


@inlined
def _size(label: float, targets: Scale, target: int) -> float:
    return abs(label) + _LEAST_SIZE * math.sqrt(targets.variance[target])


@compiled
def fill_inputs(keys: Keys, targets: Scale, target: int, base: float, inputs: Array) -> None:
    """After `look_up`: the corrections of `base` that recent labels suggest."""
    if not len(keys.factor):
        return
    last = base if math.isnan(keys.last_label[target]) else keys.last_label[target]
    growth = keys.effects.sums[target, GROWTH] * _size(last, targets, target)
    inputs[_LAST_INPUT], inputs[_GROWN_INPUT] = last - base, last + growth - base
    for index in range(len(keys.tracked)):
        slot, statistic = keys.effects.slot[keys.tracked[index, 0]], keys.tracked[index, 1]
        value = 0.0
        if slot != NO_SLOT and keys.table.statistics[slot, target, COUNT] > 0.0:
            value = keys.table.statistics[slot, target, statistic]
            value -= 0.0 if statistic == FAST_RESIDUAL else base
        inputs[_FIRST_TRACKED + index] = value


@compiled
def _watch_cells(keys: Keys, row: Array) -> bool:
    """Follow the span of dates, and which numbers are whole. Return whether a factor is due."""
    is_due = False
    for cell in range(len(keys.role)):
        value, run = row[cell], keys.whole_run[cell]
        if keys.role[cell] > CATEGORY and not math.isnan(value):
            first, last = keys.span[cell, 0], keys.span[cell, 1]
            keys.span[cell, 0] = first if first < value else value
            keys.span[cell, 1] = last if last > value else value
        if run == NOT_WHOLE or keys.role[cell] != NUMBER or math.isnan(value):
            continue
        if not _is_small_whole(value):
            keys.whole_run[cell] = NOT_WHOLE
        elif run < WHOLE_RUN or (run == WHOLE_RUN and value != keys.previous[cell]):
            keys.whole_run[cell] += 1
            keys.previous[cell] = value
            is_due |= run == WHOLE_RUN
    return is_due


@compiled
def _claim_slots(keys: Keys) -> None:
    table, found = keys.table, keys.effects.slot
    table.clock += 1
    for family in range(len(found)):
        if found[family] != NO_SLOT:
            table.last_seen[found[family]] = table.clock
    for family in range(len(found)):
        if found[family] == NO_SLOT and keys.key[family] != NO_KEY:
            slot = found[family] = slots.claim(table, keys.key[family], math.inf)
            if slot != NO_SLOT:
                table.last_seen[slot] = table.clock
                effects.add_key(keys.effects, table, family)
        if found[family] != NO_SLOT:
            priors = keys.effects.prior[family]
            table.label_worth[found[family]] = 1.0 / min(priors[RESIDUAL], priors[LABEL])


@inlined
def _claim_codes(keys: Keys) -> None:
    for factor in range(len(keys.factor)):
        place = _place_among_coded(keys, factor)
        if place >= 0:
            keys.coded[keys.factor[factor, 0], place] = keys.key[factor]


@compiled
def _average_label(keys: Keys, target: int, label: float, residual: float, weight: float) -> None:
    for factor in range(len(keys.factor)):
        slot = keys.effects.slot[factor]
        if slot == NO_SLOT:
            continue
        own = keys.table.statistics[slot, target]
        rate = weight / (min(own[COUNT], MEMORY) + weight)
        fast_rate = _FAST_RATE * min(weight, 1.0)
        own[MEAN] += rate * (label - own[MEAN])
        own[LAST_LABEL] = label
        own[FAST_LABEL] += max(rate, fast_rate) * (label - own[FAST_LABEL])
        own[FAST_RESIDUAL] += fast_rate * (residual - own[FAST_RESIDUAL])


@compiled
def learn(
    keys: Keys, row: Array, targets: Scale, y: Array, estimate: Array, last: Array, weight: float
) -> bool:
    """After `look_up`: learn the labels `y`. Return whether `factors.maintain` should be called.

    `estimate` is that of the learners, without `effect`. `last` is `last_label` as it stood when
    the row was asked about. `weight` is relative to that of the average row.
    """
    if len(keys.factor):
        _claim_slots(keys)
        _claim_codes(keys)
        for target in range(len(y)):
            if math.isnan(y[target]):
                continue
            label, sums, errors = y[target], keys.effects.sums[target], keys.effects.errors[target]
            errors[RESIDUAL] = residual = label - estimate[target] - sums[RESIDUAL]
            errors[LABEL] = label - targets.mean[target] - sums[LABEL]
            size = errors[GROWTH] = 0.0
            if not math.isnan(last[target]):
                size = _size(last[target], targets, target)
                errors[GROWTH] = label - last[target] - size * sums[GROWTH]
            if targets.count[target] < 2.0:  # there was no estimate yet, and no mean
                errors[RESIDUAL] = errors[LABEL] = residual = 0.0
            _average_label(keys, target, label, residual, weight)
            effects.learn(keys.effects, keys.table, target, size, weight)
        effects.tune_priors(keys.effects)
    for target in range(len(y)):
        if not math.isnan(y[target]):
            keys.last_label[target] = y[target]
    n_slots = len(keys.table.keys)
    is_crowded = n_slots < keys.most_slots and 2 * (keys.table.used + len(keys.key)) > n_slots
    return _watch_cells(keys, row) or is_crowded
