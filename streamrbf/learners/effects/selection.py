"""Gives the limited room for pairs and for recent labels to the columns that gain from it.

Each candidate is tried on the last rows, where it predicts each error from those before it in the
same group. Until one has shown a gain, the room is lent to those that came first.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.calendar import CATEGORY, HOUR, MISSING, NUMBER, VALUE, WEEKDAY
from streamrbf.learners.effects.encoding import (
    FAST_RATE,
    MOST_PAIR_UPDATES,
    Encoding,
    main_key,
    standardised,
)
from streamrbf.learners.effects.slots import NO_KEY
from streamrbf.numerics.compile.jit import batch_entry_point, inlined
from streamrbf.numerics.hashing import scramble
from streamrbf.numerics.state import Array

Keys = NDArray[np.int64]

MOST_PAIRS = 32
_LENT = 12, 8  # to interactions, and to slopes
_MOST_TRIED = 2048  # at one selection; if there are more, a random choice
_SIGNIFICANT = 4.0  # the t statistic that a gain needs
_INCUMBENCY = (
    2.0  # a term that has been learned gives way only to one that gains so many times more
)
_PRIOR_ROWS = 3.0
_GROUPS = 4096  # that a trial tells apart


class Pair(NamedTuple):
    first: int  # a main effect
    second: int  # a later one or, for a slope, a cell
    is_slope: bool


def pairs_of(own: Encoding) -> list[Pair]:
    return list(map(Pair, *own.pair.T.tolist(), (own.is_slope > 0).tolist()))


def _mains(own: Encoding, *groupings: int) -> list[int]:
    return np.flatnonzero(np.isin(own.main[:, 1], groupings)).tolist()


def _categories(own: Encoding) -> list[int]:
    return [main for main in _mains(own, VALUE) if own.role[own.main[main, 0]] == CATEGORY]


def _interactions(own: Encoding, mains: Sequence[int]) -> Iterator[Pair]:
    is_timed = np.isin(own.main[:, 1], (HOUR, WEEKDAY)).tolist()  # the calendar has its own pairs
    for place, second in enumerate(mains):
        for first in mains[:place]:
            if not (is_timed[first] and is_timed[second]):
                yield Pair(first, second, False)


def _slopes(own: Encoding, mains: Sequence[int]) -> Iterator[Pair]:
    cells, numbers = own.main[:, 0].tolist(), np.flatnonzero(own.role == NUMBER).tolist()
    return (Pair(main, cell, True) for main in mains for cell in numbers if cell != cells[main])


def candidates(own: Encoding) -> list[Pair]:
    mains = _mains(own, VALUE, HOUR, WEEKDAY, MISSING)
    return [*_interactions(own, mains), *_slopes(own, mains)]


def filled(own: Encoding, pairs: Sequence[Pair] | None = None) -> list[Pair]:
    """These pairs, or the present ones, and then those to which spare room is lent."""
    interactions = _interactions(own, _mains(own, VALUE, HOUR, WEEKDAY))
    lent = map(itertools.islice, (interactions, _slopes(own, _categories(own))), _LENT)
    given = pairs_of(own) if pairs is None else pairs
    return list(dict.fromkeys(itertools.chain(given, *lent)))[:MOST_PAIRS]


@batch_entry_point
def _read(own: Encoding, cells: Array, keys: Keys, numbers: Array) -> None:
    for row in range(len(cells)):
        for main in range(len(own.main)):
            keys[main, row] = main_key(own, main, cells[row])
        for cell in range(len(own.role)):
            numbers[cell, row] = standardised(own.scale, cell, cells[row, cell])


@inlined
def _gain(
    first: Keys, second: Keys, slope: Array, errors: Array, least_rate: float, groups: Array
) -> float:
    """The squared error that the groups' running means explain, or 0 if that may be chance."""
    groups[:] = 0.0
    product = spread = square = 0.0
    for row, error in enumerate(errors):
        if first[row] != NO_KEY and second[row] != NO_KEY:
            group = groups[(scramble(first[row] + second[row]) >> 1) % _GROUPS]
            predicted = slope[row] * group[0]
            product += predicted * error
            spread += (predicted * error) ** 2
            square += predicted**2
            group[1] += slope[row] ** 2
            rate = max(1.0 / (group[1] + _PRIOR_ROWS), least_rate)
            group[0] += rate * slope[row] * (error - predicted)
    return product**2 / square if product > _SIGNIFICANT * spread**0.5 else 0.0


@batch_entry_point
def _try(
    pairs: Keys, keys: Keys, numbers: Array, errors: Array, rate: float, work: Array, gains: Array
) -> None:
    """The last row of `numbers` is all ones."""
    for index, pair in enumerate(pairs):
        second, slope = (pair[0], pair[1]) if pair[2] else (pair[1], len(numbers) - 1)
        gains[index] = _gain(keys[pair[0]], keys[second], numbers[slope], errors, rate, work)


def select(own: Encoding) -> tuple[list[Pair], dict[int, int]]:
    """The pairs, best first; and a successor for each column whose recent labels give way."""
    trial, n_rows = own.trial, len(own.trial.errors)
    order = np.arange(max(trial.written - n_rows, 0), trial.written) % n_rows
    keys = np.empty((len(own.main), len(order)), np.int64)
    numbers, errors = np.ones((len(own.role) + 1, len(order))), trial.errors[order]
    # What the last error foretells is the level's to correct, and would flatter any slow column.
    errors[1:] -= errors[:-1] * (errors[1:] @ errors[:-1]) / (errors @ errors + 1e-290)
    _read(own, trial.cells[order], keys, numbers)

    def ranked(held: list[Pair], others: list[Pair], least_rate: float) -> list[Pair]:
        tried = held + [pair for pair in others if pair not in held]
        pairs, gains = np.array(tried, np.int64).reshape(-1, 3), np.empty(len(tried))
        _try(pairs, keys, numbers, errors, least_rate, np.empty((_GROUPS, 2)), gains)
        gains[: len(held)] *= _INCUMBENCY
        places = np.argsort(-gains, kind="stable").tolist()
        return [tried[place] for place in places if place < len(held) or gains[place]]

    every, priors = candidates(own), own.additive.prior[len(own.main) :].min(axis=1)
    chosen = np.sort(np.random.default_rng(trial.written).permutation(len(every))[:_MOST_TRIED])
    held = [pairs_of(own)[place] for place in np.argsort(priors, kind="stable")]
    room = min(MOST_PAIRS, -(-MOST_PAIR_UPDATES // len(own.last_label)))
    pairs = ranked(held, [every[place] for place in chosen], 0.0)[:room]

    alone = [Pair(main, main, False) for main in _categories(own)]
    tracked = [each for each in alone if each.first in own.tracked[:, 0]]
    best = ranked(tracked, alone, FAST_RATE)[: len(tracked)]
    leaving = [each.first for each in tracked if each not in best]
    return pairs, dict(
        zip(leaving, (each.first for each in best if each not in tracked), strict=True)
    )
