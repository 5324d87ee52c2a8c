"""Boosted trees as a learner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.learner import inverse_roots
from streamrbf.core.window import FIRST_ROWS, Window
from streamrbf.core.window_learner import WindowLearner
from streamrbf.learners.trees import batch
from streamrbf.learners.trees.online import STEPS
from streamrbf.learners.trees.state import MOST_LEAVES, Forest, count_bytes
from streamrbf.numerics.state import Array, Indices

_ROWS_PER_LEAF = 4
_MOST_FITTED_ROWS = 2**17  # by then every leaf is well known, and boosting has only one thread
_LEAVES_SHARE = 0.6  # of the budget, at most
# Beside so many rows, those of `fit_more` are not worth waiting for. So the last pass is made in
# `fit`, while the other learners keep the other cores busy.
_MANY_ROWS = 100_000


class Trees(WindowLearner[Forest]):
    """Gradient boosting that never ends: every few rows, a new tree replaces the oldest.

    Each tree is fitted to the residuals that the others leave on a window of recent rows, and its
    leaves then follow the rows that arrive. It learns the target itself, and never reads `base`.
    """

    name, state_type, steps, share = "trees", Forest, STEPS, 0.2

    def start(self) -> None:
        # The leaves are most of a young model's memory, and its window is half full on average.
        self.state = self._blank(self.sizes["rows"], self._leaves_for(FIRST_ROWS // 2))

    def _blank(self, n_rows: int, n_leaves: int) -> Forest:
        trees = Forest(**{**self.sizes, "rows": n_rows, "leaves": n_leaves})
        trees.random = int(np.random.default_rng(self.parameters["seed"]).integers(2**62))
        return trees

    def _leaves_for(self, n_rows: int) -> int:
        _, leaf_bytes = count_bytes(len(self.example.y))
        most = min(n_rows // _ROWS_PER_LEAF, int(_LEAVES_SHARE * self.budget / leaf_bytes))
        return min(1 << max(most.bit_length() - 1, 1), MOST_LEAVES)

    def count_bytes(self, n_features: int, n_targets: int) -> tuple[int, int]:
        row_bytes, leaf_bytes = count_bytes(n_targets)
        return self._leaves_for(_ROWS_PER_LEAF * MOST_LEAVES) * leaf_bytes, row_bytes

    def follow(self, kept: Indices) -> None:
        super().follow(kept)
        if self._set_leaves():
            batch.enrol_window(self.state, self.example.window)

    def _set_leaves(self) -> bool:
        """Deeper trees say what they said. Shallower ones average the leaves that they join.

        Returns whether the rows' leaves and residuals are now outdated.
        """
        old, n_leaves = self.state, self._leaves_for(self.example.window.capacity)
        if n_leaves == old.n_leaves:
            return False
        new = self.state = old.resized(leaves=n_leaves)
        if n_leaves > old.n_leaves:
            copies = n_leaves // old.n_leaves
            for name in ("fitted", "value", "support"):
                setattr(new, name, np.repeat(getattr(old, name), copies, axis=1))
            new.leaf *= np.uint8(copies)
            return False
        groups = np.arange(0, old.n_leaves, old.n_leaves // n_leaves)
        new.support = np.add.reduceat(old.support, groups, axis=1)
        sums = np.add.reduceat(old.support[..., None] * old.value, groups, axis=1)
        new.fitted = new.value = sums / np.where(new.support, new.support, 1.0)[..., None]
        return True

    def place_target(self, target: int, value: float) -> None:
        super().place_target(target, value)
        trees = self.state
        trees.offset[target], trees.fitted[..., target], trees.value[..., target] = value, 0.0, 0.0

    def forget(self, factor: float, fresh_rows: int) -> None:
        self.state.support *= factor
        self.state.wait = 0

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        super().reorder(features, targets)
        if len(features):
            self.state.feature[:] = np.argsort(features)[self.state.feature]

    def fit(self, data: Dataset, **options: Any) -> Array:
        """Boost on the last rows at hand, in a window of its own for the while."""
        rows, window = _last_rows(data, _MOST_FITTED_ROWS)
        trees = self.state = self._blank(rows.size, self._leaves_for(self.example.window.capacity))
        errors = batch.fit(trees, window, rows, np.random.default_rng(self.parameters["seed"]))
        if rows.size >= _MANY_ROWS:
            batch.replace_all(trees, window, rows)
        self._end_fit(rows.size)
        return errors * inverse_roots(trees.noise)

    def fit_more(self, data: Dataset, n_new: int, **options: Any) -> None:
        has_pass_left = data.at_hand.size - n_new < _MANY_ROWS
        rows, window = _last_rows(data, _MOST_FITTED_ROWS if has_pass_left else self.sizes["rows"])
        self._set_leaves()
        trees = self.state = self.state.resized(rows=rows.size)
        trees.labels = np.sum(~np.isnan(rows.y), axis=0)
        batch.enrol_window(trees, window)
        if has_pass_left:
            batch.replace_all(trees, window, rows)
        self._end_fit(rows.size)

    def _end_fit(self, n_rows: int) -> None:
        self.follow(np.arange(n_rows)[-self.sizes["rows"] :])
        self.example.relevance = self.state.relevance


def _last_rows(data: Dataset, count: int) -> tuple[Rows, Window]:
    x, y, w = data.at_hand.take(slice(-count, None))
    rows = Rows(x, y, w / w.mean())
    return rows, Window.of(rows, rows.size)
