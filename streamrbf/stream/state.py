"""`Stream`, the state that every family shares, and `Learner`, what each family must add."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np

from streamrbf.numerics.state import Array, State, array, part, real, scratch, whole
from streamrbf.stream.calibration import Calibration
from streamrbf.stream.collapse import Collapse, Extent
from streamrbf.stream.drift import Drift
from streamrbf.stream.level import Level
from streamrbf.stream.overshoot import Overshoot
from streamrbf.stream.recall import Recall
from streamrbf.stream.scales import Scales

HEAVIEST = 1e30  # the largest weight of a row

# What a learning step can report, as bits. Rare work is left to Python.
REFUSED, OPENING_COMPLETE, CHANGED, LEARNER_CALLS, WINDOW_COMPLETE = 1, 2, 4, 8, 16


class Stream(State):
    # Settings, which the engine writes from the model's parameters.
    forgetting: float = real(1.0, kept=False)
    detects_change: int = whole(kept=False)
    tracks_level: int = whole(kept=False)

    rows: int = whole()
    mean_weight: float = real()
    features: Scales = part(Scales, columns="features")
    targets: Scales = part(Scales, columns="targets")
    # 1 while a feature has only ever been seen as 1.
    indicator: Array = array("features")
    overshoot: Overshoot = part(Overshoot)
    level: Level = part(Level)
    recall: Recall = part(Recall)
    # Change is looked for in the model's errors, and in those that the level hides.
    visible: Drift = part(Drift)
    hidden: Drift = part(Drift)
    collapse: Collapse = part(Collapse)
    recent_x: Extent = part(Extent, columns="features")
    recent_y: Extent = part(Extent, columns="targets")
    plain: Calibration = part(Calibration)
    levelled: Calibration = part(Calibration)

    # The row in hand: as given (features, targets, weight), then as the learner sees it.
    row: Array = scratch("cells")
    x: Array = scratch("features")
    y: Array = scratch("targets")  # NaN where missing
    weight: float = real(kept=False)
    # The learner's answers for `x`. `estimated` says that `estimate` still holds.
    estimated: int = whole(kept=False)
    estimate: Array = scratch("targets")
    variance: Array = scratch("targets")
    trend: Array = scratch("targets")  # how recent rows have moved the estimate here
    is_familiar: int = whole(kept=False)  # whether the learner knew this place
    # The model's answers: the function, then with its level, and the calibrated deviation.
    value: Array = scratch("targets")
    offset: Array = scratch("targets")
    prediction: Array = scratch("targets")
    deviation: Array = scratch("targets")
    residual: Array = scratch("targets")
    # After a change: all but the last `fresh_rows` rows deserve `fade` of their weight.
    fade: float = real(1.0, kept=False)
    fresh_rows: int = whole(kept=False)

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"cells": sizes["features"] + sizes["targets"] + 1}

    def stand_ins(self) -> Array:
        """What the learner is given for each missing feature."""
        return np.where(self.indicator > 0, 0.0, self.features.mean)


class Learner(State):
    """A family's state. Its three compiled functions each take the learner and the stream."""

    # Fill `stream.estimate` for `stream.x`.
    estimate: ClassVar[Callable[..., None]]
    # After `estimate`: fill `stream.variance`.
    spread: ClassVar[Callable[..., None]]
    # After `spread`: fill `trend` and `is_familiar`, learn, and return whether Python is needed.
    update: ClassVar[Callable[..., bool]]
