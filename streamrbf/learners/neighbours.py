"""Nearest neighbours: corrects `base` by its residuals on the most similar recent rows.

Distance is the sum of absolute differences between codes. A code is a standardised value, squashed
so that a long tail does not dominate, scaled by its feature's emphasis, and held in 16 bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core import window_learner
from streamrbf.core.dataset import Dataset
from streamrbf.core.learner import Example, Steps, inverse_deviation, inverse_roots, is_probe
from streamrbf.core.window import Window
from streamrbf.core.window_learner import WindowLearner, WindowState
from streamrbf.numerics import codes
from streamrbf.numerics.codes import LINE, add_gap, load
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array, array, scratch, whole
from streamrbf.numerics.vector import clip, copy

NEIGHBOURS = 8
MOST_FEATURES = 32  # the most relevant ones are searched
SQUASH = 2.0  # deviations from the mean at which a code is halfway to its end
LEAST_RELEVANCE = 1e-4  # a share that every feature is granted
IDLE = 0.02  # with less of a contribution, it searches only for probes
NEAR = 0.05  # of the furthest neighbour's distance: any nearer counts little more
PRIOR_WEIGHT = 0.1  # belief in no correction, against a neighbour of average weight
_RECODED_EVERY = 0.25  # of the window: the rows in which all features take up the present scales
CODE_UNIT = 2.0**13  # small enough that only the most distant rows are `_FAR`
_FAR = 2**16 - 1


class Memory(WindowState):
    """A feature takes up the example's scale and relevance when it is next recoded."""

    centre: Array = array("features")
    gain: Array = array("features")
    emphasis: Array = array("features")  # the root of its share of relevance; 0 if it is constant
    codes: NDArray[np.uint16] = array("features", "rows", padded=True, dtype=np.uint16)
    recoded: int = whole()  # features so far, in turn
    wait: int = whole()  # rows until the next

    searched: NDArray[np.int64] = scratch(MOST_FEATURES, dtype=np.int64)
    distance: NDArray[np.uint16] = scratch("rows", padded=True, dtype=np.uint16)
    least: NDArray[np.uint16] = scratch(LINE, dtype=np.uint16)
    nearest: NDArray[np.int64] = scratch(NEIGHBOURS, dtype=np.int64)
    nearest_distance: NDArray[np.int64] = scratch(NEIGHBOURS, dtype=np.int64)
    total: Array = scratch("targets")


@inlined
def _code(memory: Memory, feature: int, value: float) -> int:
    standard = clip((value - memory.centre[feature]) * memory.gain[feature], -1e9, 1e9)
    squashed = 1.0 + standard / (SQUASH + abs(standard))
    return int(CODE_UNIT * memory.emphasis[feature] * squashed)


@compiled
def _recode(memory: Memory, example: Example, feature: int) -> None:
    total = 0.0
    for relevance in example.relevance:
        total += relevance
    share = example.relevance[feature] / total if total > 0.0 else 1.0 / len(example.x)
    gain = inverse_deviation(example.features, feature)
    memory.centre[feature], memory.gain[feature] = example.features.mean[feature], gain
    memory.emphasis[feature] = math.sqrt(share + LEAST_RELEVANCE) if gain else 0.0
    for row in range(example.window.count):
        memory.codes[feature, row] = _code(memory, feature, example.window.x[feature, row])


@compiled
def _choose_features(memory: Memory) -> int:
    """Fill `searched` with the features of most emphasis, and return how many."""
    emphasis, searched = memory.emphasis, memory.searched
    count, place, bar = 0, 0, 0.0
    for feature in range(len(emphasis)):
        if emphasis[feature] > bar:
            searched[place] = feature
            count = place = min(count + 1, MOST_FEATURES)
            if count == MOST_FEATURES:  # from now on, a feature displaces the weakest
                place, bar = 0, emphasis[searched[0]]
                for other in range(1, count):
                    if emphasis[searched[other]] < bar:
                        place, bar = other, emphasis[searched[other]]
    return count


@inlined
def _operands(memory: Memory, x: Array, feature: int) -> tuple[NDArray[np.uint16], Any]:
    return memory.codes[feature], codes.repeat(_code(memory, feature, x[feature]))


@compiled
def _measure(memory: Memory, x: Array, n_rows: int) -> None:
    """Fill `distance`. Four features to a pass keep the sums in registers for most of the work."""
    distance, searched, n_searched = memory.distance, memory.searched, _choose_features(memory)
    if not n_searched:
        distance[:] = 0
    for first in range(0, n_searched, 4):
        a, own_a = _operands(memory, x, searched[first])
        b, own_b = _operands(memory, x, searched[min(first + 1, n_searched - 1)])
        c, own_c = _operands(memory, x, searched[min(first + 2, n_searched - 1)])
        d, own_d = _operands(memory, x, searched[min(first + 3, n_searched - 1)])
        for start in range(0, n_rows, LINE):
            total = load(distance, start) if first else codes.repeat(0)
            total = add_gap(total, load(a, start), own_a)
            if first + 1 < n_searched:
                total = add_gap(total, load(b, start), own_b)
            if first + 2 < n_searched:
                total = add_gap(total, load(c, start), own_c)
            if first + 3 < n_searched:
                total = add_gap(total, load(d, start), own_d)
            codes.store(distance, start, total)


