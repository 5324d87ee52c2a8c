"""A checked row's keys, and what their labels say: target encoding, effects and lags.

As in an analysis of variance, a *main* effect sorts rows into groups by one cell: by a category, a
small whole number, a place in the calendar, or whether it is missing. A *pair* is the interaction
of two of those, or the slopes of one along a number. Both are *terms*, and each of a term's groups
has a *key* in a hash table.
"""

from __future__ import annotations

import math

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.calendar import CATEGORY, MISSING, MONTH_DAY, MONTH_END, NUMBER, TREND
from streamrbf.core.learner import MOST_LAGS, LearnerState, Scale, inverse_deviation
from streamrbf.learners.effects import backfitting, slots
from streamrbf.learners.effects.backfitting import MEMORY, Additive
from streamrbf.learners.effects.recent import RecentRows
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
    SQUARED_ERROR,
    VARIANCE,
    Slots,
)
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.hashing import scramble
from streamrbf.numerics.state import Array, State, array, part, scratch, whole
from streamrbf.numerics.vector import clip, copy

# A column of numbers gets a main effect once it has held so many values, all small and whole.
WHOLE_RUN, _LARGEST_WHOLE = 32, 64.0
NOT_WHOLE, HAS_EFFECTS = -1, WHOLE_RUN + 2  # WHOLE_RUN + 1 asks for them
NO_GAP, FIRST_GAP, HAS_GAPS = range(3)  # the second asks for an effect of being missing

_LAST_INPUT, _GROWN_INPUT, _FIRST_TRACKED = range(3)  # of the level

_MEAN_PRIOR = 2.0  # labels at the overall mean that a category's mean starts from
_MOST_SHRINKAGE = 2.0  # standard errors of its mean: a category that is plainly far stays far
FAST_RATE = 0.2
_FURTHEST = 4.0  # deviations along which a slope is followed
_LEAST_SIZE = 0.1  # in deviations: lets a label of zero grow
MOST_PAIR_UPDATES = 256  # a row: with many targets, the later pairs go unused
_SETTLED = 100.0  # labels, after which the origin and unit of target encoding stay put
_ROUNDING = 1e-6  # deviations
_GOLDEN_ANGLE = 2.399963  # spreads the targets' loadings, so that no two are alike


class Trial(State):
    """The last rows, on which candidates for the limited room are tried: see `selection.py`."""

    limit: int = whole()  # the rows that there is memory for
    written: int = whole()
    due: int = whole()  # the value of `written` at the next selection
    cells: Array = array("trial_rows", "features", fill=math.nan)
    errors: Array = array("trial_rows")  # as they would have been without the pairs


class Encoding(LearnerState):
    """Which terms there are is decided in `terms.py`."""

    role: Array = array("features", dtype=np.int64)
    salt: Array = array("features", dtype=np.int64)  # from the name, so that shards agree on own
    whole_run: Array = array("features", dtype=np.int64)
    gaps: Array = array("features", dtype=np.int64)
    previous: Array = array("features", fill=math.nan)
    span: Array = array("features", 2, fill=math.nan)  # the first and last date learned
    main: Array = array("mains", 2, dtype=np.int64)  # its cell, and its grouping
    day: Array = array("mains", 3)  # the last one learned, its rows, and those of the one before
    pair: Array = array("pairs", 2, dtype=np.int64)  # two mains; for slopes, a main and a cell
    is_slope: Array = array("pairs")
    tracked: Array = array("tracked", 2, dtype=np.int64)  # a main, and one of its statistics
    coded: Array = array("features", "codes", dtype=np.int64)  # a column's first own: see `_code`
    table: Slots = part(Slots)
    additive: Additive = part(Additive)
    recent: RecentRows = part(RecentRows)
    trial: Trial = part(Trial)
    origin: Array = array("targets")
    inverse_unit: Array = array("targets")
    last_label: Array = array("targets", fill=math.nan)
    most_slots: int = whole(1)
    scale: Scale = part(Scale, kept=False, columns="features")  # the owner's; without it, no slopes

    # The row in hand.
    features: Array = scratch("features")
    key: Array = scratch("terms", dtype=np.int64)
    error: Array = scratch("targets")  # of the model's prediction; NaN if there was none
    others: Array = scratch("targets")  # these two are working space for the arguments of `learn`
    last_as_asked: Array = scratch("targets")

    def check(self) -> None:
        n_mains = len(self.main)
        bounded = (
            (self.main[:, 0], len(self.role)),
            (self.pair[:, 0], n_mains),
            (self.pair[:, 1], np.where(self.is_slope, len(self.role), n_mains)),
            (self.tracked[:, 0], n_mains),
            (self.tracked[:, 1], slots.N_STATISTICS),
        )
        if any(((indices < 0) | (indices >= size)).any() for indices, size in bounded):
            raise ValueError("a key refers to a column or a main that is not there")
        if self.n_inputs > MOST_LAGS:
            raise ValueError("too many recent statistics are tracked")
        if len(self.additive.prior) != n_mains + len(self.pair):
            raise ValueError("the effects do not match the terms")
        if self.recent.x.shape[1] != np.count_nonzero(self.role != NUMBER):
            raise ValueError("the last rows' categories do not match the columns")

    @property
    def n_inputs(self) -> int:
        return count_inputs.py_func(self)  # type: ignore[attr-defined]


