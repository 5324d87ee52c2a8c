"""`Stream`: all that the compiled step works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from streamrbf.core.head import Answer, HeadHandle
from streamrbf.core.health import Health
from streamrbf.core.learner import Handle
from streamrbf.core.scaler import Scaler
from streamrbf.core.window import Window
from streamrbf.numerics.state import Array, State, array, part, real, scratch, setting, whole
from streamrbf.stream.counters import Counters
from streamrbf.stream.doubt import Doubt
from streamrbf.stream.gaps import Gaps
from streamrbf.stream.horizon import Clock
from streamrbf.stream.matching import Matcher
from streamrbf.stream.pending import Pending
from streamrbf.stream.repeats import Repeats
from streamrbf.stream.sample import Sample
from streamrbf.stream.set_aside import SetAside

# What a learning step can report, as bits. Rare work is left to Python.
REFUSED, SCALES_DUE, CHANGED, LEARNER_CALLS = 1, 2, 4, 8
SET_ASIDE, TRENDS_DUE, PROBES_DUE = 16, 32, 64
HEAD_CALLS, WINDOW_DUE = 128, 256


class Stream(State):
    role: Array = array("features", dtype=np.int64)  # these two are each cell's `Cell`
    salt: Array = array("features", dtype=np.int64)
    features: Scaler = part(Scaler, columns="features")
    targets: Scaler = part(Scaler, columns="targets")
    window: Window = part(Window, rows="window_rows")
    repeats: Repeats = part(Repeats)
    pending: Pending = part(Pending)
    matcher: Matcher = part(Matcher)
    clock: Clock = part(Clock)
    health: Health = part(Health)
    sample: Sample = part(Sample)
    set_aside: SetAside = part(SetAside)
    counters: Counters = part(Counters)
    gaps: Gaps = part(Gaps)
    doubt: Doubt = part(Doubt)
    rows: int = whole()
    mean_weight: float = real()

    # What the pipeline connects.
    head: HeadHandle = part(HeadHandle, kept=False)
    learners: Array = scratch("learners", dtype=np.int64)  # their handles' addresses, smooth first
    n_smooth: int = setting()
    n_running: int = setting()
    first_taught: int = setting()  # the learners before it are only judged on the rows
    fills_window: int = setting()
    late_labels: int = setting()
    follows_units: int = setting()

    # The row in hand: its features, targets and weight as given, and a hash of its ignored columns.
    row: Array = scratch("cells")
    ignored: float = real(kept=False)
    key: float = real(kept=False)  # a hash of its id, or 0
    n_ahead: int = whole(kept=False)  # in a rehearsal: 1 more than the labels before its own
    answer: Answer = part(Answer, kept=False)
    estimated: int = whole(kept=False)  # whether the estimates still hold for the example's cells
    has_estimates: int = whole(kept=False)  # whether another thread has made them

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"cells": sizes["features"] + sizes["targets"] + 1}

    def connect(self, learners: Sequence[Handle]) -> None:
        self._connected = learners  # their addresses alone would not keep them alive
        self.learners[:] = [int(learner) for learner in learners]