@compiled
def _find_limit(memory: Memory, n_rows: int) -> int:
    """A distance that enough rows are below, and few more, from the least in each lane."""
    least, limit = codes.repeat(_FAR), 0
    for start in range(0, n_rows - LINE + 1, LINE):
        least = codes.minimum(least, load(memory.distance, start))
    codes.store(memory.least, 0, least)
    for distance in memory.least:
        n_nearer = codes.count_bits(codes.below(least, codes.repeat(distance)))
        limit = max(limit, (distance + 1) * (n_nearer < NEIGHBOURS))
    return min(limit, _FAR)


@compiled
def _select(memory: Memory, window: Window, limit: int) -> int:
    """Fill `nearest` with rows below `limit` that have weight, nearest first. Return how many."""
    nearest, distances, count = memory.nearest, memory.nearest_distance, window.count
    found = 0
    distances[:] = limit
    for start in range(0, count, LINE):
        candidates = codes.below(load(memory.distance, start), codes.repeat(limit))
        while candidates:
            row = start + codes.lowest_bit(candidates)
            candidates &= candidates - 1
            distance = memory.distance[row]
            if row < count and distance < limit and window.weight[row] > 0.0:
                place = min(found, NEIGHBOURS - 1)
                while place and distances[place - 1] > distance:
                    nearest[place], distances[place] = nearest[place - 1], distances[place - 1]
                    place -= 1
                nearest[place], distances[place] = row, distance
                found, limit = min(found + 1, NEIGHBOURS), distances[NEIGHBOURS - 1]
    return found


@inlined
def _average(memory: Memory, example: Example, found: int) -> None:
    """Weigh the neighbours by the inverse square of their distance."""
    near = NEAR * max(memory.nearest_distance[max(found - 1, 0)], 1)
    residuals, labels, totals = memory.estimate, memory.second_estimate, memory.total
    residuals[:] = labels[:] = totals[:] = 0.0
    for place in range(found):
        row, closeness = memory.nearest[place], 1.0 / (memory.nearest_distance[place] + near) ** 2
        weight = closeness * example.window.weight[row]
        for target in range(len(totals)):
            residual, gap = memory.residual[row, target], example.window.y[row, target]
            gap -= example.base[target]
            if not math.isnan(residual):
                residuals[target] += weight * residual
                labels[target] += weight * (residual if math.isnan(gap) else gap)  # see format 1
                totals[target] += weight + closeness * PRIOR_WEIGHT
    for target in range(len(totals)):
        total = totals[target] if totals[target] else 1.0
        memory.estimate[target] = example.base[target] + residuals[target] / total
        memory.second_estimate[target] = example.base[target] + labels[target] / total


@entry_point
def predict(memory: Memory, example: Example) -> None:
    if memory.contribution < IDLE and not is_probe(example):
        copy(memory.estimate, example.base)
        copy(memory.second_estimate, example.base)
        return
    window = example.window
    _measure(memory, example.x, window.count)
    found = _select(memory, window, _find_limit(memory, window.count))
    if found < NEIGHBOURS:  # some of those have been forgotten
        found = _select(memory, window, _FAR)
    _average(memory, example, found)


@entry_point
def update(memory: Memory, example: Example) -> None:
    window_learner.track_noise(memory, example)
    slot, n_features = example.window.slot, len(example.x)
    for target in range(len(example.y)):
        residual = example.y[target] - example.base[target]
        # The first base was no more than a zero.
        memory.residual[slot, target] = residual if memory.labels[target] > 1.0 else math.nan
    for feature in range(n_features):
        memory.codes[feature, slot] = _code(memory, feature, example.x[feature])
    memory.wait = max(memory.wait - 1, 0)
    if n_features and not memory.wait:
        period = _RECODED_EVERY * example.window.count
        for _ in range(min(math.ceil(n_features / period), n_features)):
            _recode(memory, example, memory.recoded % n_features)
            memory.recoded += 1
        memory.wait = int(period / n_features)


@entry_point
def _recode_all(memory: Memory, example: Example) -> None:
    for feature in range(len(example.x)):
        _recode(memory, example, feature)


class Neighbours(WindowLearner[Memory]):
    """`example.base` must be set before `predict`, and must not yet have learned the row."""

    name, state_type, share = "neighbours", Memory, 0.1
    steps = Steps(predict, window_learner.find_variance, update)
    n_estimates = 2  # the base plus the neighbours' residuals, and their own labels
    reads_base = True

    def start(self) -> None:
        self.state = Memory(**self.sizes)

    def count_bytes(self, n_features: int, n_targets: int) -> tuple[int, int]:
        return 0, 2 * n_features + 8 * n_targets + 2

    def place_feature(self, feature: int, value: float) -> None:
        self.state.emphasis[feature] = 0.0  # it is left out until its turn to be recoded

    def fit(
        self, data: Dataset, base: Callable[[Array], Array] | None = None, **options: Any
    ) -> Array:
        """Return the errors of `base` on the window's rows, which they can only lessen."""
        self.start()
        memory, (x, y, _) = self.state, data.at_hand.take(slice(-self.example.window.count, None))
        residual = memory.residual[: len(y)] = y - base(x) if base else y
        memory.labels = np.sum(~np.isnan(residual), axis=0)
        memory.noise = np.nansum(residual**2, axis=0) / np.maximum(memory.labels, 1.0)
        _recode_all(memory, self.example)
        return residual * inverse_roots(memory.noise)

    def fit_more(self, data: Dataset, n_new: int, **options: Any) -> None:
        self.fit(data, **options)