@inlined
def count_inputs(own: Encoding) -> int:
    """How many inputs `fill_inputs` gives for each target."""
    return _FIRST_TRACKED + len(own.tracked) if len(own.main) else 0


@inlined
def _is_small_whole(value: float) -> bool:
    return abs(value) <= _LARGEST_WHOLE and value == math.floor(value)


@inlined
def main_key(own: Encoding, main: int, row: Array) -> int:
    cell, grouping = own.main[main, 0], own.main[main, 1]
    value = row[cell]
    salt = scramble(own.salt[cell] + grouping)
    if grouping == MISSING:
        return scramble(salt + math.isnan(value))
    if math.isnan(value) or own.whole_run[cell] == NOT_WHOLE:
        return NO_KEY
    if own.role[cell] == NUMBER and not _is_small_whole(value):
        return NO_KEY
    group = calendar.group(grouping, value)
    return NO_KEY if grouping == MONTH_END and not group else scramble(salt + group)


@inlined
def _pair_key(own: Encoding, pair: int) -> int:
    """A pair has a key only once both its members have: ids would fill the table with pairs."""
    first, second = own.pair[pair, 0], own.pair[pair, 1]
    is_unused = pair * len(own.last_label) >= MOST_PAIR_UPDATES
    if is_unused or own.additive.slot[first] == NO_SLOT:
        return NO_KEY
    if own.is_slope[pair]:
        return scramble(own.key[first] + own.salt[second])
    if own.additive.slot[second] == NO_SLOT:
        return NO_KEY
    return scramble(own.key[first] + own.key[second])


@inlined
def standardised(scale: Scale, cell: int, value: float) -> float:
    if math.isnan(value) or not scale.live[cell]:
        return 0.0
    return clip((value - scale.mean[cell]) * inverse_deviation(scale, cell), -_FURTHEST, _FURTHEST)


@inlined
def _loading(own: Encoding, target: int) -> float:
    """Mixes the targets into one number."""
    return own.inverse_unit[target] * (math.cos(_GOLDEN_ANGLE * target) if target else 1.0)


@inlined
def _shrunk(kept: Array, mean: float, variance: float) -> float:
    """Towards the mean of all rows, with Efron and Morris's limited translation."""
    count = kept[COUNT]
    limit = _MOST_SHRINKAGE * math.sqrt((kept[VARIANCE] + variance / count**2) / count)
    return kept[MEAN] + clip(
        (mean - kept[MEAN]) * _MEAN_PRIOR / (count + _MEAN_PRIOR), -limit, limit
    )


@inlined
def _encoded(own: Encoding, slot: int, targets: Scale) -> float:
    """A category's shrunk mean label. Its origin and unit are fixed, so others cannot move it.

    A new one is at the origin. At the running mean, a column of ids would wander by a hair, and
    the steep slope that learners fit to that would throw out any id that came again.
    """
    total = 0.0
    for target in range(0 if slot == NO_SLOT else len(own.last_label)):
        kept = own.table.statistics[slot, target]
        if kept[COUNT]:
            mean = _shrunk(kept, targets.mean[target], targets.variance[target])
            total += _loading(own, target) * (mean - own.origin[target])
    # A column's only value so far has the mean of all rows, and learners must not fit the rounding.
    return total if abs(total) > _ROUNDING else 0.0


