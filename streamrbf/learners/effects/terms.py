"""The rare work on an `Encoding`: which terms there are, the table's size, and pooling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.calendar import (
    DAY_TYPE_HOUR,
    HOUR,
    MISSING,
    MONTH_DAY,
    MONTH_END,
    VALUE,
    WEEK_HOUR,
    WEEKDAY,
)
from streamrbf.core.row import Cell
from streamrbf.learners.effects import selection, slots
from streamrbf.learners.effects.backfitting import MEMORY
from streamrbf.learners.effects.encoding import (
    FIRST_GAP,
    HAS_EFFECTS,
    HAS_GAPS,
    NOT_WHOLE,
    WHOLE_RUN,
    Encoding,
)
from streamrbf.learners.effects.selection import Pair
from streamrbf.learners.effects.slots import COUNT, FAST_LABEL, FAST_RESIDUAL, LAST_LABEL
from streamrbf.numerics.state import Array

# The main effects that a cell gives, by its role. Of a moment's cells, two stand for all.
_GROUPINGS = {
    calendar.CATEGORY: (VALUE,),
    calendar.DAY_SINE: (HOUR,),
    calendar.WEEKEND: (DAY_TYPE_HOUR, WEEK_HOUR, WEEKDAY, MONTH_DAY, MONTH_END),
}
# The statistics of a main effect that the stacker is given, by its grouping.
_TRACKED = {
    VALUE: (LAST_LABEL, FAST_LABEL, FAST_RESIDUAL),
    DAY_TYPE_HOUR: (FAST_LABEL,),
    WEEK_HOUR: (FAST_LABEL,),
}
_MOST_TRACKED = 20  # within `MOST_LAGS`
_MOST_OF_NUMBERS = 64  # main effects of whole numbers and of gaps
_FIRST_SLOTS = 64
_TRIAL_SHARE, _FEWEST_TRIAL_ROWS, _MOST_TRIAL_ROWS = 0.125, 256, 2048  # the share is of the budget
_LONGEST_WAIT = 8192  # rows, between trials
_SPARED = 30.0  # labels of each key outlast a change: a rare key would take long to recover
# An hour's labels come in a run, whose first few foretell the next and not the same hour next week.
_CALENDAR_PRIOR = 15.0


def new_encoding(n_codes: int = 0) -> Encoding:
    """The first `n_codes` categories of each column will be features by code, and not by mean."""
    empty = "features", "targets", "mains", "pairs", "terms", "tracked", "raw_cells", "trial_rows"
    return Encoding(slots=1, recent_rows=1, codes=n_codes, **dict.fromkeys(empty, 0))


def widened(own: Encoding, cells: Sequence[Cell], n_targets: int, budget: int) -> Encoding:
    """A copy with more cells and so many targets, which stays within about `budget` bytes."""
    known, n_cells = len(own.role), len(own.role) + len(cells)
    n_raw = own.recent.x.shape[1] + sum(cell.role != calendar.NUMBER for cell in cells)
    recent, row_bytes = own.recent.widened(n_raw, budget), 8 * (n_cells + 1)
    own.trial.limit = min(int(_TRIAL_SHARE * budget / row_bytes), _MOST_TRIAL_ROWS)
    left = budget - recent.most_bytes - own.trial.limit * row_bytes
    own.most_slots = max(left // slots.bytes_per_slot(n_targets), 1)
    if len(own.table.keys) > own.most_slots:
        own.table = own.table.rehashed(own.most_slots)
    n_trial_rows = min(len(own.trial.errors), own.trial.limit)
    own = _resized(own, features=n_cells, targets=n_targets, trial_rows=n_trial_rows)
    own.recent = recent
    for index, cell in enumerate(cells, known):
        own.role[index], own.salt[index] = cell
    # The calendar comes first, so that it is tracked however many categories there are.
    for index in sorted(range(known, n_cells), key=lambda index: -own.role[index]):
        for grouping in _GROUPINGS.get(own.role[index], ()):
            own = _with_main(own, index, grouping)
    return maintain(_with_pairs(own, selection.filled(own)))


def maintain(own: Encoding) -> Encoding:
    """Do what `encoding.learn` has asked for. The result may be a copy."""
    due = [(cell, VALUE) for cell in np.flatnonzero(own.whole_run == WHOLE_RUN + 1).tolist()]
    due += [(cell, MISSING) for cell in np.flatnonzero(own.gaps == FIRST_GAP).tolist()]
    for cell, grouping in due:
        has_room = np.sum(own.role[own.main[:, 0].tolist()] == calendar.NUMBER) < _MOST_OF_NUMBERS
        if grouping == VALUE:
            own.whole_run[cell] = HAS_EFFECTS if has_room else NOT_WHOLE
        else:
            own.gaps[cell] = HAS_GAPS
        if has_room:
            own = _with_main(own, cell, grouping)
    if due:
        own = _with_pairs(own, selection.filled(own))
    if len(own.main) and own.trial.due <= own.trial.written and own.trial.limit:
        own = _with_next_trial(_with_selected(own) if own.trial.written else own)
    _make_room(own, len(own.key))
    if own.recent.needs_room:
        own.recent = own.recent.holding(own.recent.rows)
    return own


def _with_selected(own: Encoding) -> Encoding:
    pairs, replacements = selection.select(own)
    own.tracked[:, 0] = [replacements.get(main, main) for main in own.tracked[:, 0].tolist()]
    return _with_pairs(own, pairs)


def _with_next_trial(own: Encoding) -> Encoding:
    """Each has twice the rows of the last, up to a limit, and then they come ever more rarely."""
    written = own.trial.written
    n_rows = min(max(2 * written, _FEWEST_TRIAL_ROWS), own.trial.limit)
    if n_rows != len(own.trial.errors):
        own = _resized(own, trial_rows=n_rows)
    own.trial.due = n_rows if written < n_rows else written + min(2 * written, _LONGEST_WAIT)
    return own


def _make_room(own: Encoding, n_new_keys: int) -> None:
    """Double the table until it would be at most half full, if the budget allows."""
    n_slots = len(own.table.keys)
    while n_slots < min(2 * (own.table.used + n_new_keys), own.most_slots):
        n_slots = min(max(2 * n_slots, _FIRST_SLOTS), own.most_slots)
    if n_slots > len(own.table.keys):
        own.table = own.table.rehashed(n_slots)


def _resized(own: Encoding, **sizes: int) -> Encoding:
    """The table is large, and is copied only for a new target."""
    table, n_targets = own.table, len(own.last_label)
    own.table = slots.Slots(slots=1, targets=n_targets)
    copy = own.resized(**sizes)
    own.table = table
    is_alike = len(copy.last_label) == n_targets
    copy.table = table if is_alike else table.resized(targets=len(copy.last_label))
    if len(copy.role) == len(own.role):
        copy.scale = own.scale
    return copy


def _with_main(own: Encoding, cell: int, grouping: int) -> Encoding:
    main, statistics = len(own.main), _TRACKED.get(grouping, ())
    if own.role[cell] == calendar.NUMBER or len(own.tracked) + len(statistics) > _MOST_TRACKED:
        statistics = ()
    n_tracked, n_terms = len(own.tracked), len(own.key)
    wider = _resized(own, mains=main + 1, terms=n_terms + 1, tracked=n_tracked + len(statistics))
    wider.main[main] = cell, grouping
    wider.tracked[n_tracked:, 0], wider.tracked[n_tracked:, 1] = main, statistics
    # The terms are the main effects and then the pairs, so a new one moves in before the pairs.
    wider.additive.reorder({"terms": [*range(main), n_terms, *range(main, n_terms)]})
    if VALUE < grouping < MISSING:
        wider.additive.least_prior[main] = _CALENDAR_PRIOR
    return wider


def _with_pairs(own: Encoding, pairs: Sequence[Pair]) -> Encoding:
    """With just these. Those that stay keep their priors."""
    known, n_mains, n_terms = selection.pairs_of(own), len(own.main), len(own.key)
    if pairs == known:
        return own
    old = {pair: term for term, pair in enumerate(known, n_mains)}
    order = [*range(n_mains), *(old.get(pair, n_terms) for pair in pairs)]
    additive = own.additive.resized(terms=max(n_terms + 1, len(order)))  # with a blank one
    additive.reorder({"terms": np.resize(order, len(additive.prior))})
    own = _resized(own, pairs=len(pairs), terms=len(order))
    own.additive, own.pair = additive.resized(terms=len(order)), np.reshape(pairs, (-1, 3))[:, :2]
    own.is_slope[:] = [pair.is_slope for pair in pairs]
    return own


def emptied(own: Encoding) -> Encoding:
    """A state with the same terms, that has learned nothing."""
    empty = _resized(own)
    empty.table = slots.Slots(slots=1, targets=len(own.last_label))
    empty.recent = own.recent.holding(own.recent.x[:0])
    empty.trial.written = empty.trial.due = 0
    empty.last_label[:], empty.additive.labels[:] = np.nan, 0.0
    return maintain(empty)


def reorder(own: Encoding, orders: Mapping[str, Sequence[int]]) -> None:
    """Put the features and the targets in these orders."""
    is_raw, order = own.role != calendar.NUMBER, list(orders["features"])
    own.reorder({**orders, "raw_cells": (np.cumsum(is_raw) - 1)[order][is_raw[order]]})
    places, slopes = np.argsort(orders["features"]), own.is_slope > 0
    own.main[:, 0] = places[own.main[:, 0].tolist()]
    own.pair[slopes, 1] = places[own.pair[slopes, 1].tolist()]


def forget(own: Encoding, factor: float) -> None:
    """Multiply the weight of all that has been learned by `factor`, but spare a little."""
    counts = own.table.statistics[:, :, COUNT]
    counts[...] = np.clip(factor * np.minimum(counts, MEMORY), np.minimum(counts, _SPARED), counts)


Name = frozenset[tuple[int, int]]


def _names(own: Encoding, pairs: Sequence[Pair]) -> list[Name]:
    """Of the main effects and these pairs. Shards agree on them, whatever their columns' order."""
    mains = [(own.salt[cell], grouping) for cell, grouping in own.main.tolist()]
    return [frozenset({main}) for main in mains] + [
        frozenset({mains[first], (own.salt[second], -1) if is_slope else mains[second]})
        for first, second, is_slope in pairs
    ]


