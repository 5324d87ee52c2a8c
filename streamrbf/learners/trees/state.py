"""A queue of complete binary trees, and where the window's rows fall in them."""

from __future__ import annotations

import sys
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.window_learner import WindowState
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array, array, scratch, whole

TREES = 64
MOST_LEAVES = 128
TRIED_TOGETHER = 4  # features, in one pass over a node's sample
NO_SPLIT = sys.float_info.max  # a threshold that sends every row left


class Forest(WindowState):
    """Node 1 is a tree's root, and node n has children 2n and 2n + 1.

    A row's `residual` is its label, less `offset` and the `fitted` value of each `leaf` of it.
    """

    oldest: int = whole(at_most=TREES - 1)
    wait: int = whole()  # rows until the oldest tree is replaced
    random: int = whole()
    offset: Array = array("targets")
    relevance: Array = array("features")  # what recent splits on each have gained
    feature: NDArray[np.uint16] = array(TREES, "leaves", dtype=np.uint16)
    threshold: Array = array(TREES, "leaves", fill=NO_SPLIT)
    fitted: Array = array(TREES, "leaves", "targets")
    value: Array = array(TREES, "leaves", "targets")  # `fitted`, moved by the rows since
    support: Array = array(TREES, "leaves")  # the weight of the rows behind a value
    leaf: NDArray[np.uint8] = array(TREES, "rows", dtype=np.uint8)

    reached: NDArray[np.uint32] = scratch(TREES, dtype=np.uint32)  # leaves of the row in hand
    error: Array = scratch("targets")

    # The tree being grown. A node's rows are `order[first[node] : last[node]]`.
    order: NDArray[np.uint32] = scratch("rows", dtype=np.uint32)
    spare: NDArray[np.uint32] = scratch("rows", dtype=np.uint32)
    first: NDArray[np.int64] = scratch("nodes", dtype=np.int64)
    last: NDArray[np.int64] = scratch("nodes", dtype=np.int64)
    node_sum: Array = scratch("nodes", "targets")
    node_weight: Array = scratch("nodes", "targets")
    node_value: Array = scratch("nodes", "targets")

    # The node being split: a sample of its rows, and the features and thresholds on trial.
    sample: NDArray[np.uint32] = scratch("rows", dtype=np.uint32)
    packed: Array = scratch("rows", padded=True)  # see `splitting._pack_sample`
    spare_values: Array = scratch("rows", padded=True)
    pivots: NDArray[np.uint32] = scratch(WIDTH, dtype=np.uint32)
    tried: NDArray[np.uint32] = scratch(TRIED_TOGETHER, dtype=np.uint32)
    cuts: Array = scratch(TRIED_TOGETHER, WIDTH)
    gains: Array = scratch(TRIED_TOGETHER, WIDTH)

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"nodes": 2 * sizes["leaves"]}

    @property
    def n_leaves(self) -> int:
        return self.threshold.shape[1]

    def check(self) -> None:
        if self.n_leaves.bit_count() != 1 or self.n_leaves > MOST_LEAVES:
            raise ValueError(f"a tree cannot have {self.n_leaves} leaves")
        if self.leaf.max() >= self.n_leaves or self.feature.max() >= max(len(self.relevance), 1):
            raise ValueError("a tree names a leaf or a feature that does not exist")


def count_bytes(n_targets: int) -> tuple[int, int]:
    """What `Forest` takes for each row of the window, and for each leaf of a tree."""
    return 8 * n_targets + TREES + 28, TREES * (18 + 16 * n_targets) + 48 * n_targets + 32
