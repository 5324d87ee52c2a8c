"""The rare work on `Keys`: which factors and pairs there are, the table's size, and pooling."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.calendar import DAY_TYPE_HOUR, HOUR, VALUE, WEEK_HOUR, WEEKDAY
from streamrbf.core.row import Cell
from streamrbf.learners.effects import slots
from streamrbf.learners.effects.effects import MEMORY
from streamrbf.learners.effects.keys import IS_FACTOR, NOT_WHOLE, WHOLE_RUN, Keys
from streamrbf.learners.effects.slots import COUNT, FAST_LABEL, FAST_RESIDUAL, LAST_LABEL

# The factors that a cell gives, by its role. Of a moment's cells, two stand for all.
_GROUPINGS = {
    calendar.CATEGORY: (VALUE,),
    calendar.DAY_SINE: (HOUR,),
    calendar.WEEKEND: (DAY_TYPE_HOUR, WEEK_HOUR, WEEKDAY),
}
# The statistics of a factor that the stacker is given, by its grouping.
_TRACKED = {
    VALUE: (LAST_LABEL, FAST_LABEL, FAST_RESIDUAL),
    DAY_TYPE_HOUR: (FAST_LABEL,),
    WEEK_HOUR: (FAST_LABEL,),
}
_PAIRED = VALUE, HOUR, WEEKDAY
_MOST_PAIRED = 8  # factors, which make up to 28 pairs
_MOST_SLOPES = 24
_MOST_TRACKED = 20  # within `MOST_LAGS`
_FIRST_SLOTS = 64
_SPARED = 30.0  # labels of each key outlast a change: a rare key would take long to recover
# An hour's labels come in a run, whose first few foretell the next and not the same hour next week.
_CALENDAR_PRIOR = 15.0


def new_keys(n_features: int = 0, n_targets: int = 0, n_codes: int = 0) -> Keys:
    """The first `n_codes` categories of each column will be features by code, and not by mean."""
    sizes = dict.fromkeys(("factors", "pairs", "families", "tracked", "raw_cells"), 0)
    sizes |= {"slots": 1, "trail_rows": 1, "codes": n_codes}
    return Keys(features=n_features, targets=n_targets, **sizes)


def widened(keys: Keys, cells: Sequence[Cell], n_targets: int, budget: int) -> Keys:
    """A copy with more cells and so many targets, which stays within about `budget` bytes."""
    known = len(keys.role)
    n_raw = keys.trail.x.shape[1] + sum(cell.role != calendar.NUMBER for cell in cells)
    trail = keys.trail.widened(n_raw, budget)
    keys.most_slots = max((budget - trail.most_bytes) // slots.bytes_per_slot(n_targets), 1)
    if len(keys.table.keys) > keys.most_slots:
        keys.table = keys.table.rehashed(keys.most_slots)
    keys = _resized(keys, features=known + len(cells), targets=n_targets)
    keys.trail = trail
    for index, cell in enumerate(cells, known):
        keys.role[index], keys.salt[index] = cell
    # The calendar comes first, so that it is paired and tracked however many categories there are.
    for index in sorted(range(known, len(keys.role)), key=lambda index: -keys.role[index]):
        for grouping in _GROUPINGS.get(keys.role[index], ()):
            keys = _with_factor(keys, index, grouping)
    return maintain(_with_slopes(keys))


def maintain(keys: Keys) -> Keys:
    """Do what `keys.learn` has asked for. The result may be a copy."""
    for cell in np.flatnonzero(keys.whole_run == WHOLE_RUN + 1).tolist():
        has_room = len(_paired(keys)) < _MOST_PAIRED
        keys.whole_run[cell] = IS_FACTOR if has_room else NOT_WHOLE
        if has_room:
            keys = _with_factor(keys, cell, VALUE)
    _make_room(keys, len(keys.key))
    if keys.trail.needs_room:
        keys.trail = keys.trail.holding(keys.trail.rows)
    return keys


def _make_room(keys: Keys, n_new_keys: int) -> None:
    """Double the table until it would be at most half full, if the budget allows."""
    n_slots = len(keys.table.keys)
    while n_slots < min(2 * (keys.table.used + n_new_keys), keys.most_slots):
        n_slots = min(max(2 * n_slots, _FIRST_SLOTS), keys.most_slots)
    if n_slots > len(keys.table.keys):
        keys.table = keys.table.rehashed(n_slots)


def _resized(keys: Keys, **sizes: int) -> Keys:
    """The table is large, and is copied only for a new target."""
    table, n_targets = keys.table, len(keys.last_label)
    keys.table = slots.Slots(slots=1, targets=n_targets)
    copy = keys.resized(**sizes)
    keys.table = table
    is_alike = len(copy.last_label) == n_targets
    copy.table = table if is_alike else table.resized(targets=len(copy.last_label))
    if len(copy.role) == len(keys.role):
        copy.scale = keys.scale
    return copy


def _paired(keys: Keys) -> list[int]:
    return np.flatnonzero(np.isin(keys.factor[:, 1], _PAIRED)).tolist()


def _with_factor(keys: Keys, cell: int, grouping: int) -> Keys:
    factor, partners = len(keys.factor), _paired(keys)
    if grouping not in _PAIRED or len(partners) >= _MOST_PAIRED:
        partners = []
    if grouping != VALUE:  # the calendar has its own pairs
        partners = [other for other in partners if keys.factor[other, 1] == VALUE]
    statistics = _TRACKED.get(grouping, ())
    if keys.role[cell] == calendar.NUMBER or len(keys.tracked) + len(statistics) > _MOST_TRACKED:
        statistics = ()
    n_tracked, n_families = len(keys.tracked), len(keys.key)
    wider = _resized(
        keys, factors=factor + 1, families=n_families + 1, tracked=n_tracked + len(statistics)
    )
    wider.factor[factor] = cell, grouping
    wider.tracked[n_tracked:, 0], wider.tracked[n_tracked:, 1] = factor, statistics
    # Families are the factors and then the pairs, so a new factor moves in before the pairs.
    wider.effects.reorder({"families": [*range(factor), n_families, *range(factor, n_families)]})
    if grouping != VALUE:
        wider.effects.least_prior[factor] = _CALENDAR_PRIOR
    return _with_pairs(wider, [(partner, factor) for partner in partners], are_slopes=False)


def _with_pairs(keys: Keys, pairs: Sequence[tuple[int, int]], are_slopes: bool) -> Keys:
    if not pairs:
        return keys
    n_pairs = len(keys.pair)
    wider = _resized(keys, pairs=n_pairs + len(pairs), families=len(keys.key) + len(pairs))
    wider.pair[n_pairs:], wider.is_slope[n_pairs:] = pairs, are_slopes
    return wider


def _with_slopes(keys: Keys) -> Keys:
    """Give each category its own slope along each number, as far as there is room."""
    categories = np.flatnonzero(keys.role[keys.factor[:, 0].tolist()] == calendar.CATEGORY).tolist()
    numbers = np.flatnonzero(keys.role == calendar.NUMBER).tolist()
    known = set(map(tuple, keys.pair[keys.is_slope > 0].tolist()))
    new = (pair for pair in itertools.product(categories, numbers) if pair not in known)
    room = max(_MOST_SLOPES - len(known), 0)
    return _with_pairs(keys, list(itertools.islice(new, room)), are_slopes=True)


def emptied(keys: Keys) -> Keys:
    """Keys with the same factors, that have learned nothing."""
    empty = _resized(keys)
    empty.table = slots.Slots(slots=1, targets=len(keys.last_label))
    empty.trail = keys.trail.holding(keys.trail.x[:0])
    empty.last_label[:], empty.effects.labels[:] = np.nan, 0.0
    return maintain(empty)


def reorder(keys: Keys, orders: Mapping[str, Sequence[int]]) -> None:
    """Put the features and the targets in these orders."""
    is_raw, order = keys.role != calendar.NUMBER, list(orders["features"])
    keys.reorder({**orders, "raw_cells": (np.cumsum(is_raw) - 1)[order][is_raw[order]]})
    places, slopes = np.argsort(orders["features"]), keys.is_slope > 0
    keys.factor[:, 0] = places[keys.factor[:, 0].tolist()]
    keys.pair[slopes, 1] = places[keys.pair[slopes, 1].tolist()]


def forget(keys: Keys, factor: float) -> None:
    """Multiply the weight of all that the keys have learned by `factor`, but spare a little."""
    counts = keys.table.statistics[:, :, COUNT]
    counts[...] = np.clip(factor * np.minimum(counts, MEMORY), np.minimum(counts, _SPARED), counts)


def _family_names(keys: Keys) -> list[frozenset[tuple[int, int]]]:
    """Names by which shards, whose columns may be in any order, know the same family."""
    factors = [(keys.salt[cell], grouping) for cell, grouping in keys.factor.tolist()]
    pairs = [
        frozenset({factors[first], (keys.salt[second], -1) if is_slope else factors[second]})
        for (first, second), is_slope in zip(keys.pair.tolist(), keys.is_slope, strict=True)
    ]
    return [frozenset({factor}) for factor in factors] + pairs


def pooled(shards: Sequence[Keys]) -> Keys:
    """All that shards with the same columns and targets know. The first gives their order."""
    first, n_targets = shards[0], len(shards[0].last_label)
    cells = list(map(Cell, first.role, first.salt))
    budget = first.most_slots * slots.bytes_per_slot(n_targets) + first.trail.most_bytes
    keys = widened(new_keys(n_codes=first.coded.shape[1]), cells, n_targets, budget)
    for cell in np.flatnonzero(keys.role == calendar.NUMBER):
        runs = np.concatenate([shard.whole_run[shard.salt == keys.salt[cell]] for shard in shards])
        keys.whole_run[cell] = (
            NOT_WHOLE if NOT_WHOLE in runs else min(runs.max(initial=0), WHOLE_RUN + 1)
        )
    for cell in np.flatnonzero(keys.role > calendar.CATEGORY):
        ends = np.concatenate([shard.span[shard.salt == keys.salt[cell]] for shard in shards])
        keys.span[cell] = np.fmin.reduce(ends, None), np.fmax.reduce(ends, None)
    for coded, salt in zip(keys.coded, keys.salt, strict=True):
        given = np.concatenate([shard.coded[shard.salt == salt] for shard in shards]).T.ravel()
        earliest = list(dict.fromkeys(given[given != slots.NO_KEY]))[: len(coded)]
        coded[: len(earliest)] = earliest
    keys = maintain(keys)
    priors = [dict(zip(_family_names(s), s.effects.prior, strict=True)) for s in shards]
    for family, name in enumerate(_family_names(keys)):
        if known := [own[name] for own in priors if name in own]:
            keys.effects.prior[family] = np.exp(np.log(known).mean(axis=0))
    for shard in shards:
        _make_room(keys, shard.table.used + len(keys.key))
        slots.pool_into(keys.table, shard.table)
        np.copyto(keys.last_label, shard.last_label, where=~np.isnan(shard.last_label))
    return keys
