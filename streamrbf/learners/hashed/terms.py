"""A row's terms, and the sums and the steps of the linear model over them.

The score of a target is Σ weight·x. Each weight has a prior of N(0, 1) and takes the step of a
Kalman filter that keeps only the variances. So x holds the term's prior deviation: that of its
kind, shared among the row's terms of that kind, times the *gain* of its group. A gain follows the
gradient of the loss, so a column that proves useless fades and a strong one is learned sooner.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from streamrbf.core import bags
from streamrbf.core.calendar import CATEGORY, NUMBER
from streamrbf.core.learner import Example, LearnerState, Scale, inverse_deviation
from streamrbf.learners.hashed import table as tables
from streamrbf.learners.hashed.table import (
    COUNT,
    FIRST_ROW,
    LAST_ROW,
    MEAN,
    NO_SLOT,
    VARIANCE,
    HashTable,
)
from streamrbf.numerics.compile.jit import compiled, inlined
from streamrbf.numerics.hashing import scramble
from streamrbf.numerics.state import Array, array, part, real, scratch, whole
from streamrbf.numerics.vector import clip

# The kinds of term. Each of the first four is one group; the others have a group in each cell.
BIAS, NUMBERS, PAIRS, NOVELTY, CATEGORIES, ENTRIES = range(6)
N_SHARED = CATEGORIES
# The prior variance of the sum of each kind: over the target's variance, and in log odds.
_PRIORS = (1.0, 0.2, 0.2, 0.1, 0.1, 1.0), (0.2, 1.0, 0.3, 0.6, 0.6, 10.0)

_LONGEST_NAME = 5  # words: longer text is not also a category
_NOVEL_ROWS = 2.0  # for so many, a category also has a term for being new
_MOST_PAIR_WEIGHTS = 4096  # a row with more has no pairs
_DENSE = 0.95  # an entry that comes in such a share of rows is centred
_FURTHEST = 6.0  # deviations
_MEMORY = 1000.0  # rows, of the moments of entries and of gradients
_DRIFT = 3e-5  # of the prior variance: a weight regains so much at each use
_SMOOTHING = 0.1  # naive Bayes adds so many rows of an average class to each term
_GAIN_RATE, _ENTRY_GAIN_RATE, _LEAST_GAIN, _MOST_GAIN = 0.2, 0.06, 0.05, 7.0
_ALLOWANCE, _ALARM, _FADE = 0.12, 25.0, 0.3  # of `overshoot`, in deviations; and what is then kept
_SKEWED = 1.4  # deviations: a number whose mean is so near its least value is read by its log


class Terms(LearnerState):
    table: HashTable = part(HashTable)
    rows: int = whole()
    gain: Array = array("groups", fill=1.0)
    squared_gradient: Array = array("groups")  # of each gain's log, summed over recent rows
    usual_size: Array = array("features")  # of a cell's bag: see `_entry_scale`
    recurrence: Array = array("features", fill=1.0)  # the share of its entries that were known
    noise: Array = array("targets", fill=1.0)  # the squared error, over the target's variance
    class_terms: Array = array("targets")  # all that naive Bayes has counted
    overshoot: float = real()  # a CUSUM of the rows on which smaller weights would have done better
    mean_square: float = real()  # of its steps
    classifies: int = whole(at_most=1)

    # The sums over the row in hand.
    score: Array = scratch("targets")
    second_score: Array = scratch("targets")
    uncertainty: Array = scratch("targets")  # the variance of `score`
    n_counted: float = real(kept=False)  # by naive Bayes
    n_new: int = whole(kept=False)  # terms that have no slot,
    new_size: float = real(kept=False)  # and the sum of their x², which `uncertainty` lacks
    lift: Array = scratch("targets")  # by which naive Bayes multiplies the counts of a class

    # Its steps. A weight moves by variance·x·`step`, and the variance by −(variance·x)²·`shrink`.
    error: Array = scratch("targets")  # minus the gradient of the loss in the score
    step: Array = scratch("targets")
    second_step: Array = scratch("targets")  # for classes, what is added to the counts
    shrink: Array = scratch("targets")
    prior: Array = scratch("targets")  # the variance with which a new term starts
    gradient: Array = scratch("groups")

    known: NDArray[np.int64] = scratch("features", dtype=np.int64)  # the keys of its categories
    spans: NDArray[np.int64] = scratch("features", 2, dtype=np.int64)  # of its bags

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"groups": N_SHARED + 2 * sizes["features"]}


@inlined
def _add(own: Terms, slot: int, x: float, evidence: float) -> None:
    weight, variance, second = (
        own.table.weight[slot],
        own.table.variance[slot],
        own.table.second[slot],
    )
    score, uncertainty, second_score = own.score, own.uncertainty, own.second_score
    for target in range(len(score)):
        score[target] += x * weight[target]
        uncertainty[target] += x * x * variance[target]
    if not own.classifies:
        for target in range(len(score)):
            second_score[target] += x * second[target]
    elif evidence:
        own.n_counted += 1.0
        for target in range(len(score)):
            if second[target]:
                second_score[target] += evidence * math.log(1.0 + second[target] * own.lift[target])


@inlined
def _fade_slot(own: Terms, slot: int, kept: float) -> None:
    variance, second = own.table.variance[slot], own.table.second[slot]
    for target in range(len(variance)):
        variance[target] /= kept + (1.0 - kept) * variance[target]
        second[target] *= kept if own.classifies else 1.0


@inlined
def _move(own: Terms, slot: int, x: float, group: int, evidence: float, forgetting: float) -> None:
    weight, variance, second = (
        own.table.weight[slot],
        own.table.variance[slot],
        own.table.second[slot],
    )
    usage, pull = own.table.usage[slot], 0.0
    error, step, second_step, shrink = own.error, own.step, own.second_step, own.shrink
    if forgetting < 1.0:
        _fade_slot(own, slot, forgetting ** (own.rows - usage[LAST_ROW]))
    if not own.classifies:
        for target in range(len(step)):
            second[target] += variance[target] * x * second_step[target]
    elif evidence:
        for target in range(len(step)):
            second[target] += second_step[target]
            own.class_terms[target] += second_step[target]
    for target in range(len(step)):
        pull += error[target] * weight[target]
        reach = variance[target] * x
        weight[target] += reach * step[target]
        left = max(variance[target] - reach * reach * shrink[target], 0.0)
        variance[target] = left + _DRIFT * (1.0 - left)
    own.gradient[group] += x * pull
    usage[COUNT], usage[LAST_ROW] = usage[COUNT] + 1.0, own.rows


@compiled
def _visit(
    own: Terms, example: Example, learns: bool, key: int, x: float, group: int, evidence: float
) -> int:
    """Add a term to the sums, or learn it. Naive Bayes takes it by `evidence`. Return its slot."""
    slot, x = tables.find(own.table, key), x * own.gain[group]
    if learns:
        slot = tables.claim(own.table, key, own.rows, own.prior) if slot == NO_SLOT else slot
        if slot != NO_SLOT:
            _move(own, slot, x, group, evidence, example.forgetting)
    elif slot != NO_SLOT:
        _add(own, slot, x, evidence)
    else:
        own.n_new, own.new_size = own.n_new + 1, own.new_size + x * x
    return slot


@inlined
def _deviation(own: Terms, kind: int, n_terms: float) -> float:
    return math.sqrt(_PRIORS[own.classifies][kind] / max(n_terms, 1e-9))


@inlined
def _count(own: Terms, slot: int) -> float:
    return 0.0 if slot == NO_SLOT else own.table.usage[slot, COUNT]


@inlined
def _entry_key(example: Example, cell: int, entry: int) -> int:
    return scramble(scramble(example.salt[cell]) + bags.name_at(example.bags, entry))


@inlined
def _rarity(own: Terms, slot: int) -> float:
    """The inverse document frequency."""
    return 1.0 + math.log(max((own.rows + 1.0) / (_count(own, slot) + 1.0), 1.0))


@inlined
def _standardised(own: Terms, slot: int, value: float) -> tuple[float, bool]:
    """An entry's value in its own units, and whether it is dense.

    An entry that most rows lack is measured from zero, or its presence would say nothing.
    """
    if slot == NO_SLOT:
        return math.copysign(1.0, value), False
    usage = own.table.usage[slot]
    is_dense = usage[COUNT] >= max(_DENSE * (own.rows - usage[FIRST_ROW]), 3.0)
    if is_dense and usage[VARIANCE] > 0.0:
        scaled = (value - usage[MEAN]) / math.sqrt(usage[VARIANCE])
    else:
        scaled, is_dense = value / math.sqrt(usage[VARIANCE] + usage[MEAN] ** 2 + 1e-290), False
    return clip(scaled, -_FURTHEST, _FURTHEST), is_dense


@inlined
def _admit(usage: Array, value: float) -> None:
    """Count a value into its entry's moments, no further out than a few times those before it."""
    reach = _FURTHEST * math.sqrt(usage[VARIANCE] + usage[MEAN] ** 2)
    change = clip(value - usage[MEAN], -reach, reach) if reach else value
    rate = 1.0 / min(usage[COUNT], _MEMORY)
    usage[MEAN] += rate * change
    usage[VARIANCE] = (1.0 - rate) * (usage[VARIANCE] + rate * change * change)