def _with_pooled_terms(own: Encoding, shards: Sequence[Encoding]) -> Encoding:
    """The shards' pairs, as far as there is room, and the geometric means of their priors."""
    priors: dict[Name, list[Array]] = {}
    for shard in shards:
        names = _names(shard, selection.pairs_of(shard))
        for name, prior in zip(names, shard.additive.prior, strict=True):
            priors.setdefault(name, []).append(np.log(prior))
    candidates = selection.candidates(own)
    named = zip(candidates, _names(own, candidates)[len(own.main) :], strict=True)
    known = {pair: np.min(priors[name]) for pair, name in named if name in priors}
    pairs = selection.filled(own, sorted(known, key=known.__getitem__))
    own = _with_pairs(own, pairs)
    for term, name in enumerate(_names(own, pairs)):
        if name in priors:
            own.additive.prior[term] = np.exp(np.mean(priors[name], axis=0))
    return own


def pooled(shards: Sequence[Encoding]) -> Encoding:
    """All that shards with the same columns and targets know. The first gives their order."""
    first, n_targets = shards[0], len(shards[0].last_label)
    cells = list(map(Cell, first.role, first.salt))
    budget = first.most_slots * slots.bytes_per_slot(n_targets) + first.recent.most_bytes
    budget += first.trial.limit * 8 * (len(cells) + 1)
    own = widened(new_encoding(first.coded.shape[1]), cells, n_targets, budget)
    own.origin, own.inverse_unit = first.origin, first.inverse_unit
    for cell, salt in enumerate(own.salt):
        own.gaps[cell] = FIRST_GAP * any(shard.gaps[shard.salt == salt].any() for shard in shards)
    for cell in np.flatnonzero(own.role == calendar.NUMBER).tolist():
        runs = np.concatenate([shard.whole_run[shard.salt == own.salt[cell]] for shard in shards])
        own.whole_run[cell] = (
            NOT_WHOLE if NOT_WHOLE in runs else min(runs.max(initial=0), WHOLE_RUN + 1)
        )
    for cell in np.flatnonzero(own.role > calendar.CATEGORY).tolist():
        ends = np.concatenate([shard.span[shard.salt == own.salt[cell]] for shard in shards])
        own.span[cell] = np.fmin.reduce(ends, None), np.fmax.reduce(ends, None)
    for coded, salt in zip(own.coded, own.salt, strict=True):
        given = np.concatenate([shard.coded[shard.salt == salt] for shard in shards]).T.ravel()
        earliest = list(dict.fromkeys(given[given != slots.NO_KEY]))[: len(coded)]
        coded[: len(earliest)] = earliest
    own = _with_pooled_terms(maintain(own), shards)
    for shard in shards:
        _make_room(own, shard.table.used + len(own.key))
        slots.pool_into(own.table, shard.table)
        np.copyto(own.last_label, shard.last_label, where=~np.isnan(shard.last_label))
    return own
