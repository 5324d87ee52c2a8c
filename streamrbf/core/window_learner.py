"""The learners that read the window, and how long a window they can afford together."""

from __future__ import annotations

import abc
import math
from collections import ChainMap
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example, Learner, LearnerState
from streamrbf.core.window import FIRST_ROWS, MOST_ROWS, Window
from streamrbf.numerics.compile.jit import compiled, entry_point
from streamrbf.numerics.state import Array, Indices, array
from streamrbf.numerics.vector import copy

MOST_LABELS = 2**19  # rows × targets
NOISE_MEMORY = 500.0  # rows
_OTHER_BYTES = 2048, 96  # of a learner's small fields: in all, and for each column
_YOUNG_NOISE_SHARE = 0.25  # of all rows: the first errors say little about later ones


class WindowState(LearnerState):
    """An array over "rows" has an entry for each slot of the window."""

    residual: Array = array("rows", "targets", fill=math.nan)
    labels: Array = array("targets")  # how many have been seen
    noise: Array = array("targets")  # mean squared error on recent rows, before they were learned


@compiled
def track_noise(state: WindowState, example: Example) -> None:
    influence = min(example.window.weight[example.window.slot], 1.0)
    for target in range(len(example.y)):
        error = example.y[target] - state.estimate[target]
        if not math.isnan(error):
            if state.labels[target]:  # the first estimate was no more than a zero
                memory = min(1.0 + _YOUNG_NOISE_SHARE * (state.labels[target] - 1), NOISE_MEMORY)
                state.noise[target] += influence * (error * error - state.noise[target]) / memory
            state.labels[target] += 1.0


@entry_point
def find_variance(state: WindowState, example: Example) -> None:
    copy(state.variance, state.noise)


Windowed = TypeVar("Windowed", bound=WindowState)


class WindowLearner(Learner[Windowed]):
    """The window already has the row when it is updated, and the last rows when it is fitted."""

    is_local = True
    share: ClassVar[float]  # of the `max_size` MiB, unless its settings give another

    @property
    def sizes(self) -> dict[str, int]:
        return {**super().sizes, "rows": self.example.window.capacity or FIRST_ROWS}

    @property
    def budget(self) -> int:
        """The bytes that it adds to those of the window and its readers."""
        share = self.parameters.get("share", self.share)
        return int(share * self.parameters["max_size"] * 2**20)

    @abc.abstractmethod
    def count_bytes(self, n_features: int, n_targets: int) -> tuple[int, int]:
        """What its state takes at most, apart from the window's rows, and for each of those."""

    def follow(self, kept: Indices) -> None:
        """The window has been replaced by one that starts with the rows of these slots."""
        if kept[:1].any():
            self.state.reorder({"rows": np.resize(kept, len(self.state.residual))})
        self.state = self.state.resized(**self.sizes)

    def widen(self) -> None:
        """It will be told to `follow` the window."""

    def maintain(self) -> None:
        """It asks for nothing."""

    def place_feature(self, feature: int, value: float) -> None:
        """The window has the earlier rows' values."""

    def place_target(self, target: int, value: float) -> None:
        state = self.state
        state.residual[:, target] = math.nan
        state.labels[target], state.noise[target] = 1.0, self.example.targets.variance[target]

    def place_class(self, target: int) -> None:
        super().place_class(target)
        self.state.residual[:, target] = 0.0

    def forget(self, factor: float, fresh_rows: int) -> None:
        """The window has the rows' weights."""


class Readers:
    """A model's window learners. Their window doubles as it fills, within their joint budget.

    The setting `most_rows`, of any of them, shortens it. With `most_fitted_rows`, a fit may keep
    more rows than a stream would, until as many again have replaced them.
    """

    def __init__(self, learners: Sequence[Learner[Any]]) -> None:
        self.learners = [each for each in learners if isinstance(each, WindowLearner)]
        self._settings = ChainMap(*(each.settings for each in self.learners))

    def __bool__(self) -> bool:
        return bool(self.learners)

    def _count_bytes(self, n_features: int, n_targets: int) -> tuple[int, int]:
        counts = [each.count_bytes(n_features, n_targets) for each in self.learners]
        other = len(counts) * (_OTHER_BYTES[0] + _OTHER_BYTES[1] * (n_features + n_targets))
        fixed, per_row = map(sum, zip(*counts, strict=True))
        return other + fixed, per_row + 8 * (n_features + n_targets + 1)

    def _capacity(self, n_features: int, n_targets: int, n_rows: int, is_fit: bool) -> int:
        """The first doubling that leaves a slot free after so many rows, or the limit."""
        fixed, per_row = self._count_bytes(n_features, n_targets)
        by_size = (sum(each.budget for each in self.learners) - fixed) // per_row
        by_time = min(self._settings.get("most_rows", MOST_ROWS), MOST_LABELS // max(n_targets, 1))
        fitted = is_fit * min(n_rows, self._settings.get("most_fitted_rows", 0))
        return max(min(max(min(1 << n_rows.bit_length(), by_time), fitted), by_size), FIRST_ROWS)

    def most_bytes(self, n_features: int, n_targets: int) -> int:
        """What they and the window may grow to."""
        if not self:
            return 0
        fixed, per_row = self._count_bytes(n_features, n_targets)
        return fixed + per_row * self._capacity(n_features, n_targets, MOST_LABELS, is_fit=True)

    def window_for(self, rows: Rows) -> Window:
        """The one that they are to be fitted with."""
        capacity = self._capacity(rows.x.shape[1], rows.y.shape[1], rows.size, is_fit=True)
        return Window.of(rows._replace(w=rows.w / rows.w.mean()), capacity)

    def resize(self, example: Example, is_wider: bool = False) -> None:
        """Give the example a window of the length that is due, with the newest rows."""
        old = example.window
        capacity = self._capacity(len(example.x), len(example.y), old.count, is_fit=False)
        if is_wider or capacity != old.capacity:
            example.window = Window.of(old.rows(), capacity)
            example.window.pending_fade = old.pending_fade
            for learner in self.learners:
                learner.follow(old.oldest_first()[-capacity:])