@compiled
def _entry_scale(own: Terms, example: Example, learns: bool, cell: int, n_bags: float) -> float:
    """A longer text says more than a short one, though less than in proportion.

    Unknown names have no part in this, so that they change no prediction. A column whose words
    never come again, as those of ids do not, counts for little.
    """
    size, n_new, start, stop = 0.0, 0, own.spans[cell, 0], own.spans[cell, 1]
    for entry in range(start, stop):
        slot = tables.find(own.table, _entry_key(example, cell, entry))
        size += 0.0 if slot == NO_SLOT else _rarity(own, slot) ** 2
        n_new += slot == NO_SLOT
    full, recurrence = size + n_new * _rarity(own, NO_SLOT) ** 2, own.recurrence[cell]
    usual = own.usual_size[cell] if own.usual_size[cell] else full
    if learns:
        own.usual_size[cell] = usual + (full - usual) / min(own.rows + 2.0, 0.2 * _MEMORY)
        own.recurrence[cell] += (1.0 - n_new / (stop - start) - recurrence) / (0.1 * _MEMORY)
    share = recurrence * recurrence / max(n_bags, 1.0)
    return _deviation(own, ENTRIES, math.sqrt(max(size, 0.25 * usual) * usual) / max(share, 1e-9))


@compiled
def visit_entry(
    own: Terms, example: Example, learns: bool, cell: int, entry: int, scale: float
) -> None:
    key, value = _entry_key(example, cell, entry), bags.value_at(example.bags, entry)
    slot = tables.find(own.table, key)
    x, is_dense = _standardised(own, slot, value)
    x *= scale * _rarity(own, slot)
    slot = _visit(own, example, learns, key, x, N_SHARED + 2 * cell + 1, 0.0 if is_dense else 1.0)
    if learns and slot != NO_SLOT:
        _admit(own.table.usage[slot], value)


