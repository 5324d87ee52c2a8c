"""`Parts`: all that the compiled step works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from streamrbf.learners.protocol import Example, Handle
from streamrbf.numerics.state import Array, State, array, part, real, scratch, whole
from streamrbf.online.calibration import Calibration
from streamrbf.online.collapse import Collapse, Extent
from streamrbf.online.drift import Drift
from streamrbf.online.level import Level
from streamrbf.online.overshoot import Overshoot
from streamrbf.online.recall import Recall
from streamrbf.online.scales import Scales

HEAVIEST = 1e30  # the largest weight of a row

# What a learning step can report, as bits. Rare work is left to Python.
REFUSED, OPENING_COMPLETE, CHANGED, LEARNER_CALLS, WINDOW_COMPLETE = 1, 2, 4, 8, 16


class Parts(State):
    learners: Array = scratch("learners", dtype=np.int64)  # the addresses of their handles
    example: Example = part(Example, kept=False)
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
    estimated: int = whole(kept=False)  # whether the answers still hold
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

    def connect(self, learners: Sequence[Handle]) -> None:
        self.learners[:] = [int(learner) for learner in learners]
