"""The rows that a new row is compared with, and the summaries that are refitted to them.

An estimate is in units such that a rise of 1 makes a row at most e times rarer. It is NaN where
the learner has nothing to judge by.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.calendar import NUMBER
from streamrbf.core.dataset import Dataset
from streamrbf.core.learner import Example, Learner, LearnerState
from streamrbf.core.scaler import LARGEST
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.lanes import WIDTH, broadcast, fma, load, store
from streamrbf.numerics.state import Array, Indices, array, derived, scratch, whole
from streamrbf.numerics.vector import clip

FEWEST_ROWS = 8  # before the first fit, and between fits
_FLAT_SPREAD = 1e-3  # of its size, for a column that has never varied
_WINSORISED = 0.98  # larger deviations than this quantile count as equal to it
_FURTHEST = 1e30  # in spreads


class Recent(LearnerState):
    """Rows, oldest first. A column is one of the example's cells, or is made from one."""

    count: int = whole(at_most="rows")
    due: int = whole(FEWEST_ROWS, at_most="rows")  # the count at which it is next fitted
    values: Array = array("columns", "rows", fill=math.nan, padded=True)
    cell: NDArray[np.int64] = derived("columns", dtype=np.int64)
    row: Array = scratch("columns")  # the one in hand, from `predict`

    def check(self) -> None:
        if self.count >= self.due:
            raise ValueError("the recent rows leave no room for the next one")


class Standardised(Recent):
    """For distances to the first `n_points` rows, as they were at the last fit."""

    n_points: int = whole(at_most="rows")
    centre: Array = array("columns")
    gain: Array = array("columns")  # 0 for a column that is left out
    distance: Array = scratch("rows", padded=True)  # squared

    def fit_scale(self, values: Array) -> Array:
        """Fit `centre` and `gain`: the median, and one over the mean deviation from it.

        Returns the 98th percentile of each column's deviations, in those units.
        """
        self.centre = np.sort(values)[:, values.shape[1] // 2]
        sizes = np.sort(np.abs(values - self.centre[:, None]))
        limit = sizes[:, [int(_WINSORISED * (values.shape[1] - 1))]]
        spread = np.minimum(sizes, np.where(limit > 0, limit, np.inf)).mean(axis=1)
        flat = _FLAT_SPREAD * np.where(np.abs(self.centre) > 1 / LARGEST, np.abs(self.centre), 1)
        self.gain = 1 / np.where(spread > 1e-12 * flat, spread, flat)
        return limit[:, 0] * self.gain

    def standardise(self, values: Array) -> Array:
        """Fit the scale to these values, and return them in its units."""
        self.fit_scale(values)
        return np.clip((values - self.centre[:, None]) * self.gain[:, None], -_FURTHEST, _FURTHEST)


def without_gaps(values: Array) -> Array:
    """Fill each column's gaps with its other values, in turn, or else with zeros."""
    filled, is_gap = values.copy(), np.isnan(values)
    for column in np.flatnonzero(is_gap.any(axis=1)):
        gaps = is_gap[column]
        filled[column, gaps] = np.resize(values[column, ~gaps], gaps.sum())
    return filled


@inlined
def bounded(value: float) -> float:
    return value if math.isnan(value) else clip(value, -LARGEST, LARGEST)


@inlined
def standardised(state: Standardised, column: int, value: float) -> float:
    return clip((value - state.centre[column]) * state.gain[column], -_FURTHEST, _FURTHEST)


@compiled
def clear_distances(state: Standardised) -> None:
    for start in range(0, state.n_points, WIDTH):
        store(state.distance, start, broadcast(0.0))
    state.distance[state.n_points : state.n_points + WIDTH] = math.inf


@compiled
def add_squared_gaps(state: Standardised, points: Array, own: float) -> None:
    distance = state.distance
    for start in range(0, state.n_points, WIDTH):
        gap = load(points, start) - own
        store(distance, start, fma(gap, gap, load(distance, start)))


@compiled
def append(state: Recent) -> None:
    for column, value in enumerate(state.row):
        state.values[column, state.count] = value
    state.count += len(state.row) > 0  # with no column it has nothing to keep
    state.needs_upkeep = state.count == state.due


@entry_point
def update(state: Recent, example: Example) -> None:
    append(state)


Kept = TypeVar("Kept", bound=Recent)


class Reference(Learner[Kept]):
    """Keeps as many rows as fit in its `share` of the `max_size` MiB, and refits now and then."""

    is_local = True
    share: ClassVar[float]
    most_rows: ClassVar[int]
    longest_wait: ClassVar[int] = 256  # rows between fits
    cell_bytes: ClassVar[int] = 16  # for each column of each row
    column_bytes: ClassVar[int] = 128  # beside those of its rows

    @abc.abstractmethod
    def choose_cells(self) -> Indices:
        """The cell of each column. Those of later cells come later."""

    @abc.abstractmethod
    def refit(self, values: Array) -> None:
        """Summarise these rows: (columns, rows), oldest first."""

    @abc.abstractmethod
    def blame(self) -> Array:
        """(estimates, columns): in proportion to each column's part in the last estimates."""

    def survivors(self, n_kept: int) -> Indices:
        """Rows leave at random, so that some of yesterday's stay however many come today."""
        order = np.random.default_rng(self.example.rows).permutation(self.state.count)
        return np.sort(order[:n_kept])

    def _sizes(self) -> dict[str, int]:
        columns = len(self.choose_cells())
        room = self.share * self.parameters["max_size"] * 2**20 - columns * self.column_bytes
        rows = int(min(room / (self.cell_bytes * columns + 8), self.most_rows if columns else 0))
        return {**self.sizes, "columns": columns, "rows": max(rows, 4 * FEWEST_ROWS)}

    def _take(self, state: Kept) -> None:
        self.state, state.cell = state, self.choose_cells()

    def start(self) -> None:
        self._take(self.state_type(**self._sizes()))

    def widen(self) -> None:
        sizes, n_known = self._sizes(), len(self.state.cell)
        self._make_room(sizes["rows"])
        self._take(self.state.resized(**sizes))
        if self.parameters["absent"] == "zero":
            is_number = self.example.role[self.state.cell[n_known:]] == NUMBER
            self.state.values[n_known:, : self.state.count][is_number] = 0.0
        self.maintain()

    def _make_room(self, capacity: int) -> None:
        state = self.state
        wait = min(max(min(state.count, capacity) // 4, FEWEST_ROWS), self.longest_wait)
        if state.count + wait > capacity:
            kept = state.values[:, self.survivors(capacity - wait)]
            state.count, state.values[:] = capacity - wait, math.nan
            state.values[:, : state.count] = kept
        state.due, state.needs_upkeep = state.count + wait, 0

    def maintain(self) -> None:
        state = self.state
        self._make_room(state.values.shape[1])
        if state.count >= FEWEST_ROWS:
            self.refit(state.values[:, : state.count])

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._take(self.state_type.from_arrays(arrays, self._sizes()))

    def place_feature(self, feature: int, value: float) -> None:
        """It was missing from the earlier rows."""

    def place_target(self, target: int, value: float) -> None:
        """It learns none."""

    def forget(self, factor: float, fresh_rows: int) -> None:
        """Its rows leave by themselves."""

    def fit(self, data: Dataset, **options: Any) -> Array:
        raise TypeError(f"{self.name} learns rows only in turn")
