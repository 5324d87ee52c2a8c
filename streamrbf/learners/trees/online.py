"""The trees' compiled steps."""

from __future__ import annotations

import math

from streamrbf.core import window_learner
from streamrbf.core.learner import Example, Steps
from streamrbf.core.window import MOST_ROWS, Window
from streamrbf.learners.trees.boosting import replace_oldest
from streamrbf.learners.trees.state import TREES, Forest
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy

LEARNING_RATE = 0.7
SAMPLE_SIZE = 256  # rows on which a split is chosen
NEW_SHARE = 0.024  # of the window's weight: when so much has arrived, a tree is replaced
LONGEST_WAIT = 224  # rows; more if a fit has left a longer window than a stream keeps
_MOST_PASSED_PER_ROW = 1024  # rows of the window: bounds the cost when little weight is left
FULL_EFFORT = 0.1  # a contribution: with a third of it, say, only every third row shortens the wait
_SLOWEST = 16  # rows
NEW_ROW_BOOST = 10.0  # the trees have fitted their own rows many times over, and a new one never


@compiled
def descend(trees: Forest, x: Array) -> None:
    """Fill `reached`. All trees take each level together, so that their loads overlap."""
    reached, n_leaves = trees.reached, trees.threshold.shape[1]
    if not len(x):
        reached[:] = 0
        return
    reached[:] = 1
    width = 1
    while width < n_leaves:
        for tree in range(TREES):
            node = reached[tree]
            reached[tree] = 2 * node + (x[trees.feature[tree, node]] > trees.threshold[tree, node])
        width *= 2
    for tree in range(TREES):
        reached[tree] -= n_leaves


@compiled
def _add_up(trees: Forest, table: Array, sums: Array) -> None:
    """The offset, plus this table's entry for each leaf reached."""
    if len(sums) == 1:  # in a register
        total = trees.offset[0]
        for tree in range(TREES):
            total += table[tree, trees.reached[tree], 0]
        sums[0] = total
        return
    copy(sums, trees.offset)
    for tree in range(TREES):
        entry = table[tree, trees.reached[tree]]
        for target in range(len(sums)):
            sums[target] += entry[target]


@compiled
def enrol(trees: Forest, window: Window, slot: int) -> None:
    """After `descend`: note the leaves and the residual of a row of the window."""
    for tree in range(TREES):
        trees.leaf[tree, slot] = trees.reached[tree]
    residual = trees.residual[slot]
    _add_up(trees, trees.fitted, residual)
    for target in range(len(residual)):
        residual[target] = window.y[slot, target] - residual[target]


@entry_point
def predict(trees: Forest, example: Example) -> None:
    descend(trees, example.x)
    _add_up(trees, trees.value, trees.estimate)


@inlined
def _move_leaves(trees: Forest, weight: float) -> None:
    """Share `error` among the leaves reached, each by a step of a running mean."""
    boosted = NEW_ROW_BOOST * weight
    for tree in range(TREES):
        leaf = trees.reached[tree]
        trees.support[tree, leaf] += weight
        gain = boosted / (TREES * (trees.support[tree, leaf] + boosted + NEW_ROW_BOOST))
        value = trees.value[tree, leaf]
        for target in range(len(value)):
            value[target] += gain * trees.error[target]


@inlined
def _rows_to_wait(trees: Forest) -> int:
    weight = 0.0
    for target in range(len(trees.noise)):
        weight = max(weight, trees.node_weight[1, target])
    longest = LONGEST_WAIT * max(trees.last[1] / MOST_ROWS, 1.0)
    return max(int(min(NEW_SHARE * weight, longest)), trees.last[1] // _MOST_PASSED_PER_ROW)


@entry_point
def update(trees: Forest, example: Example) -> None:
    for target in range(len(example.y)):
        y = example.y[target]
        if not (trees.labels[target] or math.isnan(y)):
            trees.offset[target] = trees.estimate[target] = y
        trees.error[target] = 0.0 if math.isnan(y) else y - trees.estimate[target]
    window = example.window
    window_learner.track_noise(trees, example)
    enrol(trees, window, window.slot)
    _move_leaves(trees, window.weight[window.slot])
    stride = int(clip(FULL_EFFORT / trees.contribution, 1.0, _SLOWEST))
    trees.wait = max(trees.wait - (example.rows % stride == 0), 0)
    if not trees.wait and len(example.y):
        replace_oldest(trees, window, SAMPLE_SIZE, LEARNING_RATE)
        trees.wait = _rows_to_wait(trees)
    copy(example.relevance, trees.relevance)


STEPS = Steps(predict, window_learner.find_variance, update)
