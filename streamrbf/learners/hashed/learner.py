"""The hashed linear model as a learner. On rows of a few numbers it has no table, and rests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.calendar import CATEGORY
from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example, Handle, SparseLearner, Steps
from streamrbf.learners.hashed import likelihoods, terms
from streamrbf.learners.hashed.table import HashTable
from streamrbf.learners.hashed.terms import N_SHARED, Terms
from streamrbf.numerics.compile.jit import batch_entry_point, entry_point
from streamrbf.numerics.compile.lowering import call
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import copy

_FEW_FEATURES = 64  # with more, the other learners are slow to find a linear rule
_FIRST_SLOTS = 64
_KEPT = 0.75  # of a table that is full and cannot grow


@batch_entry_point
def _learn_cells(
    handle: Handle, example: Example, cells: Array, y: Array, w: Array, x: Array, base: Array
) -> int:
    """Learn rows until the table needs upkeep. Return how many."""
    for index in range(len(w)):
        copy(example.cells, cells[index])
        copy(example.x, x[index])
        copy(example.y, y[index])
        copy(example.base, base[index])
        example.weight = w[index]
        call(handle.predict, handle.state, example)
        call(handle.update, handle.state, example)
        if handle.state.needs_upkeep:
            return index + 1
    return len(w)


@entry_point
def _fade(own: Terms, factor: float) -> None:
    terms.fade(own, factor)


@entry_point
def _weigh_entries(own: Terms, example: Example, cell: int, effects: Array) -> None:
    terms.add_up(own, example)
    tempering = likelihoods.tempering(own) if own.classifies else 1.0
    terms.weigh_entries(own, example, cell, tempering, effects)


class Hashed(SparseLearner[Terms]):
    """With the setting `classifies`, its targets are the indicators of classes."""

    name, state_type, n_estimates = "hashed", Terms, 2
    steps = Steps(likelihoods.predict, None, likelihoods.update)

    @property
    def is_used(self) -> bool:
        return CATEGORY in self.example.role or len(self.example.role) > _FEW_FEATURES

    @property
    def most_bytes(self) -> int:
        return self.budget * self.is_used

    @property
    def _most_slots(self) -> int:
        return max(HashTable.slots_within(self.most_bytes, len(self.example.y)), 1) * self.is_used

    def start(self) -> None:
        blank = Terms(slots=0, **self.sizes)
        blank.classifies = self.settings.get("classifies", False)
        self.take(blank)

    def take(self, state: Terms) -> None:
        self.state = state
        if not min(_FIRST_SLOTS, self._most_slots) <= len(state.table.keys) <= self._most_slots:
            self._hold(state.table.used, max(state.table.used, _FIRST_SLOTS))

    def _hold(self, n_terms: int, capacity: int) -> None:
        own, capacity = self.state, min(capacity, self._most_slots)
        own.table = own.table.holding(
            own.table.likeliest(min(n_terms, capacity), own.rows), capacity
        )

    def widen(self) -> None:
        self.take(self.state.resized(**self.sizes))

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        if arrays.get("table", ()) is None:  # an older format had no such learner
            self.start()
        else:
            self.take(Terms.from_arrays(arrays, self.sizes))

    def maintain(self) -> Callable[[], None] | None:
        own = self.state
        used, needed = own.table.used, own.table.used + own.n_new
        if len(own.table.keys) < self._most_slots:
            self._hold(used, 2 * needed)
        else:
            self._hold(int(_KEPT * used), self._most_slots)
        likelihoods.update(own, self.example)
        return None

    def place_feature(self, feature: int, value: float) -> None:
        """Its weights start from zero."""

    def place_target(self, target: int, value: float) -> None:
        """Its weights start from zero."""

    def forget(self, factor: float, fresh_rows: int) -> None:
        if self.is_used:
            _fade(self.state, float(factor))

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        groups = [N_SHARED + 2 * feature + which for feature in features for which in (0, 1)]
        orders = {"features": features, "targets": targets, "groups": [*range(N_SHARED), *groups]}
        self.state.reorder(orders)

    def learn_cells(self, rows: Rows, x: Array, base: Array) -> None:
        arrays, done = [np.ascontiguousarray(each) for each in (*rows, x, base)], 0
        while done < rows.size:
            done += _learn_cells(
                self.link(), self.example, *(a[done : done + 4096] for a in arrays)
            )
            if self.state.needs_upkeep:
                self.maintain()

    @staticmethod
    def pooled(states: Sequence[Terms]) -> Terms:
        pooled, ages = states[0].copy(), [state.rows for state in states]
        for name in "gain", "squared_gradient", "usual_size", "recurrence", "noise":
            values = [getattr(state, name) for state in states]
            setattr(pooled, name, np.average(values, axis=0, weights=np.add(ages, 1e-9)))
        pooled.rows, pooled.class_terms = sum(ages), np.sum([own.class_terms for own in states], 0)
        pooled.table = HashTable.pooled(
            [state.table for state in states], ages, pooled.classifies > 0
        )
        return pooled

    def entry_effects(self, cell: int) -> Array:
        own = self.state
        effects = np.zeros((own.spans[cell, 1] - own.spans[cell, 0], 2, len(own.score)))
        _weigh_entries(own, self.example, cell, effects)
        return effects if own.classifies else effects[:, ::-1] * self.example.targets.variance**0.5
