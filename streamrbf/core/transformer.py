"""`Transformer`: a learner that makes the features, by target encoding, and how it is fitted."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.dataset import Dataset, Rows
from streamrbf.core.learner import Learned, Learner
from streamrbf.numerics.state import Array


class Transformer(Learner[Learned]):
    """It takes rows of cells, not of clean features, so a fit has stages of its own for it."""

    is_local = True

    @abc.abstractmethod
    def bounded_features(self) -> NDArray[np.bool_]:
        """Which features are made so that no value of theirs is an outlier."""

    @abc.abstractmethod
    def learn_features(self, rows: Rows) -> Array:
        """Learn what the features are made from. Return each row's, from the rows before it."""

    @abc.abstractmethod
    def features_of(self, cells: Array) -> Array:
        """Those of rows that have not been learned."""

    @abc.abstractmethod
    def finds_groups(self, rows: Rows) -> bool:
        """Whether `learn_residuals` would have anything to learn from rows like these."""

    @abc.abstractmethod
    def learn_residuals(self, rows: Rows, base: Array, last: Array | None = None) -> None:
        """`last` has the labels that came before each row's, if those are not the ones above it."""

    @staticmethod
    @abc.abstractmethod
    def pooled(states: Sequence[Learned]) -> Learned:
        """All that several states know, of different rows."""

    @abc.abstractmethod
    def without(self, part: Learned) -> Learned:
        """A copy of the state, less what some of its rows alone would have taught."""

    @abc.abstractmethod
    def keep_cells(self, cells: Array) -> None:
        """Note the rows that the other learners have just been fitted to."""

    @abc.abstractmethod
    def with_cells(self, rows: Rows) -> Rows:
        """The last rows learned, as far as they were kept, with cells in place of features."""

    def fit(self, data: Dataset, **options: Any) -> Array:
        raise TypeError(f"{self.name} is fitted in stages")