@inlined
def _is_category(own: Terms, example: Example, cell: int) -> bool:
    return (
        example.role[cell] == CATEGORY and own.spans[cell, 1] - own.spans[cell, 0] <= _LONGEST_NAME
    )


@inlined
def _is_number(example: Example, cell: int) -> bool:
    is_given = example.features.live[cell] > 0.0 and not math.isnan(example.cells[cell])
    return example.role[cell] == NUMBER and is_given


@inlined
def _squashed(scale: Scale, cell: int, value: float) -> float:
    """A number about its mean, in no unit, and without a long tail."""
    unit, span = inverse_deviation(scale, cell), scale.mean[cell] - scale.low[cell]
    if 0.0 < span * unit < _SKEWED:
        return min(math.log(max(value - scale.low[cell], 0.0) / span + 0.05) + 0.4, _FURTHEST)
    return clip(math.asinh((value - scale.mean[cell]) * unit), -_FURTHEST, _FURTHEST)


@compiled
def _survey(own: Terms, example: Example) -> tuple[int, int, float]:
    """Fill `spans`, and count the row's numbers, and its columns of categories and of bags."""
    n_numbers, n_categories, n_bags = 0, 0, 0.0
    for cell, value in enumerate(example.cells):
        start = stop = 0
        if example.role[cell] == CATEGORY and not math.isnan(value):
            start, stop = bags.find(example.bags, value, example.salt[cell])
        own.spans[cell, 0], own.spans[cell, 1] = start, stop
        n_numbers += _is_number(example, cell)
        n_categories += _is_category(own, example, cell)
        n_bags += own.recurrence[cell] if stop > start or own.usual_size[cell] else 0.0
    return n_numbers, n_categories, n_bags


@compiled
def _visit_category(own: Terms, example: Example, learns: bool, cell: int, n_terms: int) -> int:
    """A missing one is as a new one. Return its key, or 0 if it is new: ids get no pairs."""
    salt, key, count = example.salt[cell], 0, 0.0
    if not math.isnan(example.cells[cell]):
        key = scramble(scramble(salt + 1) + int(example.cells[cell]))
        count, x = _count(own, tables.find(own.table, key)), _deviation(own, CATEGORIES, n_terms)
        _visit(own, example, learns, key, x, N_SHARED + 2 * cell, 0.5)
    if count < _NOVEL_ROWS:
        x = _deviation(own, NOVELTY, n_terms)
        _visit(own, example, learns, scramble(salt + 2 + int(count)), x, NOVELTY, 0.0)
    return key if count else 0


