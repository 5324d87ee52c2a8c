"""`Distribution`: quantiles and surprise, from predictions and the scales of their errors."""

from __future__ import annotations

import numpy as np

from streamrbf.core.head import ABOVE, BELOW, CALIBRATOR, SHIFT
from streamrbf.core.learner import Scale
from streamrbf.heads.calibrator import Calibrator, gaussian_quantile
from streamrbf.heads.regression import Regression
from streamrbf.numerics.state import Array


class Distribution:
    """Of the next labels. `means` is (targets) for one row or (rows, targets), as results are."""

    def __init__(self, head: Regression, targets: Scale, means: Array, scales: Array) -> None:
        self.means, self._scales, self._medians = means, scales, means + scales[..., SHIFT]
        self._head, self._slots = head, scales[..., CALIBRATOR].astype(int)
        floor = 0.0 if head.stack.stacker.keeps_sign else -np.inf
        self._floors = np.where(targets.low >= 0, floor, -np.inf)
        self._is_whole = (targets.has_fractions == 0) & (targets.is_warm > 0) & (floor == 0)

    def _from_median(self, share: float) -> Array:
        side, coverage = BELOW if share < 0.5 else ABOVE, 2 * share - 1
        sizes = np.empty(self._slots.shape)
        for target in range(len(self._floors)):
            slots, own_sizes = self._slots[..., target], sizes[..., target]
            for slot in set(slots.ravel().tolist()):
                calibrator, own = self._calibrator(side, target, slot)
                own_sizes[slots == slot] = calibrator.size_within(own, abs(coverage))
        return self._scales[..., side] * np.copysign(sizes, coverage)

    def _calibrator(self, side: int, target: int, slot: int) -> tuple[Calibrator, int]:
        return self._head.calibrators(slot)[side == ABOVE], target if slot < 0 else slot

    def quantile(self, share: float) -> Array:
        """The values that have this share of labels below them."""
        values = self._medians + self._from_median(share)
        if self._is_whole.any():  # a bound of 0.1 would leave out every count of 0
            outward = np.minimum if share < 0.5 else np.maximum
            values = np.where(
                self._is_whole & (share != 0.5), outward(values, values.round()), values
            )
        return np.maximum(values, self._floors)

    def gaussian_deviations(self) -> Array:
        """Those of Gaussians whose central 90% are as wide as the errors'."""
        return (self._from_median(0.95) - self._from_median(0.05)) / (2 * gaussian_quantile(0.9))

    def surprises(self, labels: Array) -> Array:
        """For one row: the coverage of the narrowest central interval that holds each label."""
        scores = np.empty(len(labels))
        for target, label in enumerate(labels.tolist()):
            # The median may lie under the floor, and a label on the floor is then no surprise.
            median = self._medians.item(target)
            error = 0.0 if median < label == self._floors[target] else label - median
            side = BELOW if error < 0 else ABOVE
            size = abs(error) / self._scales.item(target, side)
            calibrator, own = self._calibrator(side, target, self._slots.item(target))
            scores[target] = calibrator.coverage_of(own, size)
        return scores
