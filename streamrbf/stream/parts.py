"""`Parts`: all that the compiled step works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from streamrbf.core.protocol import Example, Handle
from streamrbf.core.scaler import Scaler
from streamrbf.heads.calibrator import Calibrator
from streamrbf.heads.detector import Detector
from streamrbf.heads.history import History
from streamrbf.heads.influence import Influence
from streamrbf.heads.softmax import Softmax
from streamrbf.heads.spread import N_SIDES, Spread
from streamrbf.heads.stacker import Stacker
from streamrbf.numerics.state import Array, State, part, real, scratch, whole
from streamrbf.stream.health import Health
from streamrbf.stream.sample import Sample
from streamrbf.stream.waiting import Waiting

# What a learning step can report, as bits. Rare work is left to Python.
REFUSED, SCALES_DUE, CHANGED, LEARNER_CALLS, KEYS_CALL = 1, 2, 4, 8, 16
# What a prediction can be asked for, as bits.
LEVEL, DEVIATION, REMEMBER, AS_ASKED = 1, 2, 4, 8


class Parts(State):
    features: Scaler = part(Scaler, columns="features")
    targets: Scaler = part(Scaler, columns="targets")
    influence: Influence = part(Influence)
    history: History = part(History)
    stacker: Stacker = part(Stacker)
    softmax: Softmax = part(Softmax)
    waiting: Waiting = part(Waiting)
    plain: Calibrator = part(Calibrator)  # of the answers without the level
    levelled: Calibrator = part(Calibrator)
    plain_spread: Spread = part(Spread)
    levelled_spread: Spread = part(Spread)
    detector: Detector = part(Detector)
    health: Health = part(Health)
    sample: Sample = part(Sample)
    rows: int = whole()
    mean_weight: float = real()

    # Settings, which the pipeline writes.
    learners: Array = scratch("learners", dtype=np.int64)  # their handles' addresses, smooth first
    # Addresses, or 0 for a model of numbers alone, which then never compiles the two functions.
    keys: int = whole(kept=False)
    look_up_keys: int = whole(kept=False)
    learn_keys: int = whole(kept=False)
    plain_stage: int = whole(kept=False)  # the stacker's answer without the level,
    last_stage: int = whole(kept=False)  # and with it
    late_labels: int = whole(kept=False)
    is_trial: int = whole(kept=False)  # the learners are judged on the rows, and learn nothing

    # The row in hand: its features, targets and weight as given, and a hash of its ignored columns.
    row: Array = scratch("cells")
    ignored: float = real(kept=False)
    is_late: int = whole(kept=False)  # whether rows were learned since it was asked about
    example: Example = part(Example, kept=False)
    labels: Array = scratch("targets")  # winsorised; NaN where missing
    estimates: Array = scratch("estimates", "targets")
    values: Array = scratch("targets")
    estimated: int = whole(kept=False)  # whether the stacker's answers still hold
    prediction: Array = scratch("targets")
    deviation: Array = scratch("targets")  # the smooth learners' own
    sides: Array = scratch("targets", N_SIDES)  # of the prediction's error, before calibration

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        estimates = sizes["smooth"] + sizes["corrections"]
        return {
            "cells": sizes["features"] + sizes["targets"] + 1,
            "skewed": sizes["targets"] * sizes["spreads"],
            "estimates": estimates,
            "all_inputs": estimates + sizes["recents"],
        }

    def connect(self, learners: Sequence[Handle]) -> None:
        self.learners[:] = [int(learner) for learner in learners]
