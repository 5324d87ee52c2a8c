"""Finds the question that a label answers.

A row that was asked about once is found by its hash. Equal rows are taken in turn: the first after
the last label's. So questions that get no label are passed over, and do not delay those that do.
Once a label comes for one that was passed over, labels are out of order, and the oldest is taken.
A row that comes back altered, as through a scaler, is found as the nearest.
"""

from __future__ import annotations

import math

from streamrbf.core.calendar import NUMBER
from streamrbf.core.learner import Example, inverse_deviation
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.state import Array, State, real, whole
from streamrbf.stream import horizon, pending
from streamrbf.stream.horizon import Clock
from streamrbf.stream.pending import NONE, Pending, before, slot_at

_RATE = 1 / 16  # of the running means
_MOST_SEARCHED = 512  # questions, for the nearest
_CLEARLY_NEAREST = math.log(0.15)  # of the second nearest's distance; chance gives about 0.3
_SURPLUSES = 2  # one burst of questions may be the start of a delay
_LONG_RUN = 16  # labels that fit, or rows that differ, beyond chance


class Matcher(State):
    n_turns: int = whole()  # questions, since none last waited
    turn: int = whole()  # that of the last label's question
    last_identity: int = whole()
    last_wanted: int = whole()  # by the newest question, while disordered
    is_disordered: int = whole(at_most=1)  # whether a label has come for a row that was passed over
    usual_backlog: float = real()
    n_fitting: int = whole()  # successive labels that fitted the newest question, while disordered
    # How often more than one question has come for a label, while each label fitted the newest.
    surpluses: int = whole()
    turns_at_label: int = whole()
    nearness: float = real()  # the mean log of the nearest question's distance over the second's
    n_unseen: int = whole()  # questions from before the first label, whose rows could not be read
    is_ambiguous: int = whole(kept=False)  # whether the last match was a choice among equal rows
    was_unseen: int = whole(kept=False)  # whether the last label was for one of those questions


@inlined
def _is_newest(waiting: Pending, slot: int) -> bool:
    return slot != NONE and slot == slot_at(waiting, waiting.span - 1)


@compiled
def newest_equal(waiting: Pending, cells: Array, ignored: float, key: float) -> int:
    """It may have been asked about before the row's last columns were known."""
    if not waiting.span:
        return NONE
    total, width = pending.hash_row(cells, ignored, key), len(cells)
    slot = before(waiting, pending.identity_of(total), NONE)
    while slot == NONE and not key and width > waiting.width[waiting.first]:
        width -= 1
        total -= pending.term(width, cells[width])
        slot = before(waiting, pending.identity_of(total), NONE)
        slot = slot if slot != NONE and waiting.width[slot] <= width else NONE
    return slot


@inlined
def _is_prompt(matcher: Matcher) -> bool:
    """Rows that come in a cycle fit the newest question at some delays too, but with no surplus."""
    is_long = matcher.is_disordered > 0 and matcher.n_fitting >= _LONG_RUN
    return is_long or matcher.surpluses >= _SURPLUSES


@compiled
def in_turn(matcher: Matcher, waiting: Pending, newest: int) -> int:
    """Of a question and the equal ones before it, that which the next label would answer."""
    identity, chosen = waiting.identity[newest], newest
    slot = before(waiting, identity, newest)
    matcher.is_ambiguous = slot != NONE
    if _is_prompt(matcher) and _is_newest(waiting, newest):
        matcher.is_ambiguous = 0
        return newest
    if matcher.is_disordered or waiting.turn[newest] <= matcher.turn:
        return pending.oldest_of(waiting, identity)
    while slot != NONE and waiting.turn[slot] > matcher.turn:
        chosen, slot = slot, before(waiting, identity, slot)
    return chosen


@compiled
def _nearest(matcher: Matcher, waiting: Pending, cells: Array, example: Example) -> int:
    """It is believed only while the labels lie far nearer to their questions than chance would."""
    nearest, least, second = NONE, 1.0 * len(cells), 1.0 * len(cells)
    for offset in range(max(waiting.span - _MOST_SEARCHED, 0), waiting.span):
        slot, distance = slot_at(waiting, offset), 0.0
        if not waiting.identity[slot] or waiting.repeats[slot]:
            continue
        for cell, value in enumerate(cells):
            gap = abs(value - waiting.cells[slot, cell])
            if gap > 0.0:
                is_number = example.role[cell] == NUMBER
                distance += (
                    min(gap * inverse_deviation(example.features, cell), 1.0) if is_number else 1.0
                )
            if distance >= second:
                break
        if distance < least:
            nearest, least, second = slot, distance, least
        else:
            second = min(second, distance)
    ratio = max(least / second, 1e-2) if second else 1.0
    matcher.nearness += _RATE * (math.log(ratio) - matcher.nearness)
    return nearest if matcher.nearness < _CLEARLY_NEAREST and ratio < 0.5 else NONE