@inlined
def _place_among_coded(own: Encoding, main: int) -> int:
    """Where the row's category is in `coded`, or would be put; -1 if it came too late."""
    key, coded = own.key[main], own.coded[own.main[main, 0]]
    for place in range(len(coded) if key != NO_KEY and own.main[main, 1] != MISSING else 0):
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
def look_up(own: Encoding, row: Array, targets: Scale) -> None:
    """Fill `features` for a checked row, with NaN for what is missing, and add up its effects."""
    for cell in range(len(own.features)):
        value, role = row[cell], own.role[cell]
        is_moment = role > CATEGORY and not math.isnan(value)
        own.features[cell] = calendar.feature(role, value, own.span[cell]) if is_moment else value
    if not len(own.main):
        return
    found, n_mains = own.additive.slot, len(own.main)
    for term in range(len(found)):
        pair, multiplier = term - n_mains, 1.0
        key = main_key(own, term, row) if pair < 0 else _pair_key(own, pair)
        if pair >= 0 and own.is_slope[pair]:
            cell = own.pair[pair, 1]
            multiplier = standardised(own.scale, cell, row[cell])
        own.key[term], own.additive.multiplier[term] = key, multiplier
        found[term] = NO_SLOT if key == NO_KEY else slots.find(own.table, key)
    for main in range(n_mains):
        if is_category(own, main):
            cell = own.main[main, 0]
            if _place_among_coded(own, main) >= 0:
                own.features[cell] = _code(own.key[main])
            else:
                own.features[cell] = _encoded(own, found[main], targets)
    backfitting.add_up(own.additive, own.table)


@inlined
def effect(own: Encoding, target: int) -> float:
    """After `look_up`: what the keys add to the learners' estimate, whatever the recent rows."""
    return own.additive.sums[target, RESIDUAL]


@inlined
def is_category(own: Encoding, main: int) -> bool:
    return own.role[own.main[main, 0]] == CATEGORY and own.main[main, 1] != MISSING


@inlined
def _size(label: float, targets: Scale, target: int) -> float:
    return abs(label) + _LEAST_SIZE * math.sqrt(targets.variance[target])


@compiled
def fill_inputs(own: Encoding, targets: Scale, target: int, base: float, inputs: Array) -> None:
    """After `look_up`: the corrections of `base` that recent labels suggest."""
    if not len(own.main):
        return
    last = base if math.isnan(own.last_label[target]) else own.last_label[target]
    growth = own.additive.sums[target, GROWTH] * _size(last, targets, target)
    inputs[_LAST_INPUT], inputs[_GROWN_INPUT] = last - base, last + growth - base
    for index in range(len(own.tracked)):
        slot, statistic = own.additive.slot[own.tracked[index, 0]], own.tracked[index, 1]
        value = 0.0
        if slot != NO_SLOT and own.table.statistics[slot, target, COUNT] > 0.0:
            value = own.table.statistics[slot, target, statistic]
            value -= 0.0 if statistic == FAST_RESIDUAL else base
        inputs[_FIRST_TRACKED + index] = value


@compiled
def _watch_cells(own: Encoding, row: Array) -> bool:
    """Follow the span of dates, whole numbers and gaps. Return whether a main effect is due."""
    is_due = False
    for cell in range(len(own.role)):
        value, previous, run = row[cell], own.previous[cell], own.whole_run[cell]
        if math.isnan(value):
            # After a 1 the column may be an indicator, whose gaps are zeros.
            if own.gaps[cell] == NO_GAP and own.role[cell] <= TREND and previous != 1.0:
                own.gaps[cell], is_due = FIRST_GAP, True
            continue
        own.previous[cell] = value
        if own.role[cell] > CATEGORY and not math.isnan(previous):
            # Only as far as two successive dates go, since one alone may be a stray.
            first, last = own.span[cell, 0], own.span[cell, 1]
            earlier, later = min(value, previous), max(value, previous)
            own.span[cell, 0] = first if first < later else later
            own.span[cell, 1] = last if last > earlier else earlier
        if run == NOT_WHOLE or own.role[cell] != NUMBER:
            continue
        if not _is_small_whole(value):
            own.whole_run[cell] = NOT_WHOLE
        elif run < WHOLE_RUN or (run == WHOLE_RUN and value != previous):
            own.whole_run[cell] += 1
            is_due |= run == WHOLE_RUN
    return is_due


@compiled
def _claim_slots(own: Encoding) -> None:
    table, found = own.table, own.additive.slot
    table.clock += 1
    for term in range(len(found)):
        if found[term] != NO_SLOT:
            table.last_seen[found[term]] = table.clock
    for term in range(len(found)):
        if found[term] == NO_SLOT and own.key[term] != NO_KEY:
            slot = found[term] = slots.claim(table, own.key[term], math.inf)
            if slot != NO_SLOT:
                table.last_seen[slot] = table.clock
                backfitting.add_key(own.additive, table, term)
        if found[term] != NO_SLOT:
            priors = own.additive.prior[term]
            table.label_worth[found[term]] = 1.0 / min(priors[RESIDUAL], priors[LABEL])


@inlined
def _claim_codes(own: Encoding) -> None:
    for main in range(len(own.main)):
        place = _place_among_coded(own, main)
        if place >= 0:
            own.coded[own.main[main, 0], place] = own.key[main]