@compiled
def visit_row(own: Terms, example: Example, learns: bool) -> None:
    """Go through the row's terms. Doing so twice needs no memory that grows with the row."""
    n_numbers, n_categories, n_bags = _survey(own, example)
    _visit(own, example, learns, scramble(BIAS), _deviation(own, BIAS, 1.0), BIAS, 0.0)
    n_known = 0
    for cell, salt in enumerate(example.salt):
        if _is_number(example, cell):
            x = _squashed(example.features, cell, example.x[cell]) * _deviation(
                own, NUMBERS, n_numbers
            )
            _visit(own, example, learns, scramble(salt), x, NUMBERS, 0.0)
        if _is_category(own, example, cell):
            own.known[n_known] = _visit_category(own, example, learns, cell, n_categories)
            n_known += own.known[n_known] != 0
        if own.spans[cell, 1] > own.spans[cell, 0]:
            x = _entry_scale(own, example, learns, cell, n_bags)
            for entry in range(own.spans[cell, 0], own.spans[cell, 1]):
                visit_entry(own, example, learns, cell, entry, x)
    n_pairs = n_known * (n_known - 1) // 2
    x = _deviation(own, PAIRS, n_pairs)
    for first in range(n_known if n_pairs * len(own.score) <= _MOST_PAIR_WEIGHTS else 0):
        for second in range(first):
            key = scramble(own.known[first] + own.known[second])
            _visit(own, example, learns, key, x, PAIRS, 0.5)


@inlined
def clear_sums(own: Terms) -> None:
    own.score[:] = own.second_score[:] = own.uncertainty[:] = 0.0
    own.n_counted, own.n_new, own.new_size = 0.0, 0, 0.0


@compiled
def add_up(own: Terms, example: Example) -> None:
    """Fill the sums."""
    total, n_classes = 0.0, len(own.lift)
    for count in own.class_terms:
        total += count + 1.0
    for target, count in enumerate(own.class_terms):
        own.lift[target] = total / ((count + 1.0) * _SMOOTHING * n_classes)
    clear_sums(own)
    visit_row(own, example, False)


@compiled
def weigh_entries(own: Terms, example: Example, cell: int, factor: float, scores: Array) -> None:
    """After `add_up`: fill (entries, 2, targets) with what each adds to the two scores.

    Those to the second are multiplied by `factor`.
    """
    scale = _entry_scale(own, example, False, cell, _survey(own, example)[2])
    for index in range(len(scores)):
        clear_sums(own)
        visit_entry(own, example, False, cell, own.spans[cell, 0] + index, scale)
        for target in range(len(own.score)):
            scores[index, 0, target] = own.score[target]
            scores[index, 1, target] = factor * own.second_score[target]


@compiled
def fade(own: Terms, factor: float) -> None:
    """Multiply the weight of all rows so far. The weights stay, but will move sooner."""
    for slot in range(own.table.used):
        _fade_slot(own, slot, factor)
    for target in range(len(own.class_terms)):
        own.class_terms[target] *= factor
    own.overshoot = 0.0


@compiled
def _watch(own: Terms) -> None:
    """Weights that are out of date only add noise, so the gradient keeps asking for less."""
    gradient = 0.0
    for group in range(BIAS + 1, len(own.gain)):
        gradient += own.gradient[group]
    own.mean_square += (gradient**2 - own.mean_square) / min(own.rows + 1.0, 100.0)
    if own.rows > 0.3 * _MEMORY and gradient:  # by then the gains have settled
        pull = gradient / math.sqrt(own.mean_square)
        own.overshoot = max(own.overshoot - clip(pull, -3.0, 3.0) - _ALLOWANCE, 0.0)
    if own.overshoot > _ALARM:
        fade(own, _FADE)


@compiled
def learn(own: Terms, example: Example) -> None:
    """Once the steps are set: move the weights and the gains."""
    own.gradient[:] = 0.0
    visit_row(own, example, True)
    for group in range(BIAS + 1, len(own.gain)):
        gradient = own.gradient[group]
        if gradient:
            squared = own.squared_gradient[group] * (1.0 - 1.0 / _MEMORY) + gradient * gradient
            rate = _ENTRY_GAIN_RATE if group > N_SHARED and group % 2 else _GAIN_RATE
            gain = own.gain[group] * math.exp(rate * gradient / math.sqrt(squared + 2.0))
            own.gain[group] = clip(gain, _LEAST_GAIN, _MOST_GAIN)
            own.squared_gradient[group] = squared
    if example.detects_change:
        _watch(own)
    own.rows += 1
