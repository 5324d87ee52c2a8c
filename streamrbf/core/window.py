"""The last rows of a stream, and what the learners that keep them have in common."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example, Learner, LearnerState
from streamrbf.numerics.compile.jit import compiled, entry_point, inlined
from streamrbf.numerics.state import Array, State, array, part, real, whole
from streamrbf.numerics.vector import copy

FIRST_ROWS = 64
# A pass over the window has to fit in the time of a few rows. Columns whose length is a large
# power of two would compete for the same lines of the cache.
MOST_ROWS = 8160
MOST_LABELS = 2**19  # rows × targets
NEGLIGIBLE = 0.01  # a row that has faded below this weight is dropped
FADE_STEP = 0.9  # steady forgetting is applied in steps, each of which is a pass
NOISE_MEMORY = 500.0  # rows
_OTHER_BYTES = 2048, 96  # of small fields: in all, and for each column
_YOUNG_NOISE_SHARE = 0.25  # of all rows: the first errors say little about later ones


class Window(State):
    """A ring of rows. A weight of 1 is that of the stream's average row."""

    count: int = whole(at_most="rows")
    next_slot: int = whole(at_most="rows")
    pending_fade: float = real(1.0)
    x: Array = array("features", "rows")
    y: Array = array("rows", "targets", fill=math.nan)
    weight: Array = array("rows")

    def check(self) -> None:
        if self.next_slot >= len(self.weight):
            raise ValueError("a window of rows has no slot for the next one")

    def oldest_first(self) -> NDArray[np.intp]:
        return np.roll(np.arange(self.count), -self.next_slot)

    def rows(self) -> Rows:
        return Rows(self.x.T, self.y, self.weight).take(self.oldest_first())

    def fill(self, rows: Rows) -> None:
        """Hold just these rows, which must fit."""
        self.count, self.next_slot = rows.size, rows.size % len(self.weight)
        self.x[:, : rows.size], self.y[: rows.size], self.weight[: rows.size] = rows.x.T, *rows[1:]


class WindowState(LearnerState):
    window: Window = part(Window)
    residual: Array = array("rows", "targets", fill=math.nan)
    labels: Array = array("targets")  # how many have been seen
    noise: Array = array("targets")  # mean squared error on recent rows, before they were learned


@inlined
def _faded(weight: float, factor: float) -> float:
    return weight * factor if weight * factor >= NEGLIGIBLE else 0.0


@compiled
def admit(state: WindowState, example: Example) -> int:
    """Put the row in the oldest one's slot, and return that. Ask for room as the window fills."""
    window = state.window
    window.pending_fade *= example.forgetting
    if window.pending_fade < FADE_STEP:
        for row in range(window.count):
            window.weight[row] = _faded(window.weight[row], window.pending_fade)
        window.pending_fade = 1.0
    slot, capacity = window.next_slot, len(window.weight)
    for feature in range(len(example.x)):
        window.x[feature, slot] = example.x[feature]
    copy(window.y[slot], example.y)
    window.weight[slot] = example.weight / example.mean_weight
    state.needs_upkeep = window.count == capacity - 1
    window.count, window.next_slot = min(window.count + 1, capacity), (slot + 1) % capacity

    influence = min(window.weight[slot], 1.0)
    for target in range(len(example.y)):
        error = example.y[target] - state.estimate[target]
        if not math.isnan(error):
            if state.labels[target]:  # the first estimate was no more than a zero
                memory = min(1.0 + _YOUNG_NOISE_SHARE * (state.labels[target] - 1), NOISE_MEMORY)
                state.noise[target] += influence * (error * error - state.noise[target]) / memory
            state.labels[target] += 1.0
    state.is_familiar = 1
    return slot


@entry_point
def find_variance(state: WindowState, example: Example) -> None:
    copy(state.variance, state.noise)


Windowed = TypeVar("Windowed", bound=WindowState)


class WindowLearner(Learner[Windowed]):
    """A learner whose window doubles as it fills, within its `share` of the `max_size` MiB."""

    is_local = True
    share: ClassVar[float]  # unless its settings give another

    @property
    def budget(self) -> int:
        """The most bytes that the state may take, unless `FIRST_ROWS` rows need more."""
        share = self.parameters.get("share", self.share)
        return int(share * self.parameters["max_size"] * 2**20)

    @abc.abstractmethod
    def count_bytes(self) -> tuple[int, int]:
        """What its own fields take at most, apart from the window's rows, and for each of those."""

    def _bytes_for(self, n_rows: int) -> int:
        fixed, per_row = self.count_bytes()
        other = _OTHER_BYTES[0] + _OTHER_BYTES[1] * sum(self.sizes.values())
        return other + fixed + per_row * n_rows

    @property
    def most_bytes(self) -> int:
        return self._bytes_for(self.capacity_for(MOST_ROWS))

    def capacity_for(self, n_rows: int) -> int:
        """The first doubling that leaves a slot free after so many rows, or the limit."""
        by_time = min(
            self.parameters.get("most_rows", MOST_ROWS), MOST_LABELS // max(len(self.example.y), 1)
        )
        by_size = (self.budget - self._bytes_for(0)) // self.count_bytes()[1]
        return max(min(1 << n_rows.bit_length(), by_time, by_size), FIRST_ROWS)

    def resize(self, capacity: int) -> None:
        """Take a window of this size, with the newest rows, and the example's present columns."""
        window = self.state.window
        kept = window.oldest_first()[-capacity:]
        if kept[:1].any():
            self.state.reorder({"rows": np.resize(kept, len(window.weight))})
        self.state = self.state.resized(rows=capacity, **self.sizes)
        self.state.window.count, self.state.window.next_slot = len(kept), len(kept) % capacity

    def maintain(self) -> Callable[[], None] | None:
        self.resize(self.capacity_for(self.state.window.count))
        return None

    def widen(self) -> None:
        self.resize(self.capacity_for(self.state.window.count))

    def place_feature(self, feature: int, value: float) -> None:
        self.state.window.x[feature] = value

    def place_target(self, target: int, value: float) -> None:
        state = self.state
        state.window.y[:, target] = state.residual[:, target] = math.nan
        state.labels[target], state.noise[target] = 1.0, self.example.targets.variance[target]

    def place_class(self, target: int) -> None:
        super().place_class(target)
        self.state.window.y[:, target] = self.state.residual[:, target] = 0.0

    def forget(self, factor: float, fresh_rows: int) -> None:
        window = self.state.window
        old = window.oldest_first()[: max(window.count - fresh_rows, 0)]
        faded = factor * window.weight[old]
        window.weight[old] = faded * (faded >= NEGLIGIBLE)