@compiled
def _average_label(
    own: Encoding, target: int, label: float, residual: float, weight: float
) -> None:
    for main in range(len(own.main)):
        slot = own.additive.slot[main]
        if slot == NO_SLOT:
            continue
        kept = own.table.statistics[slot, target]
        rate = weight / (min(kept[COUNT], MEMORY) + weight)
        fast_rate = FAST_RATE * min(weight, 1.0)
        if kept[COUNT] > 0.0:  # later rows count for more, as the first errors are the worst
            slow_rate = min(weight, 1.0) * min(3.0 / min(kept[COUNT], MEMORY), 1.0)
            error = residual if math.isnan(own.error[target]) else own.error[target]
            kept[VARIANCE] += slow_rate * ((label - kept[MEAN]) ** 2 - kept[VARIANCE])
            kept[SQUARED_ERROR] += slow_rate * (error**2 - kept[SQUARED_ERROR])
        kept[MEAN] += rate * (label - kept[MEAN])
        kept[LAST_LABEL] = label
        kept[FAST_LABEL] += max(rate, fast_rate) * (label - kept[FAST_LABEL])
        kept[FAST_RESIDUAL] += fast_rate * (residual - kept[FAST_RESIDUAL])


@inlined
def _weigh_days(own: Encoding, row: Array) -> None:
    """To a day of the month, a day's rows are one label: the first foretell the rest, but that says
    nothing of next month."""
    own.additive.weight[:] = own.additive.tunes[:] = 1.0
    for main in range(len(own.main)):
        if own.main[main, 1] >= MONTH_DAY and own.key[main] != NO_KEY:
            day, number = own.day[main], calendar.day_number(row[own.main[main, 0]])
            if number != day[0]:
                day[0], day[1], day[2] = number, 0.0, day[1]
            day[1] += 1.0
            own.additive.weight[main] = 1.0 / max(day[1], day[2])
            own.additive.tunes[main] = day[1] == 1.0


@inlined
def _pairs_effect(own: Encoding, target: int) -> float:
    total = 0.0
    for term in range(len(own.main), len(own.key)):
        total += backfitting.residual_effect(own.additive, own.table, term, target)
    return total


@inlined
def _keep_for_trial(own: Encoding, row: Array, error: float) -> None:
    trial = own.trial
    if len(trial.errors):
        place, trial.written = trial.written % len(trial.errors), trial.written + 1
        copy(trial.cells[place], row[: len(own.role)])
        trial.errors[place] = error


@compiled
def learn(
    own: Encoding, row: Array, targets: Scale, y: Array, estimate: Array, last: Array, weight: float
) -> bool:
    """After `look_up`: learn the labels `y`. Return whether `terms.maintain` should be called.

    `estimate` is that of the learners, without `effect`. `last` is `last_label` as it stood when
    the row was asked about. `weight` is relative to that of the average row.
    """
    if len(own.main):
        _claim_slots(own)
        _claim_codes(own)
        _weigh_days(own, row)
        mixed_error = 0.0
        for target in range(len(y)):
            if math.isnan(y[target]):
                continue
            label, sums, errors = y[target], own.additive.sums[target], own.additive.errors[target]
            errors[RESIDUAL] = residual = label - estimate[target] - sums[RESIDUAL]
            errors[LABEL] = label - targets.mean[target] - sums[LABEL]
            size = errors[GROWTH] = 0.0
            if not math.isnan(last[target]):
                size = _size(last[target], targets, target)
                errors[GROWTH] = label - last[target] - size * sums[GROWTH]
            if targets.count[target] < 2.0:  # there was no estimate yet, and no mean
                errors[RESIDUAL] = errors[LABEL] = residual = 0.0
            mixed_error += _loading(own, target) * (residual + _pairs_effect(own, target))
            _average_label(own, target, label, residual, weight)
            backfitting.learn(own.additive, own.table, target, size, weight)
        backfitting.tune_priors(own.additive)
        _keep_for_trial(own, row, mixed_error)
    for target in range(len(y)):
        if not math.isnan(y[target]):
            own.last_label[target] = y[target]
        if targets.count[target] <= _SETTLED or not own.inverse_unit[target]:
            own.origin[target] = targets.mean[target]
            own.inverse_unit[target] = inverse_deviation(targets, target)
    n_slots = len(own.table.keys)
    is_crowded = n_slots < own.most_slots and 2 * (own.table.used + len(own.key)) > n_slots
    return _watch_cells(own, row) or is_crowded or 0 < own.trial.due <= own.trial.written