@compiled
def find(
    matcher: Matcher, waiting: Pending, cells: Array, ignored: float, key: float, example: Example
) -> int:
    """The slot of the question that a label for this row answers, or `NONE`."""
    slot = newest_equal(waiting, cells, ignored, key)
    matcher.is_ambiguous = matcher.was_unseen = 0
    n_asked, matcher.turns_at_label = matcher.n_turns - matcher.turns_at_label, matcher.n_turns
    is_newest = _is_newest(waiting, slot)
    if n_asked:
        matcher.surpluses = matcher.surpluses + (n_asked > 1) if is_newest else 0
    matcher.n_fitting = (
        matcher.n_fitting + (n_asked > 0) if is_newest and matcher.is_disordered else 0
    )
    if matcher.n_unseen:  # the label is one of theirs, unless it plainly is not
        is_distinct = waiting.count >= _LONG_RUN and is_newest
        is_distinct = is_distinct and before(waiting, waiting.identity[slot], slot) == NONE
        is_prompt = is_distinct or _is_prompt(matcher) or (key != 0 and slot != NONE)
        matcher.n_unseen, matcher.last_identity = 0 if is_prompt else matcher.n_unseen - 1, 0
        matcher.was_unseen = not is_prompt
        if not is_prompt:
            return NONE
    if key or not waiting.span:
        return slot
    if slot == NONE:
        return NONE if ignored else _nearest(matcher, waiting, cells, example)
    is_shown_again = not n_asked and waiting.identity[slot] == matcher.last_identity
    if is_shown_again and waiting.turn[slot] <= matcher.turn and not waiting.repeats[slot]:
        return NONE  # as by bagging
    chosen = in_turn(matcher, waiting, slot)
    is_passed_over = matcher.is_ambiguous > 0 and waiting.turn[chosen] <= matcher.turn
    matcher.is_disordered = (matcher.is_disordered or is_passed_over) and not _is_prompt(matcher)
    return chosen


@compiled
def refresh_before(waiting: Pending, slot: int, later: int, key: float) -> int:
    """The question before `later` that is about the same event as that in `slot`, or `NONE`.

    An id names one event. So does a date, if the row was asked about from several times before it.
    """
    other = before(waiting, waiting.identity[slot], later)
    while other != NONE and (waiting.lead[other] > 0.0 or waiting.lead[slot] > 0.0 or key):
        is_new = waiting.lead[other] > 0.0 and waiting.lead[other] != waiting.lead[slot]
        if other != slot and (key or (is_new and not waiting.repeats[other])):
            return other
        other = before(waiting, waiting.identity[slot], other)
    return NONE


@compiled
def settle(matcher: Matcher, waiting: Pending, clock: Clock, slot: int) -> None:
    """The question in `slot` has had its label. Without one, labels are taken to come in order."""
    if slot == NONE:
        backlog = horizon.backlog(clock) - (not matcher.was_unseen)
        clock.position = clock.n_questions - max(backlog, 0.0)
        return
    backlog = clock.n_questions - waiting.serial[slot]
    matcher.usual_backlog += _RATE * (backlog - matcher.usual_backlog)
    clock.position = clock.n_questions - (
        matcher.usual_backlog if matcher.is_ambiguous else backlog
    )
    if not matcher.is_disordered:
        _drop_repeats_before(matcher, waiting, slot)
    matcher.turn, matcher.last_identity = waiting.turn[slot], waiting.identity[slot]
    pending.release(waiting, slot)
    if not waiting.span:
        matcher.n_turns = matcher.turn = matcher.turns_at_label = matcher.last_identity = 0
        matcher.is_disordered = matcher.last_wanted = 0
        clock.n_questions, clock.position = 0, 0.0


@compiled
def _drop_repeats_before(matcher: Matcher, waiting: Pending, slot: int) -> None:
    """Those that are passed over for a later question were the same row, asked about again."""
    other, n_left = slot, waiting.turn[slot] - matcher.turn - 1
    while n_left > 0 and other != waiting.first:
        other, n_left = (other or len(waiting.identity)) - 1, n_left - 1
        is_repeat = waiting.identity[other] > 0 and waiting.repeats[other] > 0
        if is_repeat and waiting.asked_at[other] < waiting.asked_at[slot]:
            n_left *= other != waiting.first
            pending.release(waiting, other)
