"""`Widening`: an assembly whose features and targets may join late, or change places."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamrbf.core import calendar
from streamrbf.core.row import Cell
from streamrbf.core.scaler import Scaler
from streamrbf.stream import scale_review
from streamrbf.stream.assembly import Assembly


class Widening(Assembly):
    def widen(
        self, indicators: Sequence[bool], more_targets: int, cells: Sequence[Cell] = ()
    ) -> None:
        """Add targets, and a feature for each entry of `indicators`. Without `cells`, numbers."""
        known, n_targets = self.shape
        sizes = self._sizes(known + len(indicators), n_targets + more_targets)
        stream = self.stream.resized(**sizes)
        self.head.resize(sizes)
        stream.features.indicator[known:] = indicators
        stream.targets.indicator[:] = self.head.targets_are_indicators
        for feature, cell in enumerate(cells, known):
            stream.role[feature], stream.salt[feature] = cell
            stream.features.heading[feature] = cell.role == calendar.TREND
        self.install(stream)
        for learner in self.learners:
            learner.widen() if stream.rows else learner.start()
        if stream.rows and self.readers:
            self._resize_window(is_wider=True)
        if self.transformer:
            stream.features.is_bounded[:] = self.transformer.bounded_features()
        if stream.rows:
            self._place_new_columns(known, n_targets)
        else:
            stream.features.live[:] = stream.targets.live[:] = 1
        self._follow_lags()

    def _place_new_columns(self, first_feature: int, first_target: int) -> None:
        """Those that were zero while absent are known for all the earlier rows."""
        stream, absent_is_zero = self.stream, self.parameters["absent"] == "zero"
        for feature in range(first_feature, self.shape[0]):
            is_number = stream.role[feature] == calendar.NUMBER
            if stream.features.indicator[feature] or (is_number and absent_is_zero):
                stream.features.start_from_zeros(feature, stream.rows)
                self.place_feature(feature, 0.0)
        for target in range(first_target, self.shape[1]):
            if stream.targets.indicator[target]:
                stream.targets.start_from_zeros(target, stream.rows)
                stream.window.y[:, target] = 0.0
                for learner in self.learners:
                    learner.place_class(target)

    def _follow_lags(self) -> None:
        if self._sizes(*self.shape)["inputs"] != self.stream.pending.inputs.shape[2]:
            self.fit_parts_together()
        else:
            self._limit_pending()

    def _resize_window(self, is_wider: bool = False) -> None:
        self.readers.resize(self.answer.example, is_wider)
        self.stream.window = self.answer.example.window

    def place_feature(self, feature: int, value: float) -> None:
        self.stream.window.x[feature] = value
        for learner in self.learners:
            learner.place_feature(feature, value)

    def place_target(self, target: int, value: float) -> None:
        self.stream.window.y[:, target] = np.nan
        for learner in self.learners:
            learner.place_target(target, value)

    def reorder(self, features: Sequence[int], targets: Sequence[int]) -> None:
        self.stream.reorder({"features": features, "targets": targets})
        for part in self.head, *self.learners:
            part.reorder(features, targets)
        self.install(self.stream)

    @property
    def scalers(self) -> list[tuple[Scaler, scale_review.Place]]:
        """Of the features and of the targets, each with the way to place a late column."""
        stream = self.stream
        return [(stream.features, self.place_feature), (stream.targets, self.place_target)]
